"""ecCodes' view of a message."""

from collections.abc import Iterator
from contextlib import contextmanager

import eccodes


@contextmanager
def opened(message: bytes) -> Iterator[int]:
    """An ecCodes handle, released on exit."""
    handle = eccodes.codes_new_from_message(message)
    try:
        yield handle
    finally:
        eccodes.codes_release(handle)
