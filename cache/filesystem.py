"""An fsspec file system that reads any path or URL through one block cache."""

import functools
import os
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from fsspec import AbstractFileSystem

from cache.blocks import REMEMBERED_FILES, BlockCache
from cache.errors import CacheError, NotFoundError, redact
from cache.file import CachedFile
from cache.forking import reset_after_fork
from cache.records import Stats
from cache.sources.base import FileKey, PinnedSource
from cache.sources.client import Address, HttpClient
from cache.sources.driver import DriverSource, load_driver
from cache.sources.http import HttpSettings, HttpSource
from cache.sources.hub import HubSource
from cache.sources.local import LocalSource, absolute_path

KiB, MiB, GiB = 2**10, 2**20, 2**30
FIRST_REQUEST = 64 * KiB


class CachingFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Read-only access to local paths, http(s)://, hf:// and fsspec's other schemes.

    Every open checks the file's version, and every read is pinned to it. `headers` go to the
    server of each http(s) URL that you open, and to no other. `storage_options` maps a scheme to
    its driver's options, as in `{"s3": {"anon": True}}`.
    """

    protocol = "caching"
    cachable = False  # fsspec would otherwise hand back an earlier instance, and its cache.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(
        self,
        *,
        block_size: int = 32 * KiB,
        max_bytes: int = 256 * MiB,
        max_staleness: float | None = None,
        max_request: int = 4 * MiB,
        read_ahead: int = 16 * MiB,
        workers: int = 100,
        timeout: float = 30.0,
        retries: int = 4,
        max_download: int = 4 * GiB,
        headers: Mapping[str, str] | None = None,
        storage_options: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        super().__init__()
        self.cache = BlockCache(
            None,
            block_size=block_size,
            max_bytes=max_bytes,
            max_staleness=max_staleness,
            max_request=max_request,
            read_ahead=read_ahead,
            workers=workers,
        )
        self._workers = workers
        self._headers = dict(headers or {})
        self._driver_options = dict(storage_options or {})
        self._versions: OrderedDict[str, FileKey] = OrderedDict()
        whole_blocks = max(FIRST_REQUEST // block_size, 1) * block_size if block_size else 1
        self._http = HttpSettings(
            HttpClient(timeout, retries, workers),
            first_request=whole_blocks,
            max_download=max_download,
            was_opened=functools.partial(_is_latest, self._versions),
        )
        reset_after_fork(self)

    def _reset(self) -> None:
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        used, budget = self.cache.bytes_used, self.cache.max_bytes
        return f"<CachingFileSystem: {used:,} of {budget:,} bytes used, {self.stats}>"

    @property
    def stats(self) -> Stats:
        return self.cache.stats

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        """The scheme chooses the source, so it stays."""
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        text = os.fsdecode(path)
        if text.startswith("file://"):
            return absolute_path(url2pathname(urlsplit(text).path))
        return text if "://" in text else absolute_path(text)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> CachedFile:
        if mode != "rb":
            raise CacheError(f"CachingFileSystem only reads; it cannot open with mode {mode!r}.")
        source = self._open_source(path)
        if source.is_shared:
            self._drop_older_version(source.key)
        if source.first_bytes is not None:
            self.cache.adopt(source, source.first_bytes)
        return CachedFile(source, self.cache)

    def _open_source(self, path: str) -> PinnedSource:
        scheme = _scheme(path)
        if not scheme:
            return LocalSource(path)
        if _is_web(path):
            return HttpSource(Address(path, self._headers), self._http)
        options = self._driver_options.get(scheme, {})
        if scheme == "hf":
            return HubSource(path, self._http, options)
        return DriverSource(path, options)

    def _drop_older_version(self, key: FileKey) -> None:
        """Only to free its room: the version is part of the key, so it would never be served."""
        with self._lock:
            older = self._versions.pop(key.location, key)
            self._versions[key.location] = key
            if len(self._versions) > REMEMBERED_FILES:
                self._versions.popitem(last=False)
        if older != key:
            self.cache.remove_file(older)

    def info(self, path: Any, **_: Any) -> dict[str, Any]:
        path = self._strip_protocol(path)
        if _scheme(path) in ("http", "https", "hf"):
            with self._open(path) as file:
                return {
                    "name": file.label,
                    "size": file.size,
                    "type": "file",
                    "version": file.version,
                }
        driver, inner = self._driver(path)
        return {**driver.info(inner), "name": redact(path)}

    def exists(self, path: Any, **_: Any) -> bool:
        """A network failure is an error here, not a "no"."""
        try:
            self.info(path)
        except FileNotFoundError:
            return False
        return True

    def ls(self, path: Any, detail: bool = True, **_: Any) -> list[Any]:
        path = self._strip_protocol(path)
        if _is_web(path):
            raise NotFoundError(f"{redact(path)} cannot be listed: web servers have no folders.")
        driver, inner = self._driver(path)
        entries = driver.ls(inner, detail=True)
        if _scheme(path):
            entries = [{**each, "name": driver.unstrip_protocol(each["name"])} for each in entries]
        return list(entries) if detail else [entry["name"] for entry in entries]

    def _driver(self, path: str) -> tuple[Any, str]:
        url = path if _scheme(path) else f"file://{path}"
        driver, inner = load_driver(url, self._driver_options.get(_scheme(path), {}))
        driver.invalidate_cache(inner)
        return driver, inner

    def expand_path(self, path: Any, *args: Any, **options: Any) -> list[str]:
        """In a web address, `?` starts the query and is no wildcard."""
        paths: list[Any] = [path] if isinstance(path, str | os.PathLike) else path
        others = [each for each in paths if not _is_web(each)]
        expanded = super().expand_path(others, *args, **options) if others else []
        return [*filter(_is_web, paths), *expanded]

    def get(self, rpath: Any, lpath: Any, *args: Any, **options: Any) -> Any:
        if not _is_web(rpath):
            return super().get(rpath, lpath, *args, **options)
        if os.path.isdir(lpath) or os.fspath(lpath).endswith("/"):
            lpath = os.path.join(lpath, redact(rpath).rpartition("/")[2])
        return self.get_file(rpath, lpath)

    def cat_file(
        self, path: Any, start: int | None = None, end: int | None = None, **_: Any
    ) -> bytes:
        with self._open(self._strip_protocol(path)) as file:
            offset, length = _offset_and_length(start, end, file.size)
            file.seek(offset)
            return file.read(length)

    def cat_ranges(
        self,
        paths: list[Any],
        starts: Iterable[int | None] | int | None,
        ends: Iterable[int | None] | int | None,
        max_gap: int | None = None,
        on_error: str = "return",
        **_: Any,
    ) -> list[bytes | OSError]:
        """Each file is opened once, and all its ranges are fetched together."""
        starts = starts if isinstance(starts, Iterable) else [starts] * len(paths)
        ends = ends if isinstance(ends, Iterable) else [ends] * len(paths)
        bounds = defaultdict(list)
        for path, start, end in zip(paths, starts, ends, strict=True):
            bounds[path].append((start, end))

        def read(path: Any) -> Sequence[bytes | OSError]:
            try:
                with self._open(self._strip_protocol(path)) as file:
                    ranges = [_offset_and_length(*pair, file.size) for pair in bounds[path]]
                    return file.read_ranges(ranges)
            except OSError as error:
                if on_error != "return":
                    raise
                return [error] * len(bounds[path])

        with ThreadPoolExecutor(self._workers) as pool:
            results = dict(zip(bounds, pool.map(read, bounds), strict=True))
        queues = {path: iter(parts) for path, parts in results.items()}
        return [next(queues[path]) for path in paths]


@functools.cache
def default_filesystem() -> CachingFileSystem:
    """The instance that checkpoints share unless they are given another."""
    return CachingFileSystem()


def _scheme(path: str) -> str:
    return path.partition("://")[0].lower() if "://" in path else ""


def _is_web(path: object) -> bool:
    return isinstance(path, str) and _scheme(path) in ("http", "https")


def _is_latest(versions: Mapping[str, FileKey], key: FileKey) -> bool:
    return versions.get(key.location) == key


def _offset_and_length(start: int | None, end: int | None, size: int) -> tuple[int, int]:
    first, stop, _ = slice(start, end).indices(size)
    return first, max(stop - first, 0)
