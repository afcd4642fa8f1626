"""`ad.table`: the textbook trace of a tape, as text, HTML and LaTeX."""

import html
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from autodiff.analysis.scene import Folding
from autodiff.analysis.shown import ShownGraph
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree
from autodiff.display.files import file_ending
from autodiff.display.notations import Html, Latex, Text, latex_text
from autodiff.display.table.rows import Row, Trace
from autodiff.display.text import as_ascii, brief, check_choice, shape_text

Cells = list[list[str]]  # The headings, and then the rows.

_SHOWS = {
    "all": ("values", "tangents", "adjoints"),
    "values": ("values",),
    "tangents": ("values", "tangents"),
    "adjoints": ("values", "adjoints"),
}
# These colours read on light and dark pages alike.
_COLOURS = {"values": "#2f7fd0", "tangents": "#12937a", "adjoints": "#d0701c"}
_CELL = (
    "padding:4px 11px;text-align:left;white-space:nowrap;"
    "border-bottom:1px solid #8886;background:none"
)

# Beamer loads graphicx, which has \resizebox. Without it the table keeps its size.
_SHRINK_TO_FIT = r"""\ifdefined\resizebox
\ifdim\wd0>\linewidth \setbox0=\hbox{\resizebox{\linewidth}{!}{\box0}}\fi
\ifdim\ht0>.8\textheight \setbox0=\hbox{\resizebox{!}{.8\textheight}{\box0}}\fi
\fi"""


class Table:
    """Each value with its tangent (forward mode) and its adjoint (reverse mode)."""

    def __init__(
        self, trace: Trace, show: str = "all", with_formulas: bool = True, is_blank: bool = False
    ) -> None:
        self._trace, self._passes = trace, _SHOWS[show]
        self._with_formulas, self._is_blank = with_formulas, is_blank
        self.rows = trace.rows

    def __getitem__(self, name: str) -> Row:
        return {as_ascii(row.name): row for row in self.rows}[as_ascii(name)]

    @property
    def text(self) -> str:
        lines = [list(map(as_ascii, line)) for line in self._cells(Text(), self._passes)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        written = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        written.insert(1, "-" * max(map(len, written)))
        return "\n".join([*written, *map(as_ascii, self._trace.notes)])

    @property
    def html(self) -> str:
        headings, *lines = self._cells(Html(), self._passes)
        styles = []
        for name in self._passes:
            styles += [_CELL] * self._has_formulas(name) + [f"{_CELL};color:{_COLOURS[name]}"]
        rows = ["".join(f'<th style="{_CELL}">{heading}</th>' for heading in headings)]
        for line in lines:
            pairs = zip(styles, line, strict=True)
            rows.append("".join(f'<td style="{style}">{text}</td>' for style, text in pairs))
        body = "".join(f'<tr style="background:none">{row}</tr>' for row in rows)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._trace.notes)
        whole = f'<table style="border-collapse:collapse;font-size:14px">{body}</table>'
        return f'<div style="overflow-x:auto">{whole}</div>{notes}'

    @property
    def latex(self) -> str:
        """A box of `tabular`s, which needs no package. On a Beamer frame it shrinks to fit."""
        markup, passes = Latex(), self._passes
        tables = [self._cells(markup, passes)]
        if len(passes) == 3 and self._with_formulas:  # Side by side they would be too wide.
            tables = [self._cells(markup, passes[:2]), self._cells(markup, passes[2:])]
        stacked = "\\medskip\n".join(f"\\hbox{{{_tabular(cells)}}}\n" for cells in tables)
        # Beamer would take a group in braces for the frame's subtitle.
        lines = [r"\begingroup\small\setbox0=\vbox{", stacked + r"\kern0pt}", _SHRINK_TO_FIT]
        box = "\n".join([*lines, r"\noindent\box0\par\endgroup"])
        return "\n\n".join([box, *map(latex_text, self._trace.notes)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write HTML, LaTeX or plain text, as the file's ending says."""
        match file_ending(path, (".html", ".tex", ".txt")):
            case ".html":
                written = f'<!doctype html><meta charset="utf-8">{self.html}'
            case ".tex":
                written = self.latex
            case _:
                written = self.text
        Path(path).write_text(written + "\n", encoding="utf-8")

    def __repr__(self) -> str:
        return self.text

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/html": self.html, "text/plain": self.text}

    def _has_formulas(self, name: str) -> bool:
        return self._with_formulas or name == "values"

    def _cells(self, markup: Text, passes: tuple[str, ...]) -> Cells:
        """Each pass has a column of formulas and one of numbers. Adjoints alone run backwards."""
        trace = self._trace
        lines = [[cell for name in passes for cell in self._headings(markup, name)]]
        for (value, node), row in zip(trace.nodes.items(), self.rows, strict=True):
            equations = trace.equations(value, markup, with_derivatives=not self._is_blank)
            columns: dict[str, tuple[str, Sequence[np.ndarray | None]]] = {
                "values": (equations.value, [row.value]),
                "tangents": (equations.tangent, [row.tangent]),
                "adjoints": (equations.adjoint, [*row.partial_sums[:-1], row.adjoint]),
            }
            lines.append([])
            for name in passes:
                equation, arrays = columns[name]
                found = [array for array in arrays if array is not None]
                is_hidden = self._is_blank and (node.part is not None or name == "adjoints")
                numbers = markup.word(", then ").join(_numbers(array, markup) for array in found)
                lines[-1] += [equation if found else ""] * self._has_formulas(name)
                lines[-1].append("" if is_hidden else numbers)
        is_backward = "adjoints" in passes and "tangents" not in passes
        return [lines[0], *reversed(lines[1:])] if is_backward else lines

    def _headings(self, markup: Text, name: str) -> list[str]:
        if name == "values":
            return [markup.word("Node"), markup.word("Value")]
        heading = markup.word("Adjoint" if name == "adjoints" else "Tangent")
        if name == "tangents" and (tangents := self._trace.tangents):
            source = tangents.source
            ones = markup.word("all ones") if source.data.ndim else markup.number("1")
            seed = markup.infix(markup.name(source.name, "dot"), "=", ones)
            heading = markup.row(markup.word("Tangent, for "), seed)
        return [heading, ""] if self._with_formulas else [heading]


def table(
    tape: Any,
    target: Tree = None,
    *,
    show: str = "all",
    wrt: Tensor | str | None = None,
    formulas: bool = True,
    max_nodes: int = 100,
) -> Table:
    """A row for each value on the tape, with its tangent and its adjoint.

    `show` may choose one pass: "values", "tangents" or "adjoints". Tangents are with respect to
    `wrt`, which defaults to the first input. Beyond `max_nodes` ops, a function call or a loop
    takes one row.
    """
    check_choice("show", show, _SHOWS)
    graph = ShownGraph(tape, target)
    return Table(Trace(graph, Folding(graph, max_nodes).scene(), wrt), show, formulas)


def _tabular(lines: Cells) -> str:
    headings, *rows = [
        " & ".join(text and f"${text}$" for text in line) + r" \\" for line in lines if any(line)
    ]
    opening = rf"\begin{{tabular}}{{{'l' * len(lines[0])}}}"
    return "\n".join([opening, r"\hline", headings, r"\hline", *rows, r"\hline", r"\end{tabular}"])


def _numbers(array: np.ndarray, markup: Text) -> str:
    text = brief(array)
    return markup.number(f"{shape_text(array.shape)}, {text}" if "norm" in text else text)
