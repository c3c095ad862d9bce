"""Labelled arrays, whether they come from a NetCDF file or from xarray."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

# HDF5 crashes if two threads use it at once.
HDF5_LOCK = Lock()
# Coordinates that files often fail to declare as such.
COORDINATE_NAMES = frozenset({"latitude", "longitude", "lat", "lon", "valid_time", "expver"})


@dataclass(frozen=True, eq=False)
class Coordinate:
    dims: tuple[str, ...]
    values: NDArray[Any]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    bounds: "Coordinate | None" = None

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.values.shape, strict=True))

    def at(self, place: Mapping[str, int]) -> "Coordinate":
        """The part at one index of some dimensions."""
        values = np.asarray(self.values[tuple(place.get(dim, slice(None)) for dim in self.dims)])
        return Coordinate(tuple(dim for dim in self.dims if dim not in place), values, self.attrs)

    def spread(self, sizes: Mapping[str, int]) -> NDArray[Any]:
        """The values, repeated to fill these dimensions, in their order."""
        values = self.values.transpose([self.dims.index(dim) for dim in sizes if dim in self.dims])
        return np.broadcast_to(values.reshape([self.sizes.get(dim, 1) for dim in sizes]), tuple(sizes.values()))

    def bounded_by(self, bounds: "Coordinate") -> "Coordinate":
        """Bounds have their coordinate's units, unless they state their own."""
        return replace(self, bounds=replace(bounds, attrs={**self.attrs, **bounds.attrs}))


@dataclass(frozen=True, eq=False)
class Array:
    name: str
    sizes: Mapping[str, int]
    attrs: Mapping[str, Any]
    coords: Mapping[str, Coordinate]
    read: Callable[[tuple[slice, ...]], NDArray[Any]]  # unpacked, with NaN for missing points
    chunks: Mapping[str, int]
    packing: float  # the step between packed values
    in_file: bool  # whether each read opens a file


def along(dims: Collection[object], coordinates: Mapping[str, Coordinate]) -> dict[str, Coordinate]:
    """The coordinates that apply to an array with these dimensions. A scalar applies to every array."""
    return {name: each for name, each in coordinates.items() if all(dim in dims for dim in each.dims)}
