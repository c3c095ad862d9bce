"""A plan: the paths to every lead of one forecast."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import timedelta
from itertools import pairwise

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.times import ZERO, format_duration
from tcw_plugin.forecasting.paths import StepPath, Timesteps, resolution
from tcw_plugin.forecasting.schedules import Mix, Schedule

Plan = dict[timedelta, Mix]  # by rising lead

MOST_STEPS = 20_000


def make_plan(schedule: Schedule, leads: Iterable[timedelta], timesteps: Timesteps) -> Plan:
    ordered = sorted(set(leads))
    _refuse_too_long(ordered[-1], resolution(timesteps))
    return {lead: schedule.mix(lead, timesteps) for lead in ordered}


def regular_leads(lead: timedelta, every: timedelta) -> list[timedelta]:
    """0, `every`, twice that and so on, ending with `lead` itself."""
    _refuse_too_long(lead, every)
    return sorted({ZERO, lead, *(every * index for index in range(lead // every + 1))})


def count_uses(paths: Mapping[timedelta, Iterable[StepPath]]) -> Counter[StepPath]:
    """Every path on the way to these, and how often its state is needed: as a result, or for a next step."""
    uses: Counter[StepPath] = Counter()
    for wanted in paths.values():
        for path in wanted:
            uses[path] += 1
            while path and uses[path] == 1:
                path = path.parent
                uses[path] += 1
    return uses


def count_steps(paths: Mapping[timedelta, Iterable[StepPath]]) -> int:
    """The calls of the network that one forecast along these paths takes."""
    return len(count_uses(paths)) - 1


def heaviest_path(mix: Mix) -> StepPath:
    """The path whose last step the mix's extremes cover."""
    return max(mix, key=mix.__getitem__)


def accumulation_path(mix: Mix, timesteps: Timesteps) -> StepPath | None:
    """The mix's path of shortest steps, if any. It passes through every lead, so totals taken from it never fall."""
    return next((path for path in mix if all(step == timesteps[0] for step, _ in path.runs)), None)


def accumulates_along_one_path(plan: Plan, timesteps: Timesteps) -> bool:
    """Whether each lead's totals go on from those of the lead before."""
    paths = [next(iter(mix)) if len(mix) == 1 else accumulation_path(mix, timesteps) for mix in plan.values()]
    return all(a is not None and b is not None and b.passes_through(a) for a, b in pairwise(paths))


def _refuse_too_long(lead: timedelta, step: timedelta) -> None:
    if lead > MOST_STEPS * step:
        raise TcwError(
            f"A lead of {format_duration(lead)} is past the limit of {MOST_STEPS} times {format_duration(step)}."
        )
