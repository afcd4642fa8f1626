"""Threads that survive Ctrl-C and `fork`, and code that runs where there are no threads.

Ctrl-C can raise between any two lines of Python, including those inside `threading.Event`,
`Condition` and `concurrent.futures`, which then keep a lock for ever. So this package uses only
the two primitives that are written in C: `with threading.Lock()` and `queue.SimpleQueue`.
"""

import _thread
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def start_thread(work: Callable[[], object]) -> bool:
    """Run `work` in the background. Return False where that is impossible, as in a browser."""
    try:
        _thread.start_new_thread(work, ())
    except RuntimeError:
        return False
    return True


class Workers:
    """Runs jobs on up to `limit` threads, which end when there is nothing left to do."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._lock = threading.Lock()
        self._jobs: deque[Callable[[], object]] = deque()
        self._busy = 0

    def submit(self, job: Callable[[], object]) -> None:
        """Queue a job, which must catch its own errors."""
        with self._lock:
            self._jobs.append(job)
            has_room = self._busy < self.limit
        if has_room and not start_thread(self._work):
            self._work_here()

    def as_finished(
        self, function: Callable[[Item], Result], items: Sequence[Item], at_once: int
    ) -> Iterator[tuple[int, Result]]:
        """Yield each item's position and result. The first error ends the work and is raised."""
        outcomes: SimpleQueue[tuple[int, Any, BaseException | None]] = SimpleQueue()

        def attempt(position: int) -> None:
            try:
                outcomes.put((position, function(items[position]), None))
            except BaseException as error:
                outcomes.put((position, None, error))

        submitted = 0
        for finished in range(len(items)):
            while submitted < min(finished + at_once, len(items)):
                self.submit(partial(attempt, submitted))
                submitted += 1
            position, result, error = _take(outcomes)
            if error is not None:
                raise error
            yield position, result

    def _work_here(self) -> None:
        with self._lock:
            jobs, self._jobs = self._jobs, deque()
        for job in jobs:
            job()

    def _work(self) -> None:
        with self._lock:
            if self._busy >= self.limit:
                return
            self._busy += 1
        while True:
            with self._lock:
                if not self._jobs:
                    self._busy -= 1
                    return
                job = self._jobs.popleft()
            job()


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], at_once: int
) -> list[Result]:
    results = dict(Workers(at_once).as_finished(function, items, at_once))
    return [results[position] for position in range(len(items))]


def _take(queue: SimpleQueue[Item]) -> Item:
    """Wait in short steps, because on Windows Ctrl-C does not end a wait."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.1)


class Resettable(Protocol):
    def _reset(self) -> None: ...


_to_reset: weakref.WeakSet[Resettable] = weakref.WeakSet()


def reset_after_fork(instance: Resettable) -> None:
    """Call `instance._reset()` now, and again in every forked child.

    A child inherits locks and sockets, but not the threads that were using them.
    """
    instance._reset()
    _to_reset.add(instance)


def _reset_all() -> None:
    for instance in list(_to_reset):
        instance._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
