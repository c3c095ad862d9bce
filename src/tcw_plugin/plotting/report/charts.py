"""The geometry of a small line chart. The page draws it as SVG, which is small and keeps text as text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

# The plot's edges in the drawing, which is 300 by 190.
LEFT, RIGHT, TOP, BOTTOM = 46, 288, 8, 156

Ticks = Sequence[tuple[float, str]]


@dataclass(frozen=True)
class Line:
    style: str  # a class of the page's style sheet
    x: ArrayLike
    y: ArrayLike  # None and NaN are left out
    band: Sequence[Sequence[float] | None] = ()  # an interval for each point


@dataclass(frozen=True)
class Axis:
    """From its first tick to its last, unless `ends` are given."""

    ticks: Ticks
    label: str = ""
    ends: tuple[float, float] | None = None

    def place(self, values: ArrayLike, first: int, last: int) -> np.ndarray:
        low, high = self.ends or (self.ticks[0][0], self.ticks[-1][0])
        return first + (last - first) * (np.asarray(values, float) - low) / (high - low)


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: Sequence[Line]
    guide: float | None = None  # the height of a line to read the others against

    def across(self, values: ArrayLike) -> np.ndarray:
        return self.x.place(values, LEFT, RIGHT).round(1)

    def up(self, values: ArrayLike) -> np.ndarray:
        return self.y.place(values, BOTTOM, TOP).clip(TOP, BOTTOM).round(1)

    def points(self, line: Line) -> str:
        return self._path(line.x, line.y)

    def band(self, line: Line) -> str:
        known = [(x, *interval) for x, interval in zip(np.asarray(line.x), line.band, strict=False) if interval]
        x, low, high = np.reshape(known, (-1, 3)).T
        return self._path(np.r_[x, x[::-1]], np.r_[low, high[::-1]])

    def _path(self, x: ArrayLike, y: ArrayLike) -> str:
        return " ".join(f"{a:g},{b:g}" for a, b in zip(self.across(x), self.up(y), strict=True) if np.isfinite(b))


def value_axis(lines: Sequence[Line], *held: float, base: int | None = None) -> Axis:
    """Round ticks around these lines and the values `held`. With a `base`, the values are logarithms."""
    bands = [end for line in lines for interval in line.band for end in interval or ()]
    values = np.concatenate([np.asarray(line.y, float) for line in lines] + [np.array([*held, *bands])])
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    locator = MaxNLocator(5, steps=[1, 2, 5, 10], integer=bool(base))
    ticks = locator.tick_values(low, high if high > low else low + 1)
    return Axis([(tick, f"{base**tick:.4g}" if base else f"{tick + 0:.6g}") for tick in ticks])


def lead_axis(last_hours: float) -> Axis:
    unit, name, steps = (24, "days", [1, 2, 5, 10]) if last_hours > 48 else (1, "hours", [1, 1.2, 2, 3, 6, 10])
    ticks = MaxNLocator(6, steps=steps, integer=last_hours >= 3).tick_values(0, last_hours / unit)
    return Axis([(tick * unit, f"{tick:g}") for tick in ticks], f"lead, {name}")


def wavelength_axis(kilometres: Sequence[float]) -> Axis:
    """Logarithmic, from long waves to short ones."""
    factors = (1, 2, 5) if max(kilometres) < 30 * min(kilometres) else (1, 3)
    rounds = (factor * 10**power for power in range(5) for factor in factors)
    ticks = [(np.log10(km), f"{km:g}") for km in rounds if min(kilometres) <= km <= max(kilometres)]
    return Axis(ticks, "wavelength, km", (np.log10(max(kilometres)) + 0.02, np.log10(min(kilometres)) - 0.02))
