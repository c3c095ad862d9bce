"""ERA5-Land's NetCDF files look like ERA5's, but hold totals since midnight. Only the values tell."""

from collections.abc import Callable
from functools import cache

import numpy as np

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.times import Times
from tcw_plugin.grid.grid import Values

_MOST_HOURS = 240
_TELLING_RISES = 6
_PACKING_NOISE = 1e-3  # as a share of the field's largest value


def refusing_running_totals(load: Callable[[int], Values], times: Times, described: str) -> Callable[[int], Values]:
    """`load`, for values that are taken to cover an hour each. Its first call checks that they can."""

    @cache
    def only_rises() -> bool:
        after_midnight = times[:-1] == times[:-1].astype("datetime64[D]")
        rises = 0
        for index in np.flatnonzero((np.diff(times) == np.timedelta64(1, "h")) & ~after_midnight)[:_MOST_HOURS]:
            earlier, later = (np.nan_to_num(load(at)) for at in (index, index + 1))
            change, noise = later - earlier, _PACKING_NOISE * np.abs(earlier).max()
            if change.min() < -noise:  # as hourly values soon do, somewhere
                return False
            rises += change.max() > noise
        return rises >= _TELLING_RISES

    def checked(index: int) -> Values:
        if only_rises():
            raise TcwError(
                f"{described} never falls within a day, so it seems to hold totals since midnight, as ERA5-Land does. "
                "Use the GRIB file, or take the hourly differences and set the attribute `accumulation_period` to 1h."
            )
        return load(index)

    return checked
