"""Everything that changes as a run goes on, and that resuming restores.

Samples, noise and dropout are drawn from the seed and the step's number, so they have no state.
"""

import copy
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch

from tcw_plugin.model.archive import Archive, write_archive
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.training.optimiser import make_optimisers
from tcw_plugin.training.options import TrainingOptions


@dataclass
class Counters:
    updates: int = 0
    elapsed: float = 0.0  # seconds of the budget
    validations: int = 0
    best: tuple[bool, float] = (False, -2.0)  # whether the best checkpoint is stochastic, and its ACC
    metrics: list[dict[str, float]] = field(default_factory=list)


class TrainingState:
    def __init__(self, model: Forecaster, options: TrainingOptions) -> None:
        self.model = model
        self.averaged = copy.deepcopy(model).eval().requires_grad_(False)
        self.optimisers = make_optimisers(model, options.learning_rate, options.weight_decay)
        self.counters = Counters()
        self._ema = options.ema

    def update(self, learning_rate: float) -> None:
        """Apply the gradients, and move the average."""
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate
            optimiser.step()
        self.model.zero_grad()
        self.counters.updates += 1
        # Early on, the average spans about the last tenth of the run.
        decay = min(self._ema, self.counters.updates / (self.counters.updates + 9))
        with torch.no_grad():
            torch._foreach_lerp_(list(self.averaged.parameters()), list(self.model.parameters()), 1 - decay)

    def save(self, path: Path) -> None:
        groups = {"weights": self.model.state_dict(), "averaged": self.averaged.state_dict()}
        for number, optimiser in enumerate(self.optimisers):
            states = optimiser.state_dict()["state"].items()
            groups[f"optimiser{number}"] = {f"{i}/{key}": x for i, state in states for key, x in state.items()}
        write_archive(path, "resume-state", json.dumps(asdict(self.counters)), groups)

    def restore(self, path: Path) -> None:
        archive = Archive(path, "resume-state")
        self.model.load_state_dict(archive.group("weights"))
        self.averaged.load_state_dict(archive.group("averaged"))
        for number, optimiser in enumerate(self.optimisers):
            states: dict[int, dict[str, torch.Tensor]] = {}
            for name, tensor in archive.group(f"optimiser{number}").items():
                index, key = name.split("/")
                states.setdefault(int(index), {})[key] = tensor.clone()
            optimiser.load_state_dict({**optimiser.state_dict(), "state": states})
        stored = json.loads(archive.header)
        self.counters = Counters(**stored | {"best": tuple(stored["best"])})
