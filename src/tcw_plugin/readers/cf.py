"""From labelled arrays, more or less after the CF conventions, to series.

earthkit-data makes an object of every field, which an archive of millions of fields cannot afford, and it
does not follow `expver` or steps to a valid time.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tcw_plugin.base.errors import TcwError
from tcw_plugin.grid.grid import Indices, Values
from tcw_plugin.readers.cf_arrays import Array, Coordinate
from tcw_plugin.readers.cf_axes import find, horizontal, lead_times, pressures, valid_times
from tcw_plugin.readers.cf_blocks import Blocks
from tcw_plugin.readers.cf_identity import array_name, interval_lengths, recognise, refuse_time_means
from tcw_plugin.readers.running_totals import refusing_running_totals
from tcw_plugin.readers.series import OWN_SOURCE, UNDATED, Found, Layout, Series, Unusable, priority
from tcw_plugin.variables.table import split_name
from tcw_plugin.variables.units import HEIGHTS, Conversion, UnitsError

_NOT_WEATHER = {"lat2d", "lon2d"}
_MOST_SERIES = 100_000


def read_arrays(arrays: Sequence[Array], attributes: Mapping[str, Any], origin: str) -> list[Found]:
    found: list[Found] = []
    for array in arrays:
        if array.name in _NOT_WEATHER or 0 in array.sizes.values():
            continue
        try:
            found += list(_array_series(array, attributes, origin))
        except TcwError as error:
            found.append(Unusable(array_name(array), origin, str(error), isinstance(error, UnitsError)))
    return found or [Unusable("everything", origin, "lacks latitudes and longitudes, or is cut off")]


@dataclass(frozen=True, eq=False)
class _Loader:
    blocks: Blocks
    layout: Layout
    conversion: Conversion
    place: dict[str, int]  # along every dimension but those of time and the plane
    time_sizes: dict[str, int]
    positions: Indices  # in the flattened dimensions of time

    def __call__(self, index: int) -> Values:
        along_time = np.unravel_index(self.positions[index], tuple(self.time_sizes.values()))
        field = self.blocks.field(self.place | dict(zip(self.time_sizes, map(int, along_time), strict=True)))
        return self.layout.arrange(self.conversion.apply(field))


def _array_series(array: Array, attributes: Mapping[str, Any], origin: str) -> Iterator[Series]:
    """One series for each level, member and version of ERA5."""
    if not (find(array, "latitude") and find(array, "longitude")):
        return
    levels, members, expver = pressures(array), find(array, "member"), find(array, "expver")
    plane, valid = horizontal(array), valid_times(array)
    lead = valid and lead_times(array, valid)
    time_sizes = {} if valid is None else valid.sizes
    others = {dim: size for dim, size in array.sizes.items() if dim not in (*plane.dims, *time_sizes)}
    _refuse_unknown_dimensions(others, [levels, members, expver])
    times = UNDATED if valid is None else valid.values.ravel().astype("datetime64[s]")
    refuse_time_means(times, str(attributes.get("history")))
    blocks = Blocks(array, plane.dims, tuple(time_sizes), origin)
    by_time = bool(array.chunks) and all(array.chunks.get(dim, 1) == 1 for dim in time_sizes)
    positions = np.arange(len(times))
    is_height = split_name(array_name(array))[0] in HEIGHTS
    for indices in np.ndindex(*others.values()):
        place = dict(zip(others, indices, strict=True))
        along_time = partial(_along, time_sizes, place)
        level = None if levels is None else _single(levels, place, "level")
        if level and level not in np.ravel(array.attrs.get("levels", level)):  # tcw's own Zarr has one axis for all
            continue
        conversion = recognise(array, level, is_scalar_level=levels is None or not levels.dims)
        windows = stated_lengths = None
        if conversion.variable.aggregation:
            if valid is None:
                raise TcwError("has no time. Give it a time coordinate")
            stated_lengths = interval_lengths(array, plane.layout.grid)
            lengths = np.timedelta64(1, "h") if stated_lengths is None else along_time(stated_lengths)
            windows = np.broadcast_to(lengths, times.shape).astype("timedelta64[s]")
        step = abs(array.packing) * conversion.scale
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
                leads=None if lead is None else along_time(lead).astype("timedelta64[s]")[part],
                windows=None if windows is None else windows[part],
                member=None if members is None else int(_single(_numbered(members), place, "member")),
                priority=priority(is_preliminary, is_height),
                simulated=attributes.get("simulated") == "true",
                own_forecast=str(attributes.get("source")).split()[:1] == [OWN_SOURCE],
                random_access=by_time and not array.in_file and "://" not in origin,
            )


def _along(sizes: dict[str, int], place: dict[str, int], coordinate: Coordinate) -> np.ndarray:
    """A coordinate at one place, spread flat over the dimensions of time."""
    own = coordinate.at(place)
    if not set(own.dims) <= set(sizes):
        raise TcwError("has an interval or an `expver` that changes from point to point. Drop that coordinate")
    return own.spread(sizes).ravel()


def _single(coordinate: Coordinate, place: dict[str, int], role: str) -> float:
    values = np.unique(coordinate.at(place).values)
    if len(values) > 1:
        raise TcwError(f"has a {role} that changes with time or place. Select one first")
    return float(values[0])


def _numbered(members: Coordinate) -> Coordinate:
    """Members that have names are numbered by position."""
    if members.values.dtype.kind in "iuf":
        return members
    return Coordinate(members.dims, np.arange(members.values.size).reshape(members.values.shape))


def _versions(expver: np.ndarray | None) -> list[tuple[bool, slice | np.ndarray]]:
    """Which times are final ERA5, and which are the preliminary ERA5T."""
    preliminary = np.isin(np.asarray(expver).astype(str), ("5", "5.0", "0005"))
    if preliminary.all() or not preliminary.any():
        return [(bool(preliminary.all()), slice(None))]
    return [(False, ~preliminary), (True, preliminary)]


def _constant(value: float, _: int) -> float:
    return value


def _refuse_unknown_dimensions(sizes: dict[str, int], known: list[Coordinate | None]) -> None:
    explained = {dim for coordinate in known if coordinate is not None for dim in coordinate.dims}
    for dim, size in sizes.items():
        if size > 1 and dim not in explained:
            raise TcwError(f"has the dimension '{dim}', which is not time, pressure or member. Select along it first")
    if np.prod(list(sizes.values()), dtype=float) > _MOST_SERIES:
        raise TcwError(f"has more than {_MOST_SERIES} levels and members. Select fewer first")
