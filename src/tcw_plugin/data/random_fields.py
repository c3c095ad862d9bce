"""A source for timing a model where there is no data."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from tcw_plugin.base.times import Times
from tcw_plugin.data.source import Source
from tcw_plugin.grid.grid import Grid, Values
from tcw_plugin.variables.table import variable


class RandomFields(Source):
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
