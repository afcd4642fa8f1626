"""`ad.draw`: a still picture of a tape."""

import base64
import html
import os
from collections.abc import Mapping
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import graphviz

from autodiff.analysis.backward_ops import backward_ops
from autodiff.analysis.folds import fold
from autodiff.analysis.graph import Graph
from autodiff.analysis.scene import MAX_NODES, scenes_down_to
from autodiff.analysis.words import count_of
from autodiff.core.errors import InputError, suggest
from autodiff.core.tree import Tree
from autodiff.display.draw.dot import Picture
from autodiff.display.files import file_ending
from autodiff.display.layout import render

_SHOWS = ("forward", "backward", "both", "backward_ops")
_DIRECTIONS = {None: None, "right": "LR", "down": "TB"}
_FORMATS = (".svg", ".png", ".pdf", ".dot", ".gv")


class Drawing:
    """A picture of a tape. A notebook shows it; `.dot` is its `graphviz.Digraph`."""

    def __init__(self, dot: graphviz.Digraph, description: str) -> None:
        self.dot = dot
        self.description = description

    @cached_property
    def svg(self) -> str:
        document = render(self.dot.source, "svg").decode()
        return document[document.index("<svg") :]

    @property
    def img(self) -> str:
        """An HTML image, which even an untrusted notebook shows."""
        data = base64.b64encode(self.svg.encode()).decode()
        return (
            f'<img src="data:image/svg+xml;base64,{data}" alt="{html.escape(self.description)}" '
            'style="max-width:100%">'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write SVG, PNG, PDF or DOT, as the file's ending says."""
        suffix = file_ending(path, _FORMATS)
        if suffix in (".dot", ".gv"):
            data = self.dot.source.encode()
        elif suffix == ".png":
            sharp = self.dot.copy()
            sharp.graph_attr.update(dpi="192", size="80,80")  # Cairo's bitmaps have a largest size.
            data = render(sharp.source, "png")
        else:
            data = self.svg.encode() if suffix == ".svg" else render(self.dot.source, "pdf")
        Path(path).write_bytes(data)

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/html": self.img, "text/plain": repr(self)}


def draw(
    tape: Any,
    show: str = "forward",
    target: Tree = None,
    *,
    mark: Mapping[int, str] | None = None,
    inside: int | str | None = None,
    max_nodes: int = MAX_NODES,
    direction: str | None = None,
) -> Drawing:
    """Draw a tape: its values ("forward"), its gradients ("backward"), or "both".

    "backward_ops" draws the backward pass as a graph of its own ops. Function calls and loops are
    folded to keep within `max_nodes`; `inside` opens the fold with that function's name or that
    op's number. `mark` puts a note on tensors, by serial number. `direction` is "right" or "down".
    """
    if show not in _SHOWS:
        raise InputError(f"show must be one of {_SHOWS}, not {show!r}.{suggest(show, _SHOWS)}")
    if direction not in _DIRECTIONS:
        raise InputError(f'direction must be "right" or "down", not {direction!r}.')
    for serial, text in (mark or {}).items():
        if not isinstance(serial, Integral) or not isinstance(text, str):
            raise InputError('mark takes serial numbers and texts, as in {y.serial: "here"}.')
    graph = Graph(tape, target, differentiate=show in ("backward", "both"))
    if show == "backward_ops":
        graph, show = backward_ops(graph), "forward"
    scene = scenes_down_to(graph, fold(graph), inside, max_nodes)[-1]
    return drawing_of(Picture(graph, scene, show, mark or {}), _DIRECTIONS[direction])


def drawing_of(picture: Picture, rankdir: str | None = None) -> Drawing:
    description = f"Graph of a tape of {count_of(len(picture.graph.records), 'op')}"
    return Drawing(picture.digraph(rankdir), description)
