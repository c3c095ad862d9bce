from datetime import timedelta

import torch
from torch import Tensor, nn

from tcw_plugin.base.options import Duration, Options
from tcw_plugin.model.contracts import Conditioner, Conditions, Modulator


class EulerOptions(Options):
    reference: Duration = timedelta(hours=12)
    """The step that counts as 1."""


class Euler(Conditioner):
    """Each branch is a tendency, scaled by a learned power of the step."""

    Options = EulerOptions

    def __init__(self, options: EulerOptions) -> None:
        super().__init__(options)
        self.hours = options.reference / timedelta(hours=1)

    def forward(self, conditions: Conditions) -> Tensor:
        return (conditions.dt / self.hours)[:, None]

    def modulator(self, width: int, final: bool = False) -> Modulator:
        return PowerGate(width, final)


class PowerGate(Modulator):
    def __init__(self, width: int, final: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.power = None if final else nn.Parameter(torch.rand(width))

    def forward(self, tokens: Tensor, context: Tensor) -> tuple[Tensor, Tensor | float]:
        return self.norm(tokens), 1.0 if self.power is None else context[:, None] ** self.power
