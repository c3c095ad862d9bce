"""Neighbourhood attention through an index table."""

import torch
from pydantic import Field
from torch import Tensor, nn

from tcw_plugin.grid.neighbourhoods import neighbourhoods
from tcw_plugin.model.backbones.attention import Attention, AttentionOptions
from tcw_plugin.model.backbones.block import Block
from tcw_plugin.model.backbones.rotary import rotary_table
from tcw_plugin.model.contracts import Backbone, Conditioner, Tokens


class NeighbourhoodOptions(AttentionOptions):
    tile: int = Field(8, ge=1, le=32)
    """Tokens along a side of each tile."""
    halo: int = Field(4, ge=1, le=32)
    """Each token sees at least this many tokens in every direction."""


class TiledAttention(Attention):
    """Each tile attends to its keys, gathered into one unmasked call of the fused kernel."""

    def attend(self, query: Tensor, key: Tensor, value: Tensor, *geometry: Tensor) -> Tensor:
        queries, keys, slots = geometry

        def tiled(part: Tensor, table: Tensor) -> Tensor:
            return part.index_select(1, table.flatten()).reshape(-1, table.shape[1], *part.shape[2:])

        attended = super().attend(tiled(query, queries), tiled(key, keys), tiled(value, keys))
        return attended.reshape(len(query), -1, *query.shape[2:]).index_select(1, slots)


class NeighbourhoodBackbone(Backbone):
    """Local attention with relative positions, across the date line and the poles. Cost is linear in tokens."""

    Options = NeighbourhoodOptions
    rotary: Tensor
    queries: Tensor
    keys: Tensor
    slots: Tensor

    def __init__(self, options: NeighbourhoodOptions, tokens: Tokens, conditioner: Conditioner) -> None:
        super().__init__(options, tokens, conditioner)
        for name, table in vars(neighbourhoods(tokens.grid, options.tile, options.halo)).items():
            self.register_buffer(name, torch.from_numpy(table), persistent=False)
        rotary = rotary_table(tokens.grid, options.width // options.heads, 3 * (options.tile + options.halo))
        self.register_buffer("rotary", rotary, persistent=False)
        self.blocks = nn.ModuleList(Block(options, TiledAttention(options), conditioner) for _ in range(options.depth))

    def forward(self, tokens: Tensor, context: Tensor) -> Tensor:
        for block in self.blocks:
            tokens = block(tokens, context, self.rotary, self.queries, self.keys, self.slots)
        return tokens
