"""A thread-safe LRU cache of fixed-size blocks, under one byte budget."""

import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from cache.disk import DiskCache
from cache.errors import OutOfRangeError
from cache.fetcher import Fetcher
from cache.records import Read, Snapshot, Stats
from cache.spans import Progress, Source, Span, block_range, collect, merge, scatter
from cache.store import BlockStore
from cache.threads import ForkSafe, start_thread, synchronized

Fetch = Callable[[Any, int, int], bytes]

LONGEST_LOCAL_READ_KEPT = 8 * 2**20
REMEMBERED_FILES = 4096


def bypasses_cache(nbytes: int, is_local: bool, block_size: int, max_bytes: int) -> bool:
    if not 0 < block_size <= max_bytes or nbytes > max_bytes:
        return True
    # The operating system caches local files too; a second copy of a long read only costs.
    return is_local and nbytes > LONGEST_LOCAL_READ_KEPT


@dataclass
class FetchedFile(Source):
    """A name and a `fetch` function, as a source."""

    key: Hashable
    fetch: Fetch
    count_fetch: Callable[[int], None]

    def fill(self, offset: int, views: Sequence[memoryview]) -> int:
        count = scatter([self.fetch(self.key, offset, sum(map(len, views)))], views)
        self.count_fetch(count)
        return count


