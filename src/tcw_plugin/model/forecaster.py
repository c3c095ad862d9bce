"""The method: a model that advances the weather by a step that it is told."""

from collections.abc import Iterable
from functools import partial, reduce
from typing import cast

import torch
from torch import Tensor, nn

from tcw_plugin.base.devices import Precision
from tcw_plugin.data.roles import names
from tcw_plugin.data.statistics import Statistics
from tcw_plugin.model.contracts import Backbone
from tcw_plugin.model.history import History
from tcw_plugin.model.network import Network
from tcw_plugin.model.noise import NOISE_SIZE
from tcw_plugin.model.normaliser import Normaliser
from tcw_plugin.model.spec import ModelSpec
from tcw_plugin.model.symmetries import Symmetries


class Forecaster(Network):
    """A network in physical units. Its forecast is the mean of its own and those of any `others`."""

    def __init__(self, spec: ModelSpec, statistics: Statistics) -> None:
        normaliser = Normaliser(spec, statistics)
        inputs, outputs = normaliser.channels, names(spec.roles.outputs)
        super().__init__(spec, len(inputs))
        self.spec, self.statistics, self.normaliser = spec, statistics, normaliser
        self.symmetries = Symmetries(spec.grid, inputs, outputs) if spec.options.symmetries else None
        self.others = nn.ModuleList(Network(spec, len(inputs)) for _ in range(spec.options.networks - 1))

    @property
    def networks(self) -> list[Network]:
        return [self, *cast(Iterable[Network], self.others)]

    @property
    def blocks(self) -> list[nn.Module]:
        """Of every backbone, even one within a head."""
        return [block for module in self.modules() if isinstance(module, Backbone) for block in module.blocks]

    @property
    def device(self) -> torch.device:
        return self.normaliser.mean.device

    @property
    def noise_shape(self) -> tuple[int, ...]:
        """Of the standard normal noise that makes one member's step."""
        return tuple(self.normaliser.missing.shape) if self.spec.options.is_generative else (NOISE_SIZE,)

    def set_precision(self, precision: Precision | None) -> None:
        for network in self.networks:
            network.precision = precision

    def forward(
        self, history: History, dt: Tensor, forcing: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        """The prognostic, then the diagnostic, variables `dt` seconds on, as (batch, variable, point)."""
        features = self.normaliser.features(history, dt, forcing)
        predict = partial(self._combined, history=history, dt=dt, noise=noise)
        predicted = self.symmetries(predict, features) if self.symmetries and self.training else predict(features)
        return self.normaliser.outputs(history, dt, predicted)

    def _combined(self, features: Tensor, history: History, dt: Tensor, noise: Tensor | None) -> Tensor:
        if not self.others:
            return self.predict(features, history, dt, noise)
        networks = self.networks
        if not self.training:
            return reduce(torch.add, (each.predict(features, history, dt, noise) for each in networks)) / len(networks)
        # Each learns from its own samples. Trained as one, they would learn the same chance patterns.
        turns = {each: slice(first, None, len(networks)) for first, each in enumerate(networks)}
        predicted = [each.predict(features[own], history[own], dt[own], None) for each, own in turns.items()]
        return torch.stack(predicted, dim=1).flatten(0, 1)
