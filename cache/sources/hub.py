"""Files on the Hugging Face Hub, pinned to the commit that their branch had when opened."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from cache.errors import AccessDeniedError, CacheError, MissingDriverError, NetworkError, redact
from cache.sources.client import Address
from cache.sources.http import HttpSettings, HttpSource

HUB_URL = re.compile(
    r"hf://(?P<prefix>(?P<type>model|dataset|space)s/)?(?P<repo>[\w.-]+/[\w.-]+)"
    r"(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?/(?P<path>[^?]+)"
)


class HubSource(HttpSource):
    def __init__(self, url: str, settings: HttpSettings, options: Mapping[str, Any]) -> None:
        try:
            from huggingface_hub import get_token, hf_hub_url
        except ImportError:
            raise MissingDriverError(
                "Reading hf:// needs a driver: pip install huggingface_hub"
            ) from None
        parts = HUB_URL.fullmatch(url)
        if parts is None:
            raise CacheError(
                f"{redact(url)} should look like hf://owner/repository[@revision]/file, with no "
                "password or query. For a token, run `hf auth login`."
            )
        token = options.get("token", True)
        token = get_token() if token is True else token
        credentials = {"Authorization": f"Bearer {token}"} if token else {}

        def address(revision: str) -> Address:
            where = {"repo_type": parts["type"], "endpoint": options.get("endpoint")}
            link = hf_hub_url(parts["repo"], parts["path"], revision=revision, **where)
            return Address(link, credentials)

        def find_commit() -> str:
            branch = address(unquote(parts["revision"] or "main"))
            with settings.client.request("HEAD", branch, url) as reply:
                for headers in reply.hops:
                    if "X-Repo-Commit" in headers:
                        return headers["X-Repo-Commit"]
            raise NetworkError(f"The Hub did not say which commit holds {url}. Check HF_ENDPOINT.")

        try:
            commit = settings.client.retrying(url, find_commit)
        except AccessDeniedError:
            raise AccessDeniedError(
                f"The Hub refused access to {url}. Check the repository's name; if it is private "
                "or gated, log in with `hf auth login`."
            ) from None
        folder = parts["path"][: parts["path"].rfind("/") + 1]
        self._folder = f"hf://{parts['prefix'] or ''}{parts['repo']}@{commit}/{folder}"
        super().__init__(address(commit), settings, identity=(url, commit))

    def sibling(self, name: str) -> str:
        """At the same commit, so that the shards of a model belong together."""
        return self._folder + name
