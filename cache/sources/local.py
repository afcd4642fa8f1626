"""Files on this machine. There is no mmap: truncating a mapped file would kill the process."""

import os
import re
import stat
import sys
import threading
import time
import weakref
from collections.abc import Iterable, Sequence

from cache.errors import (
    AccessDeniedError,
    CacheError,
    DownloadLimitError,
    FileChangedError,
    FolderError,
    NotFoundError,
)
from cache.sources import CountFetch, PinnedSource
from cache.threads import synchronized

TICK = 0.02
"""File times advance in ticks of up to 16 ms."""


class Descriptor:
    """An open file with no position, so that threads and forked children can share it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.close = weakref.finalize(self, os.close, number)
        self._lock = threading.RLock()

    def fill(self, offset: int, views: Sequence[memoryview]) -> int:
        position = offset
        for view in views:
            done = self._read(view, position)
            while done < len(view) and (count := self._read(view[done:], position + done)):
                done += count
            position += done
        return position - offset

    def _read(self, view: memoryview, position: int) -> int:
        if not self.close.alive:
            raise ValueError("The file is closed.")
        if hasattr(os, "preadv"):
            return os.preadv(self.number, [view], position)
        return self._seek_and_read(view, position)

    @synchronized
    def _seek_and_read(self, view: memoryview, position: int) -> int:
        with open(self.number, "rb", buffering=0, closefd=False) as file:
            file.seek(position)
            return file.readinto(view)


class LocalSource(PinnedSource):
    """The open descriptor keeps the version alive, even if its name is moved or given away."""

    is_local = True

    def __init__(self, path: str, count_fetch: CountFetch) -> None:
        self.address = path
        self._count_fetch = count_fetch
        self._file = _open_regular_file(path)
        self._status = status = os.fstat(self._file.number)
        self._compared: set[int] = set()
        _wait_out_tick(status)
        evidence = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
        self.pin(path, path, evidence, status.st_size, is_shared=True)

    def fill(self, offset: int, views: Sequence[memoryview]) -> int:
        count = self._file.fill(offset, views)
        self._count_fetch(count)
        if count < sum(map(len, views)) or self._was_written():
            raise FileChangedError.of(self.address)
        return count

    def still_holds(self, offset: int, block: bytearray) -> bool:
        """A write through a memory map may leave a file's times as they were. So each open
        compares a cached block with the file before it first uses it."""
        if offset not in self._compared:
            present = bytearray(len(block))
            self._file.fill(offset, [memoryview(present)])
            if present != block:
                return False
            self._compared.add(offset)
        return True

    def _was_written(self) -> bool:
        before, now = self._status, os.fstat(self._file.number)
        if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            return True
        if now.st_ctime_ns == before.st_ctime_ns:
            return False
        # A writer can put mtime back, but not ctime. That also moves when the file gets another
        # name, mode or owner, which is harmless.
        if _access(now) == _access(before) and _still_names(self.address, now):
            return True
        self._status = now
        return False

    def sibling(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.address), name)

    def close(self) -> None:
        self._file.close()


def temporary_copy(
    chunks: Iterable[bytes], announced_size: int, limit: int, why: str
) -> tuple[Descriptor, int]:
    """Write a whole download to a file that vanishes when it is closed. Return it and its size."""
    import tempfile

    def check(size: int) -> None:
        if size > limit:
            raise DownloadLimitError(
                f"{why}, and the file is above the limit of {limit:,} bytes for a whole download. "
                "Download it yourself, or use CachingFileSystem(max_download=...)."
            )

    check(announced_size)
    with tempfile.TemporaryFile() as file:
        for chunk in chunks:
            check(file.tell() + len(chunk))
            file.write(chunk)
        return Descriptor(os.dup(file.fileno())), file.tell()


def is_mangled_url(path: str) -> bool:
    """Whether this is what `pathlib.Path` makes of a URL, whose two slashes it merges."""
    return re.match(r"(https?|hf|s3|gs):[/\\]", path) is not None


def absolute_path(path: str) -> str:
    if is_mangled_url(path):  # It may hold a password, which `redact` would no longer find.
        raise CacheError("This path looks like a URL. Give a URL as a string, not as a Path.")
    path = os.path.expanduser(path)
    folder, name = os.path.split(path)
    if os.pardir in folder.split(os.sep):  # After a symbolic link, ".." is its target's parent.
        path = os.path.join(os.path.realpath(folder), name)
    return os.path.abspath(path)


def _open_regular_file(path: str) -> Descriptor:
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            raise FolderError(f"{path} is a folder. Give the path of a file.")
        if not stat.S_ISREG(mode):
            raise CacheError(f"{path} is a pipe or device. Give the path of a file.")
        return Descriptor(_open_without_blocking_renames(path))
    except (FileNotFoundError, NotADirectoryError):
        raise NotFoundError(f"There is no file {path}. Check the path.") from None
    except PermissionError:
        raise AccessDeniedError(f"You may not read {path}. Check its permissions.") from None


def _open_without_blocking_renames(path: str) -> int:
    """On Windows, a file that `os.open` has opened can be neither renamed nor deleted."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        share_read_write_and_delete = 0x1 | 0x2 | 0x4
        handle = _winapi.CreateFile(
            path, _winapi.GENERIC_READ, share_read_write_and_delete, 0, _winapi.OPEN_EXISTING, 0, 0
        )
        return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)
    return os.open(path, os.O_RDONLY)


def _access(status: os.stat_result) -> tuple[int, ...]:
    return (status.st_nlink, status.st_mode, status.st_uid, status.st_gid)


def _still_names(path: str, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), status)
    except OSError:
        return False


def _wait_out_tick(status: os.stat_result) -> None:
    """Two writes in one tick leave the same times, so a file written just now gets a moment to
    age. Any later write will then be seen."""
    age = (time.time_ns() - max(status.st_ctime_ns, status.st_mtime_ns)) / 1e9
    if -TICK < age < TICK:
        time.sleep(TICK - age)
