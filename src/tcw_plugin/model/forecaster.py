"""The method: one network that advances the weather by a step that it is told."""

from typing import cast

import torch
from torch import Tensor, nn

from tcw_plugin.data.roles import names
from tcw_plugin.data.statistics import Statistics
from tcw_plugin.model.blueprint import Blueprint
from tcw_plugin.model.contracts import (
    Backbone,
    BackboneOptions,
    Conditioner,
    Conditions,
    Embedding,
    GenerativeHead,
    Head,
)
from tcw_plugin.model.history import History
from tcw_plugin.model.noise import NOISE_SIZE, WithNoise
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

    @property
    def noise_shape(self) -> tuple[int, ...]:
        """Of the standard normal noise that makes one member's step."""
        return tuple(self.normaliser.missing.shape) if self.blueprint.options.is_generative else (NOISE_SIZE,)

    def forward(
        self, history: History, dt: Tensor, forcing: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        """The prognostic, then the diagnostic, variables `dt` seconds on, as (batch, variable, point)."""

        def network(features: Tensor) -> Tensor:
            with self.precision():
                tokens, context = self.encode(features, history, dt, noise)
                predicted = self.head(tokens, context).float()
                if noise is not None and isinstance(self.head, GenerativeHead):
                    return predicted + self.head.sample(tokens, context, noise)
                return predicted

        features = self.normaliser.features(history, dt, forcing)
        predicted = self.symmetries(network, features) if self.symmetries and self.training else network(features)
        return self.normaliser.outputs(history, dt, predicted)

    def encode(self, features: Tensor, history: History, dt: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """The tokens and the context that the head reads."""
        vector = None if self.blueprint.options.is_generative else noise
        context = self.conditioner(Conditions(dt / 3600, history.lag / 3600, history.time, vector))
        return self.backbone(self.embedding(features).float(), context), context

    def precision(self) -> torch.autocast:
        """bf16 on a GPU. It is for the network alone, since it could not tell 101300 Pa from 101500."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.device.type == "cuda")
