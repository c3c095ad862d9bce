"""The fields of a GRIB forecast."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import eccodes
import numpy as np

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.progress import log
from tcw_plugin.data.readers.grib_headers import read_header
from tcw_plugin.data.readers.grib_messages import BrokenMessageError, Field, message_at, messages
from tcw_plugin.data.readers.series import Layout
from tcw_plugin.data.source import Values
from tcw_plugin.data.units import Conversion
from tcw_plugin.output.grib.handles import opened
from tcw_plugin.output.stored.fields import StoredField


def fields_in(path: Path) -> list[StoredField]:
    """Another model's file may hold fields that tcw has no use for, such as those on model levels."""
    layouts: dict[bytes, Layout] = {}
    fields, faults = [], []
    try:
        with path.open("rb") as file:
            for offset, message in messages(file):
                for position, field in enumerate(message):
                    try:
                        fields.append(_stored(field, partial(_load, path, offset, position), layouts))
                    except TcwError as error:
                        faults.append(f"A field in {path} {error}.")
    except (OSError, ValueError, BrokenMessageError, eccodes.CodesInternalError):
        raise TcwError(f"{path} is cut off, damaged or unreadable. Write the forecast again.") from None
    if faults and not fields:
        raise TcwError(faults[0])
    if faults:
        log.warning("%d field(s) are left out. %s", len(faults), faults[0])
    return fields


def _stored(field: Field, load: Callable[[Layout, Conversion], Values], layouts: dict[bytes, Layout]) -> StoredField:
    start, grid_section = field.header()[0], field.grid_section()
    with opened(field.message()) as handle:
        header = read_header(handle, start)
        if grid_section not in layouts:
            places = (eccodes.codes_get_array(handle, key) for key in ("latitudes", "longitudes"))
            layouts[grid_section] = Layout.of(*places)
    layout, conversion, times = layouts[grid_section], header.conversion, (start, header.lead, header.window)
    loader = partial(load, layout, conversion)
    return StoredField(conversion.variable, layout.grid, *times, header.member, header.simulated, loader)


def _load(path: Path, offset: int, position: int, layout: Layout, conversion: Conversion) -> Values:
    with path.open("rb") as file, opened(message_at(file, offset)[0][position].message()) as handle:
        eccodes.codes_set(handle, "missingValue", np.nan)
        return layout.arrange(conversion.apply(eccodes.codes_get_values(handle)))
