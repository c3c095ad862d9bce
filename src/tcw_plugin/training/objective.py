"""What training minimises: the losses along a rollout of one or more members."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.training.batches import Batch
from tcw_plugin.training.losses import LOSSES, Errors, variable_weights
from tcw_plugin.training.options import TrainingOptions


class Objective(nn.Module):
    """One module, so that a whole rollout is a single forward pass to the distributed engines."""

    area: Tensor
    weights: Tensor

    def __init__(self, model: Forecaster, options: TrainingOptions) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("area", torch.tensor(model.blueprint.grid.area_weights).float(), persistent=False)
        self.register_buffer("weights", variable_weights(model.blueprint, options.variable_weights), persistent=False)

    def forward(self, batch: Batch, losses: Mapping[str, float], noise: Tensor | None) -> Tensor:
        """The (sample, variable) loss. `noise` is (sample, member, step, size)."""
        members = 1 if noise is None else noise.shape[1]

        def per_member(tensor: Tensor) -> Tensor:
            return tensor if members == 1 else tensor.repeat_interleave(members, dim=0)

        normaliser = self.model.normaliser
        history = batch.history.map(per_member)
        absent = normaliser.absent(batch.history)
        terms = []
        for step, (dt, target) in enumerate(zip(batch.dts.T.contiguous(), batch.targets.unbind(1), strict=True)):
            vectors = None if noise is None else noise[:, :, step].flatten(0, 1)
            outputs = self.model(history, per_member(dt), per_member(batch.forcings[:, step]), vectors)
            history = history.advanced(outputs, per_member(dt))
            # Errors add up like a random walk; this keeps later steps from drowning the first.
            scale = normaliser.output_scale(dt) * (step + 1) ** 0.5
            error = (outputs.unflatten(0, (-1, members)) - target[:, None]) / scale[:, None]
            errors = Errors(error.masked_fill((absent | target.isnan())[:, None], 0), self.area)
            terms += [weight * LOSSES[name](errors) for name, weight in losses.items()]
        return torch.stack(terms).sum(0) * self.weights / batch.dts.shape[1]
