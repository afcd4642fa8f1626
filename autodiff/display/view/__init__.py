"""`ad.view`: step through a tape, forward and back."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from autodiff.analysis.graph import Graph
from autodiff.analysis.scene import ALL_OPS_UP_TO, Folding, Scene
from autodiff.analysis.shown import ShownGraph, backward_ops
from autodiff.analysis.tangents import source_named
from autodiff.analysis.words import count_of
from autodiff.core.errors import InputError
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree
from autodiff.display.draw.dot import Picture
from autodiff.display.draw.drawing import Drawing, drawing_of
from autodiff.display.draw.palettes import PALETTES
from autodiff.display.draw.slides import Deck
from autodiff.display.files import file_ending
from autodiff.display.geometry import stepper_folding
from autodiff.display.text import check_choice
from autodiff.display.view.document import document_of
from autodiff.display.view.page import embedded, page

_MOST_OPS_WITH_BACKWARD_OPS = 120
_MODES = {"reverse": "reverse", "forward": "forward", "backward_ops": "ops"}


class Stepper:
    """A page that steps through a tape. It needs neither a kernel nor a network."""

    _kind, _script, _sandbox = "Stepper", "view/web/page.js", "allow-scripts"

    def __init__(
        self, graph: Graph, scene: Scene, contents: dict[str, Any], height: int | None = None
    ) -> None:
        if height is not None and (type(height) is not int or height < 1):
            raise InputError(f"height must be a whole number of pixels, not {height!r}.")
        self._picture = Picture(graph, scene, "both", theme=contents.get("theme"))
        self.contents = contents
        self.height = height or natural_height(contents)
        self._title = f"{self._kind} for a tape of {count_of(len(graph.records), 'op')}"

    @cached_property
    def html(self) -> str:
        return page(self.contents, self._title, self._script)

    @property
    def still(self) -> Drawing:
        """What is shown where scripts may not run."""
        return drawing_of(self._picture)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page as one HTML file, or its steps as a PDF with a slide for each."""
        if file_ending(path, (".html", ".htm", ".pdf")) == ".pdf":
            Deck(self._picture).save(path)
        else:
            Path(path).write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return f"<{self._title}>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        frame = embedded(self.html, self.still.img, self._title, self.height, self._sandbox)
        return {"text/html": frame, "text/plain": repr(self)}


def view(
    tape: Any,
    target: Tree = None,
    *,
    mode: str = "reverse",
    wrt: Tensor | str | None = None,
    inside: int | str | None = None,
    max_nodes: int | None = None,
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
    check_choice("mode", mode, _MODES)
    check_choice("theme", theme, PALETTES)
    if type(step) is not int:
        raise InputError(f"step must be a whole number, not {step!r}.")
    folding = stepper_folding(ShownGraph(tape, target), max_nodes)
    contents = contents_of(folding, inside, wrt)
    if mode == "backward_ops" and "ops" not in contents:
        raise InputError(contents["noOps"])
    if mode == "forward" and not contents["tape"]["seeds"]:
        raise InputError("Forward mode needs a float input to seed, and this tape has none.")
    contents |= {"mode": _MODES[mode], "step": step, "theme": theme}
    return Stepper(folding.graph, folding.down_to(inside)[-1], contents, height)


def contents_of(
    folding: Folding, inside: int | str | None = None, wrt: Tensor | str | None = None
) -> dict[str, Any]:
    graph = folding.graph
    source = None if wrt is None else source_named(graph, wrt)
    contents = {"tape": document_of(folding, inside, source)}
    if len(graph.records) > _MOST_OPS_WITH_BACKWARD_OPS:
        return contents | {"noOps": 'For a tape this long, use ad.draw(tape, "backward_ops").'}
    if not graph.steps:
        return contents | {"noOps": "This tape's backward pass runs no ops."}
    try:
        both_passes = backward_ops(graph)
    except InputError as error:
        return contents | {"noOps": str(error)}
    most = 3 * (folding.max_nodes or ALL_OPS_UP_TO)  # Seeing each op is the point of this tab.
    return contents | {"ops": document_of(stepper_folding(both_passes, most), with_tangents=False)}


def natural_height(contents: dict[str, Any]) -> int:
    """Room for the tallest scene, the controls, and panels that are taller if they hold arrays."""
    document = contents["tape"]
    graph_height = max(layout["size"][1] for layout in document["layouts"])
    return int(min(max(graph_height + 40, 270), 450)) + (400 if document["arrays"] else 320)
