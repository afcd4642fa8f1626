"""Files on the Hugging Face Hub, pinned to the commit that their branch had when opened.

The settings and the layout of the Hub's own cache are those of `huggingface_hub`. We only ever
read that cache.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from urllib3.exceptions import HTTPError

from cache.disk import DiskCache
from cache.errors import (
    AccessDeniedError,
    CacheError,
    FileChangedError,
    FolderError,
    MissingDriverError,
    NetworkError,
    OfflineError,
    redact,
)
from cache.sources import PinnedSource, fingerprint
from cache.sources.client import Address, BadStatusError, NoRepositoryError, TransientError
from cache.sources.http import HttpSettings, HttpSource
from cache.sources.local import LocalSource
from cache.threads import ForkSafe, synchronized

try:
    from huggingface_hub import constants
except ImportError:
    raise MissingDriverError("Reading hf:// needs a driver: pip install huggingface_hub") from None

HUB_URL = re.compile(
    r"hf://(?:(?P<type>model|dataset|space)s/)?(?P<repo>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/?]+))?(?:/(?P<path>[^?]*))?"
)
COMMIT = re.compile(r"[0-9a-f]{40}")
CONTENT_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Revision(NamedTuple):
    """What the Hub says of a file. Its content keeps one hash across commits."""

    commit: str
    content_hash: str | None = None
    size: int | None = None


class HubSource(PinnedSource, ForkSafe):
    """Reads the file from the Hub's own cache if it is there, and otherwise over HTTP."""

    def __init__(
        self, url: str, settings: HttpSettings, options: Mapping[str, Any], disk: DiskCache | None
    ) -> None:
        self._type, self._repo, name, self._path = _parse(url)
        self._url, self._settings, self._options, self._disk = url, settings, options, disk
        self._endpoint = (options.get("endpoint") or constants.ENDPOINT).rstrip("/")
        self._prefix = "" if self._type == "model" else f"{self._type}s/"
        folder = f"{self._type}s--{self._repo}".replace("/", "--")
        self._hub_cache = Path(constants.HF_HUB_CACHE, folder)
        self._source: PinnedSource | None = None
        super().__init__()

        revision = self._resolve(name)
        self._commit = revision.commit
        if path := self._in_hub_cache(revision):
            self._source = LocalSource(str(path), settings.client.count_fetch)
            self.is_local = True
        if self._source or revision.size is None:
            revision = revision._replace(size=self._connect().size)
        size = revision.size or 0
        location = f"{self._endpoint}/{self._prefix}{self._repo}/{self._path}"
        if not self.is_local:
            self.disk_name = fingerprint(location, revision.content_hash or self._commit, size)
            self._remember(name, revision)
            self._remember(self._commit, revision)
        self.address = f"{self._snapshot}/{self._path}"
        self.pin(url, f"{location}@{self._commit}", self._commit, size, is_shared=True)

    def fill(self, offset: int, views: Sequence[memoryview]) -> int:
        source = self._connect()
        if source.size != self.size:
            raise FileChangedError.of(self._url)
        return source.fill(offset, views)

    def still_holds(self, offset: int, block: bytearray) -> bool:
        return self._source is None or self._source.still_holds(offset, block)

    def take_whole_copy(self) -> bool:
        return self._connect().take_whole_copy()

    def sibling(self, name: str) -> str:
        """It is at the same commit, so that the shards of a model belong together."""
        return f"{self._snapshot}/{self._path[: self._path.rfind('/') + 1]}{name}"

    def forget(self) -> None:
        if self._source:
            self._source.forget()

    def close(self) -> None:
        if self._source:
            self._source.close()

    @property
    def _snapshot(self) -> str:
        return f"hf://{self._prefix}{self._repo}@{self._commit}"

    @synchronized
    def _connect(self) -> PinnedSource:
        """The download starts only when some bytes are wanted that no tier holds."""
        if self._source is None:
            address = self._address(self._commit)
            self._source = HttpSource(address, self._settings, immutable_as=self._url)
        return self._source

    def _resolve(self, name: str) -> Revision:
        """Ask the Hub. A known commit needs no request, and offline the last answer serves."""
        if COMMIT.fullmatch(name) and (known := self._last_known(name)):
            return known
        try:
            return self._settings.client.retrying(self._url, lambda: self._ask(name))
        except NetworkError:
            if known := self._last_known(name):
                return known
            raise
        except (AccessDeniedError, NoRepositoryError):
            # As in `huggingface_hub`, a file that was downloaded whole needs no login any more.
            if known := self._downloaded(name):
                return known
            raise

    def _ask(self, name: str) -> Revision:
        try:
            return self._ask_with("HEAD", name)
        except (BadStatusError, TransientError, HTTPError) as error:
            if isinstance(error, TransientError) and error.retry_after:
                raise
        return self._ask_with("GET", name)

    def _ask_with(self, method: str, name: str) -> Revision:
        client, wanted = self._settings.client, {"Range": "bytes=0-0"} if method == "GET" else {}
        address = self._address(name)
        with client.request(method, address, self._url, wanted, "X-Repo-Commit") as reply:
            headers, is_whole = reply.response.headers, reply.response.status == 200
        # These names become parts of paths, so nothing else is let through.
        if not re.fullmatch(r"\w{1,64}", commit := headers.get("X-Repo-Commit", "")):
            raise NetworkError(
                f"The Hub did not say which commit holds {self._url}. Check HF_ENDPOINT."
            )
        etag = headers.get("X-Linked-Etag") or (headers.get("ETag", "") if is_whole else "")
        etag = etag.removeprefix("W/").strip('"')
        has_length = is_whole and "Content-Encoding" not in headers
        size = headers.get("X-Linked-Size", headers.get("Content-Length", "") if has_length else "")
        content_hash = etag if CONTENT_HASH.fullmatch(etag) else None
        revision = Revision(commit, content_hash, int(size) if size.isdecimal() else None)
        return revision if revision.size is not None else self._recall(commit) or revision

    def _address(self, revision: str) -> Address:
        if _is_set("HF_HUB_OFFLINE"):
            raise OfflineError(
                f"HF_HUB_OFFLINE is set, and what you asked for of {self._url} is not on this "
                "machine. Unset it and restart Python, or download the file first."
            )
        token = self._options.get("token")
        if token is True or (token is None and not _is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN")):
            from huggingface_hub import get_token

            token = get_token()
        where = f"{self._prefix}{self._repo}/resolve/{quote(revision, safe='')}/{quote(self._path)}"
        credentials = {"Authorization": f"Bearer {token}"} if token else {}
        return Address(f"{self._endpoint}/{where}", credentials)

    def _last_known(self, name: str) -> Revision | None:
        return self._downloaded(name) or self._recall(name)

    def _downloaded(self, name: str) -> Revision | None:
        """The revision according to the Hub's own cache, if that has the file."""
        reference = self._hub_cache / "refs" / name
        revision = Revision(reference.read_text("utf-8").strip() if reference.is_file() else name)
        return revision if self._in_hub_cache(revision) else None

    def _in_hub_cache(self, revision: Revision) -> Path | None:
        paths = [self._hub_cache / "snapshots" / revision.commit / self._path]
        if revision.content_hash:
            paths.append(self._hub_cache / "blobs" / revision.content_hash)
        for path in paths:
            if os.path.isfile(path) and revision.size in (None, path.stat().st_size):
                return path
        return None

    def _note_name(self, name: str) -> str:
        return fingerprint(self._endpoint, self._type, self._repo, name, self._path)

    def _remember(self, name: str, revision: Revision) -> None:
        if self._disk:
            self._disk.remember(self._note_name(name), json.dumps(revision))

    def _recall(self, name: str) -> Revision | None:
        note = self._disk.recall(self._note_name(name)) if self._disk else None
        return Revision(*json.loads(note)) if note else None


def _parse(url: str) -> tuple[str, str, str, str]:
    """The kind of repository, its name, the revision and the path."""
    parts = HUB_URL.fullmatch(url)
    revision = unquote(parts["revision"] or "main") if parts else ""
    if parts is None or ".." in re.split(r"[/\\]", f"{revision}/{parts['path']}"):
        raise CacheError(
            f"{redact(url)} should look like hf://owner/repository[@revision]/file, with no "
            "password or query. For a token, run `hf auth login`."
        )
    if not parts["path"] or url.endswith("/"):
        raise FolderError(f"{url} is a folder. A file is hf://owner/repository[@revision]/file.")
    return parts["type"] or "model", parts["repo"], revision.lstrip("/"), parts["path"].lstrip("/")


def _is_set(name: str) -> bool:
    """The library reads its settings once, when imported, but a notebook may set them later."""
    in_environment = os.environ.get(name, "").upper() in constants.ENV_VARS_TRUE_VALUES
    return in_environment or bool(getattr(constants, name))
