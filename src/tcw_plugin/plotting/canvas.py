"""A grid as a map: a latitude-longitude mesh, with coastlines and a graticule."""

from functools import cache
from importlib.resources import files

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from tcw_plugin.base.errors import TcwError
from tcw_plugin.grid.grid import Floats, Grid
from tcw_plugin.plotting.captions import latitude_text, longitude_text

_MOST_STRETCH = 2.5
_GRATICULE_STEPS = [1, 1.5, 2, 3, 5, 6, 10]


class Canvas:
    """A whole globe is centred on longitude 0."""

    def __init__(self, grid: Grid) -> None:
        columns = int(grid.row_lengths.max())
        if min(columns, len(grid.row_latitudes)) < 2:
            raise TcwError(f"No map can be drawn of {grid}. Use --point.")
        self._grid = grid
        self.latitudes = grid.row_latitudes
        if grid.is_periodic:
            beyond_both_edges = np.arange(-columns // 2 - 1, columns // 2 + 2)
            self.longitudes = grid.west + beyond_both_edges * 360 / columns
            self._west, self._east = -180.0, 180.0
        else:
            self.longitudes = grid.longitudes[:columns]
            self._west, self._east = self.longitudes[[0, -1]]
        # Shapes are true at the middle of a region.
        middle = np.deg2rad(self.latitudes[[0, -1]].mean())
        self._stretch = 1 if grid.is_periodic else min(1 / np.cos(middle), _MOST_STRETCH)

    @property
    def height_over_width(self) -> float:
        return float(self._stretch * np.ptp(self.latitudes) / (self._east - self._west))

    def mesh(self, values: Floats) -> Floats:
        grid = self._grid
        if not grid.is_periodic:
            return values.reshape(grid.shape)
        rows = np.split(np.arange(grid.size), grid.row_starts[1:])
        return np.array([np.interp(self.longitudes, grid.longitudes[row], values[row], period=360) for row in rows])

    def frame(self, axes: Axes, coastlines: bool) -> None:
        axes.set(xlim=(self._west, self._east), ylim=self.latitudes[[-1, 0]], aspect=self._stretch)
        axes.set_facecolor("0.8")  # it shows through at missing points
        axes.xaxis.set_major_formatter(lambda degrees, _: longitude_text(degrees))
        axes.yaxis.set_major_formatter(lambda degrees, _: latitude_text(degrees))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, steps=_GRATICULE_STEPS))
        axes.tick_params(labelsize=8)
        axes.grid(color="black", alpha=0.15, linewidth=0.4)
        for turn in range(1 + (self._east > 180)) if coastlines else ():
            lines = [line + np.array([360 * turn, 0]) for line in _coastlines()]
            axes.add_collection(LineCollection(lines, colors="0.2", linewidths=0.5, zorder=3), autolim=False)


@cache
def _coastlines() -> list[Floats]:
    """Natural Earth's, as (longitude, latitude) lines. See coastlines.NOTICE."""
    with files(__package__).joinpath("coastlines.npz").open("rb") as file, np.load(file) as stored:
        hundredths = stored["steps"].cumsum(axis=1, dtype=np.int16)
        return np.split(hundredths.T / 100, stored["ends"][:-1])
