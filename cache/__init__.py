"""A block cache, and a file system that reads local and remote files through it."""

from typing import TYPE_CHECKING, Any

from cache.blocks import BlockCache
from cache.disk import DiskCache, StoredFile
from cache.errors import (
    AccessDeniedError,
    CacheError,
    DownloadLimitError,
    FileChangedError,
    FolderError,
    InconsistentFileError,
    MissingDriverError,
    NetworkError,
    NotFoundError,
    OfflineError,
    OutOfRangeError,
    WaitTimeoutError,
)
from cache.file import CachedFile
from cache.records import Read, Snapshot, Stats
from cache.replay import replay

if TYPE_CHECKING:
    from cache.filesystem import CachingFileSystem, default_filesystem

__all__ = [
    "AccessDeniedError",
    "BlockCache",
    "CacheError",
    "CachedFile",
    "CachingFileSystem",
    "DiskCache",
    "DownloadLimitError",
    "FileChangedError",
    "FolderError",
    "InconsistentFileError",
    "MissingDriverError",
    "NetworkError",
    "NotFoundError",
    "OfflineError",
    "OutOfRangeError",
    "Read",
    "Snapshot",
    "Stats",
    "StoredFile",
    "WaitTimeoutError",
    "default_filesystem",
    "replay",
]


def __getattr__(name: str) -> Any:
    """The file system brings in fsspec, so it loads on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'cache' has no attribute {name!r}")
    from cache import filesystem

    return getattr(filesystem, name)


def __dir__() -> list[str]:
    return __all__
