"""All the fields of one variable, from every file, by valid time."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tcw_plugin.base.errors import AbsentFieldError, TcwError
from tcw_plugin.base.progress import log
from tcw_plugin.base.times import Times, format_time
from tcw_plugin.grid.grid import Grid, Indices, Values
from tcw_plugin.grid.regrid import regridder
from tcw_plugin.readers.intervals import Intervals
from tcw_plugin.readers.series import Series
from tcw_plugin.variables.units import implausible

Copy = tuple[Series, int]


class Track:
    """Times are seconds since 1970. An instant is an interval that starts where it ends."""

    def __init__(self, series: Sequence[Series], grid: Grid) -> None:
        self.series, self.grid, self.variable = series, grid, series[0].variable
        for other in series:
            if (other.variable.units, other.variable.aggregation) != (self.variable.units, self.variable.aggregation):
                raise TcwError(
                    f"{self.variable.name} differs in units or kind between {series[0].origin} "
                    f"({self.variable.units}) and {other.origin} ({other.variable.units}). Convert one of them."
                )
        self._offsets = np.cumsum([0, *(len(part.times) for part in series)])
        ends = _joined([part.times for part in series])
        # One sorted file, such as a store, is the usual case, and needs no index of its own.
        self._order = None if (ends[1:] >= ends[:-1]).all() else np.argsort(ends, kind="stable")
        self._ends = ends if self._order is None else ends[self._order]
        self._plausible_in: str | None = None
        self._doubt: str | None = None

    @cached_property
    def intervals(self) -> Intervals:
        spans = (
            span
            for part in self.series
            if part.windows is not None
            for span in zip(_joined([part.times - part.windows]).tolist(), _joined([part.times]).tolist(), strict=True)
        )
        return Intervals(spans, can_subtract=self.variable.aggregation == "sum")

    def repeated_times(self) -> Times:
        """The times at which an instant has several copies."""
        repeats = self._ends[1:][self._ends[1:] == self._ends[:-1]]
        return repeats[: 0 if self.variable.aggregation else None].view("datetime64[s]")

    def field(self, start: int, end: int) -> Values:
        """The best copy that has values, after checking that the copies of its rank agree."""
        copies = self._copies(start, end)
        for priority in sorted({part.priority for part, _ in copies}):
            peers = [copy for copy in copies if copy[0].priority == priority]
            loaded = [(copy, values) for copy in peers if not is_empty(values := self.load(*copy))]
            if loaded:
                (part, _), values = self._agreed(loaded, end) if len(loaded) > 1 else loaded[0]
                self.vet(values, part.origin)
                return values
        raise AbsentFieldError(
            f"{self.variable.name} has no values{_at(end)} in {copies[0][0].origin}. "
            "The file is incomplete: fetch or copy it again, or choose other times."
        )

    def vet(self, values: NDArray[np.floating], origin: str) -> None:
        """Odd values throughout may be meant, as anomalies are, and get a warning. A mixture is a mistake."""
        if not (doubt := implausible(self.variable, values, origin)):
            self._plausible_in = origin
        elif not self._doubt:
            self._doubt = doubt
            if not self._plausible_in:
                log.warning(doubt)
        if self._doubt and self._plausible_in:
            raise TcwError(f"{self._doubt} Other fields, as in {self._plausible_in}, are plausible.")

    def load(self, part: Series, index: int) -> Values:
        values = part.load(index)
        return values if part.grid in self._same_grids else regridder(part.grid, self.grid)(values)

    @cached_property
    def _same_grids(self) -> list[Grid]:
        """A list finds these by identity, which spares each read a comparison of coordinates."""
        return [grid for grid in {id(part.grid): part.grid for part in self.series}.values() if grid == self.grid]

    def _copies(self, start: int, end: int) -> list[Copy]:
        copies = []
        for place in range(self._ends.searchsorted(end), self._ends.searchsorted(end, side="right")):
            position = place if self._order is None else self._order[place]
            number = int(self._offsets.searchsorted(position, side="right")) - 1
            part, index = self.series[number], int(position - self._offsets[number])
            if part.windows is None or part.windows[index].astype(np.int64) == end - start:
                copies.append((part, index))
        return copies

    def _agreed(self, loaded: list[tuple[Copy, Values]], end: int) -> tuple[Copy, Values]:
        (best, best_values), *others = sorted(loaded, key=lambda item: _precision(item[0]))
        for copy, values in others:
            if not agree(best, best_values, copy, values):
                raise TcwError(
                    f"{self.variable.name}{_at(end)} is in both {best[0].origin} and {copy[0].origin}, "
                    "with different values. Keep only one of the two."
                )
        return best, best_values


def agree(first: Copy, first_values: Values, second: Copy, second_values: Values) -> bool:
    """Whether two fields differ by no more than their packing explains."""
    # NetCDF floats are often made from 16-bit GRIB, and do not say so.
    hidden_packing = float(np.nanmax(first_values) - np.nanmin(first_values)) / 2**14
    tolerance = _precision(first) + _precision(second) + hidden_packing
    return np.allclose(first_values, second_values, rtol=5e-7, atol=tolerance, equal_nan=True)


def _precision(copy: Copy) -> float:
    return copy[0].precision(copy[1])


def is_empty(values: Values) -> bool:
    return bool(np.isnan(values[0]) and np.isnan(values).all())


def _joined(times: list[Times]) -> Indices:
    return np.ascontiguousarray(times[0] if len(times) == 1 else np.concatenate(times)).view(np.int64)


def _at(seconds: int) -> str:
    time = np.int64(seconds).view("datetime64[s]")
    return "" if np.isnat(time) else f" at {format_time(time)}"
