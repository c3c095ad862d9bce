"""A flow-matching head: the mean forecast, and a generator of sharp departures from it."""

import math

import torch
from pydantic import Field
from torch import Tensor, nn

from tcw_plugin.data.forcings import harmonics
from tcw_plugin.grid.grid import Grid
from tcw_plugin.model.backbones.neighbourhood import NeighbourhoodBackbone, NeighbourhoodOptions
from tcw_plugin.model.contracts import Conditioner, GenerativeHead, Tokens
from tcw_plugin.model.heads.patch import PatchHead
from tcw_plugin.model.layers import normalised, zero_linear

_PHASE_HARMONICS = 8


class FlowOptions(NeighbourhoodOptions):
    depth: int = Field(2, ge=1, le=256)
    """Number of blocks in the generator, which runs once per integration step."""
    steps: int = Field(12, ge=1, le=1000)
    """Integration steps from noise to a field. Too few leave it smooth."""


class FlowHead(GenerativeHead):
    """The patch head's mean, plus a departure that a small network carries noise to along a straight flow."""

    Options = FlowOptions
    layouts = ("patches",)
    channel_axes = {"from_field.weight": 1, "bypass.weight": 0, "bypass.bias": 0}  # noqa: RUF012

    def __init__(
        self, options: FlowOptions, tokens: Tokens, grid: Grid, channels: int, conditioner: Conditioner
    ) -> None:
        super().__init__(options, tokens, grid, channels, conditioner)
        self.steps = options.steps
        self.mean = PatchHead(options, tokens, grid, channels, conditioner)
        own = Tokens(tokens.grid, options.width, tokens.patch)
        self.from_tokens = nn.Linear(tokens.width, own.width)
        self.from_field = nn.Linear(self.mean.patches.area * channels, own.width)
        self.from_phase = nn.Linear(2 * _PHASE_HARMONICS, own.width)
        self.backbone = NeighbourhoodBackbone(options, own, conditioner)
        self.to_field = PatchHead(options, own, grid, channels, conditioner)
        # A patch can hold more noise than a token can carry, so the field also goes round the network.
        self.bypass = zero_linear(2 * _PHASE_HARMONICS, channels)

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        return self.mean(tokens, context)

    def sample(self, tokens: Tensor, context: Tensor, noise: Tensor) -> Tensor:
        field = noise
        # Short steps near the end, where the small scales form.
        phases = torch.linspace(0, math.pi / 2, self.steps + 1, device=noise.device).sin()
        for phase, span in zip(phases, phases.diff(), strict=False):
            field = field + span * self._velocity(tokens, context, field, phase.expand(len(noise)))
        return field

    def loss(self, tokens: Tensor, context: Tensor, departure: Tensor) -> Tensor:
        noise = torch.randn_like(departure)
        phase = (torch.rand(len(noise), device=noise.device) * math.pi / 2).sin()
        field = torch.lerp(noise, departure, phase[:, None, None])
        return (self._velocity(tokens, context, field, phase) - (departure - noise)).square()

    def _velocity(self, tokens: Tensor, context: Tensor, field: Tensor, phase: Tensor) -> Tensor:
        clock = harmonics(math.pi * phase, _PHASE_HARMONICS)
        inputs = self.from_tokens(normalised(tokens)) + self.from_field(self.mean.patches.cut(field))
        hidden = self.backbone((inputs + self.from_phase(clock)[:, None]).float(), context)
        return self.to_field(hidden, context).float() + self.bypass(clock)[..., None].float() * field
