"""Accumulations and extremes over an interval: which stored ones make it up, and how they combine."""

from collections import defaultdict, deque
from collections.abc import Iterable
from datetime import timedelta
from functools import reduce
from typing import Any, NamedTuple

from tcw_plugin.variables.table import Aggregation


def combined(kind: Aggregation | None, parts: Iterable[Any]) -> Any:
    """The sum, maximum or minimum of NumPy arrays or of tensors. A point that one of them lacks stays missing."""
    return reduce(lambda a, b: a.clip(min=b) if kind == "max" else a.clip(max=b) if kind == "min" else a + b, parts)


def covered(kind: Aggregation | None, lead: timedelta, window: timedelta) -> timedelta:
    """What a forecast's field covers: an accumulation runs from the start, and an extreme over the last `window`."""
    return lead if kind == "sum" else min(window, lead) if kind else timedelta(0)


def interval_ends(end: Any, span: timedelta, frequency: timedelta) -> list[Any]:
    """The times, or leads, at which the data's intervals end, over the `span` before `end`."""
    return [end - index * frequency for index in range(max(1, span // frequency))]


class Piece(NamedTuple):
    """In seconds since 1970."""

    end: int
    start: int
    sign: int = 1


class Intervals:
    def __init__(self, spans: Iterable[tuple[int, int]], can_subtract: bool) -> None:
        """`spans` are (start, end). Sums that share a start can be subtracted; extremes cannot."""
        self._starts: dict[int, list[int]] = defaultdict(list)
        self._ends: dict[int, list[int]] = defaultdict(list)
        for start, end in sorted(set(spans)):
            if start < end:
                self._starts[end].append(start)
                if can_subtract:
                    self._ends[start].append(end)

    def shortest(self, end: int) -> int | None:
        """The length of the shortest stored interval with this end."""
        return end - self._starts[end][-1] if end in self._starts else None

    def cover(self, start: int, end: int) -> list[Piece] | None:
        """Few pieces that make up the interval exactly, or None if any part of it is missing."""
        if start in self._starts.get(end, ()):
            return [Piece(end, start)]
        queue: deque[tuple[int, list[Piece]]] = deque([(end, [])])
        seen = {end}
        while queue:
            reached, pieces = queue.popleft()
            for origin in self._starts.get(reached, ()):
                piece = Piece(reached, origin)
                if origin >= start:
                    moves = [(origin, [piece])]
                else:
                    earlier = (time for time in self._ends.get(origin, ()) if start <= time < reached)
                    moves = [(time, [piece, Piece(time, origin, -1)]) for time in earlier]
                for time, added in moves:
                    if time == start:
                        return pieces + added
                    if time not in seen:
                        seen.add(time)
                        queue.append((time, pieces + added))
        return None
