"""`ad.draw`: a still picture of a tape, or slides of the stepper's steps."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Literal

from autodiff.analysis.graph import Graph
from autodiff.analysis.scene import ALL_OPS_UP_TO, Folding, Scene
from autodiff.analysis.shown import ShownGraph, backward_ops
from autodiff.core.errors import InputError
from autodiff.core.tree import Tree
from autodiff.display.draw.dot import Picture
from autodiff.display.draw.drawing import FRAME, drawing_of
from autodiff.display.draw.palettes import PALETTES
from autodiff.display.draw.slides import Deck
from autodiff.display.geometry import stepper_folding
from autodiff.display.text import check_choice

_SMALLEST_SCALE = 0.9  # A picture that would have to shrink more than this is folded further.
_DIRECTIONS = {None: None, "right": "LR", "down": "TB"}


def draw(
    tape: Any,
    show: str | None = None,
    target: Tree = None,
    *,
    step: int | Literal["all"] | None = None,
    mark: Mapping[int, str] | None = None,
    inside: int | str | None = None,
    max_nodes: int | None = None,
    direction: str | None = None,
    theme: str | None = None,
) -> Any:
    """Draw a tape: its values ("forward", the default), its gradients ("backward"), or "both".

    "backward_ops" draws the backward pass as a graph of its own ops. `step=k` draws that step of
    the stepper with its formula, and `step="all"` gives a deck of them to save as a PDF.

    Function calls and loops are folded to fit a 16:9 slide, or to keep within `max_nodes`; `inside`
    opens the fold with that function's name or that op's number. `mark` puts a note on tensors, by
    serial number. `direction` is "right" or "down". `theme` is "light" or "dark".
    """
    if show is None:
        show = "forward" if step is None else "both"
    check_choice("show", show, ["forward", "backward", "both", "backward_ops"])
    check_choice("direction", direction, _DIRECTIONS)
    check_choice("theme", theme, PALETTES)
    for serial, text in (mark or {}).items():
        if not isinstance(serial, Integral) or not isinstance(text, str):
            raise InputError('mark takes serial numbers and texts, as in {y.serial: "here"}.')
    rankdir = _DIRECTIONS[direction]
    graph: Graph = ShownGraph(tape, target, differentiate=show != "forward" or step is not None)
    if show == "backward_ops":
        graph, show = backward_ops(graph), "forward"
        max_nodes = ALL_OPS_UP_TO if max_nodes is None else max_nodes

    def picture_of(scene: Scene) -> Picture:
        return Picture(graph, scene, show, mark or {}, theme)

    def legibility(scene: Scene) -> float:
        layout = None if rankdir else picture_of(scene).arrange(FRAME).layout
        return layout.scale_in(FRAME) / _SMALLEST_SCALE if layout else 1

    if step is None:
        scene = Folding(graph, max_nodes, legibility).down_to(inside)[-1]
        return drawing_of(picture_of(scene), rankdir)
    scene = stepper_folding(graph, max_nodes).down_to(inside)[-1]
    deck = Deck(picture_of(scene), rankdir)
    return deck if isinstance(step, str) and step == "all" else deck.at_step(step)
