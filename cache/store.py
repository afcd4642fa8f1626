"""The state that a cache's threads share: blocks held, blocks on their way, and the budget.

Each method takes the one lock briefly. Nothing here fetches. A reader that Ctrl-C stops need not
clean up, since its clean-up could be stopped too: whoever comes next sees what it left behind.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import wraps
from queue import Empty, SimpleQueue
from typing import Any, cast

from cache.lru import LruBlocks
from cache.records import Read, Snapshot, Stats
from cache.spans import Source
from cache.threads import Method, synchronized

SECONDS_BETWEEN_CHECKS = 0.05
RECORDED_READS = 2000


@dataclass
class Reader:
    """The one fact that a run needs of its plan. A reference to the plan would form a cycle."""

    is_waiting: bool = True
    """A `finally` clears this. Unlike a call, an assignment cannot be interrupted."""


@dataclass(eq=False)
class Run:
    """Adjacent blocks that one fetch will bring. Its readers take them from here, not from the
    store, so that an eviction cannot undo a read."""

    name: Hashable
    reader: Reader
    is_read_ahead: bool = False
    is_fetching: bool = False
    is_done: bool = False
    lengths: dict[int, int] = field(default_factory=dict)
    nbytes: int = 0
    waiters: list[SimpleQueue[None]] = field(default_factory=list)
    blocks: dict[int, bytearray] = field(default_factory=dict)
    error: BaseException | None = None

    @property
    def is_wanted(self) -> bool:
        return self.reader.is_waiting or self.is_read_ahead


@dataclass
class Plan:
    """Where a reader will get its blocks. Those that the budget has no room for yet are absent."""

    reader: Reader = field(default_factory=Reader)
    held: dict[int, bytearray] = field(default_factory=dict)
    own: list[Run] = field(default_factory=list)
    shared: dict[int, Run] = field(default_factory=dict)


def _locked(method: Method) -> Method:
    """Run a method under the store's lock, first repairing what an interrupt left half done."""

    @wraps(method)
    def wrapper(store: BlockStore, *arguments: Any) -> Any:
        if store._is_changing:
            store._held.repair()
        store._is_changing = True
        result = method(store, *arguments)
        store._is_changing = False
        return result

    return cast(Method, synchronized(wrapper))


