"""`ad.worksheet`: a graph and a table to fill in on paper, and their answer key."""

import html
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from autodiff.analysis.graph import Value
from autodiff.analysis.scene import ALL_OPS_UP_TO, Folding, Scene
from autodiff.analysis.shown import ShownGraph
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree
from autodiff.display.draw.blanks import BlankPicture
from autodiff.display.draw.dot import PADDING
from autodiff.display.draw.drawing import drawing_of, image
from autodiff.display.files import asset, file_ending
from autodiff.display.narration import objective
from autodiff.display.notations import Html
from autodiff.display.table import Table
from autodiff.display.table.rows import Row, Trace
from autodiff.display.text import number, shape_text
from autodiff.display.wrapping import Frame

# The printable width of A4 in points. The graph goes on for as many pages as it needs.
_PAGE_WIDTH, _FIRST_PAGE_HEIGHT = 527, 580
# In these frames, type of 10 points prints at 9 or more.
_FIRST_PAGE, _PAGES = Frame(560, 610), Frame(560, 100_000)
_LARGEST_SCALE = 1.3
_MOST_ELEMENTS, _MOST_COLUMNS = 100, 8


class Worksheet:
    """A printable page. `.key` is the same page with the answers in."""

    def __init__(self, trace: Trace, scene: Scene, title: str, is_blank: bool = True) -> None:
        self._trace, self._scene, self._title, self._is_blank = trace, scene, title, is_blank
        blank = BlankPicture(trace.graph, scene, "both", theme="light")
        runs_down = blank.arrange(_FIRST_PAGE, "TB").layout.scale_in(_FIRST_PAGE) >= 1
        picture, rankdir = replace(blank, is_filled=not is_blank), "TB" if runs_down else None
        self.drawing = drawing_of(picture, rankdir, _PAGES)
        self._breaks = picture.arrange(_PAGES, rankdir).layout.breaks
        self.table = Table(trace, is_blank=is_blank)

    @property
    def key(self) -> "Worksheet":
        return Worksheet(self._trace, self._scene, self._title, is_blank=False)

    @property
    def html(self) -> str:
        return (
            '<!doctype html><html lang="en"><head><meta charset="utf-8">'
            "<style>@page { margin: 12mm } @media print { body { margin: 0 } }</style>"
            f"<title>{html.escape(self._heading)}</title></head><body>{self._sheet}</body></html>"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page as one HTML file, to print from a browser."""
        file_ending(path, (".html", ".htm"))
        Path(path).write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return f"{self._heading}\n{self.table.text}"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/html": self._sheet, "text/plain": repr(self)}

    @property
    def _heading(self) -> str:
        return self._title if self._is_blank else f"{self._title}: answers"

    @property
    def _sheet(self) -> str:
        trace = self._trace
        tasks = [
            "Work out each value, from the inputs onwards.",
            "Go backwards. Find what each edge contributes, and the sum of what reaches each node. "
            f"That is its gradient, marked with a bar: the derivative of {objective(trace.graph)} "
            "with respect to it.",
        ]
        if trace.tangents:
            meaning = trace.tangents.meaning
            tasks.append(f"Go forwards again. Find each tangent, marked with a dot: {meaning}.")
        return (
            f'<style>{asset("worksheet/worksheet.css")}</style><div class="autodiff-sheet">'
            f"<header><h1>{html.escape(self._heading)}</h1>"
            f"{'<span>Name</span>' if self._is_blank else ''}</header>"
            f"<ol>{''.join(f'<li>{html.escape(task)}</li>' for task in tasks)}</ol>"
            f"<figure>{''.join(self._graph_rows())}</figure>"
            f"{''.join(map(self._line, trace.nodes, trace.rows))}"
            f"{''.join(f'<p>{html.escape(note)}</p>' for note in trace.notes)}</div>"
        )

    def _graph_rows(self) -> Iterator[str]:
        """An image for each row of the graph, so that a page can end between two of them."""
        svg = self.drawing.svg
        opening = svg[: svg.index(">") + 1]
        width, height = map(float, re.findall(r'"([\d.]+)pt"', opening))
        scale = min(
            _PAGE_WIDTH / width, max(0.92, min(_LARGEST_SCALE, _FIRST_PAGE_HEIGHT / height))
        )
        breaks = [PADDING + y for y in self._breaks]
        for top, bottom in pairwise([0, *breaks, height]):
            part = f'height="{bottom - top:.2f}pt" viewBox="0 {top:.2f} {width} {bottom - top:.2f}"'
            cropped = re.sub(r'height=".*?"\s+viewBox=".*?"', part, svg, count=1)
            yield image(cropped, self.drawing.description, f"width:{scale * width:.0f}pt")

    def _line(self, value: Value, row: Row) -> str:
        """One value, with a field for each of its numbers. The inputs are given."""
        markup, is_key = Html(), not self._is_blank
        equations = self._trace.equations(value, markup, with_derivatives=is_key)
        is_given = is_key or self._trace.nodes[value].part is None
        fields = [_field("value", markup.name(value.name), row.value, is_given)]
        for total in row.partial_sums[:-1] if row.value.ndim else []:
            fields.append(
                _field("gradient", f"{markup.name(value.name, 'bar')} so far", total, is_key)
            )
        if row.adjoint is not None:
            fields.append(_field("gradient", equations.adjoint, row.adjoint, is_key))
        if row.tangent is not None:
            fields.append(_field("tangent", equations.tangent, row.tangent, is_given))
        return f"<section><h2>{equations.value}</h2><div>{''.join(fields)}</div></section>"


def worksheet(
    tape: Any,
    target: Tree = None,
    *,
    title: str = "Backpropagation by hand",
    wrt: Tensor | str | None = None,
    max_nodes: int = ALL_OPS_UP_TO,
) -> Worksheet:
    """A blank graph and trace table of a tape, with the inputs given. `.key` has the answers."""
    graph = ShownGraph(tape, target)
    scene = Folding(graph, max_nodes).scene()
    return Worksheet(Trace(graph, scene, wrt), scene, str(title))


def _field(kind: str, label: str, array: np.ndarray, is_filled: bool) -> str:
    """A box for each element, in the rows and columns of the array."""
    if not 0 < array.size <= _MOST_ELEMENTS:
        boxes = f"<p>an array of shape {shape_text(array.shape)}, not printed</p>"
    else:
        columns = min(array.shape[-1], _MOST_COLUMNS) if array.ndim else 1
        texts = [number(x) if is_filled else "" for x in array.ravel().tolist()]
        cells = "".join(f"<span>{text}</span>" for text in texts)
        boxes = (
            f'<div class="boxes" style="grid-template-columns:repeat({columns},auto)">{cells}</div>'
        )
        if array.ndim > 2 or (array.ndim and columns < array.shape[-1]):
            label += f", shape {shape_text(array.shape)}"
    return f'<div class="field {kind}"><p>{label}</p>{boxes}</div>'
