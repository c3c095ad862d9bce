"""Step schedules: pure values that say by which paths each lead is reached."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

from tcw_plugin.base.errors import TcwError, listing, suggestion
from tcw_plugin.base.options import positive_duration
from tcw_plugin.base.times import format_duration
from tcw_plugin.forecasting.paths import StepPath, Timesteps, fewest_steps, resolution

Mix = dict[StepPath, float]  # paths to one lead, with weights that sum to 1


class Schedule(ABC):
    """`str()` of a schedule is the text that `parse_schedule` reads."""

    @abstractmethod
    def mix(self, lead: timedelta, timesteps: Timesteps) -> Mix:
        """How a model trained on `timesteps` reaches `lead`."""


@dataclass(frozen=True)
class Hierarchical(Schedule):
    """The fewest steps: short side steps off a trunk of long ones."""

    def mix(self, lead: timedelta, timesteps: Timesteps) -> Mix:
        path = fewest_steps(lead, timesteps)
        if path is None:
            raise TcwError(
                f"No sum of the trained steps ({_steps(timesteps)}) gives a lead of {format_duration(lead)}. "
                f"Leads must be such sums, and so multiples of {format_duration(resolution(timesteps))}."
            )
        return {path: 1.0}

    def __str__(self) -> str:
        return "hierarchical"


@dataclass(frozen=True)
class Direct(Schedule):
    """One jump to the lead. Past the longest trained step, it rolls out."""

    def mix(self, lead: timedelta, timesteps: Timesteps) -> Mix:
        if lead and lead < timesteps[-1]:
            _require_trained(lead, timesteps)
        return Hierarchical().mix(lead, timesteps)

    def __str__(self) -> str:
        return "direct"


@dataclass(frozen=True)
class Autoregressive(Schedule):
    """One step, repeated; by default the shortest trained. Leads in between take side steps."""

    step: timedelta | None = None

    def mix(self, lead: timedelta, timesteps: Timesteps) -> Mix:
        return Hybrid((), self.step or timesteps[0]).mix(lead, timesteps)

    def __str__(self) -> str:
        return format_duration(self.step) if self.step else "autoregressive"


@dataclass(frozen=True)
class Hybrid(Schedule):
    """Each stage's step up to that stage's lead, then the `final` step. Leads in between take side steps."""

    stages: tuple[tuple[timedelta, timedelta], ...]
    final: timedelta

    def __post_init__(self) -> None:
        if any(earlier >= later for (_, earlier), (_, later) in pairwise(self.stages)):
            raise TcwError(f"In the schedule '{self}', each stage must end later than the one before.")

    def mix(self, lead: timedelta, timesteps: Timesteps) -> Mix:
        Hierarchical().mix(lead, timesteps)
        stages = (*self.stages, (self.final, timedelta.max))
        for step, _ in stages:
            _require_trained(step, timesteps)
        trunk = StepPath()
        for step, until in stages:
            trunk = trunk.then(step, (min(lead, until) - trunk.lead) // step)
            if lead < until and trunk.lead + step <= until:
                break
        while (side := fewest_steps(lead - trunk.lead, timesteps)) is None:
            trunk = trunk.parent
        return {trunk + side: 1.0}

    def __str__(self) -> str:
        stages = [f"{format_duration(step)}:{format_duration(until)}" for step, until in self.stages]
        return ",".join([*stages, format_duration(self.final)])


@dataclass(frozen=True)
class Blend(Schedule):
    """A weighted mean of schedules. With none given, an even mean of `usual_schedules`' paths."""

    parts: tuple[tuple[float, Schedule], ...] = ()

    def __post_init__(self) -> None:
        if not all(0 < weight < math.inf for weight, _ in self.parts):
            raise TcwError(f"The weights in the schedule '{self}' must be positive.")

    def mix(self, lead: timedelta, timesteps: Timesteps) -> Mix:
        weights: Mix = defaultdict(float)
        for weight, schedule in self.parts:
            for path, share in schedule.mix(lead, timesteps).items():
                weights[path] += weight * share
        if not self.parts:
            weights = {path: 1.0 for each in usual_schedules(timesteps) for path in each.mix(lead, timesteps)}
        return {path: weight / sum(weights.values()) for path, weight in weights.items()}

    def __str__(self) -> str:
        return " + ".join(f"{weight:g}*{schedule}" for weight, schedule in self.parts) or "blend"


@dataclass(frozen=True)
class PerLead(Schedule):
    """Each schedule serves the leads up to its own; the last serves all later ones too."""

    table: tuple[tuple[timedelta, Schedule], ...]

    def mix(self, lead: timedelta, timesteps: Timesteps) -> Mix:
        schedule = next((each for until, each in self.table if lead <= until), self.table[-1][1])
        return schedule.mix(lead, timesteps)

    def __str__(self) -> str:
        return "; ".join(f"{format_duration(until)} = {schedule}" for until, schedule in self.table)


_NAMED = {str(schedule): schedule for schedule in (Direct(), Autoregressive(), Hierarchical(), Blend())}


def usual_schedules(timesteps: Timesteps) -> list[Schedule]:
    """Hierarchical, and autoregressive at each trained step that is at least twice the one before."""
    steps = [timesteps[0]]
    for step in timesteps[1:]:
        if step >= 2 * steps[-1]:
            steps.append(step)
    return [Hierarchical(), *map(Autoregressive, steps)]


def parse_schedule(text: str | Schedule) -> Schedule:
    """Read `direct`, `24h`, `6h:2d,24h`, `0.7*direct + 0.3*6h` or `1d = 6h; 5d = blend`."""
    if isinstance(text, Schedule):
        return text
    text = str(text).strip().lower()
    if "=" in text:
        rows = [row.partition("=") for row in text.split(";") if row.strip()]
        table = [(positive_duration(until.strip()), _parse_blend(rest)) for until, _, rest in rows]
        return PerLead(tuple(sorted(table, key=lambda row: row[0])))
    return _parse_blend(text)


def _parse_blend(text: str) -> Schedule:
    if "+" not in text and "*" not in text:
        return _parse_single(text.strip())
    parts = []
    for weight, _, schedule in (part.rpartition("*") for part in text.split("+")):
        try:
            parts.append((float(weight or 1), _parse_single(schedule.strip())))
        except ValueError:
            raise TcwError(f"'{weight}' is not a weight. Write a blend as 0.7*direct+0.3*6h.") from None
    return Blend(tuple(parts))


def _parse_single(text: str) -> Schedule:
    if text in _NAMED:
        return _NAMED[text]
    *stages, final = [[part.strip() for part in stage.split(":")] for stage in text.split(",")]
    if not any(map(str.isdigit, text)) or len(final) != 1 or any(len(stage) != 2 for stage in stages):
        raise TcwError(
            f"'{text}' is not a schedule. {suggestion(text, _NAMED)} A step such as 24h is one too, "
            "and so is 6h:2d,24h (6 h steps to day 2, then 24 h steps)."
        )
    if not stages:
        return Autoregressive(positive_duration(final[0]))
    timed = tuple((positive_duration(step), positive_duration(until)) for step, until in stages)
    return Hybrid(timed, positive_duration(final[0]))


def _require_trained(step: timedelta, timesteps: Timesteps) -> None:
    if step not in timesteps:
        raise TcwError(
            f"The model was not trained on a step of {format_duration(step)}, only on {_steps(timesteps)}. "
            "Use one of those, or --steps hierarchical, which reaches any sum of them."
        )


def _steps(timesteps: Timesteps) -> str:
    return listing(map(format_duration, timesteps), most=30)
