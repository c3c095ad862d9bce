"""Conditioning by addition."""

from torch import Tensor

from tcw_plugin.model.conditioners.encoding import EncodedConditioner
from tcw_plugin.model.contracts import Modulator
from tcw_plugin.model.layers import normalised, zero_linear


class Additive(EncodedConditioner):
    """The conditions add one vector to every token, on entering each branch and the head."""

    def modulator(self, width: int, final: bool = False) -> Modulator:
        return Shift(self.context_width, width)


class Shift(Modulator):
    def __init__(self, context_width: int, width: int) -> None:
        super().__init__()
        self.linear = zero_linear(context_width, width)

    def forward(self, tokens: Tensor, context: Tensor) -> tuple[Tensor, Tensor | float]:
        return normalised(tokens) + self.linear(context)[:, None], 1.0
