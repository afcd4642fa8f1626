"""A report writes itself on a page, which keeps it as text and as HTML. `Backticks` mark code."""

import base64
import os
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from autodiff.display.files import file_ending
from autodiff.provenance.names import as_typed
from autodiff.tutor.findings import Finding, Quote

_CODE = re.compile(r"`([^`]+)`")
_WIDTH, _MOST_ROWS = 96, 60
# A tone is "good", "bad", "warn", "quiet" or "plain".
_SIGNS = {"good": "✓ ", "bad": "✗ ", "warn": "! "}
_WORDS = {"good": "OK: ", "bad": "PROBLEM: ", "warn": "WARNING: "}
_SPELLED = {"→": "->", "×": "*", "−": "-", "∇": "grad_", "✓": " ", "✗": ">"}
_TITLES = {
    "singular": "Singular point",
    "domain": "Outside the domain",
    "flat": "Flat op",
    "times_zero": "Multiplied by zero",
    "left_tape": "Off the tape",
    "branch": "Special case",
    "outside_tape": "Outside the tape",
    "stationary": "Stationary point",
    "one_element_axis": "Axis of one element",
    "rule": "Faulty rule",
    "scale": "One strong factor",
}
"""Where a cause's own name would not do as a title."""


class Row(NamedTuple):
    cells: Sequence[str]
    tone: str = "plain"  # Of the first cell, which also gets the tone's sign.


class Page:
    def __init__(self) -> None:
        self.text: list[str] = []
        self.html: list[str] = []
        self.tone = ""  # That of the first heading.

    def heading(self, words: str, tone: str) -> None:
        self.tone = self.tone or tone
        self.text.append(_WORDS.get(tone, "") + _ascii(words))
        self.html.append(f'<p class="heading {tone}">{_SIGNS.get(tone, "")}{_inline(words)}</p>')

    def paragraph(self, words: str, label: str = "", tone: str = "plain") -> None:
        text = _ascii(f"{label}: {words}" if label else words)
        glued = _CODE.sub(lambda code: code[0].replace(" ", "\0"), text)  # Code is not wrapped.
        lines = textwrap.fill(glued, _WIDTH, break_long_words=False, break_on_hyphens=False)
        self.text.append(lines.replace("\0", " "))
        label = f"<strong>{_inline(label)}:</strong> " if label else ""
        self.html.append(f'<p class="{tone}">{label}{_inline(words)}</p>')

    def source(self, quote: Quote | None) -> None:
        if quote:
            line, text, start, end = quote
            before, marked = f"  line {line} | {_ascii(text[:start])}", _ascii(text[start:end])
            carets = " " * len(before) + "^" * len(marked)
            self.text.append(f"{before}{marked}{_ascii(text[end:])}\n{carets}")
            before, marked, after = map(escape, (text[:start], text[start:end], text[end:]))
            margin = f'<span class="quiet">line {line}  </span>'
            self.html.append(f"<pre>{margin}{before}<mark>{marked}</mark>{after}</pre>")

    def finding(self, finding: Finding) -> None:
        self.paragraph(finding.message, title_of(finding))
        self.source(finding.quote)
        if finding.repair:
            label = "Tested repair" if finding.evidence else "Next step"
            self.paragraph(f"{finding.repair} {finding.evidence}".strip(), label)

    def table(self, header: Sequence[str], rows: Sequence[Row]) -> None:
        if len(rows) > _MOST_ROWS:
            troubled = [i for i, row in enumerate(rows) if row.tone in ("bad", "warn")]
            kept = sorted({*range(_MOST_ROWS // 2), *troubled[: _MOST_ROWS // 2]})
            more = [f"{len(rows) - len(kept):,} more", *[""] * (len(header) - 1)]
            rows = [*[rows[i] for i in kept], Row(more, "quiet")]
        lines, body = [], ""
        for (first, *rest), tone in [Row(header), *rows]:
            cells = [_SIGNS.get(tone, "  ") + first, *rest]
            lines.append([_ascii(cell).replace("`", "") for cell in cells])
            tag = "td" if body else "th"
            body += f'<tr><{tag} class="{tone}">{_inline(cells[0].strip())}</{tag}>'
            body += "".join(f"<{tag}>{_inline(cell)}</{tag}>" for cell in rest) + "</tr>"
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        self.text.append("\n".join("  ".join(map(str.ljust, x, widths)).rstrip() for x in lines))
        self.html.append(f'<div class="scrolls"><table>{body}</table></div>')

    def figure(self, svg: str, words: str) -> None:
        source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
        self.html.append(f'<div class="figure"><img src="{source}" alt="{escape(words)}"></div>')


class Report:
    """Reads as text with `print`, and as HTML in a notebook."""

    def write(self, page: Page) -> None:
        raise NotImplementedError

    def illustrate(self, page: Page) -> None:
        """Add what only the HTML shows, and so is not worth making for the text."""

    def __repr__(self) -> str:
        self.write(page := Page())
        return "\n\n".join(page.text)

    @property
    def html(self) -> str:
        """A fragment that takes its colours from the page around it."""
        self.write(page := Page())
        self.illustrate(page)
        style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
        # These classes keep MathJax from reading a $ in the learner's source as mathematics.
        classes = f"ad-report is-{page.tone} tex2jax_ignore mathjax_ignore"
        return f'<style>{style}</style><div class="{classes}">{"".join(page.html)}</div>'

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as a page of its own."""
        file_ending(path, (".html",))
        head = '<meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        page = f'<!doctype html><html lang="en">{head}<title>autodiff report</title>{self.html}'
        Path(path).write_text(f"{page}</html>", encoding="utf-8")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/html": self.html, "text/plain": repr(self)}


def title_of(finding: Finding) -> str:
    return _TITLES.get(finding.cause, finding.cause.replace("_", " ").capitalize())


def _inline(text: str) -> str:
    return _CODE.sub(r"<code>\1</code>", escape(text))


def _ascii(text: str) -> str:
    """Text that any console or pipe can print. A Greek letter is spelled out."""

    def spell(match: re.Match[str]) -> str:
        words = unicodedata.name(match[0], "?").lower().split()
        return words[-1] if "greek" in words else _SPELLED.get(match[0], ascii(match[0])[1:-1])

    return re.sub(r"[^\x00-\x7f]", spell, as_typed(text))
