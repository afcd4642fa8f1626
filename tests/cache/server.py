"""A loopback web server that serves ranges, and misbehaves on request."""

import gzip
import re
import socket
import threading
import time
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
from xxhash import xxh3_64_hexdigest


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def unused_url():
    """An address on a port that we have just held and released."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    sent: int = 0


class Server(ThreadingHTTPServer):
    """`faults` are spent one per GET: a status, (status, headers), "cut", "short", "shifted",
    "drop", or a function to call first. `etag` is "strong", "weak", "head" or None.
    `head_fault` answers every HEAD, and `headers` are added to every file."""

    request_queue_size = 256

    def __init__(self, latency=0.0, bytes_per_second=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.latency = latency
        self.bytes_per_second = bytes_per_second
        self.files = {}
        self.redirects = {}
        self.faults = deque()
        self.requests = []
        self.connections = 0
        self.etag = "strong"
        self.honours_range = self.honours_if_match = True
        self.compresses = False
        self.gives_length = self.head_gives_length = self.gives_total = True
        self.head_fault = None
        self.longest_range = 2**62
        self.headers = {}
        self._link_lock = threading.Lock()
        self._link_free_at = 0.0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def put(self, name, data):
        self.files[f"/{name}"] = (data, f'"{xxh3_64_hexdigest(data)}"')
        return f"{self.url}/{name}"

    @property
    def bytes_sent(self):
        return sum(request.sent for request in self.requests)

    @property
    def gets(self):
        return [request for request in self.requests if request.method == "GET"]

    def use_link(self, count):
        """All connections share one link of limited speed."""
        if self.bytes_per_second:
            with self._link_lock:
                start = max(self._link_free_at, time.monotonic() - 0.002)
                self._link_free_at = done = start + count / self.bytes_per_second
            time.sleep(max(done - time.monotonic(), 0))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        server = self.server
        self.record = Request(self.command, self.path, dict(self.headers))
        server.requests.append(self.record)
        time.sleep(server.latency)
        fault = self.next_fault()
        path = unquote(urlsplit(self.path).path)
        if fault == "drop":
            self.close_connection = True
        elif isinstance(fault, int):
            self.answer(fault)
        elif isinstance(fault, tuple):
            self.answer(*fault)
        elif path in server.redirects:
            self.answer(302, server.redirects[path])
        elif path not in server.files:
            self.answer(404)
        else:
            self.serve(*server.files[path], fault)

    def next_fault(self):
        try:
            fault = (
                self.server.faults.popleft() if self.command == "GET" else self.server.head_fault
            )
        except IndexError:
            return None
        if callable(fault):
            fault()
            return None
        return fault

    def serve(self, data, etag, fault):
        server = self.server
        headers = {"Accept-Ranges": "bytes", **server.headers}
        if server.etag == "strong" or (server.etag == "head" and self.command == "HEAD"):
            headers["ETag"] = etag
        elif server.etag == "weak":
            headers["ETag"] = f"W/{etag}"
        if server.honours_if_match and self.headers.get("If-Match", etag) != etag:
            return self.answer(412)
        if server.compresses:
            data = gzip.compress(data, mtime=0)
            headers["Content-Encoding"] = "gzip"
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not wanted or not server.honours_range:
            return self.answer(200, headers, data, fault)
        first, stop = int(wanted[1]), min(int(wanted[2] or len(data)) + 1, len(data))
        if first >= len(data):
            return self.answer(416, {"Content-Range": f"bytes */{len(data)}"})
        stop = min(stop, first + server.longest_range)
        if fault == "short":
            stop = first + (stop - first) // 2
        if fault == "shifted":
            first, stop = 0, stop - first
        headers["Content-Range"] = (
            f"bytes {first}-{stop - 1}/{len(data) if server.gives_total else '*'}"
        )
        return self.answer(206, headers, memoryview(data)[first:stop], fault)

    def answer(self, status, headers=None, body=b"", fault=None):
        self.send_response(status)
        framing = {"Content-Length": len(body)}
        if not self.server.gives_length and not (
            self.command == "HEAD" and self.server.head_gives_length
        ):
            framing = {"Connection": "close"}
        for name, value in {**(headers or {}), **framing}.items():
            self.send_header(name, value)
        self.end_headers()
        if fault == "cut":
            body, self.close_connection = body[: len(body) // 2], True
        for start in range(0, len(body) if self.command == "GET" else 0, 2**18):
            chunk = body[start : start + 2**18]
            self.server.use_link(len(chunk))
            self.record.sent += len(chunk)
            self.wfile.write(chunk)
