"""What a GRIB header says about its field, in tcw's terms."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import eccodes

from tcw_plugin.base.errors import TcwError
from tcw_plugin.readers.series import MODEL_LEVELS, OTHER_LEVELS, OWN_BACKGROUND_PROCESS, SPREAD, TIME_MEANS, priority
from tcw_plugin.variables.table import AT_HEIGHT, SOIL_LAYERS, UPPER_AIR, Aggregation, canonical_name, join_name
from tcw_plugin.variables.units import HEIGHTS, Conversion, identify

STEP_TYPES: dict[str, Aggregation | None] = {"instant": None, "accum": "sum", "max": "max", "min": "min"}
_MONTHLY_STREAMS = {"moda", "mnth", "edmo", "edmm", "wamo", "wamd", "msmm"}
_PRESSURE_LEVELS = {"isobaricInhPa": 1.0, "isobaricInPa": 0.01}
_SINGLE_LEVELS = {
    *("surface", "meanSea", "nominalTop", "mostUnstableParcel"),
    *("entireAtmosphere", "atmosphere", "atmosphereSingleLayer"),
}
# Parameters whose name says at which layer they lie.
_LAYER_PARAMS = {"lcc", "mcc", "hcc", *(f"{soil}{n}" for soil in ("stl", "swvl") for n in range(1, 5))}
# Parameters that other centres name by their level type.
_BY_LEVEL = {
    ("t", "surface", 0): "skt",
    ("pres", "surface", 0): "sp",
    ("pres", "meanSea", 0): "msl",
    **{(param, "heightAboveGround", height): name for (param, height), name in AT_HEIGHT.items()},
}


@dataclass(frozen=True)
class Header:
    conversion: Conversion
    lead: timedelta  # from the reference time to the valid time
    window: timedelta  # the length of an accumulation or extreme
    member: int | None
    priority: int
    simulated: bool
    own_forecast: bool
    centre: int
    is_analysis: bool  # by its own word; step 0 of a forecast does not say so


def field_name(handle: int) -> str:
    """The field's name, even if tcw cannot use it."""
    return join_name(canonical_name(_get(handle, "shortName")), _pressure(handle))


def read_header(handle: int, reference: datetime) -> Header:
    """Raises TcwError with the reason if the field is of no use to tcw."""
    if _get(handle, "gridType") in ("sh", "rotated_sh", "stretched_sh"):
        raise TcwError(
            "holds spectral coefficients (spherical harmonics), not grid points. "
            "Add `grid: [1, 1]` to the request, or convert with `cdo sp2gp`"
        )
    step_type = _get(handle, "stepType")
    if step_type not in STEP_TYPES or _get(handle, "stream") in _MONTHLY_STREAMS:
        raise TcwError(TIME_MEANS)
    if _get(handle, "dataType") == "es":
        raise TcwError(SPREAD)
    param, level = _param(handle), _pressure(handle)
    conversion = identify(param, level, _get(handle, "units"), _get(handle, "name"), STEP_TYPES[step_type])
    day, clock = _get(handle, "validityDate", int), _get(handle, "validityTime", int)
    lead = datetime.strptime(f"{day:08d}{clock:04d}", "%Y%m%d%H%M") - reference
    window = _window(handle, conversion.variable.aggregation, lead)
    preliminary = _get(handle, "experimentVersionNumber") == "0005"
    marks = _get(handle, "generatingProcessIdentifier", int), _get(handle, "productionStatusOfProcessedData", int)
    order = priority(preliminary, is_height=param in HEIGHTS)
    return Header(
        conversion,
        lead,
        window,
        _get(handle, "number", int),
        order,
        simulated=marks == (254, 2),
        own_forecast=_is_own(handle),
        centre=_get(handle, "centre", int),
        is_analysis=not lead and _get(handle, "dataType") == "an",
    )


def _is_own(handle: int) -> bool:
    process, background = (_get(handle, key, int) for key in ("generatingProcessIdentifier", "backgroundProcess"))
    return process in (254, 255) and background == OWN_BACKGROUND_PROCESS


def _param(handle: int) -> str:
    param = canonical_name(_get(handle, "shortName"))
    level_type, level = _get(handle, "typeOfLevel"), _get(handle, "level", int)
    if param in ("unknown", "~"):
        raise TcwError("is a parameter that ecCodes has no name for. Name it with `grib_set -s shortName=`")
    if level_type in _PRESSURE_LEVELS or param in _LAYER_PARAMS:
        return param
    if level_type == "depthBelowLandLayer" and _get(handle, "edition", int) == 2:
        parameter = tuple(_get(handle, key, int) for key in ("discipline", "parameterCategory", "parameterNumber"))
        if layer := SOIL_LAYERS.get((parameter, _surface(handle, "First"), _surface(handle, "Second"))):
            return layer
    if level_type.startswith("hybrid"):
        raise TcwError(MODEL_LEVELS)
    if (param, level_type, level) in _BY_LEVEL:
        return _BY_LEVEL[param, level_type, level]
    if param in UPPER_AIR | HEIGHTS:
        usable = level_type == "surface" and param in {"z", *HEIGHTS}
    elif level_type == "heightAboveGround":
        usable = level <= 10 or param.startswith(str(level))
    else:
        usable = level_type in _SINGLE_LEVELS
    # tcw writes another level only where the name implies it, as the cloud base for cbh.
    if not usable and not _is_own(handle):
        raise TcwError(OTHER_LEVELS)
    return param


def _pressure(handle: int) -> float | None:
    hectopascals = _PRESSURE_LEVELS.get(_get(handle, "typeOfLevel"))
    if hectopascals is None:
        return None
    if _get(handle, "edition", int) == 1:
        return round(_get(handle, "level", int) * hectopascals, 6)
    # `level` is a whole number, which would make 1.5 hPa and 1 hPa the same.
    return round(_surface(handle, "First") / 100, 6)


def _surface(handle: int, which: str) -> float:
    value, scale = (_get(handle, f"{key}Of{which}FixedSurface", int) for key in ("scaledValue", "scaleFactor"))
    return value / 10**scale if scale != eccodes.CODES_MISSING_LONG else 0.0


def _window(handle: int, aggregation: Aggregation | None, lead: timedelta) -> timedelta:
    if aggregation is None:
        return timedelta(0)
    eccodes.codes_set(handle, "stepUnits", "m")
    window = timedelta(minutes=_get(handle, "endStep", int) - _get(handle, "startStep", int))
    # ECMWF's GRIB1 forecasts label a total since the start as an instant. ERA5-Land's totals also run
    # from the start, whatever their step range.
    since_start = not window or _get(handle, "class") == "l5"
    return lead if aggregation == "sum" and since_start else window


def _get(handle: int, key: str, kind: type = str) -> Any:
    return eccodes.codes_get(handle, key, kind) if eccodes.codes_is_defined(handle, key) else None
