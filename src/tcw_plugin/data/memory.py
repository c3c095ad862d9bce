"""A Source held in memory, for data that are small enough."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.progress import progress_bar
from tcw_plugin.base.times import Times
from tcw_plugin.data.source import AbsentFieldError, Source, Values

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")
_MOST_BYTES = 8 * 2**30


def fits_in_memory(source: Source) -> bool:
    varying = [name for name in source.variables if name not in source.statics]
    return 4 * source.grid.size * len(varying) * len(usable_times(source)) <= memory_budget()


def memory_budget() -> float:
    """Bytes of data that one process may hold: `$TCW_MEMORY`, or a quarter of its share of the machine."""
    if setting := os.environ.get("TCW_MEMORY"):
        size = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", setting.strip().lower())
        if not size:
            raise TcwError(f"TCW_MEMORY is '{setting}', which is not a size. Write one such as 4GB, or 0.")
        return float(size[1]) * 1024 ** " kmgt".index(size[2] or " ")
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # no container, or one without a limit
        total = min(total, int(_CGROUP_LIMIT.read_text()))
    return min(_MOST_BYTES, total / 4 / int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def usable_times(source: Source) -> Times:
    """The times that have every instant. An accumulation may be absent at some of them."""
    varying = [name for name in source.variables if name not in source.statics]
    return source.times([name for name in varying if not source.variables[name].aggregation] or varying)


def read_present(source: Source, time: datetime, names: Sequence[str]) -> Values:
    """Like `read`, but an absent field is all NaN."""
    with suppress(AbsentFieldError):
        return source.read(time, names)
    values = np.full((len(names), source.grid.size), np.nan, np.float32)
    for row, name in enumerate(names):
        with suppress(AbsentFieldError):
            values[row] = source.read(time, [name])[0]
    return values


class InMemory(Source):
    def __init__(self, source: Source, is_store: bool) -> None:
        """A store lists its absent fields, so in one an empty field is damage, not a gap."""
        self.grid, self.variables, self.statics = source.grid, source.variables, source.statics
        self.frequency, self.simulated = source.frequency, source.simulated
        self._times = usable_times(source)
        self._places = {time: place for place, time in enumerate(self._times.tolist())}
        varying = [name for name in self.variables if name not in self.statics]
        self._rows = {name: row for row, name in enumerate(varying)}
        self._statics = {name: source.read(datetime.min, [name])[0] for name in self.statics}
        self._values = np.empty((len(self._times), len(varying), self.grid.size), np.float32)
        self._present = np.zeros(self._values.shape[:2], bool)
        for name, row in self._rows.items():
            self._present[:, row] = np.isin(self._times, source.times([name]))
        with progress_bar() as bar:
            for time, place in bar.track(self._places.items(), description="Loading data"):
                rows = np.flatnonzero(self._present[place])
                names = [varying[row] for row in rows]
                if is_store:
                    self._values[place, rows] = source.read(time, names)
                else:
                    self._values[place, rows] = values = read_present(source, time, names)
                    self._present[place, rows] = ~np.isnan(values).all(axis=1)

    def times(self, names: Sequence[str]) -> Times:
        rows = [self._rows[name] for name in names if name not in self.statics]
        return self._times[self._present[:, rows].all(axis=1)]

    def read(self, time: datetime, names: Sequence[str]) -> Values:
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
