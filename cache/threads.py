"""Threads that survive Ctrl-C and `fork`, and code that runs where there are no threads.

Ctrl-C can raise after any call, including those inside `threading.Event`, `Condition` and
`concurrent.futures`, which then keep a lock for ever. In Python 3.14 even `with lock:` can. So this
package waits only on `queue.SimpleQueue`, and takes locks only through `synchronized`.
"""

import _thread
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, wraps
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast

Item = TypeVar("Item")
Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])


def synchronized(method: Method) -> Method:
    """Run a method while holding its object's `_lock`, which is a `threading.RLock`."""

    @wraps(method)
    def wrapper(self: Any, *arguments: Any) -> Any:
        lock = self._lock
        try:
            lock.acquire()
            return method(self, *arguments)
        finally:
            # No other call may come before the release, so `suppress` will not do.
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:  # Ctrl-C came while we were still waiting for the lock.
                pass

    return cast(Method, wrapper)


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
        self._lock = threading.RLock()
        self._jobs: deque[Callable[[], object]] = deque()
        self._busy: set[object] = set()

    def submit(self, job: Callable[[], object]) -> None:
        """Queue a job, which must catch its own errors."""
        self._jobs.append(job)
        if self._has_room() and not start_thread(self._work):
            self._work()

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

    def _work(self) -> None:
        me = object()
        try:
            while job := self._next_job(me):
                job()
        finally:
            self._busy.discard(me)

    @synchronized
    def _has_room(self) -> bool:
        return len(self._busy) < self.limit

    @synchronized
    def _next_job(self, worker: object) -> Callable[[], object] | None:
        self._busy.discard(worker)
        if not (self._jobs and self._has_room()):
            return None
        self._busy.add(worker)
        return self._jobs.popleft()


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


class ForkSafe:
    """An object whose `_reset` runs when it is made, and again in every forked child.

    A child inherits locks and sockets, but not the threads that were using them.
    """

    def __init__(self) -> None:
        self._reset()
        _fork_safe_objects.add(self)

    def _reset(self) -> None:
        self._lock = threading.RLock()


_fork_safe_objects: weakref.WeakSet[ForkSafe] = weakref.WeakSet()


def _reset_all() -> None:
    for instance in list(_fork_safe_objects):
        instance._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
