"""The method: one network that advances the weather by a step that it is told."""

from typing import cast

import torch
from torch import Tensor, nn

from tcw_plugin.data.roles import names
from tcw_plugin.data.statistics import Statistics
from tcw_plugin.model.blueprint import Blueprint
from tcw_plugin.model.contracts import Backbone, BackboneOptions, Conditioner, Conditions, Embedding, Head
from tcw_plugin.model.history import History
from tcw_plugin.model.noise import WithNoise
from tcw_plugin.model.normaliser import Normaliser
from tcw_plugin.model.symmetries import Symmetries


class Forecaster(nn.Module):
    def __init__(self, blueprint: Blueprint, statistics: Statistics) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.statistics = statistics
        self.normaliser = Normaliser(blueprint, statistics)
        embedding, conditioner, backbone, head = blueprint.options.choices.values()
        grid, width = blueprint.grid, cast(BackboneOptions, backbone.options).width
        inputs, outputs = self.normaliser.channels, names(blueprint.roles.outputs)
        self.symmetries = Symmetries(grid, inputs, outputs) if blueprint.options.symmetries else None

        self.conditioner: Conditioner = conditioner.component(conditioner.options)
        if blueprint.noisy:
            self.conditioner = WithNoise(self.conditioner)
        self.embedding: Embedding = embedding.component(embedding.options, grid, len(inputs), width)
        tokens = self.embedding.tokens
        self.backbone: Backbone = backbone.component(backbone.options, tokens, self.conditioner)
        self.head: Head = head.component(head.options, tokens, grid, len(outputs), self.conditioner)

    @property
    def device(self) -> torch.device:
        return self.normaliser.mean.device

    def forward(
        self, history: History, dt: Tensor, forcing: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        """The prognostic, then the diagnostic, variables `dt` seconds on, as (batch, variable, point)."""
        features = self.normaliser.features(history, dt, forcing)
        features, restored = self.symmetries(features) if self.symmetries and self.training else (features, _same)
        # Only the network runs in bf16, which could not tell 101300 Pa from 101500.
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.device.type == "cuda"):
            context = self.conditioner(Conditions(dt / 3600, history.lag / 3600, history.time, noise))
            tokens = self.backbone(self.embedding(features).float(), context)
            predicted = self.head(tokens, context)
        return self.normaliser.outputs(history, dt, restored(predicted.float()))


def _same(fields: Tensor) -> Tensor:
    return fields
