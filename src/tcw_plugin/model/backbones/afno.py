"""Adaptive Fourier neural operators, after FourCastNet (Pathak et al., 2022)."""

from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from tcw_plugin.model.backbones.block import Block, BlockOptions
from tcw_plugin.model.contracts import Backbone, Conditioner, Tokens


class AFNOOptions(BlockOptions):
    groups: int = Field(4, ge=1, le=256)
    """Equal parts of the width, each with a spectral MLP of its own."""
    sparsity: float = Field(0.01, ge=0, le=1)
    """Fourier coefficients shrink towards zero by this much."""

    @model_validator(mode="after")
    def _refuse_uneven_groups(self) -> Self:
        if self.width % self.groups:
            raise ValueError(f"width ({self.width}) must be a multiple of groups ({self.groups}).")
        return self


class GroupedComplexLinear(nn.Module):
    """On (..., group, feature, 2) pairs of real and imaginary parts, since optimisers and bf16 want real numbers."""

    def __init__(self, groups: int, features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(2, groups, features, features) / (2 * features) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(groups, features, 2))

    def forward(self, pairs: Tensor) -> Tensor:
        real, imaginary = self.weight
        product = torch.stack([torch.stack([real, imaginary], -1), torch.stack([-imaginary, real], -1)], 2)
        return torch.einsum("...gip,gipoq->...goq", pairs, product) + self.bias


class FourierMixer(nn.Module):
    """One MLP, shared by all the waves of the tokens' two-dimensional spectrum."""

    def __init__(self, options: AFNOOptions, shape: tuple[int, int]) -> None:
        super().__init__()
        self.shape, self.groups = shape, options.groups
        first, second = (GroupedComplexLinear(options.groups, options.width // options.groups) for _ in range(2))
        self.mlp = nn.Sequential(first, nn.ReLU(), second, nn.Softshrink(options.sparsity))

    def forward(self, tokens: Tensor) -> Tensor:
        # There is no FFT in bf16.
        maps = tokens.float().reshape(len(tokens), *self.shape, self.groups, -1)
        spectrum = torch.view_as_real(torch.fft.rfft2(maps, dim=(1, 2), norm="ortho"))
        spectrum = torch.view_as_complex(self.mlp(spectrum).float().contiguous())
        return tokens + torch.fft.irfft2(spectrum, self.shape, dim=(1, 2), norm="ortho").reshape(tokens.shape)


class AFNOBackbone(Backbone):
    """Mixes tokens in Fourier space. It follows FourCastNet's design, and is not that model."""

    Options = AFNOOptions
    layouts = ("patches",)

    def __init__(self, options: AFNOOptions, tokens: Tokens, conditioner: Conditioner) -> None:
        super().__init__(options, tokens, conditioner)
        mixers = (FourierMixer(options, tokens.grid.shape) for _ in range(options.depth))
        self.blocks = nn.ModuleList(Block(options, mixer, conditioner) for mixer in mixers)

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        for block in self.blocks:
            tokens = block(tokens, context)
        return tokens
