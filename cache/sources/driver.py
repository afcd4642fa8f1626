"""Files behind any other fsspec driver, such as s3:// and gs://."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import fsspec

from cache.errors import (
    AccessDeniedError,
    CacheError,
    FileChangedError,
    FolderError,
    MissingDriverError,
    NetworkError,
    NotFoundError,
    redact,
)
from cache.sources import CountFetch, PinnedSource, fingerprint
from cache.sources.local import Descriptor, temporary_copy
from cache.spans import scatter
from cache.threads import ForkSafe, synchronized

T = TypeVar("T")

VERSION_FIELDS = ("VersionId", "ETag", "etag", "generation")
TIME_FIELDS = ("LastModified", "last_modified", "mtime", "modify", "created")
PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "hf": "huggingface_hub"}


def load_driver(url: str, options: Mapping[str, Any]) -> tuple[Any, str]:
    """The fsspec file system for a URL, and the path inside it."""
    scheme = url.partition("://")[0]
    if "::" not in scheme and scheme not in {*fsspec.available_protocols(), *fsspec.registry}:
        raise MissingDriverError(f"No driver reads {scheme}:// addresses. Check the spelling.")
    try:
        return fsspec.core.url_to_fs(url, **options)  # type: ignore[no-any-return]
    except ImportError as error:
        hint = f"pip install {PACKAGES[scheme]}" if scheme in PACKAGES else error
        raise MissingDriverError(f"Reading {scheme}:// needs a driver: {hint}") from None


class DriverSource(PinnedSource, ForkSafe):
    """Drivers share no way to ask for one version, so it is checked again after every fetch.

    A file with neither a version nor a date is copied whole, through one open of the driver's.
    """

    def __init__(
        self, url: str, options: Mapping[str, Any], count_fetch: CountFetch, max_download: int
    ) -> None:
        self.address = url
        self._label = redact(url)
        self._options = options
        self._count_fetch = count_fetch
        self._max_download = max_download
        self._copy: Descriptor | None = None
        super().__init__()
        info = self._call(_fresh_info)
        if info["type"] == "directory":
            raise FolderError(f"{self._label} is a folder. Give the address of a file.")
        self._evidence = _evidence(info)
        has_version = any(info.get(name) for name in VERSION_FIELDS)
        self._serves_ranges = has_version or any(info.get(name) for name in TIME_FIELDS)
        if has_version:
            self.disk_name = fingerprint(self._label, self._evidence)
        self.pin(self._label, url, self._evidence, info["size"], is_shared=has_version)

    def _reset(self) -> None:
        super()._reset()
        self._connection: tuple[Any, str] | None = None

    def fill(self, offset: int, views: Sequence[memoryview]) -> int:
        if not self._serves_ranges:
            return self._whole_copy().fill(offset, views)
        end = offset + sum(map(len, views))
        try:
            data = self._call(lambda driver, path: driver.cat_file(path, start=offset, end=end))
            self._count_fetch(len(data))
        finally:
            # This follows a failure too, since a file that has shrunk makes the range an error.
            if _evidence(self._call(_fresh_info)) != self._evidence:
                raise FileChangedError.of(self._label)
        if len(data) != end - offset:
            raise NetworkError(f"Only part of a range of {self._label} arrived. Read it again.")
        return scatter([data], views)

    def sibling(self, name: str) -> str:
        return f"{self.address.rpartition('/')[0]}/{name}"

    def close(self) -> None:
        self._copy = None

    @synchronized
    def _whole_copy(self) -> Descriptor:
        self._copy = self._copy or self._call(self._download)
        return self._copy

    def _download(self, driver: Any, path: str) -> Descriptor:
        why = f"The driver of {self._label} cannot tell its versions apart"
        with driver.open(path) as file:
            chunks = iter(lambda: file.read(2**22), b"")
            copy, size = temporary_copy(chunks, self.size, self._max_download, why)
        self._count_fetch(size)
        if size != self.size:
            raise FileChangedError.of(self._label)
        return copy

    def _call(self, action: Callable[[Any, str], T]) -> T:
        try:
            self._connection = self._connection or load_driver(self.address, self._options)
            return action(*self._connection)
        except CacheError:
            raise
        except Exception as error:
            failure = self._translate(error)
        # It is raised out here, since a driver's own message may quote a signed URL.
        raise failure

    def _translate(self, error: Exception) -> CacheError:
        kind = type(error).__name__
        if isinstance(error, FileNotFoundError):
            return NotFoundError(f"There is no file at {self._label}. Check the address.")
        if isinstance(error, PermissionError) or "Credential" in kind:
            return AccessDeniedError(
                f"Access to {self._label} was refused ({kind}). Check your credentials, or give "
                "them in CachingFileSystem(storage_options=...)."
            )
        return NetworkError(
            f"Could not read {self._label} ({kind}). Check your connection and storage_options."
        )


def _fresh_info(driver: Any, path: str) -> dict[str, Any]:
    driver.invalidate_cache(path)  # Otherwise the answer may come from an old listing.
    return dict(driver.info(path))


def _evidence(info: Mapping[str, Any]) -> tuple[object, ...]:
    return tuple(info.get(name) for name in ("size", *VERSION_FIELDS, *TIME_FIELDS))
