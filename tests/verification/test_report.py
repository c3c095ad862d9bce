"""What the report's tables and charts would have a reader believe."""

import numpy as np
import pytest
import torch
from tiny import START, H

from tcw_plugin.plotting.report.curves import spectrum_charts
from tcw_plugin.plotting.report.scorecards import error_cell
from tcw_plugin.plotting.styles import Style
from tcw_plugin.verification.examples import Examples
from tcw_plugin.verification.pairs import Pair


def test_an_ensemble_drawn_from_the_climate_is_not_shaded_as_skilful():
    # The CRPS of a standard normal's own distribution, and the absolute error of its mean.
    crps = {"model": np.pi**-0.5, "persistence": None, "climatology": (2 / np.pi) ** 0.5}
    assert error_cell({"crps": crps}, "crps", 1).shade == ""
    assert error_cell({"crps": crps | {"model": 0.4}}, "crps", 1).shade == "better2"


def ratio_chart(forecast):
    row = {"variable": "msl", "lead": "24h", "forecast": forecast, "truth": np.ones(len(forecast))}
    entry = {"wavelengths_km": 40030 / np.arange(1, len(forecast) + 1), "spectra": [row]}
    return spectrum_charts([entry], "msl", Style("Pa"), ["24h"])[1]


def test_lost_power_shows_as_plainly_as_noise():
    chart = ratio_chart([0.25, 1, 4, 30])
    lost, right, noisy, _ = chart.up(chart.lines[0].y)
    assert right == chart.up(chart.guide)
    assert lost - right == pytest.approx(right - noisy, abs=0.2)


def test_no_peak_falls_between_the_points_of_a_spectrum():
    for degree in (100, 150, 200, 254):
        assert max(ratio_chart(np.where(np.arange(255) == degree, 100, 1)).lines[0].y) > 1


def test_the_maps_pass_over_the_first_start_unless_it_is_the_only_one():
    starts, field = [START + 6 * H * n for n in range(3)], torch.zeros(1, 1, 4)
    examples, shown = Examples(["msl"], [24 * H], starts[0]), []
    for start in starts:
        examples.add(Pair([start], 24 * H, field[None], field, field, field))
        shown.append(examples.found["msl"][24 * H].start)
    assert shown == [starts[0], starts[1], starts[1]]
