"""Variables that are computed on output, for tools such as WPS that want them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tcw_plugin.grid.grid import Values
from tcw_plugin.variables.table import Variable, join_name, variable
from tcw_plugin.variables.units import GRAVITY


@dataclass(frozen=True)
class Recipe:
    """How to get one output variable from the fields of a forecast step."""

    variable: Variable
    inputs: tuple[int, ...]  # places among the forecast's variables
    compute: Callable[..., Values]


def recipes(variables: Sequence[Variable]) -> dict[str, Recipe]:
    """All that can be written from these variables, by name: themselves, then `gh` and `r`."""
    found = {field.name: Recipe(field, (place,), np.asarray) for place, field in enumerate(variables)}
    places = {(field.param, field.level): place for place, field in enumerate(variables)}
    for (param, level), place in places.items():
        if level is None:
            continue
        if param == "z":
            height = variable(join_name("gh", level))
            found.setdefault(height.name, Recipe(height, (place,), lambda z: z / GRAVITY))
        if param == "q" and ("t", level) in places:
            humidity = variable(join_name("r", level))
            inputs = (places["t", level], place)
            found.setdefault(humidity.name, Recipe(humidity, inputs, _relative_humidity_at(level)))
    return found


def _relative_humidity_at(level: float) -> Callable[[Values, Values], Values]:
    def relative_humidity(t: Values, q: Values) -> Values:
        from earthkit.meteo.thermo import relative_humidity_from_specific_humidity

        # Over water above 0 C, over ice below -23 C and mixed between, as in ERA5 and the IFS.
        return relative_humidity_from_specific_humidity(t, q, np.full_like(t, 100 * level))

    return relative_humidity
