"""A checkpoint's metadata in the words of anemoi-inference."""

import platform
from typing import Any

from tcw_plugin.base.times import format_duration
from tcw_plugin.data.roles import names
from tcw_plugin.model.checkpoint import CheckpointMetadata
from tcw_plugin.variables.anemoi import grid_request, variable_metadata

DATASET = "data"


def anemoi_metadata(metadata: CheckpointMetadata) -> dict[str, Any]:
    """Static fields and the sun's forcings are not listed: the model carries or computes them."""
    spec, roles = metadata.spec, metadata.spec.roles
    shortest = format_duration(spec.timesteps[0])
    prognostic = list(range(len(roles.prognostic)))
    inputs, outputs = (
        {name: index for index, name in enumerate(names(group))} for group in (roles.inputs, roles.outputs)
    )
    dataset = {
        "variables": names(roles.varying),
        # With no `period`: Anemoi would label the intervals of all steps with that one length.
        "variables_metadata": {each.name: variable_metadata(each) for each in roles.varying},
        "data_request": grid_request(spec.grid),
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
            "python": metadata.provenance.versions.get("python", platform.python_version()),
            "module_versions": metadata.provenance.versions,
            "git_versions": {},
        },
    }
