"""The WMO's GRIB2 codes for tcw's variables. None is local to a centre, so every reader knows them."""

from dataclasses import dataclass
from decimal import Decimal

from tcw_plugin.variables.table import Variable

# Code table 4.5
GROUND, TOP_OF_ATMOSPHERE, ISOBARIC, SEA_LEVEL, ABOVE_GROUND, NO_SURFACE = 1, 8, 100, 101, 103, 255
# Code table 4.10
_STATISTICS = {"sum": 1, "max": 2, "min": 3}


@dataclass(frozen=True)
class Code:
    parameter: tuple[int, int, int]  # discipline, category and number (code table 4.2)
    surface: int = GROUND  # of a field that is not on a pressure level
    height: int | None = None  # in metres
    second_surface: int = NO_SURFACE
    factor: float = 1  # from tcw's units to the WMO's


CODES = {
    "t": Code((0, 0, 0)),
    "q": Code((0, 1, 0)),
    "r": Code((0, 1, 1)),
    "u": Code((0, 2, 2)),
    "v": Code((0, 2, 3)),
    "w": Code((0, 2, 8)),
    "vo": Code((0, 2, 12)),
    "d": Code((0, 2, 13)),
    "z": Code((0, 3, 4)),
    "gh": Code((0, 3, 5)),
    "2t": Code((0, 0, 0), ABOVE_GROUND, 2),
    "2d": Code((0, 0, 6), ABOVE_GROUND, 2),
    "mx2t": Code((0, 0, 0), ABOVE_GROUND, 2),
    "mn2t": Code((0, 0, 0), ABOVE_GROUND, 2),
    "10u": Code((0, 2, 2), ABOVE_GROUND, 10),
    "10v": Code((0, 2, 3), ABOVE_GROUND, 10),
    "100u": Code((0, 2, 2), ABOVE_GROUND, 100),
    "100v": Code((0, 2, 3), ABOVE_GROUND, 100),
    "msl": Code((0, 3, 0), SEA_LEVEL),
    "sp": Code((0, 3, 0)),
    "skt": Code((0, 0, 17)),
    "sst": Code((10, 3, 0)),
    "lsm": Code((2, 0, 0)),
    "ci": Code((10, 2, 0)),
    "sdor": Code((0, 3, 20)),
    "slor": Code((0, 3, 22)),
    "slt": Code((2, 3, 0)),
    "tcc": Code((0, 6, 1), second_surface=TOP_OF_ATMOSPHERE, factor=100),
    "tcw": Code((0, 1, 51), second_surface=TOP_OF_ATMOSPHERE),
    "tcwv": Code((0, 1, 64), second_surface=TOP_OF_ATMOSPHERE),
    "tp": Code((0, 1, 52), factor=1000),
    "cp": Code((0, 1, 37), factor=1000),
    "sf": Code((0, 1, 53), factor=1000),
    "ssrd": Code((0, 4, 7)),
    "strd": Code((0, 5, 3)),
    "tisr": Code((0, 4, 7), TOP_OF_ATMOSPHERE),
}


def variable_keys(field: Variable) -> dict[str, int | None]:
    """The ecCodes keys that tell this variable from all others. None is GRIB's "missing"."""
    code = CODES[field.param]
    surface, place = (code.surface, code.height) if field.level is None else (ISOBARIC, 100 * field.level)
    scale = None if place is None else max(0, -int(Decimal(f"{place:g}").as_tuple().exponent))
    keys = dict(zip(("discipline", "parameterCategory", "parameterNumber"), code.parameter, strict=True))
    return {
        **keys,
        "typeOfFirstFixedSurface": surface,
        "scaleFactorOfFirstFixedSurface": scale,
        "scaledValueOfFirstFixedSurface": None if place is None else round(place * 10 ** (scale or 0)),
        "typeOfSecondFixedSurface": code.second_surface if field.level is None else NO_SURFACE,
        **({"typeOfStatisticalProcessing": _STATISTICS[field.aggregation]} if field.aggregation else {}),
    }
