"""The second tier: bytes of remote files, kept on disk so that they outlive the process.

Each fetch becomes one *extent*: a file that never changes, with a checksum for every 32 KiB. A
reader takes no lock and trusts nothing but the checksums, so whatever happens to the folder can
only cost it a refetch. Only one process writes at a time, to keep one budget. docs/cache.md has
the layout.
"""

from __future__ import annotations

import errno
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from xxhash import xxh3_64_digest, xxh3_64_intdigest

from cache.spans import Destination, Source
from cache.threads import ForkSafe, synchronized

LAYOUT = "blocks-v1"
DEFAULT_BUDGET = 4 * 2**30
CHECKED_BYTES = 32 * 2**10
DIGEST_BYTES = 8
PIECE_BYTES = 8 * CHECKED_BYTES
"""Reading in pieces reuses one small buffer, which is quicker than filling fresh memory."""
REGION_BYTES = 16 * 2**20
"""Each region of a file has its own folder, so that a lookup lists only a few names."""
PAGE_BYTES = 4096
"""Files and folders take up whole pages."""
NOTE_BYTES = 256
FREE_BYTES_LEFT = 256 * 2**20
LONGEST_WAIT = 1.0
PAUSE_AFTER_WAIT = 30.0

_REGION_NAME = re.compile(r"[0-9a-f]{32}-[0-9]+")
_EXTENT_NAME = re.compile(r"([0-9]+)-([0-9]+)")
_WRITERS = ForkSafe()
"""A lock on a file keeps out other processes. This object's keeps out our own other threads."""


class StoredFile(NamedTuple):
    """What the disk tier holds of one version of one file. `last_used` is as `time.time()`."""

    label: str
    bytes_held: int
    last_used: float


