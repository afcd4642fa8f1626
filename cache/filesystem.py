"""An fsspec file system that reads any path or URL through one block cache."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from fsspec import AbstractFileSystem

from cache.blocks import BlockCache
from cache.disk import DiskCache
from cache.errors import CacheError, FolderError, NotFoundError, redact
from cache.file import CachedFile
from cache.opener import FileOpener, default_opener, normalize, scheme_of
from cache.records import Stats
from cache.sources.driver import load_driver
from cache.threads import map_in_threads


class CachingFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Read-only access to local paths, http(s)://, hf:// and fsspec's other schemes.

    Every open checks the file's version, and every read is pinned to it. The options are those
    of `FileOpener`, such as `block_size`, `max_bytes`, `disk`, `headers` and `storage_options`.
    """

    protocol = "caching"
    cachable = False  # fsspec would otherwise hand back an earlier instance, and its cache.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.opener = FileOpener(**options)

    def __repr__(self) -> str:
        used, budget = self.cache.bytes_used, self.cache.max_bytes
        return f"<CachingFileSystem: {used:,} of {budget:,} bytes used, {self.stats}>"

    @property
    def cache(self) -> BlockCache:
        return self.opener.cache

    @property
    def disk(self) -> DiskCache | None:
        """The disk tier, or None if it is switched off."""
        return self.cache.disk

    @property
    def stats(self) -> Stats:
        return self.cache.stats

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        """The scheme chooses the source, so it stays."""
        return [normalize(each) for each in path] if isinstance(path, list) else normalize(path)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> CachedFile:
        if mode != "rb":
            raise CacheError(f"CachingFileSystem only reads; it cannot open with mode {mode!r}.")
        return self.opener.open(path)

    def info(self, path: Any, **_: Any) -> dict[str, Any]:
        path = self._strip_protocol(path)
        if scheme_of(path) in ("http", "https", "hf"):
            with suppress(FolderError), self._open(path) as file:
                facts = {"name": file.label, "size": file.size, "version": file.version}
                return {**facts, "type": "file"}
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
        found = driver.ls(inner, detail=True)
        entries = [{**each, "name": _spelt_like(path, each["name"])} for each in found]
        return entries if detail else [entry["name"] for entry in entries]

    def glob(self, path: Any, maxdepth: int | None = None, **options: Any) -> Any:
        """The driver does the matching, since only it knows how it spells its paths."""
        path = self._strip_protocol(path)
        if _is_web(path):
            return super().glob(path, maxdepth, **options)
        driver, inner = self._driver(path)
        driver.invalidate_cache()
        found = driver.glob(inner, maxdepth=maxdepth, detail=True)
        names = {_spelt_like(path, name): entry for name, entry in found.items()}
        entries = {name: {**entry, "name": name} for name, entry in names.items()}
        return entries if options.get("detail") else list(entries)

    def _driver(self, path: str) -> tuple[Any, str]:
        url = path if scheme_of(path) else f"file://{path}"
        driver, inner = load_driver(url, self.opener.driver_options(scheme_of(path)))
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
        with self.opener.open(path) as file:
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
                with self.opener.open(path) as file:
                    ranges = [_offset_and_length(*pair, file.size) for pair in bounds[path]]
                    return file.read_ranges(ranges)
            except OSError as error:
                if on_error != "return":
                    raise
                return [error] * len(bounds[path])

        results = map_in_threads(read, list(bounds), self.opener.workers)
        queues = dict(zip(bounds, map(iter, results), strict=True))
        return [next(queues[path]) for path in paths]


@functools.cache
def default_filesystem() -> CachingFileSystem:
    """The instance that checkpoints share unless they are given another."""
    fs = CachingFileSystem()
    fs.opener = default_opener()
    return fs


def _is_web(path: object) -> bool:
    return isinstance(path, str) and scheme_of(path) in ("http", "https")


def _spelt_like(path: str, name: str) -> str:
    """A driver's name for a file, with the scheme, host and leading slash that `path` has."""
    if not scheme_of(path):
        return name
    scheme, _, rest = path.partition("://")
    if scheme == "memory":  # It has no host, and takes a path with or without the first slash.
        return f"memory://{name if rest.startswith('/') else name.lstrip('/')}"
    host = rest.partition("/")[0] if name.startswith("/") else ""
    return f"{scheme}://{host}{name}"


def _offset_and_length(start: int | None, end: int | None, size: int) -> tuple[int, int]:
    first, stop, _ = slice(start, end).indices(size)
    return first, max(stop - first, 0)
