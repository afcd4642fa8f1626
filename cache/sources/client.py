"""HTTP requests: connections, proxies, redirects, retries, and errors that leak no secret."""

import base64
import email.utils
import functools
import logging
import os
import queue
import random
import re
import ssl
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import unquote, urljoin

import urllib3
from urllib3 import exceptions
from urllib3.util import Url, parse_url
from urllib3.util.ssl_match_hostname import CertificateError

from cache.errors import AccessDeniedError, CacheError, NetworkError, NotFoundError
from cache.sources import CountFetch
from cache.threads import ForkSafe

T = TypeVar("T")

MAX_REDIRECTS = 10
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 60.0
LONGEST_RATE_LIMIT = 301.0
"""The Hub counts requests in windows of five minutes."""
ANNOUNCED_PAUSE = 5.0
REDIRECTS = {301, 302, 303, 307, 308}
TRANSIENT = {408, 429, 500, 502, 503, 504}
EXPECTED = {200, 206, 412, 416}


class NoRepositoryError(NotFoundError):
    """The repository is absent, or private: the Hub does not say which."""


# These are the values of X-Error-Code, with which the Hugging Face Hub explains a refusal.
_HUB_ERRORS: dict[str, tuple[type[CacheError], str]] = {
    "EntryNotFound": (NotFoundError, "the repository has no such file. Check its name"),
    "RevisionNotFound": (
        NotFoundError,
        "the repository has no such revision. Check the branch, tag or commit",
    ),
    "RepoNotFound": (
        NoRepositoryError,
        "there is no such repository. Check its name; if it is private, run `hf auth login`",
    ),
    "GatedRepo": (
        AccessDeniedError,
        "the repository is gated. Accept its terms on its web page, and run `hf auth login`",
    ),
}


class TransientError(Exception):
    """A failure that a retry may cure. `max_wait` is the longest wait worth making."""

    def __init__(
        self, reason: str, retry_after: float = 0.0, max_wait: float = LONGEST_PAUSE
    ) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
        self.max_wait = max_wait


class BadStatusError(NetworkError):
    """The server answered in a way that another attempt would not change."""

    @classmethod
    def of(cls, label: str, status: int | str) -> "BadStatusError":
        return cls(f"Could not read {label}: the server answered {status}. Check the address.")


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


class _IdleConnections(list[Any]):
    """A stack with no lock, for urllib3. Ctrl-C can leave its usual queue locked for ever."""

    def __init__(self, maxsize: int) -> None:
        self.maxsize = maxsize

    def get(self, block: bool = False, timeout: float | None = None) -> Any:
        try:
            return self.pop()
        except IndexError:
            raise queue.Empty from None

    def put(self, connection: Any, block: bool = False) -> None:
        if connection is not None and len(self) >= self.maxsize:
            connection.close()
        elif connection is not None:
            self.append(connection)

    qsize = list.__len__


class _HttpPool(urllib3.HTTPConnectionPool):
    QueueCls: Any = _IdleConnections


class _HttpsPool(urllib3.HTTPSConnectionPool):
    QueueCls: Any = _IdleConnections


