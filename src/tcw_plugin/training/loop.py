"""The training loop."""

import math
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import cast

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import Tensor

from tcw_plugin.base.errors import TcwError, listing
from tcw_plugin.base.progress import log, progress_bar
from tcw_plugin.base.times import format_time
from tcw_plugin.data.roles import names
from tcw_plugin.data.sampling import Sampler
from tcw_plugin.model.checkpoint import Card, save_checkpoint
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.model.noise import NOISE_SIZE
from tcw_plugin.training.batches import Batch, prefetched
from tcw_plugin.training.dataset import Dataset
from tcw_plugin.training.engine import own_parts
from tcw_plugin.training.objective import Objective
from tcw_plugin.training.optimiser import learning_rate_factor
from tcw_plugin.training.options import Stage, TrainingOptions
from tcw_plugin.training.run_folder import RunFolder
from tcw_plugin.training.state import TrainingState
from tcw_plugin.training.stopping import stop_requests
from tcw_plugin.training.validation import Validator

_GRADIENT_LIMIT = 1.0
_METRIC_ROWS = 200


class Trainer:
    def __init__(
        self,
        fabric: Fabric,
        model: Forecaster,
        card: Card,
        dataset: Dataset,
        validator: Validator,
        options: TrainingOptions,
        folder: RunFolder,
    ) -> None:
        self.fabric, self.card, self.dataset, self.options, self.folder = (
            fabric,
            card,
            dataset,
            options,
            folder,
        )
        self.validator = validator
        self.parts = own_parts(fabric, options)
        self.state = TrainingState(model.to(fabric.device), options)
        if folder.resume_state.exists():
            self.state.restore(folder.resume_state)
            log.info("Resuming %s from step %d.", folder.path, self.state.counters.updates)
        if fabric.device.type == "cuda":
            for block in model.backbone.blocks:
                block.compile()
        self.objective = fabric.setup_module(Objective(model, options))

    @property
    def progress(self) -> float:
        return self.options.progress(self.state.counters.updates, self.state.counters.elapsed)

    def fit(self) -> None:
        """Train until the budget is spent, leaving the best checkpoint in the run folder."""
        counters = self.state.counters
        began, saved = time.monotonic() - counters.elapsed, counters.elapsed
        recent: list[float] = []
        with (
            stop_requests() as stop,
            progress_bar(self.fabric.is_global_zero) as bar,
            closing(self._batches()) as batches,
        ):
            task = bar.add_task("Training", total=1)
            while self.progress < 1:
                stage, parts = next(batches)
                recent.append(self._update(stage, parts))
                # All processes keep one clock and hear one signal, so that they take the same branches.
                counters.elapsed, stopping = self._agreed([time.monotonic() - began, stop.is_set()], "max")
                bar.update(
                    task,
                    completed=self.progress,
                    description=f"Step {counters.updates}, loss {recent[-1]:.3f}",
                )

                validating = int(self.progress * self.options.validations + 1e-9) > counters.validations
                if validating or self.progress * _METRIC_ROWS > len(counters.metrics):
                    row = {
                        "step": counters.updates,
                        "seconds": counters.elapsed,
                        "loss": float(np.mean(recent)),
                    }
                    counters.metrics.append(row | (self._validate(stage) if validating else {}))
                    recent.clear()
                if validating or stopping or counters.elapsed - saved >= self.options.save_every.total_seconds():
                    self._save()
                    saved = counters.elapsed
                if stopping:
                    raise TcwError(f"Stopped at step {counters.updates}, and saved. Run the same command to go on.")

    def _batches(self) -> Generator[tuple[Stage, list[Batch]], None, None]:
        sampler = Sampler(self.dataset.training, self.options.timesteps, self.options.seed)
        while True:
            stage, first = self.options.stage_at(self.progress), self.state.counters.updates
            size, device = self.options.batch_size, self.fabric.device
            with closing(prefetched(self.dataset, sampler, first, size, stage.rollout, self.parts, device)) as batches:
                while self.options.stage_at(self.progress) == stage:
                    yield stage, next(batches)

    def _update(self, stage: Stage, parts: Sequence[Batch]) -> float:
        """One optimiser step, unless the loss or the gradient is not finite."""
        rng = np.random.default_rng([self.options.seed, self.state.counters.updates, 1])
        shape = self.options.batch_size, stage.members, stage.rollout, NOISE_SIZE
        noise = torch.from_numpy(rng.standard_normal(shape, np.float32)) if stage.members > 1 else None
        torch.manual_seed(int(rng.integers(2**31)) + self.fabric.global_rank)
        losses = []
        for part, batch in zip(self.parts, parts, strict=True):
            with self.fabric.no_backward_sync(self.objective, enabled=part != self.parts[-1]):
                own_noise = None if noise is None else noise[part].to(self.fabric.device)
                loss = self.objective(batch.to(self.fabric.device), stage.loss, own_noise)
                self.fabric.backward(loss.sum(1).mean() / len(parts))
            losses.append(loss.detach())
        gradient = torch.nn.utils.clip_grad_norm_(self.state.model.parameters(), _GRADIENT_LIMIT)
        mean, size = self._agreed([torch.cat(losses).sum(1).mean(), gradient], "mean")
        if not math.isfinite(mean + size):
            raise self._blame(parts, torch.cat(losses))
        self.state.update(self.options.learning_rate * learning_rate_factor(self.progress))
        return mean

    def _validate(self, stage: Stage) -> dict[str, float]:
        counters = self.state.counters
        counters.validations = int(self.progress * self.options.validations + 1e-9)
        metrics = self.validator.score(self.state.averaged)
        # Weights that take noise outrank those from before they learned to.
        rank = stage.members > 1, metrics["acc"]
        if improved := rank > counters.best:
            counters.best = rank
        if self.fabric.is_global_zero:
            log.info("Step %d: validation ACC %.4f%s", counters.updates, rank[1], ", the best so far" * improved)
            if improved:
                finite = {key: value for key, value in metrics.items() if math.isfinite(value)}
                facts = {"updates": counters.updates, "stochastic": rank[0], "validation": finite}
                save_checkpoint(self.folder.checkpoint, self.state.averaged, self.card.model_copy(update=facts))
        return metrics

    def _save(self) -> None:
        if self.fabric.is_global_zero:
            self.folder.write_metrics(self.state.counters.metrics)
            self.state.save(self.folder.resume_state)

    def _agreed(self, values: Sequence[float | Tensor], operation: str) -> list[float]:
        own = torch.tensor([float(value) for value in values], dtype=torch.float64)
        return cast(Tensor, self.fabric.all_reduce(own, reduce_op=operation)).tolist()

    def _blame(self, parts: Sequence[Batch], losses: Tensor) -> TcwError:
        broken = ~losses.isfinite() if not losses.isfinite().all() else torch.ones_like(losses, dtype=torch.bool)
        samples = [sample for batch in parts for sample in batch.samples]
        dates = [format_time(s.start) for s, bad in zip(samples, broken.any(1).tolist(), strict=True) if bad]
        variables = [n for n, bad in zip(names(self.dataset.roles.outputs), broken.any(0), strict=True) if bad]
        return TcwError(
            f"The loss or its gradient is not finite at step {self.state.counters.updates + 1}, for "
            f"{listing(variables)} in the samples that start at {listing(dates)}. Nothing of that step was saved. "
            "Check those dates with `tcw inspect`, or lower training.learning_rate."
        )
