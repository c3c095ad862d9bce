"""What Anemoi's GRIB output needs to be right. It pours values into copies of template messages, unchecked."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

import eccodes
from anemoi.inference.outputs.grib import BaseGribOutput
from earthkit.data import from_source

from tcw_plugin.anemoi.states import State, points_of, same_points
from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.times import HOUR
from tcw_plugin.data.variables import Variable, is_known
from tcw_plugin.output.grib.headers import SIMULATED_PROCESS

_TEMPLATES = "_grib_templates_for_output"  # where a state keeps its GRIB fields, by name
_ECMWF = 98
_PLAIN_PACKING = {"packingType": "grid_simple", "decimalScaleFactor": 0, "bitsPerValue": 16}


def output_keys(variable: Variable, simulated: bool) -> dict[str, int]:
    """ERA5's parameter number, which fixes the units. A short name does not: `tp` can be in m or in kg m-2."""
    keys = {"generatingProcessIdentifier": SIMULATED_PROCESS} if simulated else {}
    if is_known(variable.name):
        sample = eccodes.codes_grib_new_from_samples("GRIB1")
        eccodes.codes_set(sample, "shortName", variable.param)
        keys["paramId"] = eccodes.codes_get_long(sample, "paramId")
        eccodes.codes_release(sample)
    return keys


def require_one_order(state: State) -> None:
    """Anemoi takes the coordinates of the input's first field for all the others."""
    fields = state.get(_TEMPLATES, {})
    for name in _one_per_grid(fields):
        if not same_points(fields[name].grid_points(), points_of(state)):
            raise TcwError(
                f"{name} has other points, or another order of them, than the input's first field. "
                "Bring the input to one grid, or use `tcw forecast`, which reads any mix."
            )


def add_templates(state: State, diagnostics: Iterable[Variable]) -> None:
    """Give the output-only variables, which the input lacks, a template on the input's grid."""
    templates = state.get(_TEMPLATES)
    if not templates:
        return
    handle = next(iter(templates.values())).handle.clone()
    if handle.get_long("centre") != _ECMWF:  # only ECMWF's tables have ERA5's units, such as rain in metres
        handle.set("deleteLocalDefinition", 1)
        handle.set("centre", _ECMWF)
    for key, value in {"level": 0, "typeOfLevel": "surface", **_PLAIN_PACKING}.items():
        handle.set(key, value)
    template = from_source("memory", handle.get_buffer())[0]
    templates.update({variable.name: template for variable in diagnostics})


def require_writable(output: Any, state: State, names: Iterable[str], leads: Iterable[timedelta]) -> None:
    """Refuse what a GRIB output would mislabel, or would fail on half way."""
    for grib in _grib_outputs(output):
        if any(time % HOUR for time in (state["date"] - datetime.min, *leads)):
            raise TcwError(
                "Anemoi writes GRIB at whole hours only. Start on the hour with `output_frequency: 1h`, "
                "write NetCDF, or use `tcw forecast`."
            )
        templates = {name: grib.template(state, name) for name in names if not grib.skip_variable(name)}
        if lacking := [name for name, template in templates.items() if template is None]:
            raise TcwError(
                f"Anemoi has no GRIB template for {lacking[0]}. Give it GRIB input and no `templates`, "
                "write NetCDF, or use `tcw forecast`."
            )
        for name in _one_per_grid(templates):
            points = templates[name].handle.get_latitudes(), templates[name].handle.get_longitudes()
            # With another number of points, it is meant for a post-processor that cuts or regrids.
            if len(points[0]) == len(state["latitudes"]) and not same_points(points, points_of(state)):
                raise TcwError(
                    f"The GRIB template for {name} has its points in another order than the forecast. Remove "
                    "`templates` and `coordinate_reorder` from the config: the tcw runner needs neither."
                )


def _one_per_grid(fields: dict[str, Any]) -> Iterable[str]:
    """Coordinates are slow to compute, so a name stands for all that share its grid section."""
    return {field.handle.get("md5GridSection"): name for name, field in fields.items()}.values()


def _grib_outputs(output: Any) -> Iterator[Any]:
    if isinstance(output, BaseGribOutput):
        yield output
    elif hasattr(output, "outputs"):  # a tee
        for branch in output.outputs:
            yield from _grib_outputs(branch)
    elif hasattr(output, "output"):
        yield from _grib_outputs(output.output)
