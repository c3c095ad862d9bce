"""The fields of a GRIB forecast."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.progress import log
from tcw_plugin.readers.grib import read_grib
from tcw_plugin.readers.series import Series, Unusable
from tcw_plugin.verification.stored.fields import StoredField


def fields_in(path: Path) -> Iterator[StoredField]:
    """Another model's file may hold fields that tcw has no use for, such as those on model levels."""
    found = list(read_grib(path, str(path)))
    usable = [each for each in found if isinstance(each, Series)]
    if unusable := [each for each in found if isinstance(each, Unusable)]:
        if not usable:
            raise TcwError(str(unusable[0]))
        log.warning("%d variable(s) are left out. %s", len(unusable), unusable[0])
    for series in usable:
        leads, windows = (series.times - series.times if x is None else x for x in (series.leads, series.windows))
        times = zip((series.times - leads).tolist(), leads.tolist(), windows.tolist(), strict=True)
        for index, (start, lead, window) in enumerate(times):
            load = partial(series.load, index)
            yield StoredField(series.variable, series.grid, start, lead, window, series.member, series.simulated, load)
