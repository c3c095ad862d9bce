"""Sums from which each variable's mean and standard deviation follow. Those of several blocks add up."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcw_plugin.grid.grid import Floats, Values


@dataclass(frozen=True)
class Moments:
    """Per variable, over the points that are not missing. The names are those of Anemoi's arrays."""

    count: Floats
    sums: Floats
    squares: Floats
    minimum: Floats
    maximum: Floats

    @classmethod
    def of(cls, block: Values) -> tuple["Moments", NDArray[np.bool_]]:
        """The moments of a (date, variable, point) block, and which of its fields have any value."""
        sums, squares = _sums(block)
        count = np.full(sums.shape, float(block.shape[-1]))
        for field in zip(*np.nonzero(np.isnan(sums)), strict=True):
            present = block[field][~np.isnan(block[field])]
            count[field], (sums[field], squares[field]) = len(present), _sums(present)
        low, high = (extreme.reduce(block, axis=(0, 2)).astype(np.float64) for extreme in (np.fmin, np.fmax))
        return cls(count.sum(axis=0), sums.sum(axis=0), squares.sum(axis=0), low, high), count > 0

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.count + other.count,
            self.sums + other.sums,
            self.squares + other.squares,
            np.fmin(self.minimum, other.minimum),
            np.fmax(self.maximum, other.maximum),
        )

    @property
    def mean(self) -> Floats:
        return self.sums / np.maximum(self.count, 1)

    @property
    def stdev(self) -> Floats:
        variance = np.maximum(self.squares / np.maximum(self.count, 1) - self.mean**2, 0)
        return np.where(self.minimum < self.maximum, np.sqrt(variance), 0)  # rounding would give a constant one


def _sums(values: Values) -> tuple[Floats, Floats]:
    return values.sum(axis=-1, dtype=np.float64), np.einsum("...i,...i", values, values, dtype=np.float64)
