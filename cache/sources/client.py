"""HTTP requests: connections, proxies, redirects, retries, and errors that leak no secret."""

import email.utils
import functools
import random
import ssl
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import unquote, urljoin

import urllib3
from urllib3 import exceptions
from urllib3.util import Url, parse_url

from cache.errors import AccessDeniedError, CacheError, NetworkError, NotFoundError
from cache.forking import reset_after_fork

T = TypeVar("T")

MAX_REDIRECTS = 10
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 60.0
REDIRECTS = {301, 302, 303, 307, 308}
TRANSIENT = {408, 429, 500, 502, 503, 504}


class TransientError(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, reason: str, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


@dataclass(frozen=True, repr=False)
class Address:
    """A URL, and the headers that only its own server may see."""

    url: str
    credentials: Mapping[str, str]


@dataclass(repr=False)
class Reply:
    response: urllib3.BaseHTTPResponse
    address: Address
    """Where the redirects ended."""
    hops: list[Mapping[str, str]]
    """The headers of every response on the way, the last included."""


class HttpClient:
    def __init__(self, timeout: float, retries: int, connections: int) -> None:
        self._timeout = timeout
        self._retries = retries
        self._connections = connections
        reset_after_fork(self)

    def _reset(self) -> None:
        self._routes: dict[tuple[object, ...], urllib3.PoolManager] = {}

    def retrying(self, label: str, attempt: Callable[[], T]) -> T:
        """Call `attempt` until it works or the retries are spent."""
        attempts = 0
        while True:
            attempts += 1
            try:
                return attempt()
            except TransientError as error:
                reason, asked = str(error), error.retry_after
            except exceptions.HTTPError as error:
                reason, asked = _describe(error), 0.0
            # Raised out here, since urllib3's own errors quote the URL with its query.
            if asked > LONGEST_PAUSE:
                raise NetworkError(
                    f"Could not read {label}: {reason} and asks us to wait {asked:.0f} s. "
                    "Try again then."
                )
            if attempts > self._retries:
                raise NetworkError(
                    f"Could not read {label} in {attempts} attempt(s): {reason}. "
                    "Check the address and your connection, and try again."
                )
            backoff = FIRST_PAUSE * 2 ** (attempts - 1) * random.uniform(0.5, 1.0)
            time.sleep(max(asked, min(backoff, LONGEST_PAUSE)))

    @contextmanager
    def request(
        self, method: str, address: Address, label: str, headers: Mapping[str, str] | None = None
    ) -> Iterator[Reply]:
        """Follow redirects to a response, whose body is still to be read."""
        hops: list[Mapping[str, str]] = []
        for _ in range(MAX_REDIRECTS + 1):
            url = _parse(address.url, label)
            credentials = _sendable(address.credentials)
            response = self._send(method, url, {**credentials, **(headers or {})})
            try:
                hops.append(response.headers)
                if response.status not in REDIRECTS or "Location" not in response.headers:
                    _check_status(response, label)
                    yield Reply(response, address, hops)
                    return
            finally:
                _release(response)
            try:
                target = urljoin(address.url, response.headers["Location"])
            except ValueError:
                target = ""  # Refused below.
            same_server = _origin(_parse(target, label)) == _origin(url)
            address = Address(target, address.credentials if same_server else {})
        raise NetworkError(f"{label} redirects more than {MAX_REDIRECTS} times. Check the address.")

    def _send(self, method: str, url: Url, headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
        headers["Accept-Encoding"] = "identity"
        if url.auth:
            headers["Authorization"] = _basic(url.auth)
        return self._route(url).urlopen(
            method,
            url._replace(auth=None, fragment=None).url,
            headers=headers,
            timeout=self._timeout,
            retries=False,
            redirect=False,
            preload_content=False,
        )

    def _route(self, url: Url) -> urllib3.PoolManager:
        """The connections to a server, through the proxy that the environment names for it."""
        origin = _origin(url)
        if origin not in self._routes:
            # Without a shared context, each connection would load the certificates again.
            context = ssl.create_default_context() if url.scheme == "https" else None
            proxies = urllib.request.getproxies()
            proxy = proxies.get(url.scheme or "") or proxies.get("all")
            if not proxy or urllib.request.proxy_bypass(url.netloc or ""):
                manager = urllib3.PoolManager(maxsize=self._connections, ssl_context=context)
            else:
                via = _parse(proxy if "://" in proxy else f"http://{proxy}", "The proxy setting")
                manager = urllib3.ProxyManager(
                    via._replace(auth=None).url,
                    proxy_headers={"Proxy-Authorization": _basic(via.auth)} if via.auth else None,
                    maxsize=self._connections,
                    ssl_context=context,
                )
            self._routes.setdefault(origin, manager)
        return self._routes[origin]


@functools.lru_cache(maxsize=64)  # A scattered read sends the same URL many times.
def _parse(text: str, label: str) -> Url:
    try:
        url = parse_url(text)
    except exceptions.LocationParseError:
        url = Url()
    if url.scheme not in ("http", "https") or not url.host:
        raise CacheError(f"{label} does not lead to a valid http or https address.")
    return url


def _sendable(headers: Mapping[str, str]) -> dict[str, str]:
    """A token read from a file ends in a newline, and Python's own complaint would quote it."""
    stripped = {name: value.strip() for name, value in headers.items()}
    for name, value in stripped.items():
        if not (value.isascii() and value.isprintable()):
            raise CacheError(f"The header {name} is not one line of ASCII. Copy its value again.")
    return stripped


def _origin(url: Url) -> tuple[object, ...]:
    return (url.scheme, url.host, url.port)


def _basic(user_and_password: str) -> str:
    headers = urllib3.make_headers(
        basic_auth=unquote(user_and_password), basic_auth_encoding="utf-8"
    )
    return headers["authorization"]


def _release(response: urllib3.BaseHTTPResponse) -> None:
    """Keep the connection, unless that means downloading a body that nobody wants."""
    if response.length_remaining is not None and response.length_remaining <= 4096:
        response.drain_conn()
    else:
        response.close()
    response.release_conn()


def _check_status(response: urllib3.BaseHTTPResponse, label: str) -> None:
    status = response.status
    if status in TRANSIENT:
        pause = _seconds(response.headers.get("Retry-After", "0"))
        raise TransientError(f"the server answered {status}", pause)
    if status in (401, 403, 407):
        raise AccessDeniedError(
            f"Access to {label} was refused ({status}). Check your credentials; a signed link "
            "may have expired."
        )
    if status in (404, 410):
        raise NotFoundError(f"There is no file at {label} ({status}). Check the address.")


def _seconds(retry_after: str) -> float:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    date = email.utils.parsedate_tz(retry_after)
    return email.utils.mktime_tz(date) - time.time() if date else 0.0


def _describe(error: exceptions.HTTPError) -> str:
    reasons = [
        (exceptions.ProxyError, "the proxy could not be used"),
        (exceptions.NameResolutionError, "the host name was not found"),
        (exceptions.NewConnectionError, "no connection could be made"),
        (exceptions.TimeoutError, "the server timed out"),
        (exceptions.SSLError, f"the secure connection failed ({error})"),
    ]
    default = "the connection broke before the whole answer arrived"
    return next((reason for kind, reason in reasons if isinstance(error, kind)), default)
