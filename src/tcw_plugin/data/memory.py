"""A Source held in memory, for data that are small enough."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.progress import progress_bar
from tcw_plugin.base.times import Times
from tcw_plugin.data.source import AbsentFieldError, Source, Values

_CGROUPS, _OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MOST_BYTES = 8 * 2**30


def fits_in_memory(source: Source, times: Times) -> bool:
    varying = [name for name in source.variables if name not in source.statics]
    return 4 * source.grid.size * len(varying) * len(times) <= memory_budget()


def memory_budget() -> float:
    """Bytes of data that one process may hold: `$TCW_MEMORY`, or a quarter of its share of the machine."""
    if setting := os.environ.get("TCW_MEMORY"):
        size = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", setting.strip().lower())
        if not size:
            raise TcwError(f"TCW_MEMORY is '{setting}', which is not a size. Write one such as 4GB, or 0.")
        return float(size[1]) * 1024 ** " kmgt".index(size[2] or " ")
    return min(_MOST_BYTES, machine_share() / 4)


def machine_share() -> float:
    """Bytes of the machine's memory that fall to each of the job's processes on it."""
    total = psutil.virtual_memory().total
    for limit_file in _cgroup_limits():
        with suppress(OSError, ValueError):  # no container, or one without a limit
            total = min(total, int(limit_file.read_text()))
    share = total / int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    with suppress(AttributeError):  # `ulimit`, where the system has it
        limits = (psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_DATA, psutil.RLIMIT_AS))
        share = min([share, *(limit for limit in limits if limit > 0)])
    return share


def _cgroup_limits() -> Iterator[Path]:
    """In cgroups of versions 2 and 1. SLURM sets its limit on one of the groups above the process's own."""
    memberships = _OWN_CGROUP.read_text() if _OWN_CGROUP.exists() else ""
    for controller, own in re.findall(r"^\d+:(|memory):/(.*)$", memberships, re.MULTILINE):
        for group in (Path(own), *Path(own).parents):
            yield _CGROUPS / controller / group / ("memory.limit_in_bytes" if controller else "memory.max")


def read_into(values: Values, source: Source, time: datetime, names: Sequence[str]) -> None:
    """Fill a (variable, point) array. An absent field becomes NaN."""
    for row, name in enumerate(names):
        try:
            values[row] = source.read(time, [name])[0]
        except AbsentFieldError:
            values[row] = np.nan


class InMemory(Source):
    def __init__(self, source: Source, times: Times) -> None:
        self.grid, self.variables, self.statics = source.grid, source.variables, source.statics
        self.frequency, self.simulated = source.frequency, source.simulated
        self._times = times
        self._places = {time: place for place, time in enumerate(times.tolist())}
        varying = [name for name in self.variables if name not in self.statics]
        self._rows = {name: row for row, name in enumerate(varying)}
        self._statics = {name: source.read(datetime.min, [name])[0] for name in self.statics}
        self._values = np.empty((len(times), len(varying), self.grid.size), np.float32)
        with progress_bar() as bar:
            for time, place in bar.track(self._places.items(), description="Loading data"):
                read_into(self._values[place], source, time, varying)
        self._present = ~np.isnan(np.fmax.reduce(self._values, axis=2))

    def times(self, names: Sequence[str]) -> Times:
        self.require(names)
        rows = [self._rows[name] for name in names if name not in self.statics]
        return self._times[self._present[:, rows].all(axis=1)]

    def read(self, time: datetime, names: Sequence[str]) -> Values:
        self.require(names)
        place = self._places.get(time)
        values = np.empty((len(names), self.grid.size), np.float32)
        for row, name in enumerate(names):
            if name in self._statics:
                values[row] = self._statics[name]
            elif place is not None and self._present[place, self._rows[name]]:
                values[row] = self._values[place, self._rows[name]]
            else:
                raise self.absent(name, time)
        return values
