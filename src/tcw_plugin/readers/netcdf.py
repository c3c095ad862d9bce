"""NetCDF files. xarray is not used: with the dask that it loads, it takes longer to import than a forecast to run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray

from tcw_plugin.base.errors import TcwError
from tcw_plugin.readers.cf import read_arrays
from tcw_plugin.readers.cf_arrays import COORDINATE_NAMES, HDF5_LOCK, Array, Coordinate, along
from tcw_plugin.readers.series import Found


def read_netcdf(path: Path, origin: str) -> list[Found]:
    try:
        _check_classic_length(path)
        with _opened(path) as file:
            arrays, attributes = list(_arrays(file, path.absolute())), _attributes(file)
    except (OSError, ValueError, IndexError, TypeError, RuntimeError) as error:
        raise TcwError(f"{origin} is cut off or damaged ({error}). Download it again.") from None
    return read_arrays(arrays, attributes, origin)


def _check_classic_length(path: Path) -> None:
    """Past the end of a cut-off classic file the NetCDF library reads zeros. From memory, it raises."""
    with path.open("rb") as file:
        version = file.read(4)
        file.seek(0)
        if version in (b"CDF\x01", b"CDF\x02"):
            from scipy.io import netcdf_file

            netcdf_file(file, mmap=True).close()
        elif version == b"CDF\x05":  # which SciPy cannot open
            with _opened(path, memory=np.memmap(file, mode="r").data) as classic:
                for array in classic.variables.values():
                    array[(slice(-1, None),) * array.ndim or ...]


@contextmanager
def _opened(path: Path, memory: memoryview | None = None) -> Iterator[netCDF4.Dataset]:
    """Only briefly, since HDF5 keeps a cache for each open file."""
    with HDF5_LOCK, netCDF4.Dataset(path.absolute(), memory=memory) as file:
        # netCDF4 would also mask by `valid_range`, which packing and changes of units often leave wrong.
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        yield file


def _arrays(file: netCDF4.Dataset, path: Path) -> Iterator[Array]:
    variables = file.variables
    attributes = {name: _attributes(variable) for name, variable in variables.items()}
    declared = " ".join(str(each.get("coordinates", "")) for each in (_attributes(file), *attributes.values()))
    labels = {*file.dimensions, *declared.split(), *COORDINATE_NAMES}
    coordinates = {name: _coordinate(variable) for name, variable in variables.items() if name in labels}
    for name, coordinate in coordinates.items():
        if (bounds := str(coordinate.attrs.get("bounds"))) in variables:
            coordinates[name] = coordinate.bounded_by(_coordinate(variables[bounds]))
    for name, variable in variables.items():
        if name not in labels and np.dtype(variable.dtype).kind in "fiu":
            dims, chunks = variable.dimensions, variable.chunking()
            yield Array(
                name,
                dict(zip(dims, variable.shape, strict=True)),
                attributes[name],
                along(dims, coordinates),
                partial(_read, path, name),
                chunks=dict(zip(dims, chunks, strict=True)) if isinstance(chunks, list) else {},
                packing=float(attributes[name].get("scale_factor", 0)),
                in_file=True,
            )


def _attributes(owner: Any) -> dict[str, Any]:
    return {name: owner.getncattr(name) for name in owner.ncattrs()}


def _coordinate(variable: Any) -> Coordinate:
    values, attributes = np.asarray(variable[...]), _attributes(variable)
    if values.dtype == "S1" and values.ndim:  # a classic file's text
        return Coordinate(variable.dimensions[:-1], netCDF4.chartostring(values), attributes)
    return Coordinate(variable.dimensions, _unpacked(values, attributes), attributes)


def _read(path: Path, name: str, window: tuple[slice, ...]) -> NDArray[Any]:
    with _opened(path) as file:
        stored, attributes = np.asarray(file.variables[name][window]), _attributes(file.variables[name])
    return _unpacked(stored, attributes)


def _unpacked(stored: NDArray[Any], attributes: Mapping[str, Any]) -> NDArray[Any]:
    if stored.dtype.kind not in "fiu":
        return stored
    markers = np.array([each for key in ("_FillValue", "missing_value") for each in np.ravel(attributes.get(key, []))])
    missing = np.isin(stored, markers.astype(stored.dtype if stored.dtype.kind == "f" else np.float64))
    values = stored
    if attributes.get("_Unsigned") == "true":
        values = values.view(values.dtype.str.replace("i", "u"))
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale, offset = attributes.get("scale_factor", 1), attributes.get("add_offset", 0)
        values = values.astype(np.result_type(values, scale, offset, np.float32)) * scale + offset
    return np.where(missing, np.nan, values) if missing.any() else np.asarray(values)
