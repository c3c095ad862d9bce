"""The simulated atmosphere as a GRIB file, so that it takes the same way in as real data."""

from pathlib import Path

from tcw_plugin.base.times import DAY, ZERO
from tcw_plugin.demo.simulation import FREQUENCY, SPACING, START, VARIABLES, simulate, simulation_grid
from tcw_plugin.forecasting.steps import ForecastSpec, ForecastStep
from tcw_plugin.writers.writing import write_forecast


def write_simulation(path: str | Path, days: int, spacing: float = SPACING, seed: int = 0) -> Path:
    """Write `days` days of 6-hourly fields from 2020-01-01, each at step 0 and marked as simulated."""
    times = tuple(START + step * FREQUENCY for step in range(days * DAY // FREQUENCY))
    forecast_spec = ForecastSpec(simulation_grid(spacing), VARIABLES, times, (ZERO,), simulated=True)
    steps = (ForecastStep(time, ZERO, ZERO, values[None]) for time, values in simulate(days, spacing, seed))
    return write_forecast(path, forecast_spec, steps)[0]
