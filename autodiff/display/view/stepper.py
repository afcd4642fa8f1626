"""`ad.view`: step through a tape, forward and back."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from autodiff.analysis.backward_ops import backward_ops
from autodiff.analysis.folds import fold
from autodiff.analysis.graph import Graph
from autodiff.analysis.scene import MAX_NODES, scene_of
from autodiff.analysis.tangents import source_named
from autodiff.analysis.words import count_of
from autodiff.core.errors import InputError
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree
from autodiff.display.draw.dot import Picture
from autodiff.display.draw.drawing import Drawing, drawing_of
from autodiff.display.files import file_ending
from autodiff.display.view.document import document_of
from autodiff.display.view.page import embedded, page

_MOST_OPS_WITH_BACKWARD_OPS = 120
_MODES = {"reverse": "reverse", "forward": "forward", "backward_ops": "ops"}
_THEMES = (None, "light", "dark")


class Stepper:
    """A page that steps through a tape. It needs neither a kernel nor a network."""

    def __init__(self, graph: Graph, contents: dict[str, Any], height: int | None = None) -> None:
        if height is not None and (type(height) is not int or height < 1):
            raise InputError(f"height must be a whole number of pixels, not {height!r}.")
        self._graph = graph
        self.contents = contents
        self.height = height or natural_height(contents)
        self._kind = "Quiz" if "quiz" in contents else "Stepper"
        self._title = f"{self._kind} for a tape of {count_of(len(graph.records), 'op')}"

    @cached_property
    def html(self) -> str:
        return page(self.contents, self._title)

    @property
    def still(self) -> Drawing:
        """What is shown where scripts may not run."""
        scene = scene_of(self._graph, fold(self._graph))
        return drawing_of(Picture(self._graph, scene, "both", {}, self._kind == "Quiz"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page as one HTML file."""
        file_ending(path, (".html", ".htm"))
        Path(path).write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return f"<{self._title}>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        frame = embedded(self.html, self.still.img, self._title, self.height)
        return {"text/html": frame, "text/plain": repr(self)}


def view(
    tape: Any,
    target: Tree = None,
    *,
    mode: str = "reverse",
    wrt: Tensor | str | None = None,
    inside: int | str | None = None,
    max_nodes: int = MAX_NODES,
    step: int = 0,
    theme: str | None = None,
    height: int | None = None,
) -> Stepper:
    """Step through a tape's forward pass, then through its backward pass edge by edge.

    `mode` is the tab to open on: "reverse", "forward" or "backward_ops".
    `wrt` is the input that forward mode seeds first. `inside` and `max_nodes` are as in `ad.draw`.
    `step` is where to start, with -1 for the end. `theme` is "light" or "dark"; by default it is
    that of the notebook or the browser.
    """
    if mode not in _MODES:
        raise InputError(f"mode must be one of {tuple(_MODES)}, not {mode!r}.")
    if theme not in _THEMES:
        raise InputError(f'theme must be "light" or "dark", not {theme!r}.')
    if type(step) is not int:
        raise InputError(f"step must be a whole number, not {step!r}.")
    graph = Graph(tape, target)
    contents = contents_of(graph, max_nodes, inside, wrt)
    if mode == "backward_ops" and "ops" not in contents:
        raise InputError(contents["noOps"])
    if mode == "forward" and not contents["tape"]["seeds"]:
        raise InputError("Forward mode needs a float input to seed, and this tape has none.")
    return Stepper(graph, contents | {"mode": _MODES[mode], "step": step, "theme": theme}, height)


def contents_of(
    graph: Graph, max_nodes: int, inside: int | str | None = None, wrt: Tensor | str | None = None
) -> dict[str, Any]:
    source = None if wrt is None else source_named(graph, wrt)
    contents: dict[str, Any] = {"tape": document_of(graph, max_nodes, inside, source)}
    if len(graph.records) > _MOST_OPS_WITH_BACKWARD_OPS:
        contents["noOps"] = 'For a tape this long, use ad.draw(tape, "backward_ops").'
    elif not contents["tape"]["costs"] or not contents["tape"]["costs"]["reverse"]:
        contents["noOps"] = "This tape has no backward pass that can be recorded."
    else:
        contents["ops"] = document_of(backward_ops(graph), 3 * max_nodes, with_tangents=False)
    return contents


def natural_height(contents: dict[str, Any]) -> int:
    """Room for the first scene, the controls, and panels that are taller if they hold arrays."""
    document = contents["tape"]
    _, graph_height = document["layouts"][document["scenes"][document["start"]]["layout"]]["size"]
    return int(min(max(graph_height + 40, 270), 440)) + (390 if document["arrays"] else 320)
