"""Graphviz, run in a child process: in ours it could be neither interrupted nor timed out."""

import atexit
import base64
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from autodiff.core.errors import AutodiffError

TIME_LIMIT = 20.0
"""The seconds that one layout may take."""


class LayoutError(AutodiffError, RuntimeError):
    """Graphviz failed, or took too long."""


class _Worker:
    """Kept alive between pictures, since starting it costs more than most layouts."""

    def __init__(self) -> None:
        self.owner = os.getpid()
        self.complaints = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("layout_worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.complaints,
        )
        atexit.register(self.stop)

    @property
    def is_usable(self) -> bool:
        return self.owner == os.getpid() and self.process.poll() is None

    def render(self, source: str, file_format: str) -> bytes:
        replies: list[bytes] = []
        request = json.dumps([source, file_format]).encode() + b"\n"
        exchange = threading.Thread(target=self._exchange, args=(request, replies), daemon=True)
        exchange.start()
        exchange.join(TIME_LIMIT)
        if exchange.is_alive():
            raise LayoutError(
                f"Laying out this graph took more than {TIME_LIMIT:g} seconds. "
                "Give a smaller max_nodes, so that more of it is folded."
            )
        if not replies or not replies[0]:
            self.complaints.seek(0)
            said = self.complaints.read().decode(errors="replace")
            raise LayoutError(f"Graphviz could not lay out this graph: {said[-500:]}")
        return base64.b64decode(replies[0])

    def _exchange(self, request: bytes, replies: list[bytes]) -> None:
        assert self.process.stdin and self.process.stdout
        with suppress(OSError, ValueError):  # The child has gone, which `render` reports.
            self.process.stdin.write(request)
            self.process.stdin.flush()
            replies.append(self.process.stdout.readline())

    def stop(self) -> None:
        atexit.unregister(self.stop)
        if self.owner == os.getpid():
            self.process.kill()
            with suppress(OSError), self.complaints, self.process:
                pass  # Leaving closes the pipes and waits for the child.


_lock = threading.Lock()
_worker: _Worker | None = None


def render(source: str, file_format: str) -> bytes:
    """DOT source laid out by `dot`, in one of Graphviz's output formats."""
    global _worker
    with _lock:
        if _worker is None or not _worker.is_usable:
            _worker = _Worker()
        try:
            return _worker.render(source, file_format)
        except BaseException:
            _worker.stop()  # Its answer would be taken for that of the next request.
            raise
