"""One variable of one forecast, by lead and member."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from tcw_plugin.base.errors import TcwError, listing, suggestion
from tcw_plugin.base.progress import log
from tcw_plugin.base.times import format_duration, format_time
from tcw_plugin.grid.grid import Values
from tcw_plugin.variables.table import canonical_name
from tcw_plugin.verification.stored.fields import StoredField

_FAVOURITES = ("msl", "2t", "z_500")


class Evolution:
    """By default: a familiar variable, the latest start, and every member."""

    def __init__(
        self, fields: Sequence[StoredField], variable: str | None, start: datetime | None, member: int | None
    ) -> None:
        chosen = _of_member(_of_start(_of_variable(fields, variable), start), member)
        first = chosen[0]
        if any(field.grid != first.grid for field in chosen):
            raise TcwError(f"{first.variable.name} is on several grids. Plot one forecast at a time.")
        self.variable, self.grid, self.start = first.variable, first.grid, first.start
        self.simulated = any(field.simulated for field in chosen)
        self._fields: dict[timedelta, dict[int | None, StoredField]] = defaultdict(dict)
        for field in sorted(chosen, key=lambda field: field.window):  # a total since the start displaces a bucket
            self._fields[field.lead][field.member] = field
        self.leads = sorted(self._fields)
        self.members = list(self._fields[first.lead])  # [None] for a deterministic forecast
        if any(by_member.keys() != set(self.members) for by_member in self._fields.values()):
            raise TcwError(f"Some members of {first.variable.name} lack some leads. Choose one with --member.")

    def window(self, lead: timedelta) -> timedelta:
        return self._fields[lead][self.members[0]].window

    def mean(self, lead: timedelta) -> Values:
        total = sum((field.load() for field in self._fields[lead].values()), np.zeros(self.grid.size))
        return (total / len(self.members)).astype(np.float32)

    def at_point(self, lead: timedelta, point: int) -> list[float]:
        return [self._fields[lead][member].load()[point] for member in self.members]

    def leads_up_to(self, lead: timedelta | None) -> list[timedelta]:
        if lead is not None and lead not in self.leads:
            raise TcwError(
                f"The forecast has no lead {format_duration(lead)}. "
                f"Choose from: {listing(map(format_duration, self.leads), most=30)}."
            )
        return [each for each in self.leads if lead is None or each <= lead]


def _of_variable(fields: Sequence[StoredField], text: str | None) -> list[StoredField]:
    names = list(dict.fromkeys(field.variable.name for field in fields))
    if text is None:
        name = next((name for name in _FAVOURITES if name in names), names[0])
    else:
        name = re.sub("^gh_", "z_", canonical_name(text))  # both are drawn as height
    if name not in names:
        raise TcwError(f"The forecast has no variable '{text}'. {suggestion(name, names)}")
    return [field for field in fields if field.variable.name == name]


def _of_start(fields: list[StoredField], start: datetime | None) -> list[StoredField]:
    starts = sorted({field.start for field in fields})
    if start is None:
        start = starts[-1]
        if len(starts) > 1:
            log.info("Of %d starts, this is the latest, %s. --date picks another.", len(starts), format_time(start))
    if start not in starts:
        raise TcwError(f"No forecast starts at {format_time(start)}. Choose from: {listing(map(format_time, starts))}.")
    return [field for field in fields if field.start == start]


def _of_member(fields: list[StoredField], member: int | None) -> list[StoredField]:
    if member is None:
        return fields
    members = sorted({field.member for field in fields if field.member is not None})
    if member not in members:
        choice = f"Choose from: {listing(members)}." if members else "It is not an ensemble: leave out --member."
        raise TcwError(f"The forecast has no member {member}. {choice}")
    return [field for field in fields if field.member == member]
