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
from tcw_plugin.grid.grid import Values
from tcw_plugin.readers.cf_arrays import Array, Coordinate
from tcw_plugin.readers.cf_axes import find, horizontal
from tcw_plugin.readers.cf_identity import recognise
from tcw_plugin.readers.datasets import arrays_in
from tcw_plugin.readers.series import OWN_SOURCE, Layout
from tcw_plugin.variables.units import Conversion
from tcw_plugin.verification.stored.fields import StoredField


def fields_in(path: Path) -> Iterator[StoredField]:
    # Given a name, xarray would import every other backend too.
    engine = xr.backends.ZarrBackendEntrypoint if path.is_dir() else xr.backends.NetCDF4BackendEntrypoint
    try:
        dataset = xr.open_dataset(path, engine=engine, cache=False, decode_timedelta=True)
    except (OSError, ValueError):
        raise TcwError(f"{path} is cut off, damaged or unreadable. Write the forecast again.") from None
    if str(dataset.attrs.get("source")).split()[:1] != [OWN_SOURCE]:
        raise TcwError(f"{path} is not a forecast that tcw wrote. Name the forecast first, the analyses later.")
    with dataset:  # xarray opens it again for each field that is loaded
        for array in arrays_in(dataset):
            yield from _array_fields(array, simulated="simulated" in dataset.attrs)


def _array_fields(array: Array, simulated: bool) -> Iterator[StoredField]:
    plane = horizontal(array)
    outer = [dim for dim in array.sizes if dim not in plane.dims]
    sizes = {dim: array.sizes[dim] for dim in outer}

    def spread(coordinate: Coordinate | None) -> np.ndarray:
        """A coordinate's value for each field."""
        return (coordinate or Coordinate((), np.array(None))).spread(sizes)

    starts, leads, members, levels = (spread(find(array, role)) for role in ("time", "lead", "member", "level"))
    if "forecast_reference_time" in array.coords:  # there, the role of "time" goes to the valid time
        starts = spread(array.coords["forecast_reference_time"])
    windows = spread(array.coords.get("window"))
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
            partial(_load, array, index, plane.layout, conversion),
        )


def _duration(value: np.timedelta64) -> timedelta:
    return float(value / np.timedelta64(1, "s")) * SECOND


def _load(array: Array, index: tuple[int, ...], layout: Layout, conversion: Conversion) -> Values:
    return layout.arrange(conversion.apply(array.read(tuple(slice(at, at + 1) for at in index)).ravel()))
