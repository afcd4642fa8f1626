"""Files on this machine. There is no mmap: truncating a mapped file would kill the process."""

import os
import re
import stat
import threading
import time
import weakref
from collections.abc import Sequence

from cache.errors import AccessDeniedError, CacheError, FileChangedError, NotFoundError
from cache.sources.base import PinnedSource

# File times advance in ticks: up to 16 ms on most systems, and 2 s where they are whole seconds.
TICK = 0.02
COARSE_TICK = 2.0


class Descriptor:
    """An open file with no position, so that threads and forked children can share it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.close = weakref.finalize(self, os.close, number)
        self._seek_lock = threading.Lock()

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
        with self._seek_lock, open(self.number, "rb", buffering=0, closefd=False) as file:
            file.seek(position)
            return file.readinto(view)


class LocalSource(PinnedSource):
    def __init__(self, path: str) -> None:
        super().__init__(is_local=True)
        self._path = path
        self._file = _open_regular_file(path)
        status = os.fstat(self._file.number)
        self._signature = _signature(status)
        version = self._signature if _outlast_tick(status) else None
        self.pin(self._path, self._path, version, status.st_size)

    def fill(self, offset: int, views: Sequence[memoryview]) -> int:
        count = self._file.fill(offset, views)
        unchanged = _signature(os.fstat(self._file.number)) == self._signature
        if not unchanged or count < sum(map(len, views)):
            raise FileChangedError.of(self.key.label)
        return count

    def sibling(self, name: str) -> str:
        return os.path.join(os.path.dirname(self._path), name)

    def close(self) -> None:
        self._file.close()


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
        if not stat.S_ISREG(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "a pipe or device"
            raise CacheError(f"{path} is {kind}. Give the path of a file.")
        return Descriptor(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)))
    except (FileNotFoundError, NotADirectoryError):
        raise NotFoundError(f"There is no file {path}. Check the path.") from None
    except PermissionError:
        raise AccessDeniedError(f"You may not read {path}. Check its permissions.") from None


def _signature(status: os.stat_result) -> tuple[int, ...]:
    # Successive checkpoints have equal sizes and copies restore mtime, but nothing restores ctime.
    times = (status.st_mtime_ns, status.st_ctime_ns)
    return (status.st_dev, status.st_ino, status.st_nlink, status.st_size, *times)


def _outlast_tick(status: os.stat_result) -> bool:
    """Make sure that any later write will change the signature. False if we cannot.

    Two writes in one tick leave the same times, so a file written just now gets a moment to age.
    """
    changed_ns = status.st_ctime_ns if os.name == "posix" else status.st_mtime_ns
    age = (time.time_ns() - changed_ns) / 1e9
    if changed_ns % 10**9 == 0:
        return age > COARSE_TICK
    if age < -TICK:
        return False
    if age < TICK:
        time.sleep(TICK - age)
    return True
