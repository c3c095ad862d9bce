"""A variable as the keys of GRIB2's product definition section."""

from decimal import Decimal

from tcw_plugin.variables.grib import ISOBARIC, NO_SURFACE
from tcw_plugin.variables.table import PARAMETERS, Variable

_STATISTICS = {"sum": 1, "max": 2, "min": 3}  # code table 4.10


def variable_keys(field: Variable) -> dict[str, int | None]:
    """The ecCodes keys that tell this variable from all others. None is GRIB's "missing"."""
    code = PARAMETERS[field.param].grib
    surface, place = (code.surface, code.value) if field.level is None else (ISOBARIC, 100 * field.level)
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
