"""The one rollout loop. Paths share their common steps, and take their others in one batch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import zip_longest

import torch
from torch import Tensor

from tcw_plugin.base.errors import TcwError, listing
from tcw_plugin.base.times import format_duration
from tcw_plugin.data.source import Values
from tcw_plugin.forecasting.launch import Launch, room_on_the_gpu
from tcw_plugin.forecasting.paths import StepPath
from tcw_plugin.forecasting.plan import Plan, accumulation_path, count_uses, heaviest_path
from tcw_plugin.model.forecaster import Forecaster
from tcw_plugin.model.history import History, seconds

# Features in one call of the network: enough to fill a GPU, and few enough for a CPU's cache.
_BATCH_FEATURES = {"cuda": 2**26, "cpu": 2**19}
_MOST_PINNED_BYTES = 2**30  # torch keeps pinned memory for good
_MOST_TOKENS = 2**18  # CUDA's attention takes at most 65,535 tiles in a call


@dataclass(frozen=True)
class Prediction:
    lead: timedelta
    window: timedelta  # the step that extremes cover
    values: Tensor  # (start, member, output, point); accumulations run from the start

    def on_host(self) -> Values:
        """From a GPU, a copy that does not block goes to pinned memory, which is faster and is reused."""
        values = self.values.to("cpu", non_blocking=self.values.nbytes <= _MOST_PINNED_BYTES)
        if self.values.is_cuda:
            torch.cuda.synchronize(self.values.device)
        return values.numpy()


@dataclass(frozen=True)
class _Reached:
    history: History
    outputs: Tensor


def predict(model: Forecaster, launch: Launch, plan: Plan) -> Iterator[Prediction]:
    """The weighted mean of each lead's paths, lead by lead."""
    extremes = [i for i, v in enumerate(model.blueprint.roles.outputs) if v.aggregation in ("max", "min")]
    sums = _accumulations(model)
    for lead, outputs in rollout(model, launch, plan):
        mix = plan[lead]
        main = heaviest_path(mix)
        values = outputs[main]
        for path in (path for path in mix if path != main):
            change = outputs[path] - outputs[main]
            if path.last != main.last:  # an extreme over another window is another quantity
                change[:, extremes] = 0
            values = values.add(change, alpha=mix[path])
        if sums and (trunk := accumulation_path(mix, model.blueprint.timesteps)):
            values = values.clone()
            values[:, sums] = outputs[trunk][:, sums]
        yield Prediction(lead, main.last, values.unflatten(0, (-1, launch.members)))


@torch.no_grad()
def rollout(
    model: Forecaster, launch: Launch, wanted: Mapping[timedelta, Iterable[StepPath]]
) -> Iterator[tuple[timedelta, dict[StepPath, Tensor]]]:
    """Each lead's outputs by path. A state is dropped after its last use, so memory stays flat."""
    uses = count_uses(wanted)
    reached = {StepPath(): _at_start(model, launch.history)}
    absent = model.normaliser.absent(launch.history)

    def take(path: StepPath) -> _Reached:
        uses[path] -= 1
        return reached[path] if uses[path] else reached.pop(path)

    for lead, paths in wanted.items():
        for wave in zip_longest(*[_steps_to(path, reached) for path in paths]):
            steps = [path for path in dict.fromkeys(wave) if path]
            with room_on_the_gpu():
                reached.update(zip(steps, _step(model, launch, steps, [take(p.parent) for p in steps]), strict=True))
        outputs = {path: take(path).outputs for path in paths}
        if lead:
            _require_finite(model, outputs.values(), absent, lead)
        yield lead, outputs


def batch_size(model: Forecaster) -> int:
    """How many states the network takes at a time."""
    tokens = model.embedding.tokens
    inputs = len(model.normaliser.channels) * model.blueprint.grid.size
    by_features = _BATCH_FEATURES[model.device.type] // max(tokens.grid.size * tokens.width, inputs // 4)
    return max(1, min(by_features, _MOST_TOKENS // tokens.grid.size))


def _steps_to(path: StepPath, reached: Mapping[StepPath, _Reached]) -> list[StepPath]:
    steps = []
    while path not in reached:
        steps.append(path)
        path = path.parent
    return steps[::-1]


def _step(model: Forecaster, launch: Launch, paths: Sequence[StepPath], parents: Sequence[_Reached]) -> list[_Reached]:
    """Take the last step of every path."""
    count = len(launch.history.state)
    history = History.concatenate([parent.history for parent in parents])
    dt = seconds([path.last for path in paths]).repeat_interleave(count).to(model.device)
    drivers = launch.forcing(paths), launch.noise(paths)
    size = batch_size(model)
    parts = [slice(first, first + size) for first in range(0, len(dt), size)]
    outputs = torch.cat([model(history[p], dt[p], *(x if x is None else x[p] for x in drivers)) for p in parts])

    sums = _accumulations(model)
    reached = []
    for parent, output, step in zip(parents, outputs.split(count), dt.split(count), strict=True):
        if sums:
            output[:, sums] += parent.outputs[:, sums]
        reached.append(_Reached(parent.history.advanced(output, step), output))
    return reached


def _at_start(model: Forecaster, history: History) -> _Reached:
    missing = model.normaliser.missing
    outputs = history.state.new_full((len(history.state), *missing.shape), torch.nan)
    outputs[:, : history.state.shape[1]] = history.state
    sums = _accumulations(model)
    outputs[:, sums] = torch.where(missing[sums], torch.nan, 0.0)
    return _Reached(history, outputs)


def _accumulations(model: Forecaster) -> list[int]:
    return [index for index, each in enumerate(model.blueprint.roles.outputs) if each.aggregation == "sum"]


def _require_finite(model: Forecaster, outputs: Iterable[Tensor], absent: Tensor, lead: timedelta) -> None:
    for output in outputs:
        # A sum is not finite if any of its terms is not, and is the quickest way to look at them all.
        sound = output.masked_fill(absent, 0).sum(dim=(0, 2)).isfinite().tolist()
        if not all(sound):
            broken = [v.name for v, fine in zip(model.blueprint.roles.outputs, sound, strict=True) if not fine]
            raise TcwError(
                f"The forecast of {listing(broken)} is no longer finite at a lead of {format_duration(lead)}. "
                "Check the initial state with `tcw inspect`, or take longer steps or a shorter lead."
            )
