"""Feature-wise linear modulation (Perez et al., 2018)."""

from typing import Literal

from tcw_plugin.model.conditioners.adaln import ScaleShift
from tcw_plugin.model.conditioners.encoding import EncodedConditioner, EncodingOptions
from tcw_plugin.model.conditioners.none import PlainNorm
from tcw_plugin.model.contracts import Modulator


class FiLMOptions(EncodingOptions):
    placement: Literal["blocks", "end"] = "blocks"
    """In every block and the head, or once after the last block."""


class FiLM(EncodedConditioner):
    """The conditions scale and shift the tokens, with no gate. The modulation starts as the identity."""

    Options = FiLMOptions

    def __init__(self, options: FiLMOptions) -> None:
        super().__init__(options)
        self.in_blocks = options.placement == "blocks"

    def modulator(self, width: int, final: bool = False) -> Modulator:
        return ScaleShift(self.context_width, width, gated=False) if final or self.in_blocks else PlainNorm()
