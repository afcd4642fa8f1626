"""Getting a read's bytes: from blocks held, another reader's fetch, the disk tier or the source."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial

from cache.disk import DiskCache
from cache.errors import InconsistentFileError, WaitTimeoutError
from cache.records import Read
from cache.spans import (
    Destination,
    Progress,
    Source,
    Span,
    block_range,
    group_into_requests,
    split_by_block,
)
from cache.store import BlockStore, Plan, Run
from cache.threads import Workers

LOCAL_WORKERS = 4


class Fetcher:
    """Does the slow work, outside the store's lock. `BlockCache` describes the options."""

    def __init__(
        self,
        store: BlockStore,
        disk: DiskCache | None,
        max_request: int | None,
        workers: int,
        max_wait: float,
    ) -> None:
        self._store = store
        self._disk = disk
        self._block_size = store.block_size
        self._max_request = max_request
        self._max_wait = max_wait
        self._workers = Workers(workers)

    def stream(self, source: Source, spans: list[Span], read: Read, progress: Progress) -> int:
        """Fill the spans directly, keeping nothing in memory."""
        read.kind = "streamed"
        if self._block_size:
            read.misses = sum(len(block_range(*each, self._block_size)) for each in read.ranges)
        requests = group_into_requests(spans, self._max_request)
        limit = self._workers.limit
        at_once = min(limit, LOCAL_WORKERS if read.is_local else limit, len(requests))

        def fill(request: tuple[int, list[memoryview]]) -> int:
            return self._fill(source, *request, read)

        serial = enumerate(map(fill, requests))
        counts = serial if at_once == 1 else self._workers.as_finished(fill, requests, at_once)
        total = 0
        try:
            for _, count in counts:
                total += count
                progress(count)
        except BaseException:
            for _, views in requests:
                _release_views(views)
            raise
        return total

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
                self._check_is_last(source, index)
                for later in [other for other in wanted if other > index]:
                    del wanted[later]

        # A block stays wanted if there was no room for it, or if another reader's fetch failed.
        while wanted:
            indices = list(wanted) if self._max_request else [next(iter(wanted))]
            self._gather(source, indices, read, deliver)
        return total

    def prefetch(
        self, source: Source, indices: range, read: Read, on_arrival: Callable[[], None]
    ) -> None:
        """Start to fetch these blocks, and do not wait for them."""

        def fetch(run: Run) -> None:
            self._run(source, run, read)
            on_arrival()

        plan = Plan()
        try:
            self._store.claim(plan, source, indices, self._max_request or 0, read)
            for run in plan.own:
                self._workers.submit(partial(fetch, run))
                run.is_read_ahead = True
        finally:
            plan.reader.is_waiting = False

    def _gather(
        self,
        source: Source,
        indices: list[int],
        read: Read,
        deliver: Callable[[int, bytearray], None],
    ) -> None:
        def reuse(index: int, block: bytearray) -> None:
            if source.still_holds(index * self._block_size, block):
                read.hits += 1
                deliver(index, block)
            else:
                self._store.remove_file(source.key)

        plan = Plan()
        try:
            self._store.claim(plan, source, indices, self._max_request or 0, read)
            read.misses += sum(len(run.lengths) for run in plan.own)
            in_background = self._worth_a_thread(source, plan.own)
            for run in in_background:
                self._workers.submit(partial(self._run, source, run, read))
            for index, block in plan.held.items():
                reuse(index, block)
            queued = set(in_background)
            for run in sorted(plan.own, key=queued.__contains__):
                if run not in queued:
                    self._run(source, run, read)
                self._store.wait(run, math.inf)
                if run.error is not None:
                    raise run.error
                for index, block in run.blocks.items():
                    deliver(index, block)
        finally:
            plan.reader.is_waiting = False

        for index, run in plan.shared.items():
            self._wait_for_another_reader(run, source)
            if index in run.blocks:
                reuse(index, run.blocks[index])
        has_no_room = not (plan.held or plan.own or plan.shared)
        if has_no_room and (in_the_way := self._store.any_run()):
            self._wait_for_another_reader(in_the_way, source)

    def _worth_a_thread(self, source: Source, runs: list[Run]) -> list[Run]:
        """Threads pay only while they wait for a network, so the reader itself reads from disk."""
        if len(runs) <= 1 or self._workers.limit == 1 or source.is_local:
            return []
        if self._disk is None or source.disk_name is None:
            return runs
        ranges = [(min(run.lengths) * self._block_size, run.nbytes) for run in runs]
        on_disk = self._disk.holds(source.disk_name, ranges)
        return [run for run, is_held in zip(runs, on_disk, strict=True) if not is_held]

    def _wait_for_another_reader(self, run: Run, source: Source) -> None:
        if not (run.is_done or self._store.wait(run, self._max_wait)):
            raise WaitTimeoutError(
                f"Reading {source.key} waited {self._max_wait:g} s for another reader's fetch. "
                "Read again, or raise max_wait."
            )

    def _check_is_last(self, source: Source, index: int) -> None:
        """A short block ends its file, so no later block may exist."""
        if self._store.last_index(source.key) > index:
            self._store.remove_file(source.key)
            raise InconsistentFileError(
                f"{source.key} ends in block {index}, but a later block was fetched before. It "
                "probably changed. Its blocks have been dropped: read it again."
            )

    def _run(self, source: Source, run: Run, read: Read) -> None:
        try:
            run.is_fetching = True
            if self._store.may_start(run):
                run.blocks = self._fetch_blocks(source, run.lengths, read)
        except BaseException as error:
            run.error = error
        finally:
            run.is_fetching = False
        self._store.finish(run)

    def _fetch_blocks(
        self, source: Source, lengths: dict[int, int], read: Read
    ) -> dict[int, bytearray]:
        blocks = {index: bytearray(length) for index, length in lengths.items()}
        views = [memoryview(block) for block in blocks.values()]
        count = self._fill(source, min(blocks) * self._block_size, views, read)
        for index, block in blocks.items():
            if count < len(block):
                blocks[index] = block[: max(count, 0)]
            count -= len(block)
        return blocks

    def _fill(self, source: Source, offset: int, views: Sequence[memoryview], read: Read) -> int:
        """Take what the disk tier holds, fetch the rest in one request, and keep that on disk."""
        disk = self._disk
        if disk is None or source.disk_name is None:
            return source.fill(offset, views)
        destination = Destination(views)
        start, stop = disk.read(source.disk_name, offset, destination)
        if start < stop:
            # The views may be the caller's memory, which could change before it reached the disk.
            data = memoryview(bytearray(stop - start))
            source.fill(offset + start, [data])
            if source.take_whole_copy():
                disk.write_whole(source)
            # A read above the budget would push out everything, including its own beginning.
            if read.nbytes <= disk.max_bytes:
                disk.write(source, offset + start, data)
            destination.write(start, data)
        self._store.count_disk_read(read, destination.length - (stop - start))
        return destination.length


def _release_views(views: list[memoryview]) -> None:
    """After an error or Ctrl-C the memory is the caller's again. Releasing our views of it makes
    a worker's next write fail, so we need not wait for a slow download."""
    for view in views:
        while True:
            try:
                view.release()
                break
            except BufferError:  # A system call is writing to it just now.
                time.sleep(0.001)
