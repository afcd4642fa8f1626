"""Lay out a graph with whichever Graphviz there is: pygraphviz, the system's, or viz.js.

It runs in a child process, since in ours it could be neither interrupted nor timed out.
A browser has no processes, so there the page that loads Python also provides viz.js.
"""

import atexit
import base64
import importlib
import importlib.util
import json
import os
import shutil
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
    """Graphviz is missing, failed, or took too long."""


def render(source: str, file_format: str) -> bytes:
    """DOT source laid out by `dot`, in one of Graphviz's output formats."""
    if sys.platform == "emscripten":
        return _render_with_viz_js(source, file_format)
    if importlib.util.find_spec("pygraphviz"):
        return _render_with_pygraphviz(source, file_format)
    return _render_with_dot_command(source, file_format)


def _too_slow() -> LayoutError:
    return LayoutError(
        f"Laying out this graph took more than {TIME_LIMIT:g} seconds. "
        "Give a smaller max_nodes, so that more of it is folded."
    )


def _failed(complaints: bytes) -> LayoutError:
    message = complaints.decode(errors="replace")[-500:]
    return LayoutError(f"Graphviz could not lay out this graph: {message}")


def _render_with_viz_js(source: str, file_format: str) -> bytes:
    try:
        viz_js = importlib.import_module("viz_js")
    except ImportError:
        raise LayoutError(
            "Drawing in a browser needs viz.js, which this page has not loaded. Use the playground "
            "or the JupyterLite site that is built with autodiff-lab's docs."
        ) from None
    if file_format in ("png", "pdf"):
        raise LayoutError(f"In a browser, Graphviz cannot write {file_format}. Save it as .svg.")
    result = viz_js.render(source, file_format)
    if result.status != "success":
        raise _failed(" ".join(error.message for error in result.errors).encode())
    return str(result.output).encode()


def _render_with_dot_command(source: str, file_format: str) -> bytes:
    dot = shutil.which("dot")
    if dot is None:
        raise LayoutError(
            "Drawing needs Graphviz. Run `pip install --only-binary :all: pygraphviz`. If that has "
            "no wheel for this computer, install Graphviz from https://graphviz.org/download/, "
            "put its `dot` command on the PATH, and restart Jupyter or Python."
        )
    try:
        result = subprocess.run(
            [dot, f"-T{file_format}"],
            input=source.encode(),
            capture_output=True,
            timeout=TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        raise _too_slow() from None
    if result.returncode:
        raise _failed(result.stderr)
    return result.stdout


class _Worker:
    """The process that runs pygraphviz. It is kept, as starting it costs more than a layout."""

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
            raise _too_slow()
        if not replies or not replies[0]:
            self.complaints.seek(0)
            raise _failed(self.complaints.read())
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


def _render_with_pygraphviz(source: str, file_format: str) -> bytes:
    global _worker
    with _lock:
        if _worker is None or not _worker.is_usable:
            _worker = _Worker()
        try:
            return _worker.render(source, file_format)
        except BaseException:
            _worker.stop()  # Its answer would be taken for that of the next request.
            raise
