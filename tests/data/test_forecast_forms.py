"""The starts, leads, intervals, members and levels that the readers find in forecasts."""

from datetime import datetime

import numpy as np
import pytest
import xarray as xr
from data.samples import HOUR, LATS, LONS, netcdf, pattern

from tcw_plugin.forecasting.steps import ForecastSpec, ForecastStep
from tcw_plugin.grid.grid import Grid
from tcw_plugin.readers.scan import scan
from tcw_plugin.variables.units import identify
from tcw_plugin.writers.dataset import to_dataset
from tcw_plugin.writers.writing import write_forecast

MONTHS = tuple(datetime(2020, month, 1) for month in (1, 2, 3))
FIELDS = [("2t", None, "K", None), ("t", 500, "K", None), ("t", 850, "K", None), ("u", 850, "m s**-1", None)]
FIELDS += [("tp", None, "m", "sum"), ("mx2t", None, "K", "max")]
VARIABLES = tuple(identify(param, level, units, param, how).variable for param, level, units, how in FIELDS)


def value(place, start, lead, member):
    return 1000 * place + 100 * start.month + lead / HOUR + (member or 0) / 4


def fields(found):
    """By name, start, lead and member: the interval and the first value."""
    return {
        (series.variable.name, time - lead, lead, series.member): (
            None if series.windows is None else series.windows[index].item(),
            series.load(index)[0],
        )
        for series in found
        for index, (time, lead) in enumerate(zip(series.times.tolist(), series.leads.tolist(), strict=True))
    }


@pytest.mark.parametrize("form", ["a.nc", "a.zarr", "dataset", "saved dataset"])
@pytest.mark.parametrize("members", [None, 1, 2])
@pytest.mark.parametrize(
    ("starts", "leads"), [(MONTHS[:1], (0, 6, 18)), (MONTHS, (0, 6, 18)), (MONTHS, (0,)), (MONTHS, (0, 6))]
)
def test_own_forecasts(tmp_path, form, members, starts, leads):
    grid, leads = Grid.global_regular(30), tuple(lead * HOUR for lead in leads)
    spec = ForecastSpec(grid=grid, variables=VARIABLES, starts=starts, leads=leads, members=members)
    steps, expected = [], {}
    for start in starts:
        for lead, window in zip(leads, np.diff([0 * HOUR, *leads]), strict=True):
            values = np.empty((members or 1, len(VARIABLES), grid.size), np.float32)
            for member in range(members) if members else [None]:
                for place, variable in enumerate(VARIABLES):
                    values[member or 0, place] = number = value(place, start, lead, member)
                    interval = {"sum": lead, "max": window}.get(variable.aggregation)
                    expected[variable.name, start, lead, member] = interval, number
            steps.append(ForecastStep(start=start, lead=lead, window=window, values=values))
    if "dataset" in form:
        given = to_dataset(spec, steps)
        given = given if form == "dataset" else netcdf(tmp_path / "a.nc", given)
    else:
        write_forecast(given := tmp_path / form, spec, steps)
    found = scan([given])
    assert fields(found) == expected
    assert all(series.own_forecast for series in found)


@pytest.mark.parametrize("members", [[], [1, 2]])
@pytest.mark.parametrize("leads", [(0, 12), (6,)])
def test_a_weatherbench_forecast_store(tmp_path, members, leads):
    axes = {
        "time": np.array(MONTHS, "datetime64[ns]"),
        "prediction_timedelta": np.array(leads, "timedelta64[h]").astype("timedelta64[ns]"),
        "number": members or [0],
        "level": [500, 850],
        "longitude": LONS,
        "latitude": LATS[::-1],
    }
    zeros = xr.DataArray(np.zeros([len(values) for values in axes.values()]), axes)
    hours = zeros.prediction_timedelta / np.timedelta64(1, "h")
    array = zeros + zeros.level + 100 * zeros.time.dt.month + hours + zeros.number / 4 + pattern()[::-1].T
    rain = array.isel(level=0, drop=True).drop_attrs()
    data = xr.Dataset({"temperature": array.assign_attrs(units="K"), "total_precipitation_6hr": rain})
    (data if members else data.isel(number=0, drop=True)).to_zarr(tmp_path / "wb.zarr", zarr_format=2)
    found = scan([tmp_path / "wb.zarr"])
    assert fields(found) == {
        (name, start, lead * HOUR, member): (
            window,
            pytest.approx(level + value(0, start, lead * HOUR, member) + pattern()[0, 0]),
        )
        for name, level, window in (("t_500", 500, None), ("t_850", 850, None), ("tp", 500, 6 * HOUR))
        for start in MONTHS
        for lead in leads
        for member in members or [None]
    }
    first, *others = (series for series in found if series.variable.param == "t")
    assert all(series.times is first.times and series.leads is first.leads for series in others)
