"""Replacing a file so that it is, at every moment, either the old one or the new one."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

ON_WINDOWS = os.name == "nt"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A temporary file that takes the path's place if the block ends well."""
    target = Path(os.path.realpath(path))  # A symbolic link stays, and its target is replaced.
    old_mode = _mode_to_keep(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")

    def create(name: str, flags: int) -> int:
        return os.open(name, flags, 0o666 if old_mode is None else old_mode)

    try:
        with open(temporary, "xb", opener=create) as file:
            if old_mode is not None:
                temporary.chmod(old_mode)  # Undo the umask.
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    # Make the rename itself durable, where the system lets a folder be synced.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _replace(new: Path, target: Path) -> None:
    """Windows will not rename a file over one that is open, but it lets our readers' files be
    renamed and deleted. So there the old file first steps aside."""
    try:
        return os.replace(new, target)
    except PermissionError:
        if not (ON_WINDOWS and target.exists()):
            raise
    aside = new.with_suffix(".old")
    try:
        os.rename(target, aside)
        os.rename(new, target)
    finally:
        if not target.exists():
            os.rename(aside, target)
    with suppress(OSError):
        aside.unlink()


def _mode_to_keep(target: Path) -> int | None:
    if not target.exists():
        return None
    if not target.is_file():
        raise OSError(errno.EISDIR, "It is a folder or a device, not a file")
    if not os.access(target, os.W_OK):  # A rename would not ask.
        raise OSError(errno.EACCES, "The file is read-only")
    return stat.S_IMODE(target.stat().st_mode)
