"""Background threads with bounded queues, which overlap input and output with a computation."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")
# The number of items that may be waiting for, or ahead of, the calling thread.
QUEUE_SIZE = 2


def prefetch(items: Iterable[Item]) -> Generator[Item, None, None]:
    """Yield ``items``, which a background thread produces up to ``QUEUE_SIZE`` ahead.

    An exception of the iterable is raised in the caller, at the position where it occurred.

    >>> list(prefetch(range(4)))
    [0, 1, 2, 3]
    """
    iterator = iter(items)
    end: Any = object()
    executor = ThreadPoolExecutor(1)
    try:
        pending = deque(executor.submit(next, iterator, end) for _ in range(QUEUE_SIZE))
        while (item := pending.popleft().result()) is not end:
            pending.append(executor.submit(next, iterator, end))
            yield item
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def run_in_background() -> Iterator[Callable[..., None]]:
    """Yield ``submit(function, *args)``, which runs its calls in order in a background thread.

    ``submit`` blocks while ``QUEUE_SIZE`` calls are pending. The block's end waits for all of
    them. An exception of a call is raised by a later ``submit``, or at the block's end.
    """
    pending: deque[Future] = deque()
    with ThreadPoolExecutor(1) as executor:

        def submit(function: Callable[..., object], *args: object) -> None:
            if len(pending) >= QUEUE_SIZE:
                pending.popleft().result()
            pending.append(executor.submit(function, *args))

        yield submit
    for future in pending:
        future.result()
