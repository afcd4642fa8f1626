"""`ad.table`: the textbook trace of a tape, as text, HTML and LaTeX."""

import html
import os
from pathlib import Path
from typing import Any

import numpy as np

from autodiff.analysis.folds import fold
from autodiff.analysis.graph import Graph
from autodiff.analysis.scene import Scene, scene_of
from autodiff.analysis.tangents import source_named, tangents_by
from autodiff.analysis.words import count_of
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree
from autodiff.display.files import file_ending
from autodiff.display.notations import Html, Latex, Text, latex_text
from autodiff.display.table.rows import Row, Trace
from autodiff.display.text import brief, shape_text

_RULE = "1px solid #8886"
_COLOURS = ("#2f7fd0", "#12937a", "#d0701c")  # These read on light and dark pages alike.


class Table:
    """Each value with its tangent (forward mode) and its adjoint (reverse mode)."""

    def __init__(self, trace: Trace, with_formulas: bool = True, is_blank: bool = False) -> None:
        self._trace, self._with_formulas, self._is_blank = trace, with_formulas, is_blank
        self.rows = [trace.row(value) for _, value in trace.entries]

    def __getitem__(self, name: str) -> Row:
        return {row.name: row for row in self.rows}[name]

    @property
    def text(self) -> str:
        lines = self._cells(Text())
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        written = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        written.insert(1, "-" * max(map(len, written)))
        return "\n".join([*written, *self._notes])

    @property
    def html(self) -> str:
        headings, *lines = self._cells(Html())
        padding = "10px 16px" if self._is_blank else "4px 11px"
        cell = f"padding:{padding};text-align:left;border-bottom:{_RULE};background:none"
        cell += ";white-space:nowrap"
        # The columns come in pairs: a formula, and the number that it gives.
        styles = [cell + (f";color:{_COLOURS[i // 2]}" if i % 2 else "") for i in range(6)]
        styles = styles if self._with_formulas else [styles[i] for i in (0, 1, 3, 5)]
        rows = ["".join(f'<th style="{cell}">{heading}</th>' for heading in headings)]
        for line in lines:
            pairs = zip(styles, line, strict=True)
            rows.append("".join(f'<td style="{style}">{text}</td>' for style, text in pairs))
        body = "".join(f'<tr style="background:none">{row}</tr>' for row in rows)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes)
        whole = f'<table style="border-collapse:collapse;font-size:14px">{body}</table>'
        return f'<div style="overflow-x:auto">{whole}</div>{notes}'

    @property
    def latex(self) -> str:
        """`tabular`s, which need no package. With formulas, one for each pass, to fit a page."""
        lines = self._cells(Latex())
        tables = [lines]
        if self._with_formulas:
            values, tangents, adjoints = [[line[i : i + 2] for line in lines] for i in (0, 2, 4)]
            tables = [values, tangents, [adjoints[0], *reversed(adjoints[1:])]]
        return "\n\n\\medskip\n".join([*map(_tabular, tables), *map(latex_text, self._notes)])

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

    @property
    def _notes(self) -> list[str]:
        trace = self._trace
        notes = trace.graph.notes + (trace.tangents.notes if trace.tangents else [])
        return notes + [f"Left out: {count_of(trace.left_out, 'value')}."] * (trace.left_out > 0)

    def _cells(self, n: Text) -> list[list[str]]:
        trace = self._trace
        by = n.row(n.word(" by "), n.name(trace.tangents.source.name)) if trace.tangents else ""
        tangent, adjoint = n.word("Tangent") + by, n.word("Adjoint")
        lines = [[n.word("Node"), n.word("Value"), tangent, "", adjoint, ""]]

        def equation(name: str, formula: str) -> str:
            return n.infix(name, "=", formula) if formula else name

        for (node, value), row in zip(trace.entries, self.rows, strict=True):
            is_given = not self._is_blank or node.part is None
            final = [] if row.adjoint is None else [row.adjoint]
            sums = [] if self._is_blank else row.partial_sums or final
            tangent = "" if self._is_blank else trace.tangent_formula(node, n)
            adjoint = "" if self._is_blank else trace.adjoint_formula(value, n)
            lines.append(
                [
                    equation(n.name(row.name), trace.expression(node, value, n)),
                    _numbers(row.value, n) if is_given else "",
                    "" if row.tangent is None else equation(n.name(row.name, "dot"), tangent),
                    _numbers(row.tangent, n) if is_given else "",
                    "" if row.adjoint is None else equation(n.name(row.name, "bar"), adjoint),
                    n.word(", then ").join(_numbers(total, n) for total in sums),
                ]
            )
        if self._with_formulas:
            return lines
        return [
            [lines[0][i] for i in (0, 1, 2, 4)],
            *[[c[i] for i in (0, 1, 3, 5)] for c in lines[1:]],
        ]


def table(
    tape: Any,
    target: Tree = None,
    *,
    wrt: Tensor | str | None = None,
    formulas: bool = True,
    max_nodes: int = 100,
) -> Table:
    """A row for each value on the tape, with its tangent and its adjoint.

    Tangents are by `wrt`, which defaults to the first input. Beyond `max_nodes` ops, a function
    call or a loop takes one row.
    """
    graph = Graph(tape, target)
    return Table(trace_of(graph, scene_of(graph, fold(graph), max_nodes), wrt), formulas)


def trace_of(graph: Graph, scene: Scene, wrt: Tensor | str | None) -> Trace:
    sources = graph.sources if wrt is None else [source_named(graph, wrt)]
    return Trace(graph, scene, tangents_by(graph, sources[0]) if sources else None)


def _tabular(lines: list[list[str]]) -> str:
    headings, *rows = [
        " & ".join(text and f"${text}$" for text in line) + r" \\" for line in lines if any(line)
    ]
    opening = rf"\noindent\begin{{tabular}}{{{'l' * len(lines[0])}}}"
    return "\n".join([opening, r"\hline", headings, r"\hline", *rows, r"\hline", r"\end{tabular}"])


def _numbers(array: np.ndarray | None, notation: Text) -> str:
    if array is None:
        return ""
    text = brief(array)
    return notation.number(f"{shape_text(array.shape)}, {text}" if "norm" in text else text)
