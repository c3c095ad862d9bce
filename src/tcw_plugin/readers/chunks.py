"""The chunk files of `data`, through numcodecs itself: zarr copies what it reads, and is slow to write small ones."""

import struct
from pathlib import Path

import numpy as np
from numcodecs import Blosc

from tcw_plugin.grid.grid import Values

CODEC = Blosc(cname="lz4", clevel=5, shuffle=Blosc.SHUFFLE)
_HEADER = struct.Struct("<4xI4xI")  # of Blosc: the decoded size and the encoded one
# A date is a chunk, unless dates are so small that opening their files would cost more than reading them.
_SMALLEST_CHUNK_BYTES = 128 * 2**10


def dates_per_chunk(variables: int, points: int) -> int:
    return max(1, _SMALLEST_CHUNK_BYTES // (4 * variables * points))


def chunk_path(store: Path, number: int) -> Path:
    return store / "data" / f"{number}.0.0.0"


def save_chunk(path: Path, block: Values) -> None:
    unfinished = path.with_name(f"{path.name}.partial")
    unfinished.write_bytes(CODEC.encode(block))
    unfinished.replace(path)


def load_chunk(path: Path, block: Values) -> bool:
    """Fill `block` from a chunk. False if it is absent, or was cut off by a crash of the machine."""
    if not path.exists():
        return False
    encoded = np.fromfile(path, np.uint8)
    if len(encoded) < _HEADER.size or _HEADER.unpack_from(encoded.data) != (block.nbytes, len(encoded)):
        return False
    CODEC.decode(encoded, out=block)
    return True
