"""Training losses. Each gives a (batch, variable) value, so that a fault can be traced to its source."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from tcw_plugin.base.errors import TcwError, suggestion
from tcw_plugin.model.blueprint import Blueprint

# The fair CRPS leaves one member free to stray; a little of the ordinary one holds it (Lang et al., 2024).
_FAIRNESS = 0.95


@dataclass(frozen=True)
class Errors:
    values: Tensor  # (batch, member, variable, point) forecast less truth, in units of `scale`; 0 if missing
    area: Tensor  # (point,)


def mse(errors: Errors) -> Tensor:
    return errors.values.square().mean(1) @ errors.area


def mae(errors: Errors) -> Tensor:
    return errors.values.abs().mean(1) @ errors.area


def crps(errors: Errors) -> Tensor:
    """The almost fair CRPS; for one member, the absolute error."""
    members = errors.values.shape[1]
    pairs = [(errors.values[:, shift:] - errors.values[:, :-shift]).abs().sum(1) for shift in range(1, members)]
    if not pairs:
        return mae(errors)
    weight = (1 - (1 - _FAIRNESS) / members) / (members * (members - 1))
    return mae(errors) - weight * torch.stack(pairs).sum(0) @ errors.area


LOSSES: dict[str, Callable[[Errors], Tensor]] = {"mse": mse, "mae": mae, "crps": crps}


def variable_weights(blueprint: Blueprint, chosen: Mapping[str, float]) -> Tensor:
    """Weights that sum to 1. A level counts by its pressure, times any weight chosen for it or its parameter."""
    outputs = blueprint.roles.outputs
    known = {name for each in outputs for name in (each.name, each.param)}
    for name in chosen.keys() - known:
        raise TcwError(f"training.variable_weights names '{name}', which is no output. {suggestion(name, known)}")
    weights = []
    for each in outputs:
        levels = [other.level for other in outputs if other.param == each.param and other.level]
        by_level = each.level * len(levels) / sum(levels) if each.level else 1.0
        weights.append(by_level * chosen.get(each.name, chosen.get(each.param, 1.0)))
    if not any(weights):
        raise TcwError("training.variable_weights leaves no variable with any weight.")
    return torch.tensor(weights) / sum(weights)
