"""`bench`: the speed and memory of a config's real training step and real rollout on this machine."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from statistics import median
from typing import Any

import numpy as np
import torch

from tcw_plugin.api.inputs import Inputs, as_list
from tcw_plugin.api.training import make_model_spec, open_dataset
from tcw_plugin.base.devices import out_of_memory_advice
from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.times import ZERO, Times
from tcw_plugin.config.reading import ConfigLike, read_config
from tcw_plugin.config.schema import Config
from tcw_plugin.data.roles import Roles, names
from tcw_plugin.data.source import Source
from tcw_plugin.data.statistics import Statistics
from tcw_plugin.forecasting.compiling import compiled
from tcw_plugin.forecasting.initial_conditions import InitialConditions
from tcw_plugin.forecasting.paths import resolution
from tcw_plugin.forecasting.plan import make_plan
from tcw_plugin.forecasting.prediction import predict
from tcw_plugin.forecasting.schedules import Autoregressive
from tcw_plugin.grid.grid import Grid, Values
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.model.spec import ModelSpec
from tcw_plugin.training.dataset import Dataset
from tcw_plugin.training.engine import running_fabric
from tcw_plugin.training.memory import SMALLER, gibibytes_in_use
from tcw_plugin.training.planning import plan_training
from tcw_plugin.training.step import Stepper
from tcw_plugin.variables.table import variable

_CHOSEN = "precision", "compile", "accumulate", "recompute"


def bench(
    config: ConfigLike,
    data: "Inputs | None" = None,
    overrides: Sequence[str] = (),
    *,
    shape: tuple[int, int] | None = None,
    repeats: int = 10,
    training: bool = True,
    device: str | None = None,
) -> dict[str, Any]:
    """Median times over `repeats` steps, after one to warm up. Without data, it uses random fields."""
    config = read_config(config, overrides)
    dataset = _random_dataset(config, shape) if data is None else open_dataset(config, as_list(data))
    spec = make_model_spec(config, dataset)
    model = Forecaster(spec, _rough_statistics(dataset, spec))
    with running_fabric(config.training, device) as fabric:
        where, options = fabric.device, config.training
        result = {
            "device": torch.cuda.get_device_name(where) if where.type == "cuda" else "CPU",
            "threads": torch.get_num_threads(),
            "data": "random fields in memory" if data is None else "the given data",
            "grid": str(spec.grid),
            "channels": len(spec.roles.outputs),
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
        }
        model.set_precision(options.precision)
        with out_of_memory_advice(SMALLER):
            result["forecast_step_ms"] = _time_forecast(model.to(where).eval(), dataset, repeats)
        result["forecast_memory_gib"] = gibibytes_in_use(where)
        if options.compile or (options.compile is None and where.type == "cuda"):
            with compiled(model):
                result["compiled_forecast_step_ms"] = _time_forecast(model, dataset, repeats)
        if training:
            model.cpu().train()
            options, advice = plan_training(spec, dataset, options, where)
            result |= {f"training_{key}": getattr(options, key) for key in _CHOSEN}
            with out_of_memory_advice(advice):
                result |= _time_training(Stepper(fabric, model, dataset, options), repeats)
    return result


def _time_forecast(model: Forecaster, dataset: Dataset, repeats: int) -> float:
    timesteps = model.spec.timesteps
    plan = make_plan(Autoregressive(), (timesteps[0] * step for step in range(1, repeats + 3)), timesteps)
    steps = predict(model, InitialConditions(model, dataset.source, {dataset.training.period.start: ZERO}), plan)
    return 1000 * median(_times(lambda: next(steps), repeats))  # each waits for its check that the state is finite


def _time_training(stepper: Stepper, repeats: int) -> dict[str, float]:
    stage = stepper.options.stage_at(-1)
    measures: list[dict[str, float]] = []

    def step() -> None:
        stepper.step(stage, batches)
        measures.append(stepper.measures)

    with closing(stepper.batches(stage)) as batches:
        stepper.step(stage, batches)  # each call waits for the step before its own
        seconds = _times(step, repeats)
    return {
        "training_ms_per_sample": 1000 * median(seconds) / stepper.options.batch_size,
        "training_share_waiting_for_data": sum(each["wait_seconds"] for each in measures[1:]) / sum(seconds),
        "training_memory_gib": max(each["memory_gib"] for each in measures),
    }


def _times(step: Callable[[], object], repeats: int) -> list[float]:
    ends = []
    for _ in range(repeats + 1):
        step()
        ends.append(time.perf_counter())
    return np.diff(ends).tolist()


class _RandomFields(Source):
    """One state of noise, turned by a point at each time."""

    def __init__(self, grid: Grid, wanted: Sequence[str], frequency: timedelta) -> None:
        self.grid, self.frequency, self.statics, self.simulated = grid, frequency, frozenset(), True
        self.variables = {name: variable(name) for name in wanted}
        rng = np.random.default_rng(0)
        self._fields = {name: rng.random(grid.size, np.float32) for name in wanted}
        self._times = np.datetime64("2020-01-01", "s") + np.arange(10_000) * np.timedelta64(frequency)

    def times(self, names: Sequence[str]) -> Times:
        return self._times.astype("datetime64[s]")

    def read(self, time: datetime, names: Sequence[str], out: Values | None = None) -> Values:
        return np.stack([np.roll(self._fields[name], time.toordinal() + time.hour) for name in names], out=out)


def _random_dataset(config: Config, shape: tuple[int, int] | None) -> Dataset:
    data = config.data
    if shape:
        grid = Grid.regular(90 - (np.arange(shape[0]) + 0.5) * 180 / shape[0], np.arange(shape[1]) * 360 / shape[1])
    elif data.grid:
        grid = Grid.global_regular(data.grid)
    if not (data.wanted and (shape or data.grid)):
        raise TcwError("Without data, the config must name its variables, and data.grid or --shape the grid.")
    source = _RandomFields(grid, data.wanted, resolution(tuple(config.training.timesteps)))
    return Dataset.split(source, Roles.assign(source, data.diagnostic, data.forcing, data.static), None, None)


def _rough_statistics(dataset: Dataset, spec: ModelSpec) -> Statistics:
    """From one state: speed does not depend on them, and true ones take a pass over the data."""
    roles, steps = spec.roles, len(spec.timesteps)
    state = torch.from_numpy(dataset.source.read(dataset.training.period.start, names(roles.varying))).nan_to_num()
    inputs, std = [roles.varying.index(each) for each in roles.inputs], state.std(1) + 1e-6
    return replace(
        Statistics.placeholder(roles, spec.grid.size, steps, len(spec.anomalies)),
        mean=state.mean(1)[inputs],
        std=std[inputs],
        scale=std[: len(roles.outputs)].repeat(steps, 1),
    )
