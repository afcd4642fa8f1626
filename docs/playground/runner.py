"""Run the editor's code as a notebook runs a cell, and send the page what to show."""

import ast
import html
import io
import json
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import autodiff as ad

MOST_OUTPUT = 20_000
"""The characters of printed text that one run may send, so that the page stays responsive."""

_PICTURES: dict[str, Any] = {"Stepper": ad.view, "Table": ad.table, "Tutor": ad.explain}
_PAGE = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><style>:root{color-scheme:light dark}'
    "body{margin:16px 20px;font:14px/1.45 system-ui,sans-serif}pre{white-space:pre-wrap}</style>"
)
_NOT_HERE = (
    "The playground has NumPy, autodiff and Python's own modules. "
    "For other packages, and for widgets such as ad.explore, open Lessons."
)

Send = Callable[..., None]


class _Output(io.TextIOBase):
    def __init__(self, send: Send) -> None:
        self.send = send
        self.room = MOST_OUTPUT

    def write(self, text: str) -> int:
        if text and self.room >= 0:
            notice = "\n[The rest of the output is not shown.]\n" if len(text) > self.room else ""
            self.send("output", text=text[: self.room] + notice)
            self.room -= len(text)
        return len(text)


def run(code: str, send_json: Callable[[str], None]) -> None:
    def send(kind: str, **fields: Any) -> None:
        send_json(json.dumps({"kind": kind, **fields}))

    # Pictures read names from the source, so the code is put in a file that no run used before.
    path = Path(tempfile.mkdtemp(), "program.py")
    path.write_text(code, encoding="utf-8", errors="replace")
    output: Any = _Output(send)
    with redirect_stdout(output), redirect_stderr(output):
        try:
            _show(*_execute(path), send)
        except BaseException as error:
            send("error", **_describe(error, path))


def _execute(path: Path) -> tuple[Any, dict[str, Any]]:
    """Return the value of the last line, if it is an expression, and the program's variables."""
    tree = ast.parse(path.read_text(encoding="utf-8"), str(path))
    last: ast.expr = ast.Constant(None)
    if tree.body and isinstance(statement := tree.body[-1], ast.Expr):
        last = statement.value
        tree.body.pop()
    expression = ast.fix_missing_locations(ast.Expression(last))
    program = ModuleType("__main__")
    main, sys.modules["__main__"] = sys.modules["__main__"], program
    try:
        exec(compile(tree, path, "exec"), vars(program))
        return eval(compile(expression, path, "eval"), vars(program)), vars(program)
    finally:
        sys.modules["__main__"] = main


def _show(result: Any, variables: dict[str, Any], send: Send) -> None:
    if result is not None and not isinstance(result, ad.Tape):
        if page := _page_of(result):
            send("picture", name="Result", page=page)
        else:
            print(repr(result))
    tapes = [value for value in [*variables.values(), result] if isinstance(value, ad.Tape)]
    if not tapes:
        return send("no tape")
    for name, picture in _PICTURES.items():
        try:
            page = _page_of(picture(tapes[-1]))
        except Exception as error:  # One picture may fail where the others can still help.
            page = f"{_PAGE}<pre>{html.escape(_summary(error))}</pre>"
        send("picture", name=name, page=page)


def _page_of(value: Any) -> str | None:
    """The HTML that a notebook would show for a value, as a whole page."""
    if isinstance(value, type):
        return None
    if isinstance(page := getattr(value, "html", None), str) and page.startswith("<!doctype"):
        return page
    bundle: dict[str, str] = getattr(value, "_repr_mimebundle_", dict)()
    fragment = bundle.get("text/html") or getattr(value, "_repr_html_", str)()
    return _PAGE + fragment if fragment else None


def _summary(error: BaseException) -> str:
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    summary = f"{type(error).__name__}: {message}".removesuffix(": ")
    return "\n".join([summary, *getattr(error, "__notes__", ())])


def _describe(error: BaseException, path: Path) -> dict[str, Any]:
    """The error, after the lines of the user's own code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [(frame.lineno, frame.line) for frame in frames if frame.filename == str(path)]
    if isinstance(error, SyntaxError) and error.filename == str(path):
        lines = [(error.lineno, (error.text or "").strip())]
    lines = list(dict.fromkeys(reversed(lines)))[::-1]  # A recursion repeats its lines.
    summary = _summary(error).replace(str(path), path.name)
    if isinstance(error, ModuleNotFoundError):
        summary = f"ModuleNotFoundError: No module named {error.name!r}. {_NOT_HERE}"
    quoted = "".join(f"Line {number}: {text}\n" for number, text in lines)
    return {"line": lines[-1][0] if lines else None, "summary": summary, "text": quoted + summary}
