"""NetCDF files, CF Zarr stores and a caller's own data, as xarray datasets."""

from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import CachingFileManager, NetCDF4DataStore, StoreBackendEntrypoint, ZarrBackendEntrypoint

from tcw_plugin.base.errors import TcwError
from tcw_plugin.readers.cf import read_arrays
from tcw_plugin.readers.cf_times import with_decoded_coordinates
from tcw_plugin.readers.netcdf import HDF5_LOCK, check_classic_length, open_mapped
from tcw_plugin.readers.series import Found

# Times are decoded later and one by one, so that a bad coordinate spoils only the arrays that use it.
# Engines are given as classes: by name, xarray would import every other backend too.
_OPTIONS: dict[str, Any] = {
    "decode_times": False,
    "decode_timedelta": False,
    "cache": False,
    "create_default_indexes": False,
}


def read_netcdf(path: Path, origin: str) -> list[Found]:
    file: CachingFileManager[Any] = CachingFileManager(open_mapped, path.absolute(), mode="r")

    def read(window: xr.Variable) -> np.ndarray:
        with HDF5_LOCK, closing(file):  # xarray opens it again when it must
            return window.values

    try:
        with HDF5_LOCK, closing(file):
            check_classic_length(path)
            opened = xr.open_dataset(NetCDF4DataStore(file), engine=StoreBackendEntrypoint, **_OPTIONS)
            dataset = with_decoded_coordinates(opened)
    except (OSError, ValueError, IndexError, TypeError, RuntimeError) as error:
        raise TcwError(f"{origin} is cut off or damaged ({error}). Download it again.") from None
    return read_arrays(dataset, origin, read, in_file=True)


def read_zarr(location: str) -> list[Found]:
    is_remote = "://" in location  # a server cannot list the arrays of a store
    try:
        opened = xr.open_dataset(location, engine=ZarrBackendEntrypoint, consolidated=is_remote, **_OPTIONS)
        dataset = with_decoded_coordinates(opened)
    except Exception as error:  # each file system has its own
        raise TcwError(f"Could not open {location} with xarray: {error}") from error
    return read_arrays(dataset, location, np.asarray)


def read_dataset(dataset: xr.Dataset, origin: str = "the dataset") -> list[Found]:
    with HDF5_LOCK:
        dataset = with_decoded_coordinates(dataset)
    return read_arrays(dataset, origin, _read_given)


def _read_given(window: xr.Variable) -> np.ndarray:
    is_zarr = "chunks" in window.encoding  # any other array may be a NetCDF file's, and not yet loaded
    with nullcontext() if is_zarr else HDF5_LOCK:
        return window.values
