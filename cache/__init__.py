"""A block cache, and a file system that reads local and remote files through it."""

from cache.blocks import BlockCache
from cache.errors import (
    AccessDeniedError,
    CacheError,
    DownloadLimitError,
    FileChangedError,
    InconsistentFileError,
    MissingDriverError,
    NetworkError,
    NotFoundError,
    OutOfRangeError,
    WaitTimeoutError,
)
from cache.file import CachedFile
from cache.filesystem import CachingFileSystem, default_filesystem
from cache.records import Read, Snapshot, Stats
from cache.replay import replay

__all__ = [
    "AccessDeniedError",
    "BlockCache",
    "CacheError",
    "CachedFile",
    "CachingFileSystem",
    "DownloadLimitError",
    "FileChangedError",
    "InconsistentFileError",
    "MissingDriverError",
    "NetworkError",
    "NotFoundError",
    "OutOfRangeError",
    "Read",
    "Snapshot",
    "Stats",
    "WaitTimeoutError",
    "default_filesystem",
    "replay",
]
