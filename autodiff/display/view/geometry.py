"""Where the stepper draws each box and arrow. It depends on no value, so it is seldom redone."""

import json
import math
from functools import lru_cache
from typing import Any

from autodiff.display.captions import Caption
from autodiff.display.layout import render
from autodiff.display.plan import Plan, Shape

# In pixels, which Graphviz takes as points. The stepper's graph.js writes its text to fit.
_NARROWEST = 128
_HEIGHT, _DETAIL_HEIGHT, _ROW_HEIGHT = 66, 14, 17


def geometry_of(plan: Plan, captions: list[Caption], with_derivatives: bool) -> dict[str, Any]:
    sizes = {
        shape: _size(shape, captions[shape.node.index], with_derivatives) for shape in plan.shapes
    }
    lines = ["digraph { rankdir=LR; nodesep=0.26; ranksep=0.9; edge [dir=none]"]
    lines.append(f"newrank={plan.has_lanes}")
    lines.append('node [shape=box, fixedsize=true, label=""]')
    for lane, shapes in plan.lanes.items():
        boxes = [
            f"{shape.id} [width={sizes[shape][0] / 72:.3f}, height={sizes[shape][1] / 72:.3f}]"
            for shape in shapes
        ]
        lines += boxes if lane is None else [f"subgraph cluster_{lane} {{ margin=22", *boxes, "}"]
    for i, arrow in enumerate(plan.arrows):
        lines.append(f"{arrow.tail.id} -> {arrow.head.id} [id={i}, weight={arrow.weight}]")
    size, centres, curves, lanes = _lay_out("\n".join([*lines, "}"]))
    return {
        "size": size,
        "lanes": lanes,
        "shapes": [
            [shape.kind, shape.node.index, shape.lane, *centres[shape.id], *sizes[shape]]
            for shape in plan.shapes
        ],
        "arrows": [
            [a.edge.index if a.edge else None, a.head.node.index, a.tail.lane, curves[i]]
            for i, a in enumerate(plan.arrows)
        ],
    }


def _size(shape: Shape, caption: Caption, with_derivatives: bool) -> tuple[int, int]:
    if shape.kind == "stub":
        return _round_up(6.6 * len(caption.name) + 16), 20
    if shape.kind == "hub":
        return 96, 44
    title = 8.2 * len(caption.name) + 6.6 * (len(caption.operation) + 3) + 20
    width = max(_NARROWEST, title + 18 * (caption.role == "fold"), 5.6 * len(caption.detail) + 22)
    height = _HEIGHT + _DETAIL_HEIGHT * bool(caption.detail)
    if caption.role == "constant" or not with_derivatives:
        height -= _ROW_HEIGHT
    return _round_up(width), height


def _round_up(width: float) -> int:
    """Coarse widths let the turns of a loop share one layout, though their names differ."""
    return 16 * math.ceil(width / 16)


@lru_cache(maxsize=256)
def _lay_out(source: str) -> tuple[Any, ...]:
    laid_out = json.loads(render(source, "json0"))
    _, _, width, height = map(float, laid_out["bb"].split(","))

    def point(text: str) -> tuple[int, int]:
        x, y = map(float, text.split(","))
        return round(x), round(height - y)

    centres, lanes = {}, []
    for item in laid_out["objects"]:
        if "nodes" in item:
            left, bottom, right, top = map(float, item["bb"].split(","))
            lane = int(item["name"].removeprefix("cluster_"))
            lanes.append([lane, left, height - top, right - left, top - bottom])
        else:
            centres[item["name"]] = point(item["pos"])
    curves = {
        int(edge["id"]): [coordinate for text in edge["pos"].split() for coordinate in point(text)]
        for edge in laid_out.get("edges", [])
    }
    return (round(width), round(height)), centres, curves, lanes
