"""Fields out of labelled arrays, read a block at a time.

A file's chunk often spans many times and levels, and is decompressed whole for any one of them.
"""

from collections.abc import Callable, Hashable
from math import prod
from threading import Condition

import numpy as np
import xarray as xr
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from tcw_plugin.base.errors import TcwError

Read = Callable[[xr.Variable], np.ndarray]  # loads a part of an array, with the locks that its file needs

_CACHE_BYTES = 384 * 2**20
_BLOCK_BYTES = 16 * 2**20
_SMALLEST_BLOCK_BYTES = 2**20
# NetCDF's default fill value is near 1e37, and files often leave it undeclared.
_LARGEST_VALUE = 1e30


class Blocks:
    def __init__(
        self,
        array: xr.Variable,
        plane: tuple[Hashable, ...],
        time_dims: tuple[Hashable, ...],
        origin: str,
        read: Read,
        in_file: bool,
    ) -> None:
        self._array, self._origin, self._read = array, origin, read
        chunks = array.encoding.get("preferred_chunks", {})
        self._extents = {dim: min(chunks.get(dim, 1), size) for dim, size in array.sizes.items() if dim not in plane}
        self._axes = array.get_axis_num((*self._extents, *plane))
        field_bytes = 4 * prod(array.sizes[dim] for dim in plane)
        for dim in time_dims:
            others = field_bytes * prod(extent for other, extent in self._extents.items() if other != dim)
            wanted = max(self._extents[dim], _SMALLEST_BLOCK_BYTES // others if in_file else 1)
            self._extents[dim] = max(1, min(wanted, _BLOCK_BYTES // others))

    def field(self, place: dict[Hashable, int]) -> NDArray[np.float32]:
        """The flat field at one index of each dimension outside the plane."""
        corner = tuple(place[dim] - place[dim] % extent for dim, extent in self._extents.items())
        return self._block(corner)[tuple(place[dim] % extent for dim, extent in self._extents.items())].ravel()

    @cached(LRUCache(_CACHE_BYTES, getsizeof=lambda block: block.nbytes), condition=Condition())
    def _block(self, corner: tuple[int, ...]) -> NDArray[np.float32]:
        window = {dim: slice(at, at + extent) for (dim, extent), at in zip(self._extents.items(), corner, strict=True)}
        try:
            stored = self._read(self._array.isel(window))
        except Exception as error:  # each backend, codec and file system has its own
            raise TcwError(f"Could not read {self._origin} ({error}). If it is damaged, fetch it again.") from error
        block = np.array(stored.transpose(self._axes), np.float32, order="C")
        block[np.abs(block) > _LARGEST_VALUE] = np.nan
        return block
