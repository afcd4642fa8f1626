"""Files behind any other fsspec driver, such as s3:// and gs://."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import fsspec

from cache.errors import (
    AccessDeniedError,
    CacheError,
    FileChangedError,
    MissingDriverError,
    NetworkError,
    NotFoundError,
    redact,
)
from cache.sources.base import PinnedSource
from cache.spans import scatter

T = TypeVar("T")

VERSION_FIELDS = ("VersionId", "ETag", "etag", "generation")
TIME_FIELDS = ("LastModified", "last_modified", "mtime", "created")
PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "hf": "huggingface_hub"}


def load_driver(url: str, options: Mapping[str, Any]) -> tuple[Any, str]:
    """The fsspec file system for a URL, and the path inside it."""
    scheme = url.partition("://")[0]
    if "::" not in scheme and scheme not in {*fsspec.available_protocols(), *fsspec.registry}:
        raise MissingDriverError(f"No driver reads {scheme}:// addresses. Check the spelling.")
    try:
        return fsspec.core.url_to_fs(url, **options)  # type: ignore[no-any-return]
    except ImportError as error:
        remedy = f"pip install {PACKAGES[scheme]}" if scheme in PACKAGES else error
        raise MissingDriverError(f"Reading {scheme}:// needs a driver: {remedy}") from None


class DriverSource(PinnedSource):
    """Drivers share no way to ask for one version, so it is checked again after every fetch."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__()
        self._url = url
        self._label = redact(url)
        self._options = options
        self._process = -1
        info = self._call(_fresh_info)
        if info["type"] == "directory":
            raise CacheError(f"{self._label} is a folder. Give the address of a file.")
        self._signature = _signature(info)
        has_version = any(info.get(name) for name in VERSION_FIELDS)
        self.pin(self._label, url, self._signature if has_version else None, info["size"])

    def fill(self, offset: int, views: Sequence[memoryview]) -> int:
        end = offset + sum(map(len, views))
        try:
            data = self._call(lambda driver, path: driver.cat_file(path, start=offset, end=end))
        finally:
            # After a failure too: a file that has shrunk makes the range itself an error.
            if _signature(self._call(_fresh_info)) != self._signature:
                raise FileChangedError.of(self._label)
        if len(data) != end - offset:
            raise NetworkError(f"Only part of a range of {self._label} arrived. Read it again.")
        return scatter([data], views)

    def sibling(self, name: str) -> str:
        return f"{self._url.rpartition('/')[0]}/{name}"

    def _call(self, action: Callable[[Any, str], T]) -> T:
        try:
            if self._process != os.getpid():  # A driver's connections do not survive a fork.
                self._driver, self._path = load_driver(self._url, self._options)
                self._process = os.getpid()
            return action(self._driver, self._path)
        except CacheError:
            raise
        except Exception as error:
            failure = self._translate(error)
        # Raised out here, since a driver's own message may quote a signed URL.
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


def _signature(info: Mapping[str, Any]) -> tuple[object, ...]:
    return tuple(info.get(name) for name in ("size", *VERSION_FIELDS, *TIME_FIELDS))