class BlockStore:
    def __init__(
        self,
        block_size: int,
        max_bytes: int,
        max_staleness: float | None,
        clock: Callable[[], float],
    ) -> None:
        self.block_size = block_size
        self._max_bytes = max_bytes
        self._max_staleness = max_staleness
        self._clock = clock
        self._lock = threading.RLock()
        self._is_changing = False
        self._held: LruBlocks[bytearray] = LruBlocks()
        self._runs: set[Run] = set()
        self._awaited: dict[tuple[Hashable, int], Run] = {}
        self._stats = Stats()
        self._reads: deque[Read] = deque(maxlen=RECORDED_READS)

    @_locked
    def bytes_used(self) -> int:
        self._end_abandoned_runs()
        return self._held.bytes + self._bytes_in_flight()

    @_locked
    def stats(self) -> Stats:
        return replace(self._stats)

    @_locked
    def snapshot(self) -> Snapshot:
        self._end_abandoned_runs()
        blocks, reads = list(self._held), list(self._reads)
        return Snapshot(replace(self._stats), blocks, self._bytes_in_flight(), reads)

    @_locked
    def record(self, read: Read) -> None:
        self._reads.append(read)
        self._stats.hits += read.hits
        self._stats.misses += read.misses

    @_locked
    def count_fetch(self, nbytes: int) -> None:
        self._stats.fetches += 1
        self._stats.bytes_fetched += nbytes

    @_locked
    def count_disk_read(self, read: Read, nbytes: int) -> None:
        read.bytes_from_disk += nbytes
        self._stats.bytes_from_disk += nbytes

    @_locked
    def has(self, name: Hashable, index: int) -> bool:
        return index in self._held.stored_at(name) or (name, index) in self._awaited

    @_locked
    def last_index(self, name: Hashable) -> int:
        return max(self._held.stored_at(name), default=-1)

    @_locked
    def claim(
        self, plan: Plan, source: Source, indices: Iterable[int], max_run: int, read: Read
    ) -> None:
        """Fill in the plan, reserving room for the blocks that its reader must fetch."""
        self._end_abandoned_runs()
        name, indices = source.key, list(indices)
        stored_at = self._held.stored_at(name)
        if self._any_stale(stored_at[index] for index in indices if index in stored_at):
            self._remove_file(name)
        missing = []
        for index in indices:
            if (block := self._held.use(name, index)) is not None:
                plan.held[index] = block
            elif (run := self._awaited.get((name, index))) is not None:
                plan.shared[index] = run
            else:
                missing.append(index)
        if missing:
            self._reserve(plan, source, missing, max_run)
            evicted = self._held.shrink_to(self._max_bytes - self._bytes_in_flight())
            self._stats.evictions += evicted
            read.evictions += evicted

    def _reserve(self, plan: Plan, source: Source, missing: list[int], max_run: int) -> None:
        room = self._max_bytes - self._bytes_in_flight()
        run = None
        for index in missing:
            length = self.block_size
            if source.size is not None:
                length = min(length, source.size - index * self.block_size)
            room -= length
            if room < 0:
                return
            if run is None or index - 1 not in run.lengths or run.nbytes + length > max_run:
                run = Run(source.key, plan.reader)
                plan.own.append(run)
                self._runs.add(run)
            run.lengths[index] = length
            run.nbytes += length
            self._awaited[run.name, index] = run

    def wait(self, run: Run, timeout: float) -> bool:
        """Wait until the run is done. Return False if the time runs out first."""
        deadline = time.monotonic() + timeout
        wake_up: SimpleQueue[None] = SimpleQueue()
        run.waiters.append(wake_up)
        while not run.is_done and (remaining := deadline - time.monotonic()) > 0:
            try:
                wake_up.get(timeout=min(remaining, SECONDS_BETWEEN_CHECKS))
            except Empty:
                self.any_run()
        return run.is_done

    @_locked
    def any_run(self) -> Run | None:
        """A run that is still under way, and so will free some room."""
        self._end_abandoned_runs()
        return next(iter(self._runs), None)

    @_locked
    def may_start(self, run: Run) -> bool:
        return run.is_wanted and not run.is_done

    @_locked
    def finish(self, run: Run) -> None:
        self._finish(run)

    @_locked
    def remove_file(self, name: Hashable) -> None:
        self._remove_file(name)

    @_locked
    def flush(self) -> None:
        self._awaited.clear()
        self._held = LruBlocks()

    @_locked
    def prune(self) -> None:
        for name in self._held.files():
            if self._any_stale(self._held.stored_at(name).values()):
                self._remove_file(name)

    def _finish(self, run: Run) -> None:
        """Keep what the run brought, if anything, and wake its waiters. Repeating this is safe."""
        for index in run.lengths:
            # A block that was removed while on its way may be out of date.
            if self._awaited.get((run.name, index)) is run:
                del self._awaited[run.name, index]
                if block := run.blocks.get(index):
                    self._held.add(run.name, index, block, self._clock())
        run.is_done = True
        self._runs.discard(run)
        for waiter in run.waiters:
            waiter.put(None)

    def _end_abandoned_runs(self) -> None:
        for run in [run for run in self._runs if not (run.is_wanted or run.is_fetching)]:
            self._finish(run)

    def _remove_file(self, name: Hashable) -> None:
        for key in [key for key in self._awaited if key[0] == name]:
            del self._awaited[key]
        self._held.remove_file(name)

    def _any_stale(self, times: Iterable[float]) -> bool:
        if not self._max_staleness:
            return False
        now = self._clock()
        return now - min(times, default=now) > self._max_staleness

    def _bytes_in_flight(self) -> int:
        return sum(run.nbytes for run in self._runs)
