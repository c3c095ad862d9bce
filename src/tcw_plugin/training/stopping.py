"""Signals that ask a run to save and stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """An event that those signals set. Only the main thread can receive them."""
    requested = threading.Event()

    def request(number: int, _: object) -> None:
        requested.set()
        if number == signal.SIGINT:  # a second Ctrl-C does not wait
            signal.signal(number, signal.default_int_handler)

    handled = _SIGNALS if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, request) for number in handled}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
