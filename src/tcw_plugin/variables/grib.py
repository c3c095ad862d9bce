"""How GRIB2 says which quantity a field is, and at which level."""

from dataclasses import dataclass

TABLES_VERSION = 21  # of the WMO's code tables
# Code table 4.5
GROUND, TOP_OF_ATMOSPHERE, ISOBARIC, SEA_LEVEL, ABOVE_GROUND, BELOW_GROUND, NO_SURFACE = 1, 8, 100, 101, 103, 106, 255


@dataclass(frozen=True)
class Code:
    """One of the WMO's codes. None is local to a centre, so every reader knows them."""

    parameter: tuple[int, int, int]  # discipline, category and number (code table 4.2)
    surface: int = GROUND  # of a field that is not on a pressure level
    value: float | None = None  # of the surface, such as its height in metres
    second_surface: int = NO_SURFACE
    second_value: float | None = None
    factor: float = 1  # from the variable's units to the WMO's
    tables: int = TABLES_VERSION  # or the later version that brought this code


def soil_layer(parameter: tuple[int, int, int], top: float, bottom: float) -> Code:
    """Between two depths, in metres."""
    return Code(parameter, BELOW_GROUND, top, BELOW_GROUND, bottom)
