import numpy as np
import pytest
import torch
from tiny import START, ArraySource, H, random_model, random_source

from tcw_plugin.data.climatology import climatology_at, spans_a_year
from tcw_plugin.grid.grid import Grid
from tcw_plugin.variables.table import variable
from tcw_plugin.verification.climatology import fit_climatology

TRAINING = 54  # of 60 times; the last tenth validates


def test_statistics_are_those_of_the_training_period():
    source = random_source(("msl", "tp"))
    statistics = random_model(source).statistics
    msl, tp = (source.fields[name][:TRAINING] for name in ("msl", "tp"))
    assert statistics.mean.tolist() == pytest.approx([msl.mean()])
    assert statistics.std.tolist() == pytest.approx([msl.std()], rel=1e-5)
    assert statistics.scale[:, 0].tolist() == pytest.approx([(msl[n:] - msl[:-n]).std() for n in (1, 2, 4)], rel=1e-5)
    daily = tp[1:-3] + tp[2:-2] + tp[3:-1] + tp[4:]
    assert [statistics.shift[2, 1], statistics.scale[2, 1]] == pytest.approx([daily.mean(), daily.std()], rel=1e-5)


@pytest.mark.parametrize(("changed", "same"), [(slice(TRAINING, None), True), (slice(TRAINING - 1, TRAINING), False)])
def test_only_training_data_changes_a_statistic(changed, same):
    source = random_source(("2t", "msl", "tp"))
    before = vars(random_model(source, "model.anomalies=[2t]").statistics)
    for values in source.fields.values():
        values[changed] += 100
    after = vars(random_model(source, "model.anomalies=[2t]").statistics)
    for name in ("mean", "std", "shift", "scale", "climatology"):
        assert torch.equal(before[name], after[name]) == same, name


def test_the_climatology_finds_the_seasons_and_the_daily_cycle_through_noise():
    def cycle(times):
        days = (times - np.datetime64("2020-01-01")) / np.timedelta64(1, "D")
        return 1e5 + 900 * np.cos(2 * np.pi * days / 365.2425) + 200 * np.sin(2 * np.pi * days)

    times = np.array([START + 6 * H * index for index in range(2 * 1461)], "datetime64[s]")
    values = cycle(times)[:, None] + np.random.default_rng(0).normal(0, 50, (len(times), 4))
    source = ArraySource(Grid.regular([1, 0], [0, 1]), {"msl": values}, times.tolist())
    assert spans_a_year(times) and not spans_a_year(times[:1200])
    later = np.array(["2031-01-10T06", "2031-07-20T18"], "datetime64[s]")
    fitted = climatology_at(
        fit_climatology(source, times, [variable("msl")])[0], torch.from_numpy(later.astype(np.int64))
    )
    assert fitted[:, 0, 0].tolist() == pytest.approx(cycle(later), abs=15)


@pytest.mark.parametrize("hours", [[0], [12], [0, 12], [6, 18], [3, 15], [0, 6, 12, 18], [0, 1]], ids=str)
def test_the_climatology_stays_sane_at_hours_that_the_data_lacks(hours):
    times = np.array([START + H * (24 * day + hour) for day in range(370) for hour in hours], "datetime64[s]")
    values = np.random.default_rng(0).normal(1e5, 100, (len(times), 4))
    source = ArraySource(Grid.regular([1, 0], [0, 1]), {"msl": values}, times.tolist())
    for used in (times[: 200 * len(hours)], times):  # without seasons, and with them
        fitted = climatology_at(fit_climatology(source, used, [variable("msl")])[0], 3600 * torch.arange(24))
        assert (fitted - 1e5).abs().max() < 300
