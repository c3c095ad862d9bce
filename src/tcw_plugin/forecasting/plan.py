"""A plan: the paths to every lead of one forecast."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import timedelta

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


def _refuse_too_long(lead: timedelta, step: timedelta) -> None:
    if lead > MOST_STEPS * step:
        raise TcwError(
            f"A lead of {format_duration(lead)} is past the limit of {MOST_STEPS} times {format_duration(step)}."
        )
