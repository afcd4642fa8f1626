"""The built site on the plainest of static hosts: below a path, and with few media types."""

import gzip
import importlib.util
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tests.conftest import require

BUILDER = Path(__file__).parents[2] / "docs" / "extensions" / "browser_site.py"
PREFIX = "/~teacher/course/"
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}


def built_site(folder):
    """The site that AUTODIFF_SITE names, which CI builds with the docs, or else a new one."""
    if "AUTODIFF_SITE" in os.environ:
        return Path(os.environ["AUTODIFF_SITE"])
    require(shutil.which("npm"), "needs npm")
    require(importlib.util.find_spec("jupyterlite_core"), "needs uv run --group docs")
    subprocess.run([sys.executable, BUILDER, folder], check=True)
    return folder


class Host(ThreadingHTTPServer):
    def __init__(self, site):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.site = site
        self.url = f"http://127.0.0.1:{self.server_port}{PREFIX}"
        self.sent = []
        self.withheld = set()

    def bytes_sent(self, compress=False):
        files = (path.read_bytes() for path in set(self.sent))
        return sum(len(gzip.compress(data, 6) if compress else data) for data in files)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.server.site / unquote(urlsplit(self.path).path).removeprefix(PREFIX)
        path = path / "index.html" if path.is_dir() else path
        is_served = self.path.startswith(PREFIX) and path.name not in self.server.withheld
        if not (is_served and path.is_file()):
            return self.send_error(404)
        self.server.sent.append(path)
        self.send_response(200)
        self.send_header("Content-Type", TYPES.get(path.suffix, "application/octet-stream"))
        self.send_header("Content-Length", str(path.stat().st_size))
        self.end_headers()
        self.wfile.write(path.read_bytes())

    def log_message(self, *arguments):
        pass


@contextmanager
def hosted(site):
    with Host(site) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        try:
            yield host
        finally:
            host.shutdown()
