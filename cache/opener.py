"""From an address to an open file. This needs no fsspec, which is slow to load."""

import functools
import os
import sys
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from cache.blocks import REMEMBERED_FILES, BlockCache
from cache.disk import DiskCache
from cache.file import CachedFile
from cache.sources import FileKey, PinnedSource
from cache.sources.local import LocalSource, absolute_path
from cache.threads import ForkSafe, synchronized

if TYPE_CHECKING:
    from cache.sources.http import HttpSettings

KiB, MiB, GiB = 2**10, 2**20, 2**30
FIRST_REQUEST = 64 * KiB

Location = str | os.PathLike[str]


@dataclass(kw_only=True, eq=False, repr=False)
class FileOpener(ForkSafe):
    """Opens paths and URLs through one cache. docs/cache.md describes the options."""

    block_size: int = 32 * KiB
    max_bytes: int = 256 * MiB
    max_staleness: float | None = None
    max_request: int = 4 * MiB
    read_ahead: int = 16 * MiB
    workers: int = 100
    timeout: float = 30.0
    retries: int = 4
    max_download: int = 4 * GiB
    headers: Mapping[str, str] | None = None
    storage_options: Mapping[str, Mapping[str, Any]] | None = None
    disk: DiskCache | Location | bool = True

    def __post_init__(self) -> None:
        self.headers = dict(self.headers or {})
        self.cache = BlockCache(
            None,
            block_size=self.block_size,
            max_bytes=self.max_bytes,
            max_staleness=self.max_staleness,
            max_request=self.max_request,
            read_ahead=self.read_ahead,
            workers=self.workers,
            disk=self._choose_disk(),
        )
        self._latest: OrderedDict[str, FileKey] = OrderedDict()
        super().__init__()

    def __reduce__(self) -> tuple[object, ...]:
        """Another process gets the same options, and its own memory tier."""
        if self is default_opener():
            return default_opener, ()
        options = {each.name: getattr(self, each.name) for each in fields(self)}
        return functools.partial(FileOpener, **options), ()

    def open(self, path: Location, *, checks_own_length: bool = False) -> CachedFile:
        """`checks_own_length` promises that the caller would notice a truncated file."""
        reopen = functools.partial(self._open_source, checks_own_length=checks_own_length)
        return CachedFile(reopen(normalize(path)), self, reopen)

    def driver_options(self, scheme: str) -> Mapping[str, Any]:
        return (self.storage_options or {}).get(scheme, {})

    def _open_source(self, address: str, checks_own_length: bool) -> PinnedSource:
        # Each kind of remote source brings in a large library, so it is imported on first use.
        source: PinnedSource
        scheme = scheme_of(address)
        options = self.driver_options(scheme)
        if not scheme:
            source = LocalSource(address, self.cache.count_fetch)
        elif scheme in ("http", "https"):
            from cache.sources.client import Address
            from cache.sources.http import HttpSource

            source = HttpSource(Address(address, self.headers or {}), self._http, checks_own_length)
        elif scheme == "hf":
            from cache.sources.hub import HubSource

            source = HubSource(address, self._http, options, self.cache.disk)
        else:
            from cache.sources.driver import DriverSource

            source = DriverSource(address, options, self.cache.count_fetch, self.max_download)
        if source.is_shared:
            self._drop_older_version(source.key)
        return source

    @functools.cached_property
    def _http(self) -> "HttpSettings":
        from cache.sources.client import HttpClient
        from cache.sources.http import HttpSettings

        block = self.block_size
        return HttpSettings(
            HttpClient(self.timeout, self.retries, self.workers, self.cache.count_fetch),
            first_request=max(FIRST_REQUEST // block, 1) * block if block else 1,
            max_download=self.max_download,
            may_be_cached=functools.partial(_may_be_cached, self._latest, self.cache.disk),
        )

    def _choose_disk(self) -> DiskCache | None:
        if not isinstance(self.disk, DiskCache | str | os.PathLike | bool):
            raise TypeError(f"disk takes True, False, a folder or a DiskCache, not {self.disk!r}.")
        # Whoever turns the cache off, or wants old blocks fetched again, means both tiers.
        keeps_blocks = self.block_size and self.max_bytes and not self.max_staleness
        # A browser's file system lives in memory.
        if self.disk is False or not keeps_blocks or sys.platform == "emscripten":
            return None
        chosen = None if self.disk is True else self.disk
        disk = chosen if isinstance(chosen, DiskCache) else DiskCache(chosen)
        return disk if disk.max_bytes else None

    @synchronized
    def _drop_older_version(self, key: FileKey) -> None:
        """This only frees its room: the version is part of the key, so it is never served."""
        older = self._latest.pop(key.location, key)
        self._latest[key.location] = key
        if len(self._latest) > REMEMBERED_FILES:
            self._latest.popitem(last=False)
        if older != key:
            self.cache.remove_file(older)


@functools.cache
def default_opener() -> FileOpener:
    """The opener that checkpoints share unless they are given a file system."""
    return FileOpener()


def normalize(path: Location) -> str:
    """A URL as it is, or an absolute path."""
    text = os.fsdecode(path)
    if text.startswith("file://"):
        from urllib.request import url2pathname

        return absolute_path(url2pathname(urlsplit(text).path))
    return text if "://" in text else absolute_path(text)


def scheme_of(path: str) -> str:
    return path.partition("://")[0].lower() if "://" in path else ""


def _may_be_cached(latest: Mapping[str, FileKey], disk: DiskCache | None, key: FileKey) -> bool:
    was_opened = latest.get(key.location) == key
    return was_opened or bool(disk and key.disk_name and disk.has(key.disk_name))
