"""Files on a web server, read with range requests."""

import os
import re
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote, urljoin

from urllib3 import BaseHTTPResponse

from cache.errors import (
    AccessDeniedError,
    DownloadLimitError,
    FileChangedError,
    NetworkError,
    redact,
)
from cache.forking import reset_after_fork
from cache.sources.base import FileKey, PinnedSource
from cache.sources.client import Address, HttpClient, Reply, TransientError
from cache.sources.local import Descriptor
from cache.spans import scatter

CHUNK = 256 * 1024


class HttpSettings(NamedTuple):
    client: HttpClient
    first_request: int
    """How many bytes to ask for when opening."""
    max_download: int
    was_opened: Callable[[FileKey], bool]


class HttpSource(PinnedSource):
    """Pinned by a strong ETag where there is one, and checked against whatever else there is.

    `identity` is (label, version) for an address whose content is known never to change.
    """

    def __init__(
        self, address: Address, settings: HttpSettings, identity: tuple[str, str] | None = None
    ) -> None:
        super().__init__()
        self._address = self._resolved = address
        self._settings = settings
        self._client = settings.client
        self._label = identity[0] if identity else redact(address.url)
        self._known_version = identity[1] if identity else None
        self._validators: dict[str, str] = {}
        self._serves_ranges = True
        self._copy: Descriptor | None = None
        reset_after_fork(self)
        self._client.retrying(self._label, self._open)

    def _reset(self) -> None:
        self._download_lock = threading.Lock()

    @property
    def _etag(self) -> str | None:
        """A weak ETag promises the same meaning, not the same bytes, so it pins nothing."""
        etag = self._validators.get("ETag")
        return None if etag is None or etag.startswith("W/") else etag

    def fill(self, offset: int, views: Sequence[memoryview]) -> int:
        if self._serves_ranges:
            self._client.retrying(self._label, lambda: self._fill_range(offset, views))
        if not self._serves_ranges:
            with self._download_lock:
                copy = self._copy or self._client.retrying(self._label, self._download)
            copy.fill(offset, views)
        return sum(map(len, views))

    def sibling(self, name: str) -> str:
        return urljoin(self._address.url, quote(name))

    def close(self) -> None:
        self._copy = None

    def _open(self) -> None:
        """One ranged GET yields the size, the version and usually a checkpoint's whole header."""
        length = self._settings.first_request
        with self._client.request("GET", self._address, self._label, _range(0, length)) as reply:
            response = reply.response
            self._resolved = reply.address
            self._validators = _validators(response.headers)
            if response.status == 416:
                return self._pin(0)
            if response.status == 200:
                return self._open_whole(reply)
            self._expect(response, 206)
            if not _is_encoded(response):
                size = _total_size(response)
                first_bytes = memoryview(bytearray(min(length, size)))
                _read_range(response, 0, [first_bytes])
        if _is_encoded(response):
            # Ranges of a compressed body are of no use.
            with self._client.request("GET", self._address, self._label) as reply:
                self._expect(reply.response, 200)
                self._validators = _validators(reply.response.headers)
                return self._open_whole(reply)

        self.first_bytes = bytes(first_bytes)
        if "ETag" not in self._validators and self._known_version is None:
            # Some servers give the ETag only on HEAD. It cannot vouch for bytes that came earlier.
            self._validators |= {key: value for key, value in self._head().items() if key == "ETag"}
            if "ETag" in self._validators:
                self.first_bytes = None
        self._pin(size)

    def _open_whole(self, reply: Reply) -> None:
        self._serves_ranges = False
        size = reply.response.length_remaining
        if size is not None and not _is_encoded(reply.response):
            self._pin(size)
            if self._settings.was_opened(self.key):
                return  # The cache may hold all that this reader wants.
        self._copy, size = self._save(reply.response)
        self._pin(size)

    def _pin(self, size: int) -> None:
        # An ETag means something only for the resource that gave it.
        version = (redact(self._resolved.url), self._etag) if self._etag else None
        if self._known_version is None:
            self.pin(self._label, self._address.url, version, size)
        else:
            self.pin(self._label, self._label, self._known_version, size)

    def _fill_range(self, offset: int, views: Sequence[memoryview]) -> None:
        try:
            self._fill_from(self._resolved, offset, views)
        except AccessDeniedError:
            if self._resolved.url == self._address.url:
                raise
            # The signed link that we were redirected to has expired: ask for another.
            self._fill_from(self._address, offset, views)

    def _fill_from(self, address: Address, offset: int, views: Sequence[memoryview]) -> None:
        headers = _range(offset, sum(map(len, views)))
        if self._etag:
            headers["If-Match"] = self._etag
        with self._client.request("GET", address, self._label, headers) as reply:
            response = reply.response
            if response.status in (412, 416):
                raise FileChangedError.of(self._label)
            if response.status == 200 or (response.status == 206 and _is_encoded(response)):
                self._serves_ranges = False
                return
            self._expect(response, 206)
            self._check_version(response.headers, _total_size(response))
            _read_range(response, offset, views)
            self._resolved = reply.address
        self._confirm_by_head(response)

    def _download(self) -> Descriptor:
        with self._client.request("GET", self._address, self._label) as reply:
            self._expect(reply.response, 200)
            copy, size = self._save(reply.response)
        self._check_version(reply.response.headers, size)
        self._confirm_by_head(reply.response)
        self._copy = copy
        return copy

    def _save(self, response: BaseHTTPResponse) -> tuple[Descriptor, int]:
        """Write a whole body to a temporary file that vanishes when it is closed."""
        self._check_download(response.length_remaining or 0)
        with tempfile.TemporaryFile() as file:
            for chunk in response.stream(CHUNK):
                self._check_download(file.tell() + len(chunk))
                file.write(chunk)
            return Descriptor(os.dup(file.fileno())), file.tell()

    def _check_download(self, size: int) -> None:
        if size > self._settings.max_download:
            raise DownloadLimitError(
                f"The server of {self._label} ignores range requests, and the file is above the "
                f"limit of {self._settings.max_download:,} bytes for a whole download. Download "
                "it yourself, or use CachingFileSystem(max_download=...)."
            )

    def _head(self) -> dict[str, str]:
        try:
            with self._client.request("HEAD", self._address, self._label) as reply:
                return _validators(reply.response.headers) if reply.response.status == 200 else {}
        except (AccessDeniedError, FileNotFoundError):  # A signed link may allow GET alone.
            return {}

    def _confirm_by_head(self, response: BaseHTTPResponse) -> None:
        expected = self._validators.get("ETag")
        if expected and "ETag" not in response.headers and self._head().get("ETag") != expected:
            raise FileChangedError.of(self._label)

    def _check_version(self, headers: Mapping[str, str], size: int) -> None:
        names = ["ETag"] if self._etag else list(self._validators)
        differs = any(headers.get(name) not in (None, self._validators[name]) for name in names)
        if differs or size != self.size:
            raise FileChangedError.of(self._label)

    def _expect(self, response: BaseHTTPResponse, status: int) -> None:
        if response.status != status:
            raise NetworkError(
                f"Could not read {self._label}: the server answered {response.status}. "
                "Check the address."
            )


def _range(offset: int, length: int) -> dict[str, str]:
    return {"Range": f"bytes={offset}-{offset + length - 1}"}


def _validators(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: headers[name] for name in ("ETag", "Last-Modified") if name in headers}


def _is_encoded(response: BaseHTTPResponse) -> bool:
    return response.headers.get("Content-Encoding", "identity") != "identity"


def _content_range(response: BaseHTTPResponse) -> tuple[int, ...]:
    pattern = r"bytes (\d{1,19})-(\d{1,19})/(\d{1,19})"
    match = re.fullmatch(pattern, response.headers.get("Content-Range", "").strip())
    if match is None:
        raise TransientError("the server did not say which bytes it sent")
    return tuple(map(int, match.groups()))


def _total_size(response: BaseHTTPResponse) -> int:
    return _content_range(response)[2]


def _read_range(response: BaseHTTPResponse, offset: int, views: Sequence[memoryview]) -> None:
    first, last, _ = _content_range(response)
    length = sum(map(len, views))
    if first != offset or last + 1 - first < length:
        raise TransientError("the server sent other bytes than were asked for")
    if scatter(response.stream(CHUNK), views) < length:
        raise TransientError("the server sent fewer bytes than it promised")
