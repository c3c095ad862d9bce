"""Sharing `max_time` among the start of a run, its steps, and the work that ends it."""

import time
from collections.abc import Callable
from datetime import timedelta

from tcw_plugin.base import ranks
from tcw_plugin.base.progress import log
from tcw_plugin.base.times import format_duration

_LEAST_FOR_STEPS, _MOST_FOR_DEFAULTS = 0.5, 0.08  # shares of the budget
_UNTIMED_SECONDS = 6.0  # importing torch, drawing the curves and leaving


class Budget:
    """All ranks go by the first one's clock."""

    def __init__(self, max_time: timedelta | None) -> None:
        self._max_time = max_time
        self.start()

    def start(self) -> None:
        self._began = time.monotonic()

    def for_steps(self, last_validation: float, defaults: float) -> float:
        """The seconds from now on, given those that the work at the end would take in full."""
        assert self._max_time
        whole = self._max_time.total_seconds()
        start = time.monotonic() - self._began + _UNTIMED_SECONDS
        end = last_validation + min(defaults, _MOST_FOR_DEFAULTS * whole)
        start, end = ranks.on_first(lambda: (start, end))
        if start + end > (1 - _LEAST_FOR_STEPS) * whole:
            log.info(
                "The start took %.0f s, and the end will take about %.0f s. The steps get half of "
                "training.max_time (%s) all the same, so the run will take longer than that.",
                start,
                end,
                format_duration(self._max_time),
            )
        return max(whole - start - end, _LEAST_FOR_STEPS * whole)

    def share_of_defaults(self, in_full: Callable[[], float]) -> float:
        """How much of the work on the checkpoint's defaults there is time for, given the seconds for all of it."""
        if not self._max_time:
            return 1.0
        seconds = ranks.gathered(in_full())[0]
        return min(1.0, _MOST_FOR_DEFAULTS * self._max_time.total_seconds() / max(seconds, 1e-9))
