"""Fields out of xarray arrays, read a block at a time.

A file's chunk often spans many times and levels, and is decompressed whole for any one of them.
"""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from math import prod
from threading import Condition, Lock

import numpy as np
import xarray as xr
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from tcw_plugin.base.errors import TcwError

_CACHE_BYTES = 384 * 2**20
_BLOCK_BYTES = 16 * 2**20
_SMALLEST_BLOCK_BYTES = 2**20
# NetCDF's default fill value is near 1e37, and files often leave it undeclared.
_LARGEST_VALUE = 1e30
_HDF5_LOCK = Lock()
Closer = Callable[[], None]  # of a NetCDF file, which xarray opens again when it needs to


class Blocks:
    def __init__(
        self,
        dataset: xr.Dataset,
        name: Hashable,
        plane: tuple[Hashable, ...],
        time_dims: tuple[Hashable, ...],
        origin: str,
        close_file: Closer | None,
    ) -> None:
        self._array, self._origin, self._close_file = dataset.variables[name], origin, close_file
        self.dims = [dim for dim in self._array.dims if dim not in plane]
        chunks = self._array.encoding.get("preferred_chunks", {})
        self.is_chunked_by_time = bool(chunks) and all(chunks.get(dim, 1) == 1 for dim in time_dims)
        self._extents = {dim: min(chunks.get(dim, 1), self._array.sizes[dim]) for dim in self.dims}
        field_bytes = 4 * prod(self._array.sizes[dim] for dim in plane)
        for dim in time_dims:
            others = field_bytes * prod(extent for other, extent in self._extents.items() if other != dim)
            wanted = max(self._extents[dim], _SMALLEST_BLOCK_BYTES // others if close_file else 1)
            self._extents[dim] = max(1, min(wanted, _BLOCK_BYTES // others))

    def field(self, place: dict[Hashable, int]) -> NDArray[np.float32]:
        """The flat field at one index of each dimension in `dims`."""
        corner = tuple(place[dim] - place[dim] % extent for dim, extent in self._extents.items())
        return self._block(corner)[tuple(place[dim] % extent for dim, extent in self._extents.items())].ravel()

    @cached(LRUCache(_CACHE_BYTES, getsizeof=lambda block: block.nbytes), condition=Condition())
    def _block(self, corner: tuple[int, ...]) -> NDArray[np.float32]:
        window = {dim: slice(at, at + self._extents[dim]) for dim, at in zip(self.dims, corner, strict=True)}
        lock: AbstractContextManager[object] = _HDF5_LOCK if self._close_file else nullcontext()
        try:
            with lock:
                block = self._array.isel(window).compute().transpose(*self.dims, ...).values
                if self._close_file:
                    self._close_file()  # frees HDF5's own cache
        except Exception as error:  # each backend, codec and file system has its own
            raise TcwError(f"Could not read {self._origin} ({error}). If it is damaged, fetch it again.") from error
        block = np.array(block, np.float32, order="C")
        block[np.abs(block) > _LARGEST_VALUE] = np.nan
        return block
