"""Files on a web server.

Ranges from several requests fit together only if the server can show that the file has not
changed between them. Where it cannot, or ignores ranges, one response brings the whole file.
"""

import email.utils
import gzip
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError
from xxhash import xxh3_64_hexdigest

from cache.errors import (
    AccessDeniedError,
    CacheError,
    FileChangedError,
    NetworkError,
    NotFoundError,
    redact,
)
from cache.sources import FileKey, PinnedSource, fingerprint
from cache.sources.client import Address, BadStatusError, HttpClient, TransientError
from cache.sources.local import Descriptor, temporary_copy
from cache.spans import scatter
from cache.threads import ForkSafe, synchronized

CHUNK = 256 * 1024
COMPARED_BYTES = 32 * 1024
SETTLED_SECONDS = 2
"""Dates count whole seconds, so a younger one could also be that of the next version."""

_SIGNING_FIELD = re.compile(
    r"x-(amz|goog)-(algorithm|credential|date|expires|security-token|signature|signedheaders)=",
    re.IGNORECASE,
)


class HttpSettings(NamedTuple):
    client: HttpClient
    first_request: int
    """How many bytes to ask for when opening."""
    max_download: int
    may_be_cached: Callable[[FileKey], bool]


class HttpSource(PinnedSource, ForkSafe):
    """`immutable_as` is the label of an address whose content is known never to change."""

    def __init__(
        self,
        address: Address,
        settings: HttpSettings,
        checks_own_length: bool = False,
        immutable_as: str | None = None,
    ) -> None:
        self.address = address.url
        self._original = self._resolved = address
        self._settings = settings
        self._client = settings.client
        self._label = immutable_as or redact(address.url)
        self._is_immutable = immutable_as is not None
        self._checks_own_length = checks_own_length
        self._copy: Descriptor | None = None
        self._is_copy_new = False
        super().__init__()
        self._client.retrying(self._label, self._open)

    def fill(self, offset: int, views: Sequence[memoryview]) -> int:
        end = offset + sum(map(len, views))
        pieces = [self._first_bytes[offset:end]]
        position = offset + len(pieces[0])
        # A server may send less than was asked for, and then we ask for the rest.
        while position < end and not self._why_whole:
            pieces.append(self._fetch(position, end))
            position += len(pieces[-1])
        if position == end:
            return scatter(pieces, views)
        return self._whole_copy().fill(offset, views)

    def take_whole_copy(self) -> bool:
        is_new, self._is_copy_new = self._is_copy_new, False
        return is_new

    def sibling(self, name: str) -> str:
        """It keeps the query, which may be a signature for the whole folder."""
        query = urlsplit(self.address).query
        return urljoin(self.address, quote(name)) + (f"?{query}" if query else "")

    def forget(self) -> None:
        if self._etag or self._is_immutable:  # Otherwise these bytes are what defines the version.
            self._first_bytes, self._copy = b"", None

    def close(self) -> None:
        self._copy = None

    def _open(self) -> None:
        """One ranged GET yields the size, the version and usually a checkpoint's whole header."""
        self._first_bytes = b""
        self._why_whole: str | None = None
        length = self._settings.first_request
        with self._client.request("GET", self._original, self._label, _range(0, length)) as reply:
            response, self._resolved = reply.response, reply.address
            self._validators = _validators(response.headers)
            if response.status == 416:
                return self._pin(0)
            if response.status == 200:
                return self._open_whole(response, "ignores range requests")
            size = None
            if not _encoding(response.headers):
                self._first_bytes, size = _read_range(response, 0, length)

        needs_validator = not (self._etag or self._is_immutable or size == len(self._first_bytes))
        if not _encoding(response.headers) and (size is None or needs_validator):
            size = self._complete_by_head(size)
        if size is None:
            with self._client.request("GET", self._original, self._label) as reply:
                self._first_bytes, self._validators = b"", _validators(reply.response.headers)
                return self._open_whole(reply.response, "compresses it or does not give its size")
        if not (self._etag or "Last-Modified" in self._validators or self._is_immutable):
            self._why_whole = "gives no ETag or date that tells its versions apart"
        return self._pin(size)

    def _complete_by_head(self, size: int | None) -> int | None:
        """Some servers give the ETag or the size only in answer to HEAD."""
        had_etag, headers = self._etag is not None, self._head()
        if "ETag" in headers:
            self._validators.setdefault("ETag", headers["ETag"])
        if self._etag and not had_etag:
            # An ETag that came later cannot vouch for bytes that came earlier.
            self._first_bytes = b""
            return _content_length(headers) or size
        return _content_length(headers) if size is None else size

    def _open_whole(self, response: BaseHTTPResponse, reason: str) -> None:
        self._why_whole = reason
        if (size := _content_length(response.headers)) is not None:
            self._pin(size)
            if self._settings.may_be_cached(self.key):
                return
        self._copy, size = self._save(response, size)
        self._is_copy_new = True
        self._pin(size)

    @property
    def _etag(self) -> str | None:
        """A weak ETag promises the same meaning, not the same bytes, so it pins nothing."""
        etag = self._validators.get("ETag")
        return None if etag is None or etag.startswith("W/") else etag

    def _pin(self, size: int) -> None:
        # An ETag means something only for the resource that gave it. Many servers make it from
        # the size and a date in whole seconds, so the first bytes are a useful second check.
        start = xxh3_64_hexdigest(self._first_bytes[:COMPARED_BYTES])
        evidence = (redact(self._resolved.url), self._etag or self._validators, start)
        location = _without_credentials(self.address)
        self.disk_name = fingerprint(location, evidence, size) if self._etag else None
        self.pin(self._label, location, evidence, size, is_shared=self._etag is not None)

    def _fetch(self, start: int, stop: int) -> bytes:
        def attempt() -> bytes:
            resolved = self._resolved
            if resolved.url != self.address:
                # The signed link that we were redirected to may expire. Then we ask for another.
                with suppress(AccessDeniedError, NotFoundError, BadStatusError):
                    return self._fetch_from(resolved, start, stop)
            return self._fetch_from(self._original, start, stop)

        return self._client.retrying(self._label, attempt)

    def _fetch_from(self, address: Address, start: int, stop: int) -> bytes:
        headers = _range(start, stop) | ({"If-Match": self._etag} if self._etag else {})
        with self._client.request("GET", address, self._label, headers) as reply:
            response = reply.response
            if response.status in (412, 416):
                raise FileChangedError.of(self._label)
            if response.status == 200 or _encoding(response.headers):
                self._why_whole = "ignores range requests"
                return b""
            data, size = _read_range(response, start, stop)
            self._resolved = reply.address
        self._check_version(response.headers, size)
        return data

    @synchronized
    def _whole_copy(self) -> Descriptor:
        return self._copy or self._client.retrying(self._label, self._download)

    def _download(self) -> Descriptor:
        with self._client.request("GET", self._original, self._label) as reply:
            copy, size = self._save(reply.response, self.size)
        self._check_version(reply.response.headers, size)
        start = bytearray(len(self._first_bytes))
        copy.fill(0, [memoryview(start)])
        if start != self._first_bytes:
            raise FileChangedError.of(self._label)
        self._copy, self._is_copy_new = copy, True
        return copy

    def _save(self, response: BaseHTTPResponse, size: int | None) -> tuple[Descriptor, int]:
        """Copy a whole body to a temporary file, and make sure that none of it is missing."""
        if response.status != 200:
            raise BadStatusError.of(self._label, response.status)
        why = f"The server of {self._label} {self._why_whole}"
        chunks = _decoded(response, self._label)
        limit, announced = self._settings.max_download, response.length_remaining
        copy, length = temporary_copy(chunks, announced or 0, limit, why)
        is_chunked = "chunked" in response.headers.get("Transfer-Encoding", "").lower()
        if announced is not None or is_chunked or "gzip" in _encoding(response.headers):
            return copy, length
        # This body ends where the connection closes, and a broken connection looks the same.
        if size is None:
            size = _content_length(self._head())
        if size is None and not self._checks_own_length:
            raise NetworkError(
                f"The server of {self._label} does not say how long the file is, so a download "
                "that was cut short would look complete. Download it yourself, and open the copy."
            )
        if size is not None and length < size:
            raise TransientError("the connection broke before the whole answer arrived")
        return copy, length

    def _head(self) -> Mapping[str, str]:
        """Nothing if HEAD fails, since many servers and signed links allow only GET."""
        with (
            suppress(CacheError, TransientError, HTTPError),
            self._client.request("HEAD", self._original, self._label) as reply,
        ):
            return reply.response.headers if reply.response.status == 200 else {}
        return {}

    def _check_version(self, headers: Mapping[str, str], size: int | None) -> None:
        """Compare the validators with those of the first answer, asking by HEAD if need be."""
        names = ["ETag"] if self._etag else list(self._validators)
        if not self._is_immutable and any(name not in headers for name in names):
            headers = self._head()
            if any(name not in headers for name in names):
                raise TransientError("the server did not say which version it sent")
        differs = any(headers.get(name) not in (None, self._validators[name]) for name in names)
        if size not in (None, self.size) or (differs and not self._is_immutable):
            raise FileChangedError.of(self._label)


