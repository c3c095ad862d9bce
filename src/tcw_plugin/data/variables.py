"""Variables: Anemoi's names, and the units that tcw holds them in."""

from dataclasses import dataclass
from typing import Literal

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


_PARAMS: dict[str, tuple[str, str]] = {
    "2t": ("K", "2 metre temperature"),
    "msl": ("Pa", "Mean sea level pressure"),
    "10u": ("m s**-1", "10 metre U wind component"),
    "10v": ("m s**-1", "10 metre V wind component"),
    "z": ("m**2 s**-2", "Geopotential"),
    "t": ("K", "Temperature"),
    "u": ("m s**-1", "U component of wind"),
    "v": ("m s**-1", "V component of wind"),
    "q": ("kg kg**-1", "Specific humidity"),
    "vo": ("s**-1", "Vorticity (relative)"),
    "sst": ("K", "Sea surface temperature"),
    "lsm": ("(0 - 1)", "Land-sea mask"),
    "tp": ("m", "Total precipitation"),
    "mx2t": ("K", "Maximum temperature at 2 metres"),
    "mn2t": ("K", "Minimum temperature at 2 metres"),
}
_AGGREGATIONS: dict[str, Aggregation] = {"tp": "sum", "mx2t": "max", "mn2t": "min"}


def canonical_name(text: str) -> str:
    """Anemoi's name for a variable as a person or a file spells it."""
    return text.strip().lower()


def variable(name: str) -> Variable:
    """The description of a variable that tcw knows, by its canonical name."""
    param, _, level = name.partition("_")
    units, long_name = _PARAMS[param]
    minimum = 0.0 if param in ("tp", "q") else None
    pressure = float(level) if level else None
    return Variable(name, param, pressure, units, long_name, _AGGREGATIONS.get(param), minimum)
