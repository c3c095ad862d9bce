"""No conditioning, for ablations."""

from torch import Tensor

from tcw_plugin.model.contracts import Conditioner, Conditions, Modulator
from tcw_plugin.model.layers import normalised


class Unconditioned(Conditioner):
    """Plain layer norms. The step then shows only in the sun's place and the increments' scale."""

    def forward(self, conditions: Conditions) -> Tensor:
        return conditions.dt.new_zeros(len(conditions.dt), 0)

    def modulator(self, width: int, final: bool = False) -> Modulator:
        return PlainNorm()


class PlainNorm(Modulator):
    def forward(self, tokens: Tensor, context: Tensor) -> tuple[Tensor, Tensor | float]:
        return normalised(tokens), 1.0
