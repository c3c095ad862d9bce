"""The meaning of an array's coordinates, however its maker named and ordered them."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import datetime
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached
from netCDF4 import date2num

from tcw_plugin.base.errors import TcwError
from tcw_plugin.readers.cf_arrays import Array, Coordinate
from tcw_plugin.readers.series import MODEL_LEVELS, Layout
from tcw_plugin.variables.units import hectopascals

_ORIGIN = re.compile(
    r"(\d{1,4})(?:[-/]?(\d\d?)(?:[-/]?(\d\d?))?)?"
    r"(?:[T ](\d\d?)(?::?(\d\d?)(?::?(\d\d?(?:\.\d*)?))?)?)?"
    r"(?: ?(?:Z|UTC|GMT))?(?: ?([-+ ])(\d\d?)(?::?(\d\d))?)?"
)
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
_SECONDS = {
    **{"day": 86400, "d": 86400, "hour": 3600, "hr": 3600, "h": 3600, "minute": 60, "min": 60},
    **{"second": 1, "sec": 1, "s": 1, "millisecond": 1e-3, "microsecond": 1e-6, "nanosecond": 1e-9},
}
_STANDARD_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")
_NOT_DATES = "has times that are not dates of the standard calendar. Give them units such as `hours since 1900-01-01`"


def find(array: Array, role: str) -> Coordinate | None:
    """The coordinate with this role. One along a dimension goes before a scalar."""
    matches = [
        (not coordinate.dims, preference, _NAMES[role].index(label), name)
        for name, coordinate in array.coords.items()
        for preference, label in enumerate(_labels(name, coordinate))
        if label in _NAMES[role]
    ]
    return array.coords[min(matches)[-1]] if matches else None


def _labels(name: str, coordinate: Coordinate) -> list[str]:
    labels = (name, coordinate.attrs.get("standard_name"), coordinate.attrs.get("units"))
    return [str(label).lower() for label in labels]


@dataclass(frozen=True)
class Plane:
    """The dimensions that span one field."""

    dims: tuple[str, ...]
    layout: Layout


def horizontal(array: Array) -> Plane:
    latitude, longitude = find(array, "latitude"), find(array, "longitude")
    if latitude is None or longitude is None:
        raise TcwError("has no latitudes and longitudes")
    dims = tuple(dim for dim in array.sizes if dim in (*latitude.dims, *longitude.dims))
    try:
        return Plane(dims, _layout(latitude, longitude, dims))
    except TcwError as error:
        raise TcwError(f"has an unusable grid. {error}") from None


def _layout_key(latitude: Coordinate, longitude: Coordinate, dims: tuple[str, ...]) -> Hashable:
    return dims, *((axis.dims, axis.values.shape, axis.values.tobytes()) for axis in (latitude, longitude))


@cached(LRUCache(16), key=_layout_key, lock=Lock())
def _layout(latitude: Coordinate, longitude: Coordinate, dims: tuple[str, ...]) -> Layout:
    sizes = {dim: (latitude.sizes | longitude.sizes)[dim] for dim in dims}
    return Layout.of(latitude.spread(sizes), longitude.spread(sizes))


def valid_times(array: Array) -> Coordinate | None:
    """The valid time along one or more dimensions; None for a static field."""
    if valid := find(array, "valid_time"):
        return dates(valid)
    time, lead = find(array, "time"), find(array, "lead")
    if time is None or lead is None:
        return time and dates(time)
    # CF's `time` is the valid time, but many files give that name to the forecast's start.
    has_own_start = "forecast_reference_time" in array.coords or lead.dims == time.dims != ()
    if has_own_start and time.attrs.get("standard_name") == "time":
        return dates(time)
    sizes = time.sizes | lead.sizes
    return Coordinate(tuple(sizes), np.asarray(dates(time).spread(sizes) + durations(lead).spread(sizes)))


def lead_times(array: Array, valid: Coordinate) -> Coordinate | None:
    """From each field's start to its valid time; None for analyses."""
    if array.attrs.get("GRIB_dataType") == "an":
        return None
    lead, start = find(array, "lead"), array.coords.get("forecast_reference_time")
    if lead and set(lead.dims) <= set(valid.dims):
        return durations(lead)
    if start and set(start.dims) <= set(valid.dims):
        return Coordinate(valid.dims, np.asarray(valid.values - dates(start).spread(valid.sizes)))
    return None


