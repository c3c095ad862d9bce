"""A model's card in the words of anemoi-inference."""

import platform
from typing import Any

from tcw_plugin.base.times import format_duration
from tcw_plugin.data.roles import names
from tcw_plugin.data.variables import Variable
from tcw_plugin.grid.grid import Grid
from tcw_plugin.model.checkpoint import Card

DATASET = "data"
_PROCESSES = {"sum": "accumulation", "max": "maximum", "min": "minimum"}


def anemoi_metadata(card: Card) -> dict[str, Any]:
    """Static fields and the sun's forcings are not listed: the model carries or computes them."""
    blueprint, roles = card.blueprint, card.blueprint.roles
    shortest = format_duration(blueprint.timesteps[0])
    prognostic = list(range(len(roles.prognostic)))
    inputs, outputs = (
        {name: index for index, name in enumerate(names(group))} for group in (roles.inputs, roles.outputs)
    )
    dataset = {
        "variables": names(roles.varying),
        "variables_metadata": {each.name: _described(each) for each in roles.varying},
        "data_request": _data_request(blueprint.grid),
    }
    indices = {"input": {"full": list(inputs.values()), "prognostic": prognostic}, "output": {"prognostic": prognostic}}
    inference = {
        "timesteps": {"timestep": shortest, "input_relative_date_indices": [0, 1], "output_relative_date_indices": [2]},
        "data_indices": {"input": inputs, "output": outputs},
        "variable_types": {role: names(getattr(roles, role)) for role in ("prognostic", "diagnostic", "forcing")},
    }
    return {
        "version": "1.0",
        "config": {"training": {"precision": "32"}},
        "dataset": {DATASET: dataset},
        "data_indices": {DATASET: {"model": indices}},
        "metadata_inference": {"task": "tcw", "dataset_names": [DATASET], DATASET: inference},
        "provenance_training": {
            "python": card.provenance.versions.get("python", platform.python_version()),
            "module_versions": card.provenance.versions,
            "git_versions": {},
        },
    }


def _described(variable: Variable) -> dict[str, Any]:
    """With no `period`: Anemoi would label every step's interval with that one length."""
    level = variable.level
    place = {"levtype": "sfc"} if level is None else {"levtype": "pl", "levelist": level if level % 1 else int(level)}
    process = {"process": _PROCESSES[variable.aggregation]} if variable.aggregation else {}
    return {"mars": {"param": variable.param, **place}, "units": variable.units, **process}


def _data_request(grid: Grid) -> dict[str, Any]:
    """The grid and area with which Anemoi asks MARS or the CDS for an initial state."""
    rows = grid.row_latitudes
    if grid.is_regular:
        spacing = [float(grid.row_spacings[0]), float(rows[0] - rows[-1]) / max(len(rows) - 1, 1)]
        area = [float(rows[0]), grid.west, float(rows[-1]), float(grid.longitudes[-1])]
        return {"grid": [round(step, 6) for step in spacing], "area": [round(edge, 6) for edge in area]}
    n = len(rows) // 2
    return {"grid": f"O{n}" if grid == Grid.octahedral(n) else f"N{n}", "area": None}
