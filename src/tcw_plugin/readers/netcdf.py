"""Safe use of the NetCDF library, which tcw shares between its threads and with its caller."""

from pathlib import Path
from threading import Lock

import netCDF4
import numpy as np

# HDF5 crashes if two threads use it at once. xarray's own lock covers values, but not headers or tcw's writer.
HDF5_LOCK = Lock()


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
