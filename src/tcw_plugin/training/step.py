"""One optimiser step, over all the parts of a batch and all ranks."""

import copy
import math
import time
from collections.abc import Generator, Iterator
from itertools import count

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from tcw_plugin.base import ranks
from tcw_plugin.data.sampling import Sample, Sampler
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.model.noise import NOISE_SIZE
from tcw_plugin.training.batches import Batch, prefetched
from tcw_plugin.training.dataset import Dataset
from tcw_plugin.training.engine import own_parts, placed
from tcw_plugin.training.faults import blame
from tcw_plugin.training.memory import gibibytes_in_use
from tcw_plugin.training.objective import Objective
from tcw_plugin.training.optimiser import learning_rate_factor
from tcw_plugin.training.options import Stage, TrainingOptions
from tcw_plugin.training.shards import whole
from tcw_plugin.training.state import TrainingState

_GRADIENT_LIMIT = 1.0


class Stepper:
    def __init__(self, fabric: Fabric, model: Forecaster, dataset: Dataset, options: TrainingOptions) -> None:
        self.fabric, self.dataset, self.options = fabric, dataset, options
        self._samples = options.batch_size * len(model.networks)
        self.parts = own_parts(self._samples, options.accumulate)
        plain = copy.deepcopy(model.cpu())
        self._objective = placed(fabric, Objective(model, options).to(fabric.device), options)
        self.state = TrainingState(model, plain, options)

    @property
    def progress(self) -> float:
        return self.options.progress(self.state.counters.updates, self.state.counters.elapsed)

    def batches(self, stage: Stage) -> Generator[Batch, None, None]:
        """This rank's parts of the batches from the next step on. Close it to stop reading ahead."""
        options = self.options
        sampler = Sampler(self.dataset.training, options.timesteps, options.seed, options.lags)
        drawn = (sampler.batch(n, self._samples, stage.rollout) for n in count(self.state.counters.updates))
        return prefetched(self.dataset, (samples[part] for samples in drawn for part in self.parts), self.fabric.device)

    def step(self, stage: Stage, batches: Iterator[Batch]) -> dict[str, float]:
        """Update the weights, unless the loss or gradient is not finite. Gives measures, averaged over ranks."""
        fabric, began, waited = self.fabric, time.monotonic(), 0.0
        noise = self._seed(stage)
        samples: list[Sample] = []
        losses = []
        for part in self.parts:
            asked = time.monotonic()
            batch = next(batches)
            waited += time.monotonic() - asked
            # DDP shares gradients once, after the last part. FSDP would have to hold them unsharded until then.
            later = part != self.parts[-1] and self.options.strategy == "ddp"
            with fabric.no_backward_sync(self._objective, enabled=later):
                own_noise = None if noise is None else noise[part].to(fabric.device)
                loss = self._objective(batch.to(fabric.device), stage.loss, own_noise)
                fabric.backward(loss.sum(1).mean() / len(self.parts))
            samples += batch.samples
            losses.append(loss.detach())
        gradient = whole(torch.nn.utils.clip_grad_norm_(self.state.model.parameters(), _GRADIENT_LIMIT))
        own = [torch.cat(losses).sum(1).mean().item(), gradient.item(), waited, gibibytes_in_use(fabric.device)]
        means = ranks.total(torch.tensor(own, dtype=torch.float64)) / ranks.count()
        measures = dict(zip(("loss", "gradient", "wait_seconds", "memory_gib"), means.tolist(), strict=True))
        if not math.isfinite(measures["loss"] + measures["gradient"]):
            raise blame(self.dataset, samples, torch.cat(losses).cpu(), self.state.counters.updates + 1)
        learning_rate = self.options.learning_rate * learning_rate_factor(self.progress)
        self.state.update(learning_rate)
        self.state.counters.stochastic = stage.members > 1 or self.state.model.blueprint.options.is_generative
        return measures | {"learning_rate": learning_rate, "step_seconds": time.monotonic() - began}

    def _seed(self, stage: Stage) -> Tensor | None:
        """Seed torch for this step, and draw the whole batch's noise."""
        rng = np.random.default_rng([self.options.seed, self.state.counters.updates, 1])
        shape = self._samples, stage.members, stage.rollout, NOISE_SIZE
        noise = torch.from_numpy(rng.standard_normal(shape, np.float32)) if stage.members > 1 else None
        torch.manual_seed(int(rng.integers(2**31)) + ranks.rank())
        return noise
