"""The simulated atmosphere as a GRIB file, so that it takes the same way in as real data."""

from pathlib import Path

from tcw_plugin.base.times import DAY, ZERO
from tcw_plugin.data.simulation import FREQUENCY, SPACING, START, VARIABLES, simulate, simulation_grid
from tcw_plugin.forecasting.frames import Frame, Outline
from tcw_plugin.output.writing import write_forecast


def write_simulation(path: str | Path, days: int, spacing: float = SPACING, seed: int = 0) -> Path:
    """Write `days` days of 6-hourly fields from 2020-01-01, each at step 0 and marked as simulated."""
    times = tuple(START + step * FREQUENCY for step in range(days * DAY // FREQUENCY))
    outline = Outline(simulation_grid(spacing), VARIABLES, times, (ZERO,), simulated=True)
    frames = (Frame(time, ZERO, ZERO, values[None]) for time, values in simulate(days, spacing, seed))
    return write_forecast(path, outline, frames)[0]
