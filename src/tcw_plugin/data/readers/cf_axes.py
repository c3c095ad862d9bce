"""The meaning of an xarray variable's coordinates, however its maker named and ordered them."""

from collections.abc import Hashable
from dataclasses import dataclass
from threading import Lock

import numpy as np
import xarray as xr
from cachetools import LRUCache, cached

from tcw_plugin.base.errors import TcwError
from tcw_plugin.data.readers.series import MODEL_LEVELS, Layout
from tcw_plugin.data.units import hectopascals

_NAMES = {
    "latitude": ("latitude", "lat", "lats", "degrees_north", "degree_north"),
    "longitude": ("longitude", "lon", "lons", "long", "degrees_east", "degree_east"),
    "valid_time": ("valid_time",),
    "time": ("time", "forecast_reference_time", "init_time", "date", "datetime", "t"),
    "lead": ("step", "prediction_timedelta", "lead_time", "lead", "forecast_period"),
    "level": (
        *("pressure_level", "level", "isobaricinhpa", "isobaricinpa", "plev", "lev", "levelist", "pressure"),
        *("isobaric", "air_pressure", "model_level", "hybrid"),
    ),
    "height": ("heightaboveground", "height"),
    "member": ("number", "member", "realization", "ensemble", "ens"),
    "expver": ("expver",),
}
_ERA5_LEVELS = {1, 2, 3, 5, 7, 10, 20, 30, 50, 70, *range(100, 1001, 25)}


def find(array: xr.DataArray, role: str) -> xr.Variable | None:
    """The coordinate with this role. One along a dimension goes before a scalar."""
    matches = [
        (coordinate.ndim == 0, preference, _NAMES[role].index(label), str(name))
        for name, coordinate in array.coords.variables.items()
        for preference, label in enumerate(_labels(name, coordinate))
        if label in _NAMES[role]
    ]
    return array.coords.variables[min(matches)[-1]] if matches else None


def _labels(name: Hashable, coordinate: xr.Variable) -> list[str]:
    labels = (name, coordinate.attrs.get("standard_name"), coordinate.attrs.get("units"))
    return [str(label).lower() for label in labels]


@dataclass(frozen=True)
class Plane:
    """The dimensions that span one field."""

    dims: tuple[Hashable, ...]
    layout: Layout


def horizontal(array: xr.DataArray) -> Plane:
    latitude, longitude = find(array, "latitude"), find(array, "longitude")
    assert latitude is not None and longitude is not None
    dims = tuple(dim for dim in array.dims if dim in (*latitude.dims, *longitude.dims))
    try:
        return Plane(dims, _layout(latitude, longitude, dims))
    except TcwError as error:
        raise TcwError(f"has an unusable grid. {error}") from None


def _layout_key(latitude: xr.Variable, longitude: xr.Variable, dims: tuple[Hashable, ...]) -> Hashable:
    return dims, *((axis.dims, axis.shape, axis.values.tobytes()) for axis in (latitude, longitude))


@cached(LRUCache(16), key=_layout_key, lock=Lock())
def _layout(latitude: xr.Variable, longitude: xr.Variable, dims: tuple[Hashable, ...]) -> Layout:
    sizes = {dim: {**latitude.sizes, **longitude.sizes}[dim] for dim in dims}
    return Layout.of(*(axis.to_base_variable().set_dims(sizes).values for axis in (latitude, longitude)))


def valid_times(array: xr.DataArray) -> xr.Variable | None:
    """The valid time along one or more dimensions; None for a static field."""
    valid = find(array, "valid_time")
    if valid is not None:
        return _dates(valid)
    time, lead = find(array, "time"), find(array, "lead")
    if time is None:
        return None
    is_valid = time.attrs.get("standard_name") == "time" and lead is not None and lead.dims == time.dims != ()
    return _dates(time) if lead is None or is_valid else _dates(time) + durations(lead)


def durations(lead: xr.Variable) -> xr.Variable:
    if lead.dtype.kind == "m":
        return lead.to_base_variable()
    unit = {"days": "D", "hours": "h", "minutes": "m", "seconds": "s", "nanoseconds": "ns"}
    if lead.attrs.get("units") not in unit:
        raise TcwError("has forecast steps without units. Set their `units` attribute, such as `hours`")
    seconds = lead.values * (np.timedelta64(1, unit[lead.attrs["units"]]) / np.timedelta64(1, "s"))  # type: ignore[call-overload]
    return xr.Variable(lead.dims, np.round(seconds).astype("timedelta64[s]"))


def _dates(time: xr.Variable) -> xr.Variable:
    values = time.values
    if values.dtype.kind in "iu" and values.size and values.min() > 1e7 and values.max() < 3e7:
        days = [f"{day // 10000}-{day // 100 % 100:02d}-{day % 100:02d}" for day in values.ravel()]
        values = np.array(days, "datetime64[s]").reshape(values.shape)  # CDS wrote YYYYMMDD in 2024
    if values.dtype.kind != "M" or np.isnat(values).any():
        raise TcwError(
            "has times that are not dates of the standard calendar. Give them units such as `hours since 1900-01-01`"
        )
    # Times kept as fractions of a day are off by seconds.
    minutes = (values + np.timedelta64(30, "s")).astype("datetime64[m]")
    return xr.Variable(time.dims, minutes.astype("datetime64[s]"))


def pressures(array: xr.DataArray) -> xr.Variable | None:
    """The levels in hPa, along a dimension or as a scalar."""
    level = find(array, "level")
    described = " ".join(map(str, [*level.dims, *level.attrs.values()])).lower() if level is not None else ""
    if "hybrid" in f"{described} {array.attrs.get('GRIB_typeOfLevel')}" or "model" in described:
        raise TcwError(MODEL_LEVELS)
    if level is None:
        return None
    scale = hectopascals(str(level.attrs.get("units", "")))
    if "units" not in level.attrs:  # as in WeatherBench
        values = level.values.ravel()
        scale = next((scale for scale in (1.0, 0.01) if set(values * scale) <= _ERA5_LEVELS), None)
    if scale is None:
        raise TcwError("has levels that are not known to be pressures. If they are, set their units to hPa or Pa")
    return xr.Variable(level.dims, (level.values.astype(np.float64) * scale).round(4))
