"""Each score against the `scores` package or a few lines of xarray, on weights made from the coordinates alone."""

import numpy as np
import pytest
import scores as reference
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from tiny import START, H

from tcw_plugin.grid.grid import Grid
from tcw_plugin.grid.harmonics import PowerSpectrum
from tcw_plugin.verification import pairs
from tcw_plugin.verification.pairs import Pair
from tcw_plugin.verification.rank_histograms import RankHistograms
from tcw_plugin.verification.regions import region_areas
from tcw_plugin.verification.scores import Scores
from tcw_plugin.verification.spectra import Spectra
from tcw_plugin.verification.statistics import METRICS, metric
from tcw_plugin.verification.summary import acc_horizons

GRID = Grid.global_regular(10)
LEAD = 24 * H
LATITUDES, LONGITUDES = np.arange(90, -91, -10), np.arange(0, 360, 10)
_EDGES = np.deg2rad(np.r_[90, LATITUDES[1:] + 5, -90])
WEIGHTS = xr.DataArray(-np.diff(np.sin(_EDGES)), {"lat": LATITUDES})
REGIONS = {
    "whole grid": {},
    "northern hemisphere": {"lat": slice(90, 20)},
    "tropics": {"lat": slice(20, -20)},
    "southern hemisphere": {"lat": slice(-20, -90)},
    "Europe": {"lat": slice(75, 35), "lon": [350, 0, 10, 20, 30, 40]},
    "North America": {"lat": slice(60, 25), "lon": slice(240, 285)},
}


def pressures(members, seed=0, starts=5):
    """Two variables about 1e5, where float32 is coarse. Errors are biased, and grow with the start and northwards."""
    random = torch.Generator().manual_seed(seed)

    def noise(size, *more):
        return size * torch.randn(starts, *more, 2, GRID.size, generator=random)

    usual = 1e5 + noise(2000)
    truth = usual + 100 + noise(800)
    growth = torch.arange(1, starts + 1)[:, None, None] * torch.linspace(2, 1, GRID.size)
    forecast = (truth + 70 + growth * noise(100))[:, None] + noise(200, members)
    return Pair([START + 6 * H * n for n in range(starts)], LEAD, forecast, truth, truth + noise(600), usual)


def labelled(field):
    values = field[..., 1, :].double().unflatten(-1, GRID.shape).numpy()
    dims = ["start", *["member"] * (field.ndim == 4), "lat", "lon"]
    return xr.DataArray(values, {"lat": LATITUDES, "lon": LONGITUDES}, dims)


def independent(members, truth, usual):
    mean, size = members.mean("member"), members.sizes["member"]
    weights = WEIGHTS.sel(lat=truth.lat)

    def area(field):
        return field.weighted(weights).mean(["lat", "lon"])

    def std(field):
        return field.where(truth.notnull()).weighted(weights).std()

    ours, theirs = (mean - usual).where(truth.notnull()), truth - usual
    result = {
        "rmse": reference.continuous.rmse(mean, truth, weights=weights),
        "mae": reference.continuous.mae(mean, truth, weights=weights),
        "bias": reference.continuous.additive_bias(mean, truth, weights=weights),
        "acc": (area(ours * theirs) / np.sqrt(area(ours**2) * area(theirs**2))).mean(),
        "activity": std(members - usual) / std(theirs),
    }
    if size == 1:
        return result | {"crps": result["mae"], "spread": np.nan, "spread_skill": np.nan}
    spread = np.sqrt((size + 1) / size * area(members.var("member", ddof=1).where(truth.notnull())).mean())
    crps = reference.probability.crps_for_ensemble(members, truth, "member", method="fair", weights=weights)
    return result | {"crps": crps, "spread": spread, "spread_skill": spread / result["rmse"]}


def scored(*given):
    scores = Scores(GRID, ["a", "b"], [LEAD], region_areas(GRID))
    scores.add(given)
    return scores


@pytest.mark.parametrize(("size", "has_land"), [(1, False), (2, True), (7, False)])
def test_every_score_agrees_in_every_region(size, has_land):
    pair = pressures(size)
    pair.truth[..., :: 3 if has_land else GRID.size] = torch.nan
    scores = scored(pair)
    assert scores.regions == list(REGIONS)
    forecasts = pair.members, pair.persistence[:, None], pair.climatology[:, None]
    for r, region in enumerate(REGIONS.values()):
        for f, members in enumerate(forecasts[: 1 if r else 3]):
            expected = independent(*(labelled(x).sel(region) for x in (members, pair.truth, pair.climatology)))
            found = {name: float(metric(name, scores.sums[0, 0, r, f, 1])) for name in METRICS}
            assert found == pytest.approx({name: float(x) for name, x in expected.items()}, rel=1e-6, nan_ok=True)


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 4))
def test_sums_do_not_depend_on_how_the_starts_are_shared_out(seed, size, cut):
    pair = pressures(size, seed)
    parts = [
        Pair(pair.starts[s], LEAD, pair.members[s], pair.truth[s], pair.persistence[s], pair.climatology[s])
        for s in (slice(cut), slice(cut, None))
    ]
    torch.testing.assert_close(scored(parts[0]).sums + scored(parts[1]).sums, scored(pair).sums, equal_nan=True)


