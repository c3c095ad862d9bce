"""Makes any conditioner stochastic: a noise vector scales and shifts the tokens after dt has."""

import torch
from torch import Tensor, nn

from tcw_plugin.model.contracts import Conditioner, Conditions, Modulator

NOISE_SIZE = 32


class WithNoise(Conditioner):
    """Without noise, this is exactly the conditioner that it wraps."""

    def __init__(self, inner: Conditioner) -> None:
        super().__init__(None)
        self.inner = inner

    def forward(self, conditions: Conditions) -> Tensor:
        context = self.inner(conditions)
        noise = context.new_zeros(len(context), NOISE_SIZE) if conditions.noise is None else conditions.noise
        return torch.cat([context, noise.to(context.dtype)], dim=1)

    def modulator(self, width: int, final: bool = False) -> Modulator:
        return _NoiseModulator(self.inner.modulator(width, final), width)


class _NoiseModulator(Modulator):
    def __init__(self, inner: Modulator, width: int) -> None:
        super().__init__()
        self.inner = inner
        self.noise = nn.Linear(NOISE_SIZE, 2 * width, bias=False)
        # Not zero: identical members are a saddle point of the CRPS.
        nn.init.normal_(self.noise.weight, std=0.02)

    def forward(self, tokens: Tensor, context: Tensor) -> tuple[Tensor, Tensor | float]:
        tokens, gate = self.inner(tokens, context[:, :-NOISE_SIZE])
        scale, shift = self.noise(context[:, None, -NOISE_SIZE:]).chunk(2, dim=-1)
        return torch.addcmul(shift, tokens, 1 + scale), gate
