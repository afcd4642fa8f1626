"""A report is a list of blocks, each of which can be text or HTML. `Backticks` mark code."""

import base64
import os
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from autodiff.display.files import file_ending
from autodiff.provenance.names import as_typed
from autodiff.tutor.findings import Finding, Quote

Tone = Literal["good", "bad", "warn", "quiet", "plain"]

_CODE = re.compile(r"`([^`]+)`")
_NO_BREAK = "\N{NO-BREAK SPACE}"
_WIDTH = 96
_MOST_ROWS = 60
_SIGNS = {"good": "✓ ", "bad": "✗ ", "warn": "! ", "quiet": "", "plain": ""}
_WORDS = {"good": "OK: ", "bad": "PROBLEM: ", "warn": "WARNING: ", "quiet": "", "plain": ""}
_MARKS = {"good": "  ", "bad": "x ", "warn": "! ", "quiet": "  ", "plain": ""}
_SPELLED = {"→": "->", "×": "*", "−": "-", "…": "...", "∇": "grad_", "±": "+-", "′": "'"}
_TITLES = {
    "singular": "Singular point",
    "domain": "Outside the domain",
    "saturated": "Saturated unit",
    "flat": "Flat op",
    "stop_gradient": "Stopped gradient",
    "left_tape": "Off the tape",
    "branch": "Special case",
    "outside_tape": "Outside the tape",
    "times_zero": "Multiplied by zero",
    "stationary": "Stationary point",
    "one_element_axis": "Axis of one element",
    "masked_row": "Fully masked row",
    "rule": "Faulty rule",
    "scale": "One strong factor",
    "unclear": "No single cause",
}
"""Where a cause's own name would not do as a title."""


class Block(Protocol):
    def text(self) -> str: ...
    def html(self) -> str: ...


def inline(text: str) -> str:
    return _CODE.sub(r"<code>\1</code>", escape(text))


def as_ascii(text: str) -> str:
    """Text that any console or pipe can print. A Greek letter is spelled out."""

    def spell(match: re.Match[str]) -> str:
        name = unicodedata.name(match[0], "")
        if name.startswith("GREEK"):
            return name.split()[-1].title() if "CAPITAL" in name else name.split()[-1].lower()
        return _SPELLED.get(match[0]) or ascii(unicodedata.normalize("NFKC", match[0]))[1:-1]

    return re.sub(r"[^\x00-\x7f]", spell, as_typed(text))


class Heading(NamedTuple):
    words: str
    tone: Tone

    def text(self) -> str:
        return _WORDS[self.tone] + as_ascii(self.words)

    def html(self) -> str:
        return f'<p class="heading {self.tone}">{_SIGNS[self.tone]}{inline(self.words)}</p>'


class Paragraph(NamedTuple):
    words: str
    label: str = ""
    tone: Tone = "plain"

    def text(self) -> str:
        words = as_ascii(f"{self.label}: {self.words}" if self.label else self.words)
        glued = _CODE.sub(lambda code: code[0].replace(" ", _NO_BREAK), words)
        lines = textwrap.fill(glued, _WIDTH, break_long_words=False, break_on_hyphens=False)
        return lines.replace(_NO_BREAK, " ")

    def html(self) -> str:
        label = f"<strong>{inline(self.label)}:</strong> " if self.label else ""
        return f'<p class="{self.tone}">{label}{inline(self.words)}</p>'


class Source(NamedTuple):
    quote: Quote

    def text(self) -> str:
        line, text, start, end = self.quote
        margin = f"  line {line} | "
        before, marked = margin + as_ascii(text[:start]), as_ascii(text[start:end])
        return f"{margin}{as_ascii(text)}\n{' ' * len(before)}{'^' * len(marked)}"

    def html(self) -> str:
        line, text, start, end = self.quote
        before, marked, after = map(escape, (text[:start], text[start:end], text[end:]))
        margin = f'<span class="quiet">line {line}  </span>'
        return f"<pre>{margin}{before}<mark>{marked}</mark>{after}</pre>"


class Row(NamedTuple):
    cells: Sequence[str]
    tone: Tone = "plain"  # Of the first cell, which also gets the tone's sign.


@dataclass
class Table:
    header: Sequence[str]
    rows: Sequence[Row]

    def __post_init__(self) -> None:
        if len(self.rows) > _MOST_ROWS:
            troubled = [i for i, row in enumerate(self.rows) if row.tone in ("bad", "warn")]
            kept = sorted({*range(_MOST_ROWS // 2), *troubled[: _MOST_ROWS // 2]})
            more = [f"… {len(self.rows) - len(kept):,} more", *[""] * (len(self.header) - 1)]
            self.rows = [*[self.rows[i] for i in kept], Row(more, "quiet")]

    def text(self) -> str:
        lines = [list(self.header)]
        lines += [[_MARKS[tone] + first, *rest] for (first, *rest), tone in self.rows]
        lines[0][0] = "  " * any(tone != "plain" for _, tone in self.rows) + lines[0][0]
        lines = [[as_ascii(cell).replace("`", "") for cell in line] for line in lines]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def html(self) -> str:
        head = "".join(f"<th>{inline(title)}</th>" for title in self.header)
        body = ""
        for (first, *rest), tone in self.rows:
            body += f'<tr><td class="{tone}">{_SIGNS[tone]}{inline(first)}</td>'
            body += "".join(f"<td>{inline(cell)}</td>" for cell in rest) + "</tr>"
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        return f'<div class="scrolls">{table}</div>'


class Figure(NamedTuple):
    """A picture, which the text of a report does without."""

    svg: str
    description: str

    def text(self) -> str:
        return ""

    def html(self) -> str:
        source = f"data:image/svg+xml;base64,{base64.b64encode(self.svg.encode()).decode()}"
        return f'<div class="figure"><img src="{source}" alt="{escape(self.description)}"></div>'


def title_of(finding: Finding) -> str:
    return _TITLES.get(finding.cause, finding.cause.replace("_", " ").capitalize())


def finding_blocks(finding: Finding, title: str | None = None) -> list[Block]:
    blocks: list[Block] = [
        Paragraph(finding.message, title_of(finding) if title is None else title)
    ]
    if finding.quote:
        blocks.append(Source(finding.quote))
    if finding.evidence:
        blocks.append(Paragraph(f"{finding.repair} {finding.evidence}", "Tested repair"))
    elif finding.repair:
        blocks.append(Paragraph(finding.repair, "Next step"))
    return blocks


class Report:
    """Reads as text with `print`, and as HTML in a notebook."""

    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def figures(self) -> list[Block]:
        """What only the HTML shows, and so is not worth making for the text."""
        return []

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [block.text() for block in self.blocks()]))

    @property
    def html(self) -> str:
        """A fragment that takes its colours from the page around it."""
        blocks = [*self.blocks(), *self.figures()]
        tone = blocks[0].tone if isinstance(blocks[0], Heading) else "plain"
        style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
        body = "".join(block.html() for block in blocks)
        # These classes keep MathJax from reading a $ in the learner's source as mathematics.
        classes = f"ad-report is-{tone} tex2jax_ignore mathjax_ignore"
        return f'<style>{style}</style><div class="{classes}">{body}</div>'

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as a page of its own."""
        file_ending(path, (".html",))
        head = '<meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        page = (
            f'<!doctype html><html lang="en">{head}<title>autodiff report</title>{self.html}</html>'
        )
        Path(path).write_text(page, encoding="utf-8")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/html": self.html, "text/plain": repr(self)}
