"""Arithmetic on byte ranges, and the interface that the cache reads them through."""

import io
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate

Span = tuple[int, memoryview]
"""An offset in a file, and the memory that the bytes found there should go to."""

Progress = Callable[[int], None]
"""Told how many more bytes have arrived."""


class Source(ABC):
    """One file, as the cache sees it."""

    key: Hashable
    """Sources with equal keys share blocks."""
    size: int | None = None
    is_local: bool = False
    """True if a fetch is so cheap that reading ahead or keeping a long read gains nothing."""
    disk_name: str | None = None
    """The name of this exact content in the disk tier, or None if it must not be kept there."""

    @abstractmethod
    def fill(self, offset: int, views: Sequence[memoryview]) -> int:
        """Fill the views with consecutive bytes from `offset`, and return how many there were."""

    def still_holds(self, offset: int, block: bytearray) -> bool:
        """Whether a block that was fetched earlier may be used."""
        return True

    def take_whole_copy(self) -> bool:
        """True once after the whole file has had to be downloaded, so that all of it is kept."""
        return False


def scatter(chunks: Iterable[bytes | memoryview], views: Sequence[memoryview]) -> int:
    """Copy the chunks into the views, in order, and return how many bytes fitted."""
    destination, position = Destination(views), 0
    for chunk in chunks:
        fitting = memoryview(chunk)[: destination.length - position]
        destination.write(position, fitting)
        position += len(fitting)
        if position == destination.length:
            break
    return position


class Destination:
    """Several views, written to as if they were one piece of memory."""

    def __init__(self, views: Sequence[memoryview]) -> None:
        self._views = views
        self._edges = [0, *accumulate(map(len, views))]
        self.length = self._edges[-1]

    def write(self, position: int, data: memoryview) -> None:
        index = bisect_right(self._edges, position) - 1
        while data:
            start, view = position - self._edges[index], self._views[index]
            count = min(len(view) - start, len(data))
            view[start : start + count] = data[:count]
            data, position, index = data[count:], position + count, index + 1


class _Memory(io.BytesIO):
    def __del__(self) -> None:
        """Closing would fail noisily if the traceback of a failed read still has a view of this."""


def collect(length: int, read_into: Callable[[memoryview], int]) -> bytes:
    """The bytes that `read_into` writes. BytesIO hands its memory over without a copy."""
    result = _Memory(bytes(length))
    count = read_into(result.getbuffer())
    return result.getvalue()[:count]


def block_range(offset: int, length: int, block_size: int) -> range:
    """The indices of the blocks that a non-empty range overlaps."""
    return range(offset // block_size, (offset + length - 1) // block_size + 1)


def merge(ranges: Iterable[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    """Sort (offset, length) pairs, and join those that touch or overlap."""
    merged: list[tuple[int, int]] = []
    for offset, length in sorted(ranges):
        if merged and offset <= sum(merged[-1]):
            start, so_far = merged[-1]
            merged[-1] = (start, max(so_far, offset + length - start))
        else:
            merged.append((offset, length))
    return tuple(merged)


def split_by_block(spans: Iterable[Span], block_size: int) -> dict[int, list[Span]]:
    """For each block in ascending order, the parts wanted of it, with offsets inside the block."""
    parts: dict[int, list[Span]] = {}
    for offset, view in spans:
        for index in block_range(offset, len(view), block_size):
            start = index * block_size - offset
            part = view[max(start, 0) : start + block_size]
            parts.setdefault(index, []).append((max(-start, 0), part))
    return OrderedDict(sorted(parts.items()))  # Unlike a dict, it pops from the front cheaply.


def group_into_requests(
    spans: Iterable[Span], max_request: int | None
) -> list[tuple[int, list[memoryview]]]:
    """Cut long spans and join adjacent ones. Without a limit, each span is one request."""
    if max_request is None:
        return [(offset, [view[:]]) for offset, view in spans]
    requests: list[tuple[int, list[memoryview]]] = []
    end = -1
    for offset, view in sorted(spans, key=lambda span: span[0]):
        for start in range(0, len(view), max_request):
            part = view[start : start + max_request]
            if offset + start == end and end + len(part) - requests[-1][0] <= max_request:
                requests[-1][1].append(part)
            else:
                requests.append((offset + start, [part]))
            end = offset + start + len(part)
    return requests
