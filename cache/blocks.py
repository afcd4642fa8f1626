"""A thread-safe LRU cache of fixed-size blocks, under one byte budget."""

import io
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from cache.errors import OutOfRangeError, WaitTimeoutError
from cache.forking import reset_after_fork
from cache.records import Read, Snapshot, Stats
from cache.spans import (
    Progress,
    Source,
    Span,
    block_range,
    group_into_requests,
    merge,
    scatter,
    split_by_block,
)
from cache.store import BlockStore, Plan, Run
from cache.streaming import stream

Fetch = Callable[[Any, int, int], bytes]

LONGEST_LOCAL_READ_KEPT = 8 * 2**20
LOCAL_WORKERS = 4
REMEMBERED_FILES = 4096


def bypasses_cache(nbytes: int, is_local: bool, block_size: int, max_bytes: int) -> bool:
    if not 0 < block_size <= max_bytes or nbytes > max_bytes:
        return True
    # The operating system caches local files too; a second copy of a long read only costs.
    return is_local and nbytes > LONGEST_LOCAL_READ_KEPT


def collect(length: int, read_into: Callable[[memoryview], int]) -> bytes:
    """The bytes that `read_into` writes. BytesIO hands its memory over without a copy."""
    result = io.BytesIO(bytes(length))
    count = read_into(result.getbuffer())
    return result.getvalue()[:count]


@dataclass
class FetchedFile:
    """A name and a `fetch` function, as a source."""

    key: Hashable
    fetch: Fetch
    size: int | None = None
    is_local: bool = False

    def fill(self, offset: int, views: Sequence[memoryview]) -> int:
        return scatter([self.fetch(self.key, offset, sum(map(len, views)))], views)


