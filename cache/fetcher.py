"""Getting a read's bytes: from blocks held, from another reader's fetch, or from its own."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cache.errors import WaitTimeoutError
from cache.records import Read
from cache.spans import Progress, Source, Span, block_range, group_into_requests, split_by_block
from cache.store import BlockStore, Plan, Run
from cache.streaming import stream

LOCAL_WORKERS = 4


class Fetcher:
    """Does the slow work, outside the store's lock. `BlockCache` describes the options."""

    def __init__(
        self, store: BlockStore, max_request: int | None, workers: int, max_wait: float
    ) -> None:
        self._store = store
        self._block_size = store.block_size
        self._max_request = max_request
        self._workers = workers
        self._max_wait = max_wait
        self._pool = ThreadPoolExecutor(workers, thread_name_prefix="cache")

    def stream(self, source: Source, spans: list[Span], read: Read, progress: Progress) -> int:
        """Fill the spans straight from the source, keeping nothing."""
        read.kind = "streamed"
        if self._block_size:
            read.misses = sum(len(block_range(*each, self._block_size)) for each in read.ranges)
        requests = group_into_requests(spans, self._max_request)
        at_once = min(self._workers, LOCAL_WORKERS) if source.is_local else self._workers
        return stream(partial(self._fill, source), requests, self._pool, at_once, progress)

    def read_blocks(self, source: Source, spans: list[Span], read: Read, progress: Progress) -> int:
        """Fill the spans from blocks, fetching those that are neither held nor on their way."""
        wanted = split_by_block(spans, self._block_size)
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
            if len(block) < self._block_size and source.size is None:
                self._store.check_is_last(source.key, index)
                for later in [other for other in wanted if other > index]:
                    del wanted[later]

        # A block stays wanted if there was no room for it, or if another reader's fetch failed.
        while wanted:
            indices = list(wanted) if self._max_request else [next(iter(wanted))]
            self._gather(source, indices, read, deliver)
        return total

    def prefetch(
        self, source: Source, indices: range, read: Read, on_arrival: Callable[[object], None]
    ) -> None:
        """Start to fetch these blocks, and do not wait for them."""
        plan = Plan()
        try:
            self._store.claim(plan, source, indices, self._max_request or 0, read)
            for run in plan.own:
                self._pool.submit(self._run, source, run).add_done_callback(on_arrival)
        except BaseException:
            self._store.give_up(plan.own, even_if_started=False)
            raise

    def keep(self, source: Source, start: bytes, read: Read) -> None:
        """Store the start of a file as if it had just been fetched."""
        plan = Plan()
        try:
            indices = block_range(0, len(start), self._block_size)
            self._store.claim(plan, source, indices, len(start), read)
            for run in plan.own:
                for index, length in run.lengths.items():
                    offset = index * self._block_size
                    run.blocks[index] = bytearray(start[offset : offset + length])
        finally:
            self._store.give_up(plan.own, even_if_started=True)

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
            count = self._fill(source, min(blocks) * self._block_size, views)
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
