import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import START, H, random_source

from tcw_plugin.base.times import Period
from tcw_plugin.forecasting.prediction import Prediction
from tcw_plugin.verification.baseline import Climatology
from tcw_plugin.verification.pairs import Truth, paired, thinned


def test_truth_and_baselines_cover_what_the_forecast_covers():
    source = random_source(("msl", "tp", "mx2t"))
    variables, (msl, tp, mx2t) = list(source.variables.values()), source.fields.values()
    truth = Truth(source, variables, Period(end=START + 30 * H))
    climatology = Climatology.fit(source, source.times([]), variables, 6 * H)
    values = torch.zeros(2, 1, 3, source.grid.size)
    values[0, 0, 0, 0] = torch.nan
    starts = [START + 6 * H, START + 12 * H]
    (pair,) = paired([(starts, Prediction(24 * H, 12 * H, values))], truth, climatology)

    np.testing.assert_allclose(pair.truth[0, :, 1:], np.array([msl[5], tp[2:6].sum(0), mx2t[4:6].max(0)])[:, 1:], 1e-6)
    assert pair.truth[0, 0, 0].isnan(), "the forecast lacks this point"
    assert pair.truth[1].isnan().all(), "this forecast ends after the period"
    np.testing.assert_allclose(pair.persistence[:, 0], msl[1:3], 1e-6)
    assert pair.persistence[:, 1:].isnan().all()
    np.testing.assert_allclose(pair.climatology[0, :2], [msl[1::4].mean(0), 4 * tp.mean(0)], 1e-5)


@given(st.sampled_from([1, 3, 6, 12]), st.integers(400, 3000), st.integers(60, 400))
def test_thinned_starts_visit_every_hour_of_the_day(hours, count, most):
    starts = thinned(np.datetime64(START, "s") + np.arange(count) * np.timedelta64(hours, "h"), most)
    assert most / 5 < len(starts) <= most
    assert {start.hour for start in starts} == set(range(0, 24, hours))
