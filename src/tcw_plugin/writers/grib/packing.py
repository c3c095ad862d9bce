"""Sections 5 to 7 of a message: a field in simple packing, where value = reference + integer * 2**exponent.

ecCodes does the same several times slower, as it works in double precision and one value at a time.
"""

import math
import struct

import numpy as np
from numpy.typing import NDArray

from tcw_plugin.grid.grid import Values

MOST_BITS = 24  # all that a float32 holds
_SMALLEST_EXPONENT = -126  # readers hold 2**exponent in a float32
_BLOCK = 2**17  # values that stay in the processor's cache between passes
_HAS_BITMAP, _NO_BITMAP = 0, 255


def data_sections(values: Values, bits: int) -> list[bytes | memoryview]:
    """NaN goes into a bitmap, so no real value can pass for a missing one. Infinity is an OverflowError."""
    bitmap = b""
    low = float(values.min())
    if math.isnan(low):
        present = ~np.isnan(values)
        bitmap, values = np.packbits(present).tobytes(), values[present]
        low = float(values.min()) if values.size else 0.0
    span = float(values.max(initial=low)) - low
    if not math.isfinite(span):
        raise OverflowError("The field is not finite.")
    if span == 0:
        bits, exponent, packed = 0, 0, memoryview(b"")
    else:
        exponent = max(math.ceil(math.log2(span / (2**bits - 1))), _SMALLEST_EXPONENT)
        packed = _pack(values, low, exponent, bits).data
    signed_exponent = abs(exponent) | (0x8000 if exponent < 0 else 0)
    return [
        # length, section, count, template 5.0, reference, binary and decimal exponents, bits, "floats"
        struct.pack(">IBIHfHHBB", 21, 5, values.size, 0, low, signed_exponent, 0, bits, 0),
        struct.pack(">IBB", 6 + len(bitmap), 6, _HAS_BITMAP if bitmap else _NO_BITMAP) + bitmap,
        struct.pack(">IB", 5 + packed.nbytes, 7),
        packed,
    ]


def _pack(values: Values, low: float, exponent: int, bits: int) -> NDArray[np.uint8]:
    if bits == 16 and exponent < 100:
        # Adding 2**(23 + exponent) rounds a float32 to the step, and leaves the integer in its low bits.
        packed = np.empty(values.size, ">u2")
        for first in range(0, values.size, _BLOCK):
            shifted = values[first : first + _BLOCK] - np.float32(low)
            shifted += np.float32(2.0 ** (23 + exponent))
            packed[first : first + _BLOCK] = shifted.view(np.uint32)
        return packed.view(np.uint8)
    integers = np.rint((values.astype(np.float64) - low) * 2.0**-exponent).astype(">u4")
    octets = integers.view(np.uint8).reshape(-1, 4)
    if bits % 8 == 0:
        return octets[:, -bits // 8 :].ravel()
    return np.packbits(np.unpackbits(octets, axis=1)[:, -bits:])
