"""The chunk files of `data`. They are encoded with numcodecs itself, so that each appears whole."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from tcw_plugin.data.source import Values
from tcw_plugin.grid.grid import Floats

CODEC = Blosc(cname="lz4", clevel=5, shuffle=Blosc.SHUFFLE)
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
    encoded = path.read_bytes()
    if len(encoded) < 16 or int.from_bytes(encoded[12:16], "little") != len(encoded):  # Blosc's header
        return False
    CODEC.decode(encoded, out=block)
    return True


@dataclass(frozen=True)
class Moments:
    """Per variable, over the points that are not missing. The names are those of Anemoi's arrays."""

    count: Floats
    sums: Floats
    squares: Floats
    minimum: Floats
    maximum: Floats

    @classmethod
    def of(cls, block: Values) -> tuple["Moments", NDArray[np.bool_]]:
        """The moments of a (date, variable, point) block, and which of its fields have any value."""
        sums, squares = _sums(block)
        count = np.full(sums.shape, float(block.shape[-1]))
        for field in zip(*np.nonzero(np.isnan(sums)), strict=True):
            present = block[field][~np.isnan(block[field])]
            count[field], (sums[field], squares[field]) = len(present), _sums(present)
        low, high = (extreme.reduce(block, axis=(0, 2)).astype(np.float64) for extreme in (np.fmin, np.fmax))
        return cls(count.sum(axis=0), sums.sum(axis=0), squares.sum(axis=0), low, high), count > 0

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.count + other.count,
            self.sums + other.sums,
            self.squares + other.squares,
            np.fmin(self.minimum, other.minimum),
            np.fmax(self.maximum, other.maximum),
        )


def _sums(values: Values) -> tuple[Floats, Floats]:
    return values.sum(axis=-1, dtype=np.float64), np.einsum("...i,...i", values, values, dtype=np.float64)