class Extent(NamedTuple):
    start: int
    stop: int
    path: str

    @property
    def label_position(self) -> int:
        length = self.stop - self.start
        return length + DIGEST_BYTES * -(-length // CHECKED_BYTES)


class DiskCache:
    """An LRU cache in a folder, which any number of processes may share.

    The defaults come from AUTODIFF_CACHE_DIR and AUTODIFF_CACHE_BYTES, and otherwise are the
    user's cache folder and 4 GiB. A budget of 0 switches the cache off.
    """

    def __init__(
        self, folder: str | os.PathLike[str] | None = None, max_bytes: int | None = None
    ) -> None:
        chosen = folder or os.environ.get("AUTODIFF_CACHE_DIR")
        self._chosen_folder = os.path.abspath(os.path.expanduser(chosen)) if chosen else None
        self.max_bytes = _checked_budget(max_bytes)
        self.problem: str | None = None
        """Why the latest write was skipped, or None if it worked."""
        self._paused_until = 0.0

    def __reduce__(self) -> tuple[object, ...]:
        return DiskCache, (self._chosen_folder, self.max_bytes)

    def __repr__(self) -> str:
        return f"<DiskCache in {self.folder}: {self.bytes_used:,} of {self.max_bytes:,} bytes used>"

    @cached_property
    def folder(self) -> Path:
        if self._chosen_folder:
            return Path(self._chosen_folder)
        import platformdirs

        return platformdirs.user_cache_path("autodiff-lab", appauthor=False)

    @property
    def bytes_used(self) -> int:
        """The room taken on disk, with checksums and folders. Writes keep it within `max_bytes`."""
        with suppress(OSError):
            if (recorded := _decode_total((self._root / "usage").read_bytes())) is not None:
                return recorded
        return self._measure()

    def files(self) -> list[StoredFile]:
        """What is held, the most recently used first."""
        found: dict[str, StoredFile] = {}
        for region in self._regions():
            name = region.name.partition("-")[0]
            for extent, status in _with_status(_extents(region)):
                label, held, used = found.get(name) or (_label(extent), 0, 0.0)
                length = extent.stop - extent.start
                found[name] = StoredFile(label, held + length, max(used, status.st_mtime))
        labelled = [file for file in found.values() if file.label]
        return sorted(labelled, key=lambda file: -file.last_used)

    def clear(self) -> None:
        """Delete all that is held. Open files read on, by fetching again."""
        self.remove("")

    def remove(self, name: str) -> None:
        if regions := self._regions(name):
            for region in regions:
                shutil.rmtree(region, ignore_errors=True)
            self._as_only_writer(lambda usage: _write_total(usage, self._measure()))

    def has(self, name: str) -> bool:
        return bool(self._regions(name))

    def ranges(self, name: str) -> list[tuple[int, int]]:
        """The (offset, length) pairs that are held of one file."""
        return [(start, stop - start) for start, stop, _ in _extents(*self._regions(name))]

    def holds(self, name: str, ranges: Sequence[tuple[int, int]]) -> list[bool]:
        """For each (offset, length), whether it seems to be here. Only reading it makes sure."""

        @cache
        def held(region: int) -> list[tuple[int, int]]:
            folder = self._region(name, region * REGION_BYTES)
            return [extent[:2] for extent in _extents(folder)] if self._is_private() else []

        parts = [_split_by_region(offset, offset + length) for offset, length in ranges]
        return [
            not any(_gaps(*part, held(part[0] // REGION_BYTES)) for part in each) for each in parts
        ]

    def read(self, name: str, offset: int, destination: Destination) -> tuple[int, int]:
        """Fill what can be filled. Return the (start, stop) in the destination around all gaps."""
        gaps = []
        for first, last in _split_by_region(offset, offset + destination.length):
            found = []
            for extent in _extents(self._region(name, first)) if self._is_private() else ():
                for position, data in _read_extent(name, extent, first, last):
                    destination.write(position - offset, data)
                    found.append((position, position + len(data)))
            gaps += _gaps(first, last, found)
        return (gaps[0][0] - offset, gaps[-1][1] - offset) if gaps else (0, 0)

    def write(self, source: Source, offset: int, data: memoryview) -> None:
        if source.disk_name is not None:
            label = _without_folders(str(source.key))
            self._as_only_writer(partial(self._add, source.disk_name, label, offset, data))

    def write_whole(self, source: Source) -> None:
        if source.size is not None and source.size <= self.max_bytes:
            for start, stop in _split_by_region(0, source.size):
                data = memoryview(bytearray(stop - start))
                source.fill(start, [data])
                self.write(source, start, data)

    def remember(self, name: str, note: str) -> None:
        """Keep a short text under a name, as if it were a small file with no label."""
        data = memoryview(note.encode().ljust(NOTE_BYTES))
        if len(data) == NOTE_BYTES and self.recall(name) != note:
            shutil.rmtree(self._region(name, 0), ignore_errors=True)
            self._as_only_writer(partial(self._add, name, "", 0, data))

    def recall(self, name: str) -> str | None:
        data = bytearray(NOTE_BYTES)
        start, stop = self.read(name, 0, Destination([memoryview(data)]))
        return data.decode().rstrip() if start == stop else None

    @cached_property
    def _root(self) -> Path:
        return self.folder / LAYOUT

    @property
    def _lock(self) -> threading.RLock:
        return _WRITERS._lock

    def _region(self, name: str, offset: int) -> Path:
        return self._root / f"{name}-{offset // REGION_BYTES}"

    def _regions(self, name: str = "") -> list[Path]:
        """The folders of one file, or of all files."""
        folders = filter(_REGION_NAME.fullmatch, _names(self._root))
        return [self._root / folder for folder in folders if folder.startswith(name)]

    def _is_private(self) -> bool:
        """Checksums detect damage, not tampering, so another user's folder is never used."""
        try:
            status = self._root.stat()
            if os.name == "posix" and status.st_uid != os.geteuid():
                return False
            if os.name == "posix" and status.st_mode & 0o077:
                self._root.chmod(0o700)
        except OSError:
            return False
        return True

    @synchronized
    def _as_only_writer(self, change: Callable[[BinaryIO], None]) -> None:
        """Make a change as the only writer, or skip it. A failure here must not fail a read."""
        if time.monotonic() < self._paused_until:
            return
        try:
            self._root.mkdir(0o700, parents=True, exist_ok=True)
            if not self._is_private():
                raise OSError(errno.EACCES, "The folder belongs to another user")
            with open(self._root / "usage", "r+b", 0, opener=_create_private) as usage:
                if not _lock_file(usage):
                    self._paused_until = time.monotonic() + PAUSE_AFTER_WAIT
                    raise OSError(errno.EBUSY, "Another process keeps the folder locked")
                change(usage)
            self.problem = None
        except OSError as error:
            self.problem = error.strerror or type(error).__name__

    def _add(self, name: str, label: str, offset: int, data: memoryview, usage: BinaryIO) -> None:
        for first, last in _split_by_region(offset, offset + len(data)):
            region = self._region(name, first)
            for start, stop in _gaps(first, last, [extent[:2] for extent in _extents(region)]):
                part = data[start - offset : stop - offset]
                trailer = _digests(name, start, part) + label.encode(errors="replace")
                self._reserve(usage, region, _in_pages(len(part) + len(trailer)))
                # Only one process writes at a time, so one name serves for every unfinished file.
                unfinished = self._root / "unfinished"
                try:
                    with open(unfinished, "wb", opener=_create_private) as file:
                        file.writelines([part, trailer])
                    region.mkdir(0o700, exist_ok=True)
                    os.replace(unfinished, region / f"{start}-{stop}")
                    _mark_used(region / f"{start}-{stop}")
                finally:
                    unfinished.unlink(missing_ok=True)

    def _reserve(self, usage: BinaryIO, region: Path, size: int) -> None:
        """Count the bytes before they are written, so that a kill can only overstate the total."""
        most = size + PAGE_BYTES
        if most > self.max_bytes:
            raise OSError(errno.EFBIG, "One request is larger than the budget")
        if shutil.disk_usage(self._root).free < most + FREE_BYTES_LEFT:
            raise OSError(errno.ENOSPC, "The disk is nearly full")
        usage.seek(0)
        total = _decode_total(usage.read(64))
        if total is None or total + most > self.max_bytes:
            total = self._measure()
        if total + most > self.max_bytes:
            # Freeing a tenth at once keeps the scans of the folder rare.
            total = self._shrink(total, max(self.max_bytes * 9 // 10 - most, 0))
        if total + most > self.max_bytes:
            raise OSError(errno.EACCES, "Old blocks could not be deleted")
        _write_total(usage, total + (size if region.exists() else most))

    def _measure(self) -> int:
        regions = self._regions()
        sizes = [_in_pages(status.st_size) for _, status in _with_status(_extents(*regions))]
        return sum(sizes) + PAGE_BYTES * len(regions)

    def _shrink(self, total: int, target: int) -> int:
        """Delete the least recently used extents, and return the new total."""
        regions = self._regions()
        extents = _with_status(_extents(*regions))
        for extent, status in sorted(extents, key=lambda pair: pair[1].st_mtime_ns):
            if total <= target:
                break
            with suppress(OSError):
                os.unlink(extent.path)
                total -= _in_pages(status.st_size)
        for region in regions:
            with suppress(OSError):  # Only an empty folder can be removed.
                region.rmdir()
                total -= PAGE_BYTES
        return total


def _lock_file(file: BinaryIO) -> bool:
    """Lock the file until it is closed or the process dies. Return False if that takes long."""
    deadline = time.monotonic() + LONGEST_WAIT
    while time.monotonic() < deadline:
        with suppress(BlockingIOError, PermissionError):
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.001)
    return False


def _read_extent(
    name: str, extent: Extent, start: int, stop: int
) -> Iterator[tuple[int, memoryview]]:
    """Checked pieces of [start, stop) of the remote file. A damaged extent is deleted."""
    length = extent.stop - extent.start
    start, stop = max(start - extent.start, 0), min(stop - extent.start, length)
    if start >= stop:
        return
    end = min(stop + -stop % CHECKED_BYTES, length)
    with suppress(OSError, OverflowError), open(extent.path, "rb", 0) as file:
        for first in range(start - start % CHECKED_BYTES, end, PIECE_BYTES):
            wanted = min(PIECE_BYTES, end - first)
            file.seek(first)
            data = memoryview(file.read(wanted))
            expected = _digests(name, extent.start + first, data)
            file.seek(length + first // CHECKED_BYTES * DIGEST_BYTES)
            if len(data) != wanted or file.read(len(expected)) != expected:
                break
            yield extent.start + max(first, start), data[max(start - first, 0) : stop - first]
        else:
            return _mark_used(extent.path)
    with suppress(OSError):
        os.unlink(extent.path)


def _digests(name: str, offset: int, data: memoryview) -> bytes:
    """Each checksum depends on the file and the offset, so misplaced bytes fail it too."""
    seed = xxh3_64_intdigest(name.encode()) // 2 + offset
    starts = range(0, len(data), CHECKED_BYTES)
    return b"".join([xxh3_64_digest(data[at : at + CHECKED_BYTES], seed + at) for at in starts])


def _mark_used(path: str | Path) -> None:
    now = time.time_ns()  # The system's own file times advance too coarsely to give an order.
    with suppress(OSError):
        os.utime(path, ns=(now, now))


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _extents(*regions: Path) -> Iterator[Extent]:
    for region in regions:
        for match in filter(None, map(_EXTENT_NAME.fullmatch, _names(region))):
            yield Extent(int(match[1]), int(match[2]), f"{region}{os.sep}{match[0]}")


def _with_status(extents: Iterable[Extent]) -> Iterator[tuple[Extent, os.stat_result]]:
    for extent in extents:
        with suppress(OSError):  # Another process may have just deleted it.
            yield extent, os.stat(extent.path)


def _label(extent: Extent) -> str:
    with suppress(OSError, ValueError, OverflowError), open(extent.path, "rb") as file:
        file.seek(extent.label_position)
        return file.read(PAGE_BYTES).decode(errors="replace")
    return ""


def _without_folders(label: str) -> str:
    """Some sharing links carry their secret as a folder's name, or after a semicolon."""
    if label.lower().startswith("http"):
        return re.sub(r"(://[^/]*/).*/", r"\1.../", label).partition(";")[0]
    return label


def _split_by_region(start: int, stop: int) -> list[tuple[int, int]]:
    edges = range(start - start % REGION_BYTES, stop, REGION_BYTES)
    return [(max(edge, start), min(edge + REGION_BYTES, stop)) for edge in edges]


def _gaps(start: int, stop: int, covered: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The parts of [start, stop) that lie outside all the covered (start, stop) pairs."""
    gaps = []
    for first, last in [*sorted(covered), (stop, stop)]:
        if start < min(first, stop):
            gaps.append((start, min(first, stop)))
        start = max(start, last)
    return gaps


def _in_pages(size: int) -> int:
    return size + -size % PAGE_BYTES


def _create_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def _write_total(usage: BinaryIO, total: int) -> None:
    number = total.to_bytes(8, "little")
    usage.seek(0)
    usage.write(number + xxh3_64_digest(number))


def _decode_total(record: bytes) -> int | None:
    is_intact = record[8:16] == xxh3_64_digest(record[:8])
    return int.from_bytes(record[:8], "little") if is_intact else None


def _checked_budget(max_bytes: int | None) -> int:
    setting = os.environ.get("AUTODIFF_CACHE_BYTES") or DEFAULT_BUDGET
    value = setting if max_bytes is None else max_bytes
    if not str(value).strip().isdecimal():
        name = "AUTODIFF_CACHE_BYTES" if max_bytes is None else "max_bytes"
        raise ValueError(f"{name} must be a whole number of bytes, 0 or more, not {value!r}.")
    return int(value)
