"""A linear map of patches that sees their fine structure as clearly as their mean."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_FLOOR = 1e-4  # of the strongest pattern's variance; below it lies packing noise


class WhitenedLinear(nn.Linear):
    """Reads (batch, patch, area * channel).

    Within a patch, a smooth field is nearly constant. Its slopes and curvature say where the weather goes, but are
    a hundred times smaller, and gradient descent would take that much longer to find them.
    """

    whitening: Tensor  # (area * channel, area)

    def __init__(self, area: int, channels: int, width: int) -> None:
        super().__init__(area * channels, width)
        self.area = area
        self.register_buffer("whitening", torch.eye(area).repeat_interleave(channels, dim=0))

    def calibrate(self, samples: Iterable[Tensor], varying: int) -> None:
        """Give each pattern of the first `varying` channels unit variance, and the others' strongest alone."""
        by_channel = (patches.flatten(0, 1).unflatten(1, (self.area, -1)).permute(2, 0, 1) for patches in samples)
        moments = torch.stack([each.mT.double() @ each.double() / each.shape[1] for each in by_channel]).mean(0)
        variances, patterns = torch.linalg.eigh(moments)
        strongest = variances[:, -1:].clamp(min=1)
        variances = variances + _FLOOR * strongest
        variances[varying:] = strongest[varying:]
        self.whitening.copy_((patterns * variances.rsqrt()[:, None] @ patterns.mT).transpose(0, 1).flatten(0, 1))

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):  # bf16 would round the fine structure away
            patches, whitening = input.unflatten(-1, (self.area, -1)), self.whitening.unflatten(0, (self.area, -1))
            whitened = torch.einsum("btpc,pcq->btqc", patches, whitening)
        return super().forward(whitened.flatten(2))