def test_large_fields_are_scored_a_variable_at_a_time(monkeypatch):
    whole = scored(pressures(3)).sums
    monkeypatch.setattr(pairs, "_VALUES_AT_ONCE", 1)
    assert len(list(pressures(3).by_variables())) == 2
    torch.testing.assert_close(scored(pressures(3)).sums, whole, equal_nan=True)


def test_a_baseline_that_lacks_a_start_has_no_score_rather_than_an_easier_one():
    pair = pressures(1)
    pair.persistence[0, 0], pair.truth[1, 1] = torch.nan, torch.nan
    scores = scored(pair)
    assert scores.counts.tolist() == [[5, 4]]
    assert scores.rmse[0].isnan().tolist() == [[False, False], [True, False], [False, False]]


@pytest.mark.parametrize("size", [2, 10])
def test_a_reliable_ensemble_of_any_size_gets_ideal_scores(size):
    draws = torch.randn(60, size + 1, 2, GRID.size, generator=torch.manual_seed(0))
    pair = Pair([START] * 60, LEAD, draws[:, 1:], draws[:, 0], draws[:, 0], 0 * draws[:, 0])
    found = {
        name: float(metric(name, scored(pair).sums[0, 0, 0, 0, 0])) for name in ("crps", "spread_skill", "activity")
    }
    assert found == pytest.approx({"crps": np.pi**-0.5, "spread_skill": 1, "activity": 1}, rel=0.015)


def test_rank_histograms_agree_with_ties_and_missing_points():
    pair = pressures(4)
    rounded = [(x - pair.climatology[0]).div(300).round().clamp(min=0) for x in (pair.members, pair.truth)]
    rounded[1][..., ::5] = torch.nan
    ranks = RankHistograms(GRID, 2, [LEAD], 4)
    ranks.add(Pair(pair.starts, LEAD, *rounded, pair.persistence, pair.climatology))
    expected = reference.probability.rank_histogram(*map(labelled, rounded), "member", weights=WEIGHTS)
    np.testing.assert_allclose(ranks.shares[0, 1], expected, rtol=1e-6)


def test_spectra_are_of_the_members_anomalies_and_skip_fields_with_holes():
    pair = pressures(1)
    wave = torch.tensor(3**0.5 * GRID.unit_vectors[:, 0]).float()  # degree 1, with a mean square of 1
    members = pair.climatology[:, None] + torch.tensor([300, -100])[:, None, None] * wave
    truth = pair.climatology + 500 * wave
    truth[0, :, 7] = torch.nan
    spectra = Spectra(PowerSpectrum(GRID), 2, [LEAD])
    spectra.add(Pair(pair.starts, LEAD, members, truth, truth, pair.climatology))
    assert spectra.power[0, 1, :, 0].tolist() == pytest.approx([5e4, 25e4], rel=1e-4)
    assert spectra.power[..., 1:].max() < 1e-3


def test_a_region_is_scored_only_where_the_grid_holds_all_of_it():
    assert list(region_areas(Grid.regular(range(40, 61), range(-10, 21)))) == ["whole grid"]
    assert list(region_areas(Grid.regular(range(30, 81, 5), range(-30, 61, 5)))) == ["whole grid", "Europe"]
    assert list(region_areas(Grid.octahedral(8))) == list(REGIONS)


@pytest.mark.parametrize(
    ("accs", "relation", "hours"),
    [((0.9, 0.7, 0.3), "at", 54), ((0.9, 0.5, 0.7), "at", 42), ((0.5, 0.7), "before", 24), ((0.9, 0.6), "beyond", 48)],
)
def test_the_horizon_is_the_first_crossing(accs, relation, hours):
    rows = [{"variable": "msl", "lead_hours": 24 * day, "acc": {"model": acc}} for day, acc in enumerate(accs, 1)]
    assert acc_horizons(rows) == {"msl": {"relation": relation, "hours": pytest.approx(hours)}}
