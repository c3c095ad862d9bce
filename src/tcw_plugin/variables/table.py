"""Variables: Anemoi's names, and the units that tcw holds them in."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

Aggregation = Literal["sum", "max", "min"]


@dataclass(frozen=True)
class Variable:
    """One two-dimensional field. Checkpoints store these attributes, so they are part of the format."""

    name: str  # "2t", "z_500"
    param: str  # the ecCodes short name: "2t", "z"
    level: float | None  # in hPa, for a field on a pressure level
    units: str  # as ERA5's GRIB spells them
    long_name: str
    aggregation: Aggregation | None = None  # set when a value covers an interval, not an instant
    minimum: float | None = None
    maximum: float | None = None


class _Param(NamedTuple):
    units: str
    long_name: str
    aliases: str = ""  # as CDS NetCDF, WeatherBench, NCEP and CMIP spell it


_WIND, _FRACTION, _ENERGY = "m s**-1", "(0 - 1)", "J m**-2"
_PARAMS = {
    "z": _Param("m**2 s**-2", "Geopotential", "geopotential geopotential_at_surface surface_geopotential"),
    "t": _Param("K", "Temperature", "temperature air_temperature ta"),
    "u": _Param(_WIND, "U component of wind", "u_component_of_wind eastward_wind ua uwnd"),
    "v": _Param(_WIND, "V component of wind", "v_component_of_wind northward_wind va vwnd"),
    "w": _Param("Pa s**-1", "Vertical velocity", "vertical_velocity omega wap"),
    "q": _Param("kg kg**-1", "Specific humidity", "specific_humidity hus shum"),
    "r": _Param("%", "Relative humidity", "relative_humidity hur rhum"),
    "vo": _Param("s**-1", "Vorticity (relative)", "vorticity atmosphere_relative_vorticity"),
    "d": _Param("s**-1", "Divergence", "divergence divergence_of_wind"),
    "2t": _Param("K", "2 metre temperature", "t2m t2 2m_temperature tas"),
    "2d": _Param("K", "2 metre dewpoint temperature", "d2m 2m_dewpoint_temperature"),
    "10u": _Param(_WIND, "10 metre U wind component", "u10 u10m 10m_u_component_of_wind uas"),
    "10v": _Param(_WIND, "10 metre V wind component", "v10 v10m 10m_v_component_of_wind vas"),
    "100u": _Param(_WIND, "100 metre U wind component", "u100 u100m 100m_u_component_of_wind"),
    "100v": _Param(_WIND, "100 metre V wind component", "v100 v100m 100m_v_component_of_wind"),
    "msl": _Param(
        "Pa",
        "Mean sea level pressure",
        "prmsl mslp slp psl mean_sea_level_pressure air_pressure_at_mean_sea_level",
    ),
    "sp": _Param("Pa", "Surface pressure", "surface_pressure surface_air_pressure ps"),
    "skt": _Param("K", "Skin temperature", "skin_temperature"),
    "sst": _Param("K", "Sea surface temperature", "sea_surface_temperature"),
    "ci": _Param(_FRACTION, "Sea ice area fraction", "siconc sea_ice_cover sea_ice_area_fraction"),
    "tcc": _Param(_FRACTION, "Total cloud cover", "total_cloud_cover"),
    "tcw": _Param("kg m**-2", "Total column water", "total_column_water"),
    "tcwv": _Param("kg m**-2", "Total column water vapour", "total_column_water_vapour pwat"),
    "lsm": _Param(_FRACTION, "Land-sea mask", "land_sea_mask land_binary_mask"),
    "sdor": _Param("m", "Standard deviation of orography", "standard_deviation_of_orography"),
    "slor": _Param("~", "Slope of sub-gridscale orography", "slope_of_sub_gridscale_orography"),
    "slt": _Param("~", "Soil type", "soil_type"),
    "tp": _Param("m", "Total precipitation", "total_precipitation precipitation_amount"),
    "cp": _Param("m", "Convective precipitation", "convective_precipitation acpcp"),
    "sf": _Param("m", "Snowfall", "snowfall"),
    "ssrd": _Param(_ENERGY, "Surface short-wave radiation downwards", "surface_solar_radiation_downwards"),
    "strd": _Param(_ENERGY, "Surface long-wave radiation downwards", "surface_thermal_radiation_downwards"),
    "tisr": _Param(_ENERGY, "TOA incident short-wave radiation", "toa_incident_solar_radiation"),
    "mx2t": _Param(
        "K",
        "Maximum temperature at 2 metres",
        "mx2t3 mx2t6 mx2t24 max_2t tmax maximum_2m_temperature_since_previous_post_processing",
    ),
    "mn2t": _Param(
        "K",
        "Minimum temperature at 2 metres",
        "mn2t3 mn2t6 mn2t24 min_2t tmin minimum_2m_temperature_since_previous_post_processing",
    ),
}
_ALIASES = {alias: param for param, entry in _PARAMS.items() for alias in entry.aliases.split()}
_AGGREGATIONS: dict[str, Aggregation] = {"mx2t": "max", "mn2t": "min"}
_AGGREGATIONS.update(dict.fromkeys(("tp", "cp", "sf", "ssrd", "strd", "tisr"), "sum"))
_NEVER_NEGATIVE = {"q", "r", "tp", "cp", "sf", "ssrd", "strd", "tisr", "tcw", "tcwv", "tcc", "ci"}
_AT_MOST_ONE = {"tcc", "ci"}

# These mean nothing without a level, except that `z` alone is the surface's geopotential.
UPPER_AIR = frozenset({"z", "t", "u", "v", "w", "q", "r", "vo", "d"})
# Parameters that take another name at these heights, in metres.
AT_HEIGHT = {("t", 2.0): "2t", **{(wind, float(height)): f"{height}{wind}" for wind in "uv" for height in (10, 100)}}
# Archives repeat these at every time.
INVARIANT = frozenset({"z", "lsm", "sdor", "slor", "slt", "anor", "isor", "cvh", "cvl", "tvh", "tvl", "cl"})


def canonical_name(text: str) -> str:
    """Anemoi's name for a variable as a person or a file spells it: `T2M`, `z500`, `temperature_850`."""
    word = text.strip().lower()
    if word in _PARAMS or word in _ALIASES:
        return _ALIASES.get(word, word)
    if match := re.fullmatch(r"(.+?)[ _@-]?(\d+(?:\.\d+)?) ?(?:hpa|mb)?", word):
        param = _ALIASES.get(match[1], match[1])
        if (param in UPPER_AIR or param == "gh") and float(match[2]):  # z0 is a roughness length
            return join_name(param, float(match[2]))
    return word


def join_name(param: str, level: float | None) -> str:
    return param if level is None else f"{param}_{level:g}"


def split_name(name: str) -> tuple[str, float | None]:
    """The parameter and the pressure level in a canonical name. In `soil_temperature_level_1` there is none."""
    match = re.fullmatch(r"(.+)(?<!layer)(?<!level)_(\d+(?:\.\d+)?)", name)
    return (match[1], float(match[2])) if match else (name, None)


def by_param_and_level(name: str) -> tuple[str, float]:
    """A sort key that puts z_50 before z_100."""
    param, level = split_name(name)
    return param, level or 0


def is_known(name: str) -> bool:
    """Whether tcw has units of its own for this variable. Any other keeps those of its file."""
    return split_name(name)[0] in _PARAMS


def variable(name: str) -> Variable:
    """The description of a variable that tcw knows, by its canonical name."""
    param, level = split_name(name)
    units, long_name, _ = _PARAMS[param]
    minimum = 0.0 if param in _NEVER_NEGATIVE else None
    maximum = 1.0 if param in _AT_MOST_ONE else None
    return Variable(name, param, level, units, long_name, _AGGREGATIONS.get(param), minimum, maximum)
