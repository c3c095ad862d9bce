import signal

import numpy as np
import pytest
import torch
from tiny import START, ArraySource, H

from tcw_plugin.base.stopping import StoppedError, stoppable
from tcw_plugin.grid.grid import Grid
from tcw_plugin.variables.table import variable
from tcw_plugin.verification import climatology
from tcw_plugin.verification.baseline import Climatology

GRID, NAMES = Grid.global_regular(3), ("2t", "t_500", "tp", "z_500")
TIMES = [START + 18 * H * index for index in range(730)]
WHEN = [START + 9000 * H, START + 13002 * H], 6 * H, 18 * H


def cycle(times):
    """A mean that changes from point to point, and seasons that change slowly with latitude."""
    days = np.array([(time - START) / (24 * H) for time in times])[:, None]
    mean = np.random.default_rng(0).normal(250, 20, GRID.size)
    return mean + 10 * np.sin(np.deg2rad(GRID.latitudes)) * np.cos(2 * np.pi * days / 365.2425)


@pytest.fixture(scope="module")
def source():
    fields = {name: (number + 1) * cycle(TIMES) for number, name in enumerate(NAMES)}
    fields["t_500"][:, :500] = np.nan  # under the ground
    return ArraySource(GRID, fields, TIMES, 18 * H)


def fit(source, **options):
    return Climatology.fit(source, source.times(NAMES), list(map(variable, NAMES)), 18 * H, **options)


@pytest.fixture
def fine_grid(monkeypatch):
    monkeypatch.setattr(climatology, "_MOST_POINTS", 1000)
    monkeypatch.setattr(climatology, "_CELLS", 1000)


def test_on_a_fine_grid_the_cycles_aloft_are_coarse_and_the_mean_is_not(source, fine_grid):
    fitted = fit(source, in_full=["z_500"])
    assert fitted.coarse.rows.tolist() == [1]
    expected = np.stack([(number + 1) * cycle([start + 6 * H for start in WHEN[0]]) for number in range(4)], axis=1)
    expected[:, 1, :500] = np.nan
    values = fitted.at(*WHEN).numpy()
    np.testing.assert_allclose(values[:, [0, 2, 3]], expected[:, [0, 2, 3]], atol=0.02)
    # The seasons' amplitude of 20 changes by about 2 across a cell. The mean changes by 40 between points.
    np.testing.assert_allclose(values[:, 1], expected[:, 1], atol=2)
    held = sum(each.nbytes for each in (fitted.coefficients, fitted.coarse.coefficients, fitted.coarse.detail))
    assert climatology.climatology_bytes(fitted.variables, GRID, source.times(NAMES), ["z_500"]) == pytest.approx(
        held, rel=0.01
    )
    others = fitted.of([variable("t_500"), variable("msl"), variable("2t")]).at(*WHEN).numpy()
    np.testing.assert_array_equal(others, np.stack([values[:, 1], np.nan * values[:, 0], values[:, 0]], axis=1))


def test_threads_change_nothing(source, monkeypatch):
    alone = fit(source).coefficients
    monkeypatch.setattr(climatology, "reading_threads", lambda *_: 3)
    torch.testing.assert_close(fit(source).coefficients, alone, rtol=0, atol=0, equal_nan=True)


def test_a_stopped_fit_goes_on_where_it_was_unless_the_data_has_changed(source, tmp_path, monkeypatch):
    whole, read, reads = fit(source).coefficients, source.read, []

    def counting(*arguments):
        reads.append(arguments[0])
        if len(reads) == 300:
            signal.raise_signal(signal.SIGUSR1)
        return read(*arguments)

    monkeypatch.setattr(source, "read", counting)
    with pytest.raises(StoppedError, match="SIGUSR1"), stoppable():
        fit(source, saved_at=(tmp_path / "sums", "this data"))
    resumed = fit(source, saved_at=(tmp_path / "sums", "this data")).coefficients
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0, equal_nan=True)
    assert reads[300:] == TIMES[256:]  # after four whole blocks
    fit(source, saved_at=(tmp_path / "sums", "other data"))
    assert reads[-len(TIMES) :] == TIMES


@pytest.mark.parametrize("held", [8192 * 2, 8192 * 4, 8192 * 4 + 9, 58_440])
def test_the_dates_of_a_long_archive_visit_every_hour_and_leave_no_long_gap(held):
    chosen = climatology.evenly_spread(np.arange(held), 8192)
    assert len(set(chosen)) == 8192
    assert np.diff(chosen).max() < 2 * held / 8192
    for part in np.array_split(chosen, 8):
        assert np.bincount(part % 4) == pytest.approx([256] * 4, abs=16)
