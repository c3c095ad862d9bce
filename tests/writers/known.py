"""A forecast whose value at any place and time is known, and ways to read it back."""

import os
import shutil
import subprocess
import zlib
from datetime import datetime, timedelta
from itertools import product

import eccodes
import numpy as np
import pytest

from tcw_plugin.forecasting.steps import ForecastSpec, ForecastStep
from tcw_plugin.grid.grid import Grid
from tcw_plugin.variables.table import variable
from tcw_plugin.writers.options import OutputOptions
from tcw_plugin.writers.writing import write_forecast

START = datetime(2026, 2, 5, 6)
HOUR = timedelta(hours=1)
LEVELS = (50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000)
CHANNELS = ("2t", "msl", "10u", "10v", *(f"{param}_{level}" for param in "ztuvq" for level in LEVELS))
GLOBE = Grid.global_regular(10)
EUROPE = Grid.regular(np.arange(60, 39, -2.5), np.arange(-10, 21, 2.5))
_SIZES = {"msl": 1e5, "z": 5e4, "q": 5e-3, "tp": 1e-3, "u": 20, "v": 20, "10u": 5, "10v": 5}


def expected(name, latitude, longitude, hours=0, member=0, start=START):
    """Differs by 0.1% or more between any two variables, leads, members, starts and far places."""
    latitude, longitude = np.asarray(latitude, float), np.asarray(longitude, float)
    shape = 1 + 0.05 * np.sin(np.deg2rad(latitude - 10)) + 0.03 * np.sin(np.deg2rad(longitude - 25))
    shape = shape + zlib.crc32(name.encode()) % 97 / 2000 + member / 100 + (start - START) / HOUR / 2000
    size = _SIZES.get(name.partition("_")[0], 260)
    values = size * shape * (hours if name == "tp" else 1 + np.log1p(hours) / 100)
    is_land = (latitude > 45) & (longitude % 360 < 100)
    return np.where(is_land & (name == "sst"), np.nan, values)


def close_to(value):
    return pytest.approx(np.asarray(value), rel=1e-5, nan_ok=True)


def spec_of(names=("msl", "2t"), hours=(0, 6), grid=GLOBE, starts=(START,), members=None, simulated=False):
    leads = tuple(each * HOUR for each in hours)
    return ForecastSpec(grid, tuple(map(variable, names)), tuple(starts), leads, members, simulated)


def frames_of(forecast_spec):
    places = forecast_spec.grid.latitudes, forecast_spec.grid.longitudes
    windows = np.diff(forecast_spec.leads, prepend=timedelta(0))
    for start, (lead, window) in product(forecast_spec.starts, zip(forecast_spec.leads, windows, strict=True)):
        values = [
            [expected(field.name, *places, lead / HOUR, member, start) for field in forecast_spec.variables]
            for member in range(forecast_spec.members or 1)
        ]
        yield ForecastStep(start, lead, window, np.array(values, np.float32))


def write(path, forecast_spec, **options):
    paths = write_forecast(path, forecast_spec, frames_of(forecast_spec), OutputOptions(**options))
    return paths[0] if len(paths) == 1 else paths


def decode(message, *keys):
    """These keys of a GRIB message, by ecCodes. Missing values are NaN."""
    handle = eccodes.codes_new_from_message(message)
    eccodes.codes_set(handle, "missingValue", 3e38)
    found = {}
    for key in keys:
        is_array = key in ("values", "latitudes", "longitudes")
        found[key] = (eccodes.codes_get_array if is_array else eccodes.codes_get)(handle, key)
    eccodes.codes_release(handle)
    if "values" in found:
        found["values"][found["values"] == 3e38] = np.nan
    return found


def messages(path, *keys):
    data = path.read_bytes()
    places = eccodes.codes_extract_offsets_sizes(str(path), eccodes.CODES_PRODUCT_GRIB)
    return [decode(data[offset : offset + size], *keys) for offset, size in places]


def run(program, *arguments):
    """The output of a downstream tool, which must neither fail nor warn."""
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not installed")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False)
    # CDO says this of every CF forecast coordinate, and reads the times all the same.
    complaints = [line for line in done.stderr.splitlines() if "can't be assigned" not in line]
    assert (done.returncode, complaints) == (0, [])
    return done.stdout
