from datetime import datetime

import numpy as np
import pytest

from tcw_plugin.data.opening import open_source
from tcw_plugin.demo.simulation import VARIABLES, simulate, simulation_grid
from tcw_plugin.demo.writing import write_simulation

GRID = simulation_grid()


def fields(days, **options):
    return np.stack([values for _, values in simulate(days, **options)])


@pytest.fixture(scope="module")
def season():
    """(variable, time, row, column)"""
    return fields(80).swapaxes(0, 1).reshape(len(VARIABLES), -1, *GRID.shape)


def rms(differences):
    return np.sqrt(np.mean(differences.reshape(-1, GRID.size) ** 2 @ GRID.area_weights))


def test_the_seed_alone_decides_the_weather():
    coarse = fields(2, spacing=22.5)
    assert coarse[:4].reshape(4, 4, 9, 16) == pytest.approx(fields(1).reshape(4, 4, 33, 64)[..., ::4, ::4], abs=0.02)
    assert np.abs(fields(2, spacing=22.5, seed=1) - coarse)[:, 0].max() > 500


def test_values_are_realistic_and_steady(season):
    msl, t2, u, v = season
    assert 93_000 < msl.min() < 99_000 and 103_000 < msl.max() < 108_000
    assert 240 < t2.min() < 260 and 295 < t2.max() < 315
    assert 10 < np.hypot(u, v).max() < 35
    assert rms(v[:160]) == pytest.approx(rms(v[-160:]), rel=0.25)


def test_pressure_drifts_ever_further_from_persistence(season):
    six_hours, one_day, three_days = (rms(season[0, steps:] - season[0, :-steps]) for steps in (1, 4, 12))
    assert 40 < six_hours < one_day / 3 < three_days / 6


def test_the_wind_follows_the_isobars_the_right_way_in_each_hemisphere(season):
    msl, _, _, v = season
    eastward_rise = np.roll(msl, -1, axis=-1) - np.roll(msl, 1, axis=-1)
    north, south = (np.corrcoef(eastward_rise[:, row].ravel(), v[:, row].ravel())[0, 1] for row in (8, 24))
    assert north > 0.95 and south < -0.95


def test_the_flow_carries_temperature(season):
    msl, t2, _, v = season[:, :, 8]  # at 45 N
    assert np.corrcoef(t2.ravel(), msl.ravel())[0, 1] > 0.3  # ridges hold air from the south
    assert np.mean(v * t2) > 0  # and heat moves towards the pole


def test_evenings_are_warmer_than_mornings(season):
    by_hour = season[1, :, 16].reshape(-1, 4, 64).mean(axis=0)  # the equator at 00, 06, 12 and 18 UTC
    assert by_hour[3, 0] - by_hour[1, 0] > 3
    assert by_hour[1, 32] - by_hour[3, 32] > 3  # on the date line


def test_the_file_reads_back_marked_as_simulated(tmp_path):
    source = open_source([write_simulation(tmp_path / "simulated.grib", 2, spacing=22.5)])
    names = [field.name for field in VARIABLES]
    assert source.simulated
    assert source.times(names)[[0, -1]].tolist() == [datetime(2020, 1, 1), datetime(2020, 1, 2, 18)]
    assert source.read(datetime(2020, 1, 2), names) == pytest.approx(fields(2, spacing=22.5)[4], abs=0.1)
