"""Work that runs in threads beside its caller, with a bound on how much of it is waiting."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def overlapped(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int = 1
) -> Generator[Result, None, None]:
    """Like `map`, but `work` runs in threads while the next item is made and the last result is used.

    Items are made in the caller's thread. With no threads, so is everything else.
    """
    if not threads:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads, thread_name_prefix="tcw-output") as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            finished = [running.popleft().result()] if len(running) == threads else []
            running.append(pool.submit(work, item))
            yield from finished
        while running:
            yield running.popleft().result()
