"""The fields of a GRIB forecast."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import eccodes
import numpy as np

from tcw_plugin.base.errors import TcwError
from tcw_plugin.data.readers.grib_headers import read_header
from tcw_plugin.data.readers.grib_messages import BrokenMessageError, message_at, messages
from tcw_plugin.data.readers.series import Layout
from tcw_plugin.data.source import Values
from tcw_plugin.data.units import Conversion
from tcw_plugin.output.grib.handles import opened
from tcw_plugin.output.stored.fields import StoredField


def fields_in(path: Path) -> Iterator[StoredField]:
    layouts: dict[bytes, Layout] = {}
    try:
        with path.open("rb") as file:
            for offset, (field, *_) in messages(file):
                start, grid_section = field.header()[0], field.grid_section()
                with opened(field.message()) as handle:
                    header = read_header(handle, start)
                    if grid_section not in layouts:
                        places = (eccodes.codes_get_array(handle, key) for key in ("latitudes", "longitudes"))
                        layouts[grid_section] = Layout.of(*places)
                layout = layouts[grid_section]
                load = partial(_load, path, offset, layout, header.conversion)
                times = start, header.lead, header.window
                yield StoredField(
                    header.conversion.variable, layout.grid, *times, header.member, header.simulated, load
                )
    except TcwError as error:
        raise TcwError(f"A field in {path} {error}.") from None
    except (OSError, ValueError, BrokenMessageError, eccodes.CodesInternalError):
        raise TcwError(f"{path} is cut off, damaged or unreadable. Write the forecast again.") from None


def _load(path: Path, offset: int, layout: Layout, conversion: Conversion) -> Values:
    with path.open("rb") as file, opened(message_at(file, offset)[0][0].message()) as handle:
        eccodes.codes_set(handle, "missingValue", np.nan)
        return layout.arrange(conversion.apply(eccodes.codes_get_values(handle)))
