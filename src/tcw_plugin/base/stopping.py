"""Signals that ask a process to stop, held until it has come to a good place."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tcw_plugin.base.errors import TcwError

SCHEDULER_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR1") if hasattr(signal, name)]
_held: list[int] = []


class StoppedError(TcwError):
    """A signal stopped work that the same command will take up again."""

    exit_status = 75  # EX_TEMPFAIL in sysexits.h


class _Stop(BaseException):
    """Like KeyboardInterrupt, it passes every handler that would take it for a fault of the data."""


def hold_until_stoppable() -> None:
    """From now on, a scheduler's signal waits for the next `stoppable` block, if any comes."""
    for number in SCHEDULER_SIGNALS:
        signal.signal(number, lambda number, _: _held.append(number))


@contextmanager
def stoppable() -> Iterator[None]:
    """A scheduler's signal ends this block at once, with StoppedError, unless an inner block holds it."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # another must not cut short the saving that the first sets off
            raise _Stop

    try:
        with _handled(SCHEDULER_SIGNALS, stop):
            if _held:
                stop(_held.pop(), None)
            yield
    except _Stop:
        raise StoppedError(f"Stopped by {signal.Signals(received[0]).name}. Run the same command to go on.") from None


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """A list to which a scheduler's signals and Ctrl-C are added as they come."""
    requested: list[int] = []

    def request(number: int, _: object) -> None:
        requested.append(number)
        if number == signal.SIGINT:  # a second Ctrl-C does not wait
            signal.signal(number, signal.default_int_handler)

    with _handled([signal.SIGINT, *SCHEDULER_SIGNALS], request):
        yield requested


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Those signals take effect after the block."""
    with stop_requests() as requested:
        yield
    for number in requested:
        signal.raise_signal(number)


@contextmanager
def _handled(numbers: Sequence[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    """Only the main thread can receive signals."""
    handled = numbers if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, handler) for number in handled}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
