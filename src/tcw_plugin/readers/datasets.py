"""xarray datasets: WeatherBench-style Zarr, and those that a caller passes in."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import xarray as xr
from numpy.typing import NDArray

from tcw_plugin.base.errors import TcwError
from tcw_plugin.readers.cf import read_arrays
from tcw_plugin.readers.cf_arrays import COORDINATE_NAMES, HDF5_LOCK, Array, Coordinate, along
from tcw_plugin.readers.series import Found


def read_zarr(location: str) -> list[Found]:
    try:
        dataset = xr.open_dataset(
            location,
            engine=xr.backends.ZarrBackendEntrypoint,  # by name, xarray would import every other backend too
            consolidated="://" in location,  # a server cannot list the arrays of a store
            cache=False,
            decode_timedelta=False,
        )
        arrays = arrays_in(dataset)
    except Exception as error:  # each file system has its own
        raise TcwError(f"Could not open {location} with xarray: {error}") from error
    return read_arrays(arrays, dataset.attrs, location)


def read_dataset(dataset: xr.Dataset) -> list[Found]:
    return read_arrays(arrays_in(dataset), dataset.attrs, "the dataset")


def arrays_in(dataset: xr.Dataset) -> list[Array]:
    variables, labels = dataset.variables, {*dataset.coords, *COORDINATE_NAMES}
    coordinates = {str(name): _coordinate(variable) for name, variable in variables.items() if name in labels}
    for name in dataset.coords:
        if (bounds := (variables[name].encoding | variables[name].attrs).get("bounds")) in variables:
            coordinates[str(name)] = coordinates[str(name)].bounded_by(_coordinate(variables[bounds]))
    return [
        Array(
            str(name),
            {str(dim): size for dim, size in variable.sizes.items()},
            variable.attrs,
            along(variable.dims, coordinates),
            partial(_read, variable),
            chunks=variable.encoding.get("preferred_chunks", {}),
            packing=float(variable.encoding.get("scale_factor", 0)),
            in_file=False,
        )
        for name, variable in variables.items()
        if name not in labels and variable.dtype.kind in "fiub"
    ]


def _coordinate(variable: xr.Variable) -> Coordinate:
    return Coordinate(tuple(map(str, variable.dims)), variable.values, variable.attrs)


def _read(variable: xr.Variable, window: tuple[slice, ...]) -> NDArray[Any]:
    is_zarr = "chunks" in variable.encoding  # any other array may be a NetCDF file's, and not yet loaded
    with nullcontext() if is_zarr else HDF5_LOCK:
        return variable[window].values
