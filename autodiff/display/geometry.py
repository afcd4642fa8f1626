"""Where the stepper draws each box and arrow. It depends on no value, so it is seldom redone."""

import math
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from autodiff.analysis.graph import Graph
from autodiff.analysis.scene import Folding, Node, Scene
from autodiff.display.captions import Caption, caption
from autodiff.display.plan import MOST_ROOMY_NODES, Plan, Shape, has_hub, plan_of
from autodiff.display.wrapping import Frame, Layout, layout_of

# Sizes are in pixels, which Graphviz takes as points. The stepper's graph.js writes text to fit.
_PANE = Frame(1140, 440)  # In a pane 1,100 pixels wide, text of 12 pixels then has at least 11.
_ONE_ROW = Frame(1060, 400)


class Geometry(NamedTuple):
    """Small scenes get roomy boxes, with a line for each number. Others are compact, and wrap."""

    plan: Plan
    layout: Layout
    is_compact: bool
    is_terse: bool = False

    def to_json(self) -> dict[str, Any]:
        plan, layout = self.plan, self.layout
        lanes = {n: layout.clusters[f"cluster_{n}"] for n in plan.lanes if n is not None}
        curves = [
            layout.curves[i][:: -1 if a.side == "below" else 1] for i, a in enumerate(plan.arrows)
        ]
        return {
            "size": [math.ceil(layout.width), math.ceil(layout.height)],
            "isCompact": self.is_compact,
            "isTerse": self.is_terse,
            "lanes": [
                [lane, *_pixels([*box.corners, layout.clear_corner(box, 36 + 11j)])]
                for lane, box in lanes.items()
            ],
            "shapes": [
                [shape.kind, shape.node.index, shape.lane, *_pixels(layout.boxes[shape.id].corners)]
                for shape in plan.shapes
            ],
            "arrows": [
                [a.edge and a.edge.index, a.head.node.index, a.lane, _pixels(curve)]
                for a, curve in zip(plan.arrows, curves, strict=True)
            ],
        }


def stepper_folding(graph: Graph, max_nodes: int | None) -> Folding:
    """The scenes that the stepper shows, each folded until it fits the pane."""
    return Folding(graph, max_nodes, lambda scene: geometry_of(graph, scene).layout.scale_in(_PANE))


_known: WeakKeyDictionary[Scene, Geometry] = WeakKeyDictionary()  # Choosing a scene lays it out.


def geometry_of(graph: Graph, scene: Scene) -> Geometry:
    if scene not in _known:
        _known[scene] = _geometry(graph, scene)
    return _known[scene]


def _geometry(graph: Graph, scene: Scene) -> Geometry:
    captions = [caption(graph, node) for node in scene.nodes]
    if scene.is_whole and len(scene.nodes) <= MOST_ROOMY_NODES:
        plan = plan_of(scene)
        layout = layout_of(_source(plan, captions, is_compact=False))
        if layout.scale_in(_ONE_ROW) >= 1:
            return Geometry(plan, layout, is_compact=False)
    plan = plan_of(scene, is_compact=True)
    layout = layout_of(_source(plan, captions, is_compact=True), _PANE)
    # Before anything is folded, ops give up their operands. Lanes cannot fold, so they always do.
    if plan.has_lanes or 0.75 < layout.scale_in(_PANE) < 1:
        labels = [_terse(node, words) for node, words in zip(scene.nodes, captions, strict=True)]
        terse = layout_of(_source(plan, labels, is_compact=True), _PANE)
        if plan.has_lanes or terse.scale_in(_PANE) > layout.scale_in(_PANE):
            return Geometry(plan, terse, is_compact=True, is_terse=True)
    return Geometry(plan, layout, is_compact=True)


def _terse(node: Node, words: Caption) -> Caption:
    if node.part is None or node.is_fold:
        return words
    return words._replace(operation=min(words.operation, node.part.label, key=len))


def _source(plan: Plan, captions: list[Caption], is_compact: bool) -> str:
    has_lanes = plan.has_lanes
    lines = ["digraph { rankdir=LR; edge [dir=none]", f"nodesep={0.42 if has_lanes else 0.26}"]
    lines.append(f"ranksep={0.54 if is_compact else 0.9}; newrank={has_lanes}")
    lines.append('node [shape=box, fixedsize=true, label=""]')
    for lane, shapes in plan.lanes.items():
        sizes = {s.id: _size(s, captions[s.node.index], is_compact, has_lanes) for s in shapes}
        boxes = [
            f"{id_} [width={w / 72:.3f}, height={h / 72:.3f}]" for id_, (w, h) in sizes.items()
        ]
        lines += boxes if lane is None else [f"subgraph cluster_{lane} {{ margin=22", *boxes, "}"]
    for i, arrow in enumerate(plan.arrows):
        attributes = ", ".join(map("=".join, arrow.layout_attributes.items()))
        lines.append(f"{' -> '.join(arrow.ends)} [id={i}, {attributes}]")
    return "\n".join([*lines, "}"])


def _size(shape: Shape, caption: Caption, is_compact: bool, has_lanes: bool) -> tuple[int, int]:
    if shape.kind == "stub":
        return _round_up(7 * len(caption.name) + 16), 20
    if shape.kind == "hub":
        return 96, 32
    is_constant, is_fold = caption.role == "constant", caption.role == "fold"
    is_complex = shape.node.values[0].data.dtype.kind == "c"
    operation = len(caption.operation) + 3 if caption.operation and not has_hub(shape.node) else 0
    title = 8.2 * len(caption.name) + 6.5 * operation + 18 + 16 * is_fold
    if is_compact:
        is_narrow = has_lanes and not shape.node.values[0].data.ndim
        numbers = (72 if is_constant else 128 if is_narrow else 144) * (1.75 if is_complex else 1)
        return _round_up(max(title, numbers)), 42
    width = max(176 if is_complex else 128, title, 6.4 * len(caption.detail) + 22)
    return _round_up(width), (50 if is_constant else 67) + 16 * bool(caption.detail)


def _round_up(width: float) -> int:
    """Coarse widths let the iterations of a loop share one layout, though their names differ."""
    return 16 * math.ceil(width / 16)


def _pixels(points: list[complex]) -> list[int]:
    return [round(coordinate) for point in points for coordinate in (point.real, point.imag)]
