"""Reads that bypass the cache: the bytes go straight into the caller's memory."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, as_completed, wait
from itertools import islice

from cache.spans import Progress

Request = tuple[int, list[memoryview]]


def stream(
    fill: Callable[[int, Sequence[memoryview]], int],
    requests: list[Request],
    pool: Executor,
    at_once: int,
    progress: Progress,
) -> int:
    """Make the requests, `at_once` at a time, and return the number of bytes that arrived."""
    total = 0
    if at_once == 1 or len(requests) == 1:
        for request in requests:
            count = fill(*request)
            total += count
            progress(count)
        return total

    queued = iter(requests)
    running: dict[Future[int], Request] = {}
    try:
        while True:
            for request in islice(queued, at_once - len(running)):
                running[pool.submit(fill, *request)] = request
            if not running:
                return total
            finished = next(as_completed(running))
            total += finished.result()
            progress(finished.result())
            del running[finished]
    finally:
        for future, (_, views) in running.items():
            _abandon(future, views)


def _abandon(future: Future[int], views: list[memoryview]) -> None:
    """After an error or Ctrl-C the memory is the caller's again. Releasing our views of it makes
    a worker's next write fail, so we need not wait for a slow download."""
    future.cancel()
    try:
        for view in views:
            view.release()
    except BufferError:  # A system call is writing to it just now.
        wait([future])
