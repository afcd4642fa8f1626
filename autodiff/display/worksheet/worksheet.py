"""`ad.worksheet`: a graph and a table to fill in on paper, and their answer key."""

import html
import os
from pathlib import Path
from typing import Any

import numpy as np

from autodiff.analysis.arrays import replicas
from autodiff.analysis.folds import fold
from autodiff.analysis.graph import Graph
from autodiff.analysis.scene import MAX_NODES, Scene, scene_of
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree
from autodiff.display.draw.dot import Picture
from autodiff.display.draw.drawing import drawing_of
from autodiff.display.files import asset, file_ending
from autodiff.display.notations import Html
from autodiff.display.table.rows import Trace
from autodiff.display.table.table import Table, trace_of
from autodiff.display.text import elements, shape_text

_MOST_ELEMENTS = 64


class Worksheet:
    """A printable page. `.key` is the same page with the answers in."""

    def __init__(self, trace: Trace, scene: Scene, title: str, is_blank: bool = True) -> None:
        self._trace, self._scene, self._title, self._is_blank = trace, scene, title, is_blank
        self.drawing = drawing_of(Picture(trace.graph, scene, "both", {}, is_blank))
        self.table = Table(trace, is_blank=is_blank)

    @property
    def key(self) -> "Worksheet":
        return Worksheet(self._trace, self._scene, self._title, is_blank=False)

    @property
    def html(self) -> str:
        return (
            '<!doctype html><html lang="en"><head><meta charset="utf-8">'
            "<style>@page { margin: 16mm }</style>"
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
        name = Html().name
        targets = " + ".join(name(value.name) for value in self._trace.graph.targets[:8])
        tasks = [
            "Work out each value, from the inputs onwards.",
            f"Go backwards from {targets}. Write on each edge what it contributes, and in each "
            "node the sum of what reaches it: its gradient, or adjoint.",
        ]
        if self._trace.tangents:
            source = name(self._trace.tangents.source.name)
            tasks.append(f"Go forwards again, and find each tangent: the derivative by {source}.")
        given, answers = (self._arrays, "") if self._is_blank else ("", self._arrays)
        return (
            f'<style>{asset("worksheet/worksheet.css")}</style><div class="autodiff-sheet">'
            f"<header><h1>{html.escape(self._heading)}</h1>"
            f"{'<span>Name</span>' if self._is_blank else ''}</header>"
            f"<ol>{''.join(f'<li>{task}</li>' for task in tasks)}</ol>"
            f"{given}{self.drawing.img}{self.table.html}{answers}</div>"
        )

    @property
    def _arrays(self) -> str:
        """Arrays in full, for which a node has no room: those given and, in the key, all."""
        name, gradients = Html().name, self._trace.graph.gradients
        listed = []
        for node in self._scene.nodes:
            for value in node.values[:12] if node.part is None or not self._is_blank else []:
                listed.append((name(value.name), value.data))
                if not self._is_blank and value.key in gradients:
                    listed.append((name(value.name, "bar"), gradients[value.key]))
        return "".join(
            f"<p>{written} = {' | '.join(map(_in_full, replicas(x)))}</p>"
            for written, x in listed
            if x.ndim
        )


def worksheet(
    tape: Any,
    target: Tree = None,
    *,
    title: str = "Backpropagation by hand",
    wrt: Tensor | str | None = None,
    max_nodes: int = MAX_NODES,
) -> Worksheet:
    """A blank graph and trace table of a tape, with the inputs given. `.key` has the answers."""
    graph = Graph(tape, target)
    scene = scene_of(graph, fold(graph), max_nodes)
    return Worksheet(trace_of(graph, scene, wrt), scene, str(title))


def _in_full(array: np.ndarray) -> str:
    if array.size > _MOST_ELEMENTS:
        return f"an array of shape {shape_text(array.shape)}, too large to print"
    return elements(array)