class BlockCache:
    """Serves reads from blocks that `fetch(name, offset, length)` supplied earlier.

    `fetch` returns fewer bytes than asked only at the end of the file. It may be None if every
    read brings its own source to `read_into`.

    Blocks are fetched one by one unless `max_request` is set: then a read plans all its blocks at
    once, joins adjacent misses into fetches of up to that many bytes, and runs `workers` of them
    at a time. `read_ahead` is the most bytes to fetch ahead of a sequential reader. `max_wait`
    bounds, in seconds, the wait for another reader's fetch.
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
    ) -> None:
        _check_at_least(0, block_size=block_size, max_bytes=max_bytes, read_ahead=read_ahead)
        _check_at_least(1, workers=workers, max_request=1 if max_request is None else max_request)
        if max_staleness is not None and max_staleness < 0:
            raise ValueError(f"max_staleness must be 0 or more seconds, not {max_staleness!r}.")
        self.block_size = block_size
        self.max_bytes = max_bytes
        self.max_staleness = max_staleness
        self._fetch = fetch
        self._clock = clock
        self._max_request = max_request
        self._read_ahead = min(read_ahead, max_bytes // 4)
        self._workers = workers
        self._max_wait = max_wait
        self._signatures: OrderedDict[Hashable, Hashable] = OrderedDict()
        self._listeners: list[weakref.WeakMethod[Callable[[], None]]] = []
        reset_after_fork(self)

    def _reset(self) -> None:
        self._store = BlockStore(self.block_size, self.max_bytes, self.max_staleness, self._clock)
        self._pool = ThreadPoolExecutor(self._workers, thread_name_prefix="cache")
        self._lock = threading.Lock()
        self._streaks: dict[Hashable, tuple[int, int]] = {}
        self._listeners = []
        self._closed = threading.Event()
        if self.max_staleness:
            arguments = (weakref.ref(self), self._closed)
            threading.Thread(target=_prune_every_second, args=arguments, daemon=True).start()

    @property
    def enabled(self) -> bool:
        return self.block_size > 0 and self.max_bytes > 0

    @property
    def bytes_used(self) -> int:
        """Bytes held, plus bytes reserved for fetches under way. Never above `max_bytes`."""
        return self._store.bytes_used

    @property
    def stats(self) -> Stats:
        """A copy of the counters as they stand."""
        return self._store.stats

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
        source = FetchedFile(name, self._fetch)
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
        nbytes = sum(length for _, length in ranges)
        try:
            if bypasses_cache(nbytes, source.is_local, self.block_size, self.max_bytes):
                return self._stream(source, spans, read, progress)
            return self._read_blocks(source, spans, read, progress)
        finally:
            self._store.record(read)
            self._notify()

    def adopt(self, source: Source, start: bytes) -> None:
        """Keep the first blocks of a file, which arrived with the request that opened it."""
        self._store.count_fetch(len(start))
        if not start or bypasses_cache(len(start), False, self.block_size, self.max_bytes):
            return
        read = Read(source.key, source.size, False, ((0, len(start)),), "ahead")
        plan = Plan()
        try:
            indices = block_range(0, len(start), self.block_size)
            self._store.claim(plan, source, indices, len(start), read)
            for run in plan.own:
                for index, length in run.lengths.items():
                    offset = index * self.block_size
                    run.blocks[index] = bytearray(start[offset : offset + length])
        finally:
            self._store.give_up(plan.own, even_if_started=True)
        self._store.record(read)
        self._notify()

    def validate_signature(self, name: Hashable, signature: Hashable) -> bool:
        """False if the file had another signature before, in which case its blocks are dropped."""
        with self._lock:
            unchanged = self._signatures.pop(name, signature) == signature
            self._signatures[name] = signature
            if not unchanged:
                self._store.remove_file(name)
            if len(self._signatures) > REMEMBERED_FILES:
                # Without its signature, nobody could tell that a file's blocks are out of date.
                self._store.remove_file(self._signatures.popitem(last=False)[0])
        self._notify()
        return unchanged

    def remove_file(self, name: Hashable) -> None:
        self._store.remove_file(name)
        self._notify()

    def flush(self) -> None:
        """Drop every block."""
        self._store.flush()
        self._notify()

    def prune(self) -> None:
        """Drop every file that has a stale block."""
        self._store.prune()
        self._notify()

    def close(self) -> None:
        """Stop pruning in the background, and drop every block."""
        self._closed.set()
        self.flush()

    def _stream(self, source: Source, spans: list[Span], read: Read, progress: Progress) -> int:
        read.kind = "streamed"
        if self.block_size:
            read.misses = sum(len(block_range(*each, self.block_size)) for each in read.ranges)
        requests = group_into_requests(spans, self._max_request)
        at_once = min(self._workers, LOCAL_WORKERS) if source.is_local else self._workers
        return stream(partial(self._fill, source), requests, self._pool, at_once, progress)

    def _read_blocks(
        self, source: Source, spans: list[Span], read: Read, progress: Progress
    ) -> int:
        wanted = split_by_block(spans, self.block_size)
        total = 0

        def deliver(index: int, block: bytearray) -> None:
            nonlocal total
            if index not in wanted:
                return
            count = 0
            for start, view in wanted.pop(index):
                part = memoryview(block)[start : start + len(view)]
                view[: len(part)] = part
                count += len(part)
            total += count
            progress(count)
            if len(block) < self.block_size and source.size is None:
                self._store.check_is_last(source.key, index)
                for later in [other for other in wanted if other > index]:
                    del wanted[later]

        # A block stays wanted if there was no room for it, or if another reader's fetch failed.
        while wanted:
            indices = list(wanted) if self._max_request else [next(iter(wanted))]
            self._gather(source, indices, read, deliver)
        return total

    def _gather(
        self,
        source: Source,
        indices: list[int],
        read: Read,
        deliver: Callable[[int, bytearray], None],
    ) -> None:
        plan = Plan()
        inline = True
        try:
            self._store.claim(plan, source, indices, self._max_request or 0, read)
            inline = len(plan.own) == 1 or self._workers == 1 or source.is_local
            if not inline:
                for run in plan.own:
                    self._pool.submit(self._run, source, run)
            read.hits += len(plan.held)
            for index, block in plan.held.items():
                deliver(index, block)
            for run in plan.own:
                read.misses += len(run.lengths)
                if inline:
                    self._run(source, run)
                run.done.wait()
                if run.error is not None:
                    raise run.error
                for index, block in run.blocks.items():
                    deliver(index, block)
        finally:
            self._store.give_up(plan.own, even_if_started=inline)

        for index, run in plan.shared.items():
            self._check_wait(run.done.wait(self._max_wait), source)
            if index in run.blocks:
                read.hits += 1
                deliver(index, run.blocks[index])
        if not (plan.held or plan.own or plan.shared):
            self._check_wait(self._store.wait_for_room(self._max_wait), source)

    def _check_wait(self, in_time: bool, source: Source) -> None:
        if not in_time:
            raise WaitTimeoutError(
                f"Reading {source.key} waited {self._max_wait:g} s for another reader's fetch. "
                "Read again, or raise max_wait."
            )

    def _run(self, source: Source, run: Run) -> None:
        if not self._store.start(run):
            return
        try:
            blocks = {index: bytearray(length) for index, length in run.lengths.items()}
            views = [memoryview(block) for block in blocks.values()]
            count = self._fill(source, min(blocks) * self.block_size, views)
            for index, block in blocks.items():
                if count < len(block):
                    blocks[index] = block[: max(count, 0)]
                count -= len(block)
            run.blocks = blocks
        except BaseException as error:
            run.error = error
        finally:
            self._store.finish(run)

    def _fill(self, source: Source, offset: int, views: Sequence[memoryview]) -> int:
        count = source.fill(offset, views)
        self._store.count_fetch(count)
        return count

    def _fetch_ahead(self, source: Source, offset: int, count: int) -> None:
        end = offset + count
        with self._lock:
            start, previous_end = self._streaks.pop(source.key, (offset, -1))
            start = start if previous_end == offset else offset
            if len(self._streaks) >= REMEMBERED_FILES:
                self._streaks.clear()
            self._streaks[source.key] = (start, end)
        # The window grows with the streak, so a reader that soon stops has wasted little.
        window = min(4 * (offset - start), self._read_ahead)
        if not 0 < self.block_size <= window:
            return
        if source.size is not None:
            window = min(window, source.size - end)
        # Topping up only when half the window is used keeps the requests large.
        if window <= 0 or self._store.has(source.key, (end + window // 2) // self.block_size):
            return
        read = Read(source.key, source.size, False, ((end, window),), "ahead")
        plan = Plan()
        try:
            indices = block_range(end, window, self.block_size)
            self._store.claim(plan, source, indices, self._max_request or 0, read)
            for run in plan.own:
                self._pool.submit(self._run, source, run).add_done_callback(self._notify)
        except BaseException:
            self._store.give_up(plan.own, even_if_started=False)
            raise
        self._store.record(read)

    def _notify(self, *_: object) -> None:
        for listener in self._listeners:
            if (method := listener()) is not None:
                method()


def _prune_every_second(reference: weakref.ref[BlockCache], closed: threading.Event) -> None:
    while not closed.wait(1.0) and (cache := reference()) is not None:
        cache.prune()
        del cache


def _check_at_least(least: int, **values: int) -> None:
    for name, value in values.items():
        if not hasattr(value, "__index__") or value < least:
            raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
