"""The one interface through which later layers read data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from tcw_plugin.base.times import Times
from tcw_plugin.data.variables import Variable
from tcw_plugin.grid.grid import Grid

Values = NDArray[np.float32]


class Source(ABC):
    """Fields on one grid, in tcw's names and units. Missing points are NaN. Reading is thread-safe."""

    grid: Grid
    variables: dict[str, Variable]  # statics too
    statics: frozenset[str]  # the variables that are the same at every time
    frequency: timedelta | None  # None when there is a single time

    @abstractmethod
    def times(self, names: Sequence[str]) -> Times:
        """The sorted times, as datetime64[s], at which all these variables can be read."""

    @abstractmethod
    def read(self, time: datetime, names: Sequence[str]) -> Values:
        """A new (variable, point) array. Statics can be read at any time.

        An accumulation or extreme covers the `frequency` that ends at `time`.
        """