def _range(start: int, stop: int) -> dict[str, str]:
    return {"Range": f"bytes={start}-{stop - 1}"}


def _validators(headers: Mapping[str, str]) -> dict[str, str]:
    """The ETag, and the date of the last change if it is old enough to tell versions apart."""
    found = {"ETag": headers["ETag"]} if "ETag" in headers else {}
    with suppress(KeyError, ValueError, TypeError, OverflowError):
        parse = email.utils.parsedate_to_datetime
        age = parse(headers["Date"]) - parse(headers["Last-Modified"])
        if age.total_seconds() >= SETTLED_SECONDS:
            found["Last-Modified"] = headers["Last-Modified"]
    return found


def _without_credentials(url: str) -> str:
    """The query may choose the file, so it stays. A newly signed link is still the same file."""
    fields = urlsplit(url).query.split("&")
    return f"{redact(url)}?{'&'.join(each for each in fields if not _SIGNING_FIELD.match(each))}"


def _encoding(headers: Mapping[str, str]) -> list[str]:
    names = headers.get("Content-Encoding", "").lower().replace("x-gzip", "gzip").split(",")
    return [name for name in map(str.strip, names) if name not in ("", "identity")]


def _content_length(headers: Mapping[str, str]) -> int | None:
    """The size of the file, if these headers of a whole answer give it."""
    length = headers.get("Content-Length", "").strip()
    is_plain = not _encoding(headers) and "Transfer-Encoding" not in headers
    return int(length) if is_plain and re.fullmatch("[0-9]{1,19}", length) else None


