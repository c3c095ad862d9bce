"""The fields of a forecast that tcw wrote as NetCDF or Zarr."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import xarray as xr

from tcw_plugin.base.errors import TcwError
from tcw_plugin.base.times import SECOND, ZERO
from tcw_plugin.data.readers.cf_axes import find, horizontal
from tcw_plugin.data.readers.cf_identity import recognise
from tcw_plugin.data.readers.series import OWN_SOURCE, Layout
from tcw_plugin.data.source import Values
from tcw_plugin.data.units import Conversion
from tcw_plugin.output.stored.fields import StoredField


def fields_in(path: Path) -> Iterator[StoredField]:
    engine = "zarr" if path.is_dir() else "netcdf4"
    try:
        dataset = xr.open_dataset(path, engine=engine, cache=False, decode_timedelta=True)
    except (OSError, ValueError):
        raise TcwError(f"{path} is cut off, damaged or unreadable. Write the forecast again.") from None
    if str(dataset.attrs.get("source")).split()[:1] != [OWN_SOURCE]:
        raise TcwError(f"{path} is not a forecast that tcw wrote. Name the forecast first, the analyses later.")
    with dataset:  # xarray opens it again for each field that is loaded
        for array in dataset.data_vars.values():
            yield from _array_fields(array, simulated="simulated" in dataset.attrs)


def _array_fields(array: xr.DataArray, simulated: bool) -> Iterator[StoredField]:
    plane = horizontal(array)
    if plane is None:
        return
    outer = [dim for dim in array.dims if dim not in plane.dims]
    sizes = {dim: array.sizes[dim] for dim in outer}

    def spread(coordinate: xr.Variable | None) -> np.ndarray:
        """A coordinate's value for each field."""
        known = xr.Variable((), None) if coordinate is None else coordinate.to_base_variable()
        return known.set_dims(sizes).values

    starts, leads, members, levels = (spread(find(array, role)) for role in ("time", "lead", "member", "level"))
    if "forecast_reference_time" in array.coords:  # there, the role of "time" goes to the valid time
        starts = spread(array.forecast_reference_time.variable)
    windows = spread(array.coords.variables.get("window"))
    for index in product(*map(range, sizes.values())):
        level = None if levels[index] is None else float(levels[index])
        if level and level not in array.attrs.get("levels", [level]):
            continue
        conversion = recognise(array, level, is_scalar_level=False)
        kind = conversion.variable.aggregation
        yield StoredField(
            conversion.variable,
            plane.layout.grid,
            starts[index].astype("datetime64[s]").astype(datetime),
            _duration(leads[index]),
            _duration((leads if kind == "sum" else windows)[index]) if kind else ZERO,
            None if members[index] is None else int(members[index]),
            simulated,
            partial(_load, array.variable, index, plane.layout, conversion),
        )


def _duration(value: np.timedelta64) -> timedelta:
    return float(value / np.timedelta64(1, "s")) * SECOND


def _load(array: xr.Variable, index: tuple[int, ...], layout: Layout, conversion: Conversion) -> Values:
    return layout.arrange(conversion.apply(array[index].values.ravel()))
