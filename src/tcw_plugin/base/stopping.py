"""Signals that ask a process to stop, held until it has come to a good place."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """A list to which those signals are added as they come. Only the main thread can receive them."""
    requested: list[int] = []

    def request(number: int, _: object) -> None:
        requested.append(number)
        if number == signal.SIGINT:  # a second Ctrl-C does not wait
            signal.signal(number, signal.default_int_handler)

    handled = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, request) for number in handled}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Those signals take effect after the block."""
    with stop_requests() as requested:
        yield
    for number in requested:
        signal.raise_signal(number)
