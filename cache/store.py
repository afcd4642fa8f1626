"""The state that a cache's threads share: blocks held, blocks on their way, and the budget.

Each method takes the one lock briefly. Nothing here fetches.
"""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace

from cache.errors import InconsistentFileError
from cache.lru import LruBlocks
from cache.records import Read, Snapshot, Stats
from cache.spans import Source

RECORDED_READS = 2000


@dataclass(eq=False)
class Run:
    """Adjacent blocks that one fetch will bring. Its readers take them from here, not from the
    store, so that an eviction cannot undo a read."""

    name: Hashable
    lengths: dict[int, int] = field(default_factory=dict)
    nbytes: int = 0
    started: bool = False
    done: threading.Event = field(default_factory=threading.Event)
    blocks: dict[int, bytearray] = field(default_factory=dict)
    error: BaseException | None = None


@dataclass
class Plan:
    """Where a reader will get its blocks. Those that the budget has no room for yet are absent."""

    held: dict[int, bytearray] = field(default_factory=dict)
    own: list[Run] = field(default_factory=list)
    shared: dict[int, Run] = field(default_factory=dict)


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
        self._lock = threading.Condition()
        self._held: LruBlocks[bytearray] = LruBlocks()
        self._runs: set[Run] = set()
        self._awaited: dict[tuple[Hashable, int], Run] = {}
        self._stats = Stats()
        self._reads: deque[Read] = deque(maxlen=RECORDED_READS)

    @property
    def bytes_used(self) -> int:
        with self._lock:
            return self._held.bytes + self._bytes_in_flight()

    @property
    def stats(self) -> Stats:
        with self._lock:
            return replace(self._stats)

    def snapshot(self) -> Snapshot:
        with self._lock:
            reads = list(self._reads)
            return Snapshot(self.stats, list(self._held), self._bytes_in_flight(), reads)

    def record(self, read: Read) -> None:
        with self._lock:
            self._reads.append(read)
            self._stats.hits += read.hits
            self._stats.misses += read.misses

    def count_fetch(self, nbytes: int) -> None:
        with self._lock:
            self._stats.fetches += 1
            self._stats.bytes_fetched += nbytes

    def has(self, name: Hashable, index: int) -> bool:
        with self._lock:
            return index in self._held.stored_at(name) or (name, index) in self._awaited

    def claim(
        self, plan: Plan, source: Source, indices: Iterable[int], max_run: int, read: Read
    ) -> None:
        """Fill in the plan, reserving room for the blocks that its reader must fetch."""
        name = source.key
        with self._lock:
            indices = list(indices)
            stored_at = self._held.stored_at(name)
            if self._any_stale(stored_at[index] for index in indices if index in stored_at):
                self.remove_file(name)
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
                run = Run(source.key)
                plan.own.append(run)
                self._runs.add(run)
            run.lengths[index] = length
            run.nbytes += length
            self._awaited[run.name, index] = run

    def wait_for_room(self, timeout: float) -> bool:
        def has_room() -> bool:
            return self._bytes_in_flight() + self.block_size <= self._max_bytes

        with self._lock:
            return self._lock.wait_for(has_room, timeout)

    def start(self, run: Run) -> bool:
        """False if the run was given up while it queued."""
        with self._lock:
            run.started = not run.done.is_set()
            return run.started

    def finish(self, run: Run) -> None:
        """Keep what the run brought, if anything, and release its waiters."""
        with self._lock:
            self._runs.discard(run)
            for index in run.lengths:
                # A block that was removed while on its way may be out of date.
                if self._awaited.get((run.name, index)) is run:
                    del self._awaited[run.name, index]
                    if block := run.blocks.get(index):
                        self._held.add(run.name, index, block, self._clock())
            run.done.set()
            self._lock.notify_all()

    def give_up(self, runs: Iterable[Run], even_if_started: bool) -> None:
        with self._lock:
            for run in runs:
                if not run.done.is_set() and (even_if_started or not run.started):
                    self.finish(run)

    def check_is_last(self, name: Hashable, index: int) -> None:
        """A short block ends its file, so no later block may exist."""
        with self._lock:
            if max(self._held.stored_at(name), default=index) > index:
                self.remove_file(name)
                raise InconsistentFileError(
                    f"{name} ends in block {index}, but a later block was fetched before. It "
                    "probably changed. Its blocks have been dropped: read it again."
                )

    def remove_file(self, name: Hashable) -> None:
        with self._lock:
            self._held.remove_file(name)
            for key in [key for key in self._awaited if key[0] == name]:
                del self._awaited[key]

    def flush(self) -> None:
        with self._lock:
            self._held = LruBlocks()
            self._awaited.clear()

    def prune(self) -> None:
        with self._lock:
            for name in self._held.files():
                if self._any_stale(self._held.stored_at(name).values()):
                    self.remove_file(name)

    def _any_stale(self, times: Iterable[float]) -> bool:
        if not self._max_staleness:
            return False
        now = self._clock()
        return now - min(times, default=now) > self._max_staleness

    def _bytes_in_flight(self) -> int:
        return sum(run.nbytes for run in self._runs)