def durations(lead: Coordinate) -> Coordinate:
    if lead.values.dtype.kind == "m":
        return lead
    seconds = _unit_seconds(str(lead.attrs.get("units")))
    if seconds is None:
        raise TcwError("has forecast steps without units. Set their `units` attribute, such as `hours`")
    return Coordinate(lead.dims, np.asarray(np.round(lead.values.astype(float) * seconds), "timedelta64[s]"))


def _unit_seconds(word: str) -> float | None:
    return _SECONDS.get(word, _SECONDS.get(word.lower().removesuffix("s")))


def dates(time: Coordinate) -> Coordinate:
    values = time.values
    if values.dtype.kind in "fiu":
        try:
            values = _counted_dates(time) if "since" in str(time.attrs.get("units")) else _written_dates(values)
        except (ValueError, TypeError, OverflowError):
            raise TcwError(_NOT_DATES) from None
    if values.dtype.kind != "M" or np.isnat(values).any():
        raise TcwError(_NOT_DATES)
    # Times kept as fractions of a day are off by seconds.
    minutes = np.asarray(values + np.timedelta64(30, "s")).astype("datetime64[m]")
    return Coordinate(time.dims, minutes.astype("datetime64[s]"))


def _counted_dates(time: Coordinate) -> np.ndarray:
    unit, _, origin = str(time.attrs["units"]).partition("since")
    calendar, step = str(time.attrs.get("calendar", "standard")).lower(), _unit_seconds(unit.strip())
    if calendar not in _STANDARD_CALENDARS or step is None:
        raise ValueError
    seconds = time.values.astype(float) * step + _since_1970(origin, calendar)
    if not (np.abs(seconds) < 1e10).all():  # a fill value, three centuries from now or more
        raise ValueError
    return np.asarray(seconds.round(), np.int64).astype("datetime64[s]")


def _since_1970(origin: str, calendar: str) -> float:
    """cftime knows the calendars, but passes over in silence any part of a clock time that it cannot read."""
    if not (match := _ORIGIN.fullmatch(" ".join(origin.upper().split()))):
        raise ValueError
    year, month, day, hours, minutes, seconds, sign, zone_hours, zone_minutes = match.groups("0")
    midnight = date2num(datetime(1970, 1, 1), f"seconds since {year}-{int(month) or 1}-{int(day) or 1}", calendar)
    zone = (60 * int(zone_hours) + int(zone_minutes)) * (-1 if sign == "-" else 1)
    return 3600 * int(hours) + 60 * (int(minutes) - zone) + float(seconds) - float(midnight)


def _written_dates(numbers: np.ndarray) -> np.ndarray:
    """The CDS wrote YYYYMMDD in 2024."""
    if numbers.min() < 1e7:
        raise ValueError
    days = [datetime(day // 10000, day // 100 % 100, day % 100) for day in numbers.ravel().tolist()]
    return np.array(days, "datetime64[s]").reshape(numbers.shape)


def pressures(array: Array) -> Coordinate | None:
    """The levels in hPa, along a dimension or as a scalar."""
    level = find(array, "level")
    described = " ".join(map(str, [*level.dims, *level.attrs.values()])).lower() if level else ""
    if "hybrid" in f"{described} {array.attrs.get('GRIB_typeOfLevel')}" or "model" in described:
        raise TcwError(MODEL_LEVELS)
    if level is None:
        return None
    scale = hectopascals(str(level.attrs.get("units", "")))
    if "units" not in level.attrs and level.values.dtype.kind in "fiu":  # as in WeatherBench
        scale = next((scale for scale in (1.0, 0.01) if set(level.values.ravel() * scale) <= _ERA5_LEVELS), None)
    if scale is None:
        raise TcwError("has levels that are not known to be pressures. If they are, set their units to hPa or Pa")
    return Coordinate(level.dims, np.asarray((level.values.astype(np.float64) * scale).round(4)))