def _decoded(response: BaseHTTPResponse, label: str) -> Iterator[bytes]:
    encoding = _encoding(response.headers)
    if encoding == ["gzip"]:  # Unlike urllib3, the gzip module notices a missing end.
        response.decode_content = False
        try:
            with gzip.open(response) as unpacked:
                yield from iter(lambda: unpacked.read(CHUNK), b"")
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise TransientError("the compressed answer is cut short or damaged") from None
    elif len(encoding) <= 1 and set(encoding) <= set(response.CONTENT_DECODERS):
        yield from iter(lambda: response.read(CHUNK), b"")
    else:
        raise NetworkError(
            f"The server of {label} sends it in the encoding {', '.join(encoding)!r}, which we "
            "did not ask for and cannot decode. Download it with a browser, and open the copy."
        )


def _read_range(response: BaseHTTPResponse, start: int, stop: int) -> tuple[bytes, int | None]:
    """At least one byte from `start`, and the size of the file if the server knows it."""
    pattern = r"bytes ([0-9]{1,19})-([0-9]{1,19})/(?:([0-9]{1,19})|\*)"
    match = re.fullmatch(pattern, response.headers.get("Content-Range", "").strip())
    if match is None:
        raise TransientError("the server did not say which bytes it sent")
    first, last, size = int(match[1]), int(match[2]), int(match[3]) if match[3] else None
    if first != start or last < first or (size is not None and last >= size):
        raise TransientError("the server sent other bytes than were asked for")
    length = min(stop, last + 1) - start
    data = response.read(length)
    if len(data) < length:
        raise TransientError("the server sent fewer bytes than it promised")
    return data, size