class BlockCache(ForkSafe):
    """Serves reads from blocks that `fetch(name, offset, length)` supplied earlier.

    `fetch` returns fewer bytes than asked only at the end of the file. It may be None if every
    read brings its own source to `read_into`.

    Blocks are fetched one by one unless `max_request` is set: then a read plans all its blocks at
    once, joins adjacent misses into fetches of up to that many bytes, and runs `workers` of them
    at a time. `read_ahead` is the most bytes to fetch ahead of a sequential reader. `max_wait`
    bounds, in seconds, the wait for another reader's fetch. `disk` is a second tier, for the
    sources that can name their content.
    """

    def __init__(
        self,
        fetch: Fetch | None,
        *,
        block_size: int,
        max_bytes: int,
        max_staleness: float | None = None,
        clock: Callable[[], float] = time.monotonic,
        max_request: int | None = None,
        read_ahead: int = 0,
        workers: int = 1,
        max_wait: float = 600.0,
        disk: DiskCache | None = None,
    ) -> None:
        _check_at_least(0, block_size=block_size, max_bytes=max_bytes, read_ahead=read_ahead)
        _check_at_least(1, workers=workers, max_request=1 if max_request is None else max_request)
        if max_staleness is not None and max_staleness < 0:
            raise ValueError(f"max_staleness must be 0 or more seconds, not {max_staleness!r}.")
        self.block_size = block_size
        self.max_bytes = max_bytes
        self.max_staleness = max_staleness
        self.disk = disk
        self._fetch = fetch
        self._clock = clock
        self._read_ahead = min(read_ahead, max_bytes // 4)
        self._fetcher_options = (max_request, workers, max_wait)
        self._signatures: OrderedDict[Hashable, Hashable] = OrderedDict()
        super().__init__()

    def _reset(self) -> None:
        super()._reset()
        self._store = BlockStore(self.block_size, self.max_bytes, self.max_staleness, self._clock)
        self._fetcher = Fetcher(self._store, self.disk, *self._fetcher_options)
        self._streaks: dict[Hashable, tuple[int, int]] = {}  # The bytes last read in sequence.
        self._listeners: list[weakref.WeakMethod[Callable[[], None]]] = []
        self._closed: SimpleQueue[None] = SimpleQueue()
        if self.max_staleness:
            start_thread(partial(_prune_every_second, weakref.ref(self), self._closed))

    @property
    def enabled(self) -> bool:
        return self.block_size > 0 and self.max_bytes > 0

    @property
    def bytes_used(self) -> int:
        """Bytes held, plus bytes reserved for fetches under way. Never above `max_bytes`."""
        return self._store.bytes_used()

    @property
    def stats(self) -> Stats:
        """A copy of the counters as they stand."""
        return self._store.stats()

    def snapshot(self) -> Snapshot:
        return self._store.snapshot()

    def subscribe(self, method: Callable[[], None]) -> None:
        """Call a bound method after every change, from any thread, while its object lives."""
        alive = [listener for listener in self._listeners if listener() is not None]
        self._listeners = [*alive, weakref.WeakMethod(method)]

    def read(self, name: Hashable, offset: int, length: int) -> bytes:
        """Up to `length` bytes from `offset`: fewer only if the file ends first."""
        _check_at_least(0, offset=offset, length=length)
        if self._fetch is None:
            raise TypeError("This cache has no fetch function. Read through its file system.")
        source = FetchedFile(name, self._fetch, self._store.count_fetch)
        data = collect(length, lambda view: self.read_next(source, offset, view))
        if length and not data:
            raise OutOfRangeError(f"Offset {offset} is at or beyond the end of {name}.")
        return data

    def read_next(self, source: Source, offset: int, view: memoryview) -> int:
        """Fill one view, and fetch ahead if this read continues the one before."""
        count = self.read_into(source, [(offset, view)])
        if self._read_ahead and not source.is_local and 0 < count == len(view):
            self._fetch_ahead(source, offset, count)
        return count

    def read_into(
        self, source: Source, spans: Iterable[Span], progress: Progress = lambda count: None
    ) -> int:
        """Fill all the spans as one read, and return the number of bytes written."""
        spans = [span for span in spans if len(span[1])]
        if not spans:
            return 0
        ranges = merge((offset, len(view)) for offset, view in spans)
        read = Read(source.key, source.size, source.is_local, ranges, "cached")
        try:
            if read.nbytes > LONGEST_LOCAL_READ_KEPT and self._is_only_on_disk(source, ranges):
                read.is_local = True
            if bypasses_cache(read.nbytes, read.is_local, self.block_size, self.max_bytes):
                return self._fetcher.stream(source, spans, read, progress)
            return self._fetcher.read_blocks(source, spans, read, progress)
        except BaseException as error:
            read.error = type(error).__name__
            raise
        finally:
            self._store.record(read)
            self._notify()

    def count_fetch(self, nbytes: int) -> None:
        """Sources report their own traffic, which can be more than the cache asked them for."""
        self._store.count_fetch(nbytes)
        self._notify()

    def validate_signature(self, name: Hashable, signature: Hashable) -> bool:
        """False if the file had another signature before, in which case its blocks are dropped."""
        unchanged = self._note_signature(name, signature)
        self._notify()
        return unchanged

    @synchronized
    def _note_signature(self, name: Hashable, signature: Hashable) -> bool:
        unchanged = self._signatures.get(name, signature) == signature
        if not unchanged:
            self._store.remove_file(name)
        self._signatures[name] = signature
        self._signatures.move_to_end(name)
        if len(self._signatures) > REMEMBERED_FILES:
            # Without its signature, nobody could tell that a file's blocks are out of date.
            self._store.remove_file(self._signatures.popitem(last=False)[0])
        return unchanged

    def remove_file(self, name: Hashable) -> None:
        self._store.remove_file(name)
        self._notify()

    def flush(self) -> None:
        """Drop every block from memory."""
        self._store.flush()
        self._notify()

    def prune(self) -> None:
        """Drop every file that has a stale block."""
        self._store.prune()
        self._notify()

    def close(self) -> None:
        """Stop pruning in the background, and drop every block."""
        self._closed.put(None)
        self.flush()

    def _is_only_on_disk(self, source: Source, ranges: Sequence[tuple[int, int]]) -> bool:
        """Whether a read is in effect one of a local file, as it is after a restart."""
        if not (self.enabled and self.disk and source.disk_name):
            return False
        offset, length = max(ranges, key=lambda each: each[1])
        is_in_memory = self._store.has(source.key, (offset + length // 2) // self.block_size)
        return not is_in_memory and all(self.disk.holds(source.disk_name, ranges))

    def _fetch_ahead(self, source: Source, offset: int, count: int) -> None:
        end = offset + count
        # The window grows with the streak, so a reader that soon stops has wasted little.
        window = min(4 * self._extend_streak(source.key, offset, end), self._read_ahead)
        if not 0 < self.block_size <= window:
            return
        if source.size is not None:
            window = min(window, source.size - end)
        # Topping up only when half the window is used keeps the requests large.
        if window <= 0 or self._store.has(source.key, (end + window // 2) // self.block_size):
            return
        read = Read(source.key, source.size, False, ((end, window),), "ahead")
        indices = block_range(end, window, self.block_size)
        self._fetcher.prefetch(source, indices, read, self._notify)
        self._store.record(read)

    @synchronized
    def _extend_streak(self, name: Hashable, offset: int, end: int) -> int:
        """Note a read, and return how many bytes were read in sequence just before it."""
        start, previous_end = self._streaks.pop(name, (offset, -1))
        if previous_end != offset:
            start = offset
        if len(self._streaks) >= REMEMBERED_FILES:
            self._streaks.clear()
        self._streaks[name] = (start, end)
        return offset - start

    def _notify(self) -> None:
        for listener in self._listeners:
            if (method := listener()) is not None:
                method()


def _prune_every_second(reference: weakref.ref[BlockCache], closed: SimpleQueue[None]) -> None:
    while True:
        with suppress(Empty):
            return closed.get(timeout=1.0)
        if (cache := reference()) is None:
            return None
        cache.prune()
        del cache


def _check_at_least(least: int, **values: int) -> None:
    for name, value in values.items():
        if not hasattr(value, "__index__") or value < least:
            raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
