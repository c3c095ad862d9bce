"""xarray datasets: NetCDF files, WeatherBench-style Zarr, and datasets that a caller passes in.

These are opened with xarray itself. earthkit-data makes an object of every field, which an archive of
millions of fields cannot afford, and it does not follow `expver` or steps to a valid time.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from tcw_plugin.base.errors import TcwError
from tcw_plugin.data.readers.cf_axes import find, horizontal, pressures, valid_times
from tcw_plugin.data.readers.cf_blocks import Blocks
from tcw_plugin.data.readers.cf_identity import array_name, interval_lengths, recognise, refuse_monthly
from tcw_plugin.data.readers.series import UNDATED, Found, Layout, Series, Unusable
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
        dataset = xr.open_dataset(path, engine="netcdf4", cache=False, decode_timedelta=False)
    except (OSError, ValueError, IndexError, TypeError, RuntimeError) as error:
        raise TcwError(f"{origin} is cut off or damaged ({error}). Download it again.") from None
    with dataset:
        return list(read_dataset(dataset, origin, is_netcdf=True))


def _check_classic_length(path: Path) -> None:
    """The NetCDF library reads past the end of a cut-off classic file and returns zeros. SciPy raises."""
    with path.open("rb") as file:
        version = file.read(4)
    if version in (b"CDF\x01", b"CDF\x02"):
        from scipy.io import netcdf_file

        with path.open("rb") as file:
            netcdf_file(file, mmap=True).close()
    elif version == b"CDF\x05":  # which SciPy cannot open
        with xr.open_dataset(path, engine="netcdf4", decode_cf=False) as packed:
            if packed.nbytes > path.stat().st_size:
                raise ValueError("it is shorter than its header says")


def read_zarr(location: str) -> list[Found]:
    dataset = xr.open_dataset(location, engine="zarr", cache=False, decode_timedelta=False)
    return list(read_dataset(dataset, location))


def read_dataset(dataset: xr.Dataset, origin: str, is_netcdf: bool = False) -> Iterator[Found]:
    labelled = dataset.set_coords([name for name in dataset.data_vars if name in _COORDINATE_NAMES])
    for name, array in labelled.data_vars.items():
        if name in _NOT_WEATHER or array.dtype.kind not in "fiub" or not array.size:
            continue
        try:
            yield from list(_array_series(dataset, array, origin, is_netcdf))
        except TcwError as error:
            yield Unusable(array_name(array), origin, str(error), mendable=isinstance(error, UnitsError))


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


def _array_series(dataset: xr.Dataset, array: xr.DataArray, origin: str, is_netcdf: bool) -> Iterator[Series]:
    plane = horizontal(array)
    if plane is None:
        return
    valid, levels, member, expver = (
        valid_times(array),
        pressures(array),
        *(find(array, r) for r in ("member", "expver")),
    )
    time_sizes = {} if valid is None else dict(valid.sizes)
    others = {dim: size for dim, size in array.sizes.items() if dim not in (*plane.dims, *time_sizes)}
    _refuse_unknown_dimensions(others, [levels, member, expver])
    blocks = Blocks(dataset, array.name, plane.dims, tuple(time_sizes), origin, is_netcdf)
    times = UNDATED if valid is None else valid.values.ravel().astype("datetime64[s]")
    refuse_monthly(times)
    everywhere = np.arange(len(times))

    def along_time(coordinate: xr.Variable, place: dict[Hashable, int]) -> np.ndarray:
        return coordinate.to_base_variable().isel(place, missing_dims="ignore").set_dims(time_sizes).values.ravel()

    for indices in np.ndindex(*others.values()):
        place = dict(zip(others, indices, strict=True))
        level = None if levels is None else float(along_time(levels, place)[0])
        conversion = recognise(array, level, is_scalar_level=levels is None or levels.ndim == 0)
        starts = None
        if conversion.variable.aggregation:
            if valid is None:
                raise TcwError("has no time. Give it a time coordinate")
            starts = times - along_time(interval_lengths(dataset, array, plane.layout.grid), place)
        step = abs(float(array.encoding.get("scale_factor", 0))) * conversion.scale
        is_height = split_name(array_name(array))[0] in HEIGHTS
        preliminary = (
            np.zeros(1, bool)
            if expver is None
            else np.isin(along_time(expver, place).astype(str), ("5", "5.0", "0005"))
        )
        for is_preliminary in np.unique(preliminary):
            is_whole = (preliminary == is_preliminary).all()
            part = slice(None) if is_whole else preliminary == is_preliminary
            yield Series(
                conversion.variable,
                origin,
                plane.layout.grid,
                times if is_whole else times[part],
                _Loader(blocks, plane.layout, conversion, place, time_sizes, everywhere[part]),
                precision=lambda _, step=step: step,  # type: ignore[misc]
                starts=None if starts is None else starts[part].astype("datetime64[s]"),
                member=None if member is None else _member_number(along_time(member, place)[0], member, place),
                rank=2 * int(is_preliminary) + is_height,
                simulated=str(dataset.attrs.get("simulated", "")).lower() in ("true", "1"),
                random_access=not is_netcdf and blocks.is_chunked_by_time and "://" not in origin,
            )


def _member_number(label: np.generic, member: xr.Variable, place: dict[Hashable, int]) -> int:
    """Members that have names are numbered by position."""
    return int(label) if member.dtype.kind in "iuf" else sum(place.get(dim, 0) for dim in member.dims)


def _refuse_unknown_dimensions(sizes: dict[Hashable, int], known: list[xr.Variable | None]) -> None:
    explained = {dim for coordinate in known if coordinate is not None for dim in coordinate.dims}
    for dim, size in sizes.items():
        if size > 1 and dim not in explained:
            raise TcwError(f"has the dimension '{dim}', which is not time, pressure or member. Select along it first")
    if np.prod(list(sizes.values()), dtype=float) > _MOST_SERIES:
        raise TcwError(f"has more than {_MOST_SERIES} levels and members. Select fewer first")
