"""An open file: one version of it, read through the cache."""

import io
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Protocol

from cache.blocks import BlockCache
from cache.errors import FileChangedError, OutOfRangeError
from cache.sources import PinnedSource
from cache.spans import Progress, collect

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class HasCache(Protocol):
    cache: BlockCache


class CachedFile(io.BufferedIOBase):
    """A read-only binary file. `read_ranges` and `read_spans` use no position, so threads and
    forked workers can share them. A pickled copy opens the same version again when first read."""

    mode = "rb"

    def __init__(
        self, source: PinnedSource, owner: HasCache, reopen: Callable[[str], PinnedSource]
    ) -> None:
        self._opened: PinnedSource | None = source
        self._owner = owner
        self._reopen = reopen
        self._address, self.signature = source.address, source.signature
        self._position = 0
        self.size = source.size
        self.label = source.key.label
        """The path or URL, without credentials."""
        self.version = source.key.version
        self.is_local = source.is_local

    def __reduce__(self) -> tuple[object, ...]:
        self._check_open()
        return _blank_file, (), {**vars(self), "_opened": None}

    def __repr__(self) -> str:
        return f"<CachedFile {self.label}, {self.size:,} bytes>"

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._check_open()
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}
        if whence not in origins:
            raise ValueError(f"whence must be 0, 1 or 2, not {whence!r}.")
        position = origins[whence] + operator.index(offset)
        if position < 0:
            raise OutOfRangeError(f"Cannot seek to before the start of {self.label}.")
        self._position = position
        return position

    def read(self, size: int | None = -1, /) -> bytes:
        wanted = self._remaining if size is None or size < 0 else min(size, self._remaining)
        return collect(wanted, self.readinto)

    def read1(self, size: int = -1, /) -> bytes:
        return self.read(size if size >= 0 else io.DEFAULT_BUFFER_SIZE)

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        self._check_open()
        view = memoryview(buffer).cast("B")[: self._remaining]
        count = self._owner.cache.read_next(self._source, self._position, view)
        self._position += count
        return count

    def peek(self, size: int = 0, /) -> bytes:
        """Some of the next bytes. Without this, `readline` would read them one at a time."""
        return self.read_ranges([(self._position, 1024)])[0]

    def read_ranges(self, ranges: Iterable[tuple[int, int]]) -> list[bytes]:
        """The bytes of several (offset, length) pairs, fetched together and cut at the end."""
        spans = []
        for offset, length in ranges:
            available = max(min(length, self.size - offset), 0)
            spans.append((min(offset, self.size), memoryview(bytearray(available))))
        self.read_spans(spans)
        return [bytes(view) for _, view in spans]

    def read_spans(
        self, spans: Iterable[tuple[int, memoryview]], progress: Progress = lambda count: None
    ) -> None:
        """Fill each (offset, writable memory) pair, all fetched together."""
        self._check_open()
        checked = [(operator.index(at), view.cast("B")) for at, view in spans if view.nbytes]
        for offset, view in checked:
            if not 0 <= offset <= self.size - len(view):
                raise OutOfRangeError(
                    f"Bytes {offset:,} to {offset + len(view):,} are outside {self.label}, "
                    f"which has {self.size:,}."
                )
        self._owner.cache.read_into(self._source, checked, progress)

    def sibling(self, name: str) -> str:
        """The address of another file in this one's folder."""
        return self._source.sibling(name)

    def forget(self) -> None:
        """Drop this file's cached bytes, from memory and from disk."""
        cache, source = self._owner.cache, self._source
        if cache.disk and source.disk_name:
            cache.disk.remove(source.disk_name)
        cache.remove_file(source.key)
        source.forget()

    def close(self) -> None:
        if not self.closed:
            super().close()
            if source := self._opened:
                source.close()
                if not source.is_shared:
                    self._owner.cache.remove_file(source.key)

    def __del__(self) -> None:
        """This does not close the file: the collector may run while its thread is in the cache."""

    @property
    def _source(self) -> PinnedSource:
        # Reopening waits until now because an error during unpickling can hang a pool of workers.
        if self._opened is None:
            source = self._reopen(self._address)
            if source.signature != self.signature:
                raise FileChangedError.of(self.label)
            self._opened = source
        return self._opened

    @property
    def _remaining(self) -> int:
        return max(self.size - self._position, 0)

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError(f"{self.label} is closed. Open it again.")


def _blank_file() -> CachedFile:
    return CachedFile.__new__(CachedFile)
