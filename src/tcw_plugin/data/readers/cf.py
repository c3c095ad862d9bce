"""xarray datasets: NetCDF files, WeatherBench-style Zarr, and datasets that a caller passes in.

These are opened with xarray itself. earthkit-data makes an object of every field, which an archive of
millions of fields cannot afford, and it does not follow `expver` or steps to a valid time.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from tcw_plugin.base.errors import TcwError
from tcw_plugin.data.readers.cf_axes import find, horizontal, pressures, valid_times
from tcw_plugin.data.readers.cf_blocks import Blocks, Closer
from tcw_plugin.data.readers.cf_identity import array_name, interval_lengths, recognise, refuse_monthly
from tcw_plugin.data.readers.running_totals import refusing_running_totals
from tcw_plugin.data.readers.series import OWN_SOURCE, UNDATED, Found, Layout, Series, Unusable, rank
from tcw_plugin.data.source import Values
from tcw_plugin.data.units import HEIGHTS, Conversion, UnitsError
from tcw_plugin.data.variables import split_name
from tcw_plugin.grid.grid import Indices

_COORDINATE_NAMES = {"latitude", "longitude", "lat", "lon", "valid_time", "expver"}
_NOT_WEATHER = {"lat2d", "lon2d"}
_MOST_SERIES = 100_000


def read_netcdf(path: Path, origin: str) -> list[Found]:
    try:
        _check_classic_length(path)
        file = xr.backends.NetCDF4DataStore.open(str(path.absolute()))
        with closing(file):
            dataset = xr.open_dataset(file, cache=False, decode_timedelta=False)
            return read_dataset(dataset, origin, close_file=file.close)
    except (OSError, ValueError, IndexError, TypeError, RuntimeError) as error:
        raise TcwError(f"{origin} is cut off or damaged ({error}). Download it again.") from None


def _check_classic_length(path: Path) -> None:
    """Past the end of a cut-off classic file the NetCDF library reads zeros. From memory, it raises."""
    with path.open("rb") as file:
        version = file.read(4)
        file.seek(0)
        if version in (b"CDF\x01", b"CDF\x02"):
            from scipy.io import netcdf_file

            netcdf_file(file, mmap=True).close()
        elif version == b"CDF\x05":  # which SciPy cannot open
            import netCDF4

            with netCDF4.Dataset(path.name, memory=np.memmap(file, mode="r").data) as classic:
                for array in classic.variables.values():
                    array[(slice(-1, None),) * array.ndim or ...]


def read_zarr(location: str) -> list[Found]:
    try:
        # A server cannot list the arrays of a store, so there only consolidated metadata will do.
        consolidated = "://" in location
        dataset = xr.open_dataset(
            location, engine="zarr", consolidated=consolidated, cache=False, decode_timedelta=False
        )
    except Exception as error:  # each file system has its own
        raise TcwError(f"Could not open {location} with xarray: {error}") from error
    return read_dataset(dataset, location)


def read_dataset(dataset: xr.Dataset, origin: str, close_file: Closer | None = None) -> list[Found]:
    labelled = dataset.set_coords([name for name in dataset.data_vars if name in _COORDINATE_NAMES])
    found: list[Found] = []
    for name, array in labelled.data_vars.items():
        if name in _NOT_WEATHER or array.dtype.kind not in "fiub" or not array.size:
            continue
        try:
            found += list(_array_series(dataset, array, origin, close_file))
        except TcwError as error:
            found.append(Unusable(array_name(array), origin, str(error), isinstance(error, UnitsError)))
    return found or [Unusable("everything", origin, "lacks latitudes and longitudes, or is cut off")]


@dataclass(frozen=True, eq=False)
class _Loader:
    blocks: Blocks
    layout: Layout
    conversion: Conversion
    place: dict[Hashable, int]  # along every dimension but those of time and the plane
    time_sizes: dict[Hashable, int]
    positions: Indices  # in the flattened dimensions of time

    def __call__(self, index: int) -> Values:
        along_time = np.unravel_index(self.positions[index], tuple(self.time_sizes.values()))
        field = self.blocks.field(self.place | dict(zip(self.time_sizes, map(int, along_time), strict=True)))
        return self.layout.arrange(self.conversion.apply(field))


def _array_series(dataset: xr.Dataset, array: xr.DataArray, origin: str, close_file: Closer | None) -> Iterator[Series]:
    """One series for each level, member and version of ERA5."""
    if find(array, "latitude") is None or find(array, "longitude") is None:
        return
    levels, members, expver = pressures(array), find(array, "member"), find(array, "expver")
    plane, valid = horizontal(array), valid_times(array)
    time_sizes = {} if valid is None else dict(valid.sizes)
    others = {dim: size for dim, size in array.sizes.items() if dim not in (*plane.dims, *time_sizes)}
    _refuse_unknown_dimensions(others, [levels, members, expver])
    times = UNDATED if valid is None else valid.values.ravel().astype("datetime64[s]")
    refuse_monthly(times)
    blocks = Blocks(dataset, array.name, plane.dims, tuple(time_sizes), origin, close_file)
    positions = np.arange(len(times))
    is_height = split_name(array_name(array))[0] in HEIGHTS
    for indices in np.ndindex(*others.values()):
        place = dict(zip(others, indices, strict=True))
        along_time = partial(_along, time_sizes, place)
        level = None if levels is None else _single(levels, place, "level")
        conversion = recognise(array, level, is_scalar_level=levels is None or levels.ndim == 0)
        starts = stated_lengths = None
        if conversion.variable.aggregation:
            if valid is None:
                raise TcwError("has no time. Give it a time coordinate")
            stated_lengths = interval_lengths(dataset, array, plane.layout.grid)
            lengths = np.timedelta64(1, "h") if stated_lengths is None else along_time(stated_lengths)
            starts = (times - lengths).astype("datetime64[s]")
        step = abs(float(array.encoding.get("scale_factor", 0))) * conversion.scale
        for is_preliminary, part in _versions(None if expver is None else along_time(expver)):
            load: Callable[[int], Values] = _Loader(
                blocks, plane.layout, conversion, place, time_sizes, positions[part]
            )
            if conversion.variable.aggregation == "sum" and stated_lengths is None:
                load = refusing_running_totals(load, times[part], f"{conversion.variable.name} in {origin}")
            yield Series(
                conversion.variable,
                origin,
                plane.layout.grid,
                UNDATED if valid is None else times[part],
                load,
                precision=partial(_constant, step),
                starts=None if starts is None else starts[part],
                member=None if members is None else int(_single(_numbered(members), place, "member")),
                rank=rank(is_preliminary, is_height),
                simulated=dataset.attrs.get("simulated") == "true",
                own_forecast=str(dataset.attrs.get("source")).split()[:1] == [OWN_SOURCE],
                random_access=not close_file and blocks.is_chunked_by_time and "://" not in origin,
            )


def _along(sizes: dict[Hashable, int], place: dict[Hashable, int], coordinate: xr.Variable) -> np.ndarray:
    """A coordinate at one place, spread flat over the dimensions of time."""
    return coordinate.to_base_variable().isel(place, missing_dims="ignore").set_dims(sizes).values.ravel()


def _single(coordinate: xr.Variable, place: dict[Hashable, int], role: str) -> float:
    values = np.unique(coordinate.values[tuple(place.get(dim, slice(None)) for dim in coordinate.dims)])
    if len(values) > 1:
        raise TcwError(f"has a {role} that changes with time or place. Select one first")
    return float(values[0])


def _numbered(members: xr.Variable) -> xr.Variable:
    """Members that have names are numbered by position."""
    if members.dtype.kind in "iuf":
        return members
    return xr.Variable(members.dims, np.arange(members.size).reshape(members.shape))


def _versions(expver: np.ndarray | None) -> list[tuple[bool, slice | np.ndarray]]:
    """Which times are final ERA5, and which are the preliminary ERA5T."""
    preliminary = np.isin(np.asarray(expver).astype(str), ("5", "5.0", "0005"))
    if preliminary.all() or not preliminary.any():
        return [(bool(preliminary.all()), slice(None))]
    return [(False, ~preliminary), (True, preliminary)]


def _constant(value: float, _: int) -> float:
    return value


def _refuse_unknown_dimensions(sizes: dict[Hashable, int], known: list[xr.Variable | None]) -> None:
    explained = {dim for coordinate in known if coordinate is not None for dim in coordinate.dims}
    for dim, size in sizes.items():
        if size > 1 and dim not in explained:
            raise TcwError(f"has the dimension '{dim}', which is not time, pressure or member. Select along it first")
    if np.prod(list(sizes.values()), dtype=float) > _MOST_SERIES:
        raise TcwError(f"has more than {_MOST_SERIES} levels and members. Select fewer first")
