"""Safe use of the NetCDF library, which tcw shares between its threads and with its caller."""

from pathlib import Path
from threading import Lock
from typing import Literal

import netCDF4
import numpy as np

# HDF5 crashes if two threads use it at once. xarray's own lock covers values, but not headers or tcw's writer.
HDF5_LOCK = Lock()


def open_mapped(path: Path, mode: Literal["r"]) -> netCDF4.Dataset:
    """Open a file through a memory map, so that HDF5 shares nothing with the caller's handles on it.

    Handles opened by path share their string variables, such as `expver`. Closing the one that last read them
    leaves the others with a dangling pointer (https://github.com/HDFGroup/hdf5/issues/5359).
    """
    with path.open("rb") as file:
        if file.read(3) == b"CDF":  # no HDF5, and from memory the library reads past the end of a short file
            return netCDF4.Dataset(path, mode)
        return netCDF4.Dataset(path.name, mode, memory=np.memmap(file, mode="r").data)


def check_classic_length(path: Path) -> None:
    """Past the end of a cut-off classic file the NetCDF library reads zeros. From memory, it raises."""
    with path.open("rb") as file:
        version = file.read(4)
        file.seek(0)
        if version in (b"CDF\x01", b"CDF\x02"):
            from scipy.io import netcdf_file

            netcdf_file(file, mmap=True).close()
        elif version == b"CDF\x05":  # which SciPy cannot open
            with netCDF4.Dataset(path, memory=np.memmap(file, mode="r").data) as classic:
                for array in classic.variables.values():
                    array[(slice(-1, None),) * array.ndim or ...]
