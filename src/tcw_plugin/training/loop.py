"""The training loop: when to step, validate, save and stop."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import asdict, replace
from typing import NoReturn

import torch

from tcw_plugin.base import ranks
from tcw_plugin.base.progress import log, progress_bar
from tcw_plugin.base.stopping import StoppedError, stop_requests
from tcw_plugin.model.checkpoint import CheckpointMetadata, save_checkpoint
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.training.batches import Batch
from tcw_plugin.training.metrics import Rows
from tcw_plugin.training.options import Stage
from tcw_plugin.training.run_folder import RunFolder
from tcw_plugin.training.state import Best
from tcw_plugin.training.step import Stepper
from tcw_plugin.training.validation import Validator

_METRIC_ROWS = 200
_TRAINING_PER_VALIDATION = 5  # in time, at the least


class Trainer:
    def __init__(
        self,
        stepper: Stepper,
        validator: Validator,
        metadata: CheckpointMetadata,
        folder: RunFolder,
        report: Callable[[Rows], None],
        seconds_for_steps: Callable[[Forecaster], float],
    ) -> None:
        """`report` is called on the first rank, with all metrics so far, whenever they are safe from a kill.

        `seconds_for_steps` is asked once, with a model to time, what is left of a budget in time.
        """
        self._stepper, self._validator, self._metadata = stepper, validator, metadata
        self._folder, self._report, self._seconds_for_steps = folder, report, seconds_for_steps
        self.state, self.options = stepper.state, stepper.options
        self._saved = time.monotonic()
        self._validated_at: float | None = None  # in seconds of the budget, until the step after shows its cost
        self._rest_until = 0.0

    def fit(self) -> None:
        """Train until the budget is spent, leaving the best checkpoint in the run folder."""
        self._resume()
        stepper, counters, metrics = self._stepper, self.state.counters, self.state.metrics
        with stop_requests() as stop, progress_bar() as bar, closing(self._stages()) as stages:
            task = bar.add_task("Training", total=1)
            if self.options.compile and self.options.max_time:  # or the compiler could use up a stage's share
                for stage in self.options.stages_from(stepper.progress):
                    stepper.warm_up(stage)
            began = time.monotonic() - counters.elapsed
            self._validate_if_due()
            while stepper.progress < 1:
                stepper.step(*next(stages))
                if counters.updates == 1:  # the first step is slower than the others
                    stepper.record()
                    counters.allowance = self._seconds_for_steps(self._averaged()) if self.options.max_time else None
                    began = time.monotonic()
                counters.elapsed, overdue, stopping = self._agreed(began, bool(stop))
                if stepper.progress * _METRIC_ROWS > len(metrics.rows):
                    self._end_row()
                status = f"Step {counters.updates}, loss {stepper.measures.get('loss', math.nan):.3f}"
                bar.update(task, completed=stepper.progress, description=status)
                if stopping:  # before any validation, for which a scheduler may not wait
                    self._save()
                    self._stop()
                if not self._validate_if_due() and overdue:
                    self._save()
                    log.info("%s, %.0f%% of the budget; saved.", status, 100 * stepper.progress)
        if any(ranks.gathered(bool(stop))):  # during the last validation, which saved
            self._stop()

    def _stop(self) -> NoReturn:
        raise StoppedError(f"Stopped at step {self.state.counters.updates}, and saved. Run the same command to go on.")

    def _averaged(self) -> Forecaster:
        return self.state.averaged().to(self._stepper.fabric.device)

    def _end_row(self) -> dict[str, float]:
        self._stepper.record()
        return self.state.metrics.end_row(self.state.counters.updates, self.state.counters.elapsed)

    def _resume(self) -> None:
        if ranks.on_first(self._folder.resume_state.exists):
            self.state.restore(self._folder.resume_state)
            log.info("Resuming %s from step %d.", self._folder.path, self.state.counters.updates)
            self._publish()

    def _stages(self) -> Generator[tuple[Stage, Iterator[Batch]], None, None]:
        """For each step, its stage and where its batches come from."""
        stepper, options = self._stepper, self.options
        while True:
            stage = options.stage_at(stepper.progress)
            with closing(stepper.batches(stage)) as batches:
                while options.stage_at(stepper.progress) == stage:
                    yield stage, batches

    def _agreed(self, began: float, stop: bool) -> tuple[float, bool, bool]:
        """The time spent, and whether to save or stop. With one clock and one signal, all ranks branch alike."""
        now = time.monotonic()
        clock = [now - began, now - self._saved] if ranks.is_first() else [0, 0]
        elapsed, unsaved, stops = ranks.total(torch.tensor([*clock, stop], dtype=torch.float64)).tolist()
        return elapsed, unsaved >= self.options.save_every.total_seconds(), stops > 0

    def _validate_if_due(self) -> bool:
        state, counters = self.state, self.state.counters
        due = int(self._stepper.progress * self.options.validations + 1e-9)
        if self._validated_at is not None:
            self._rest_until = counters.elapsed + _TRAINING_PER_VALIDATION * (counters.elapsed - self._validated_at)
            self._validated_at = None
        # Slow validations would otherwise follow each other to the end of a budget in time.
        timed = replace(counters, elapsed=0).progress(self.options) < self._stepper.progress < 1
        if due == counters.validations or (timed and counters.elapsed < self._rest_until):
            return False
        self._validated_at = counters.elapsed
        counters.validations = due
        row = self._end_row()
        row |= (scores := self._validator.score(self._averaged()))
        latest = Best(counters.updates, counters.stochastic, {k: x for k, x in scores.items() if math.isfinite(x)})
        if improved := state.best is None or latest.merit > state.best.merit:
            state.best = latest
        log.info("Step %d: validation ACC %.4f%s", counters.updates, scores["acc"], ", the best so far" * improved)
        self._save()
        return True

    def _save(self) -> None:
        self._stepper.record()
        self.state.save(self._folder.resume_state)
        self._publish()
        self._saved = time.monotonic()

    def _publish(self) -> None:
        """Write what follows from the saved state. If a kill comes between the two, resuming does it again."""
        best = self.state.best
        if best and best.updates == self.state.counters.updates:
            model, metadata = self.state.averaged(), self._metadata.model_copy(update=asdict(best))
            ranks.on_first(lambda: save_checkpoint(self._folder.checkpoint, model, metadata))
        ranks.on_first(lambda: self._report(self.state.metrics.rows))