class HttpClient(ForkSafe):
    def __init__(
        self, timeout: float, retries: int, connections: int, count_fetch: CountFetch
    ) -> None:
        self.count_fetch = count_fetch
        self._timeout = timeout
        self._retries = retries
        self._connections = connections
        self._announced_until = 0.0
        super().__init__()

    def _reset(self) -> None:
        self._routes: dict[tuple[object, ...], urllib3.HTTPConnectionPool] = {}

    def retrying(self, label: str, attempt: Callable[[], T]) -> T:
        """Call `attempt` until it works or the retries are spent."""
        attempts = 0
        while True:
            attempts += 1
            try:
                return attempt()
            except TransientError as error:
                failure = error
            except exceptions.HTTPError as error:
                failure = TransientError(_describe(error))
                if problem := _certificate_problem(error):
                    break
            # Errors are raised out here, since urllib3's own quote the URL with its query.
            if failure.retry_after > failure.max_wait:
                raise NetworkError(
                    f"Could not read {label}: {failure} and asks us to wait "
                    f"{failure.retry_after:.0f} s. Try again then."
                )
            if attempts > self._retries:
                raise NetworkError(
                    f"Could not read {label} in {attempts} attempt(s): {failure}. "
                    "Check the address and your connection, and try again."
                )
            self._announce(label, failure)
            backoff = FIRST_PAUSE * 2 ** (attempts - 1) * random.uniform(0.5, 1.0)
            time.sleep(max(failure.retry_after, min(backoff, LONGEST_PAUSE)))
        raise NetworkError(
            f"The certificate of the server of {label} is not trusted: {problem}. If your network "
            "has its own certificate authority, set REQUESTS_CA_BUNDLE to that authority's file."
        )

    def _announce(self, label: str, failure: TransientError) -> None:
        """A long silence would look like a hang. Threads that wait together report it once."""
        if failure.retry_after >= ANNOUNCED_PAUSE and time.monotonic() >= self._announced_until:
            self._announced_until = time.monotonic() + failure.retry_after
            message = "Waiting %.0f s to read %s: %s."
            logging.getLogger("cache").warning(message, failure.retry_after, label, str(failure))

    @contextmanager
    def request(
        self,
        method: str,
        address: Address,
        label: str,
        headers: Mapping[str, str] | None = None,
        stop_at_header: str | None = None,
    ) -> Iterator[Reply]:
        """Follow redirects to a response, whose body is still to be read."""
        for _ in range(MAX_REDIRECTS + 1):
            url = _parse(address.url, label)
            credentials = _sendable(address.credentials)
            response = self._send(method, url, {**credentials, **(headers or {})})
            try:
                is_redirect = response.status in REDIRECTS and "Location" in response.headers
                if not is_redirect:
                    _check_status(response, label)
                if not is_redirect or (stop_at_header and stop_at_header in response.headers):
                    yield Reply(response, address)
                    return
            except KeyboardInterrupt:
                response.close()  # It may have been stopped in the middle of a read.
                raise
            finally:
                _release(response)
                if method == "GET" and response.status in (200, 206):
                    self.count_fetch(response.tell())
            try:
                target = urljoin(address.url, response.headers["Location"])
            except ValueError:
                target = ""  # It is refused on the next line.
            same_server = _origin(_parse(target, label)) == _origin(url)
            address = Address(target, address.credentials if same_server else {})
        raise NetworkError(f"{label} redirects more than {MAX_REDIRECTS} times. Check the address.")

    def _send(self, method: str, url: Url, headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
        headers["Accept-Encoding"] = "identity"
        if url.auth:
            headers["Authorization"] = _basic(url.auth)
        pool = self._route(url)
        # A proxy that forwards plain HTTP needs the whole address.
        is_forwarded = pool.proxy is not None and url.scheme == "http"
        return pool.urlopen(
            method,
            url._replace(auth=None, fragment=None).url if is_forwarded else url.request_uri,
            assert_same_host=False,
            headers=headers,
            timeout=self._timeout,
            retries=False,
            redirect=False,
            preload_content=False,
        )

    def _route(self, url: Url) -> urllib3.HTTPConnectionPool:
        """The connections to a server, through the proxy that the environment names for it."""
        origin = _origin(url)
        if origin not in self._routes:
            # Without a shared context, each connection would load the certificates again.
            context = _trust() if url.scheme == "https" else None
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
            manager.pool_classes_by_scheme = {"http": _HttpPool, "https": _HttpsPool}
            pool = manager.connection_from_host(url.host, url.port, url.scheme)
            self._routes.setdefault(origin, pool)
        return self._routes[origin]


def _trust() -> ssl.SSLContext:
    """The system's certificate authorities, and those that the environment adds."""
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        context = ssl.create_default_context()  # truststore would reload them for each connection.
    else:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    name = "REQUESTS_CA_BUNDLE" if os.environ.get("REQUESTS_CA_BUNDLE") else "CURL_CA_BUNDLE"
    if bundle := os.environ.get(name):
        try:
            context.load_verify_locations(*((None, bundle) if os.path.isdir(bundle) else (bundle,)))
        except OSError:
            raise CacheError(
                f"{name} names {bundle}, which holds no certificates. Correct it, or unset it."
            ) from None
    return context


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
    return "Basic " + base64.b64encode(unquote(user_and_password).encode()).decode()


def _release(response: urllib3.BaseHTTPResponse) -> None:
    """Keep the connection, unless that means downloading a body that nobody wants."""
    if response.length_remaining is not None and response.length_remaining <= 4096:
        response.drain_conn()
    else:
        response.close()
    response.release_conn()


def _check_status(response: urllib3.BaseHTTPResponse, label: str) -> None:
    status, headers = response.status, response.headers
    if status in EXPECTED:
        return
    spent_quota = re.search(r"\br\s*=\s*0\s*;\s*t\s*=\s*([0-9]+)", headers.get("RateLimit", ""))
    if status == 429 and spent_quota:
        # The time is rounded down, so one more second makes sure that the window has passed.
        pause = float(spent_quota[1]) + 1
        raise TransientError("the server's rate limit is reached", pause, LONGEST_RATE_LIMIT)
    code = headers.get("X-Error-Code", "")
    if code in _HUB_ERRORS:
        kind, explanation = _HUB_ERRORS[code]
        raise kind(f"Could not read {label} ({code}): {explanation}.")
    said = ": ".join(filter(None, [code, headers.get("X-Error-Message")]))
    answer = f"{status}, {said[:300]!a}" if said else str(status)
    if status in TRANSIENT:
        pause = _seconds(headers.get("Retry-After", "0"))
        raise TransientError(f"the server answered {answer}", pause)
    if status in (401, 403, 407):
        advice = "Check your credentials; a signed link may have expired."
        if label.startswith("hf://"):  # The Hub also answers 401 for a repository that is absent.
            advice = "Check the repository's name; if it is private, run `hf auth login`."
        raise AccessDeniedError(f"Access to {label} was refused ({answer}). {advice}")
    if status in (404, 410):
        raise NotFoundError(f"There is no file at {label} ({answer}). Check the address.")
    raise BadStatusError.of(label, answer)


def _seconds(retry_after: str) -> float:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    date = email.utils.parsedate_tz(retry_after)
    return email.utils.mktime_tz(date) - time.time() if date else 0.0


def _certificate_problem(error: BaseException) -> str | None:
    """urllib3 wraps the error of the ssl module, twice if a proxy is in between."""
    if isinstance(error, ssl.SSLCertVerificationError | CertificateError):
        return str(getattr(error, "verify_message", error))
    causes = [each for each in error.args if isinstance(each, BaseException)]
    return next(filter(None, map(_certificate_problem, causes)), None)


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
