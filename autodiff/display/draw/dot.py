"""A scene written in DOT, with its numbers."""

import html
import statistics
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import graphviz

from autodiff.analysis.arrays import replicas
from autodiff.analysis.flows import Flow, flows_of
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.scene import Node, Scene
from autodiff.analysis.words import count_of
from autodiff.core.tensor import Array
from autodiff.display.captions import caption, fold_title
from autodiff.display.plan import Arrow, Plan, Shape, plan_of
from autodiff.display.text import brief, shape_text, shorten

# Blue for values and orange for gradients stay apart under every common colour blindness.
INK, MUTED, LINE = "#1c2330", "#626c7c", "#aab2bf"
VALUE, GRADIENT, MARK = "#1761b0", "#b8500a", "#9c2a8f"
_FONT = "Helvetica,Arial,sans-serif"
_BOXES = {
    "input": {"fillcolor": "#eaf2fc", "color": "#8fb4de"},
    "outside": {"fillcolor": "#eaf2fc", "color": "#8fb4de", "style": "rounded,filled,dashed"},
    "constant": {"fillcolor": "#f3f4f6", "color": "#d3d7de"},
    "earlier": {"style": "rounded,filled,dashed"},
    "op": {},
    "backward": {"fillcolor": "#fdf2e8", "color": "#e0a878"},
    "fold": {"fillcolor": "#f6f7f9", "peripheries": "2"},
}
_BLANK, _EDGE_BLANK = "_" * 9, "_" * 6
_WIDEST = 800  # Points. A notebook would shrink a wider picture until it was hard to read.
_MOST_VALUES = 3


@dataclass
class Picture:
    graph: Graph
    scene: Scene
    show: str
    marks: Mapping[int, str]
    is_blank: bool = False  # Leaves a line to write on in place of each number to work out.

    def digraph(self, rankdir: str | None = None) -> graphviz.Digraph:
        plan = plan_of(self.graph, self.scene)
        rankdir = rankdir or ("LR" if self._width(plan) <= _WIDEST else "TB")
        dot = graphviz.Digraph("tape")
        dot.graph_attr.update(
            rankdir=rankdir, bgcolor="white", pad="0.15", nodesep="0.28", fontname=_FONT
        )
        dot.graph_attr["newrank"] = str(plan.has_lanes).lower()
        dot.graph_attr["ranksep"] = "0.42"
        dot.node_attr.update(shape="box", style="rounded,filled", fillcolor="white", color=LINE)
        dot.node_attr.update(fontname=_FONT, fontsize="12", fontcolor=INK, margin="0.12,0.05")
        dot.edge_attr.update(color=LINE, arrowsize="0.75", fontname=_FONT, fontsize="10")
        if notes := self._footnotes():
            dot.graph_attr["label"] = _table([_font(line, MUTED, 10) for line in notes])

        marks = self._marks_by_node()
        for lane, shapes in plan.lanes.items():
            home = dot if lane is None else _lane(lane)
            for shape in shapes:
                home.node(shape.id, **self._shape(shape, marks.get(shape.node, [])))
            if home is not dot:
                dot.subgraph(home)
        flows = flows_of(self.graph, self.scene) if self.show != "forward" else {}
        for arrow in plan.arrows:
            if arrow.edge:
                style = self._arrow(arrow, flows.get(arrow.edge, []))
            else:
                style = self._arrow_style(any(edge.head is arrow.head.node for edge in flows))
            dot.edge(arrow.tail.id, arrow.head.id, weight=str(arrow.weight), **style)
        return dot

    def _width(self, plan: Plan) -> float:
        """About how wide the picture would be if it ran from left to right."""
        has_gradients = self.show != "forward"
        lengths = []
        for node in self.scene.nodes:
            words = caption(self.graph, node)
            numbers = (12 if node.values[0].data.ndim else 8) + 6 * has_gradients
            lengths.append(max(len(words.name + words.operation) + 3, numbers))
        return plan.depth * (6 * statistics.fmean(lengths) + (85 if has_gradients else 50))

    def _marks_by_node(self) -> dict[Node, list[str]]:
        marks = defaultdict(list)
        for serial, text in self.marks.items():
            value = self.graph.find(serial)
            if value and (node := self.scene.node_of(value)):
                is_elsewhere = node.values != [value] and value.is_named
                marks[node].append(f"{value.name}: {text}" if is_elsewhere else text)
        return marks

    def _shape(self, shape: Shape, marks: list[str]) -> dict[str, str]:
        node = shape.node
        role, name, operation, detail = caption(self.graph, node)
        if shape.kind == "stub":
            label = _table([_font(name, MUTED, 10)])
            return {"label": label, "shape": "plain", "style": "", "tooltip": " "}
        if shape.kind == "hub":
            assert node.part
            return {
                "label": _table([_font(node.part.label, "white")]),
                "fillcolor": MUTED,
                "color": MUTED,
                "tooltip": " ",
            }

        title = f"<b>{_escape(name)}</b>" + _font(operation and f" = {operation}", MUTED)
        rows = [title, _font(detail, MUTED, 9)]
        if len(node.values) <= _MOST_VALUES:
            for value in node.values:
                rows += self._numbers(value, shape.lane, len(node.values) > 1)
        style = dict(_BOXES[role])
        if any(value in self.graph.targets for value in node.values):
            style.update(color=INK, penwidth="1.3")
        if marks:
            style.update(color=MARK, penwidth="2.2")
            lines = [line for text in marks[:4] for line in textwrap.wrap(text, 30)]
            lines += [f"and {len(marks) - 4} more"] * (len(marks) > 4)
            rows += [_font(line, MARK, 10) for line in lines]
        return {"label": _table(rows), "tooltip": " ", **style}

    def _numbers(self, value: Value, lane: int | None, is_one_of_several: bool) -> list[str]:
        prefix = f"{shorten(value.name, 12)}: " if is_one_of_several else ""
        array = replicas(value.data)[lane or 0]
        rows = []
        if array.ndim:
            rows.append(_font(f"{prefix}shape {shape_text(array.shape)}", VALUE, 10))
        if self.show != "backward" and 0 < array.size <= 6:
            is_given = value.producer is None
            text = brief(value.data, lane) if is_given else self._answer(value.data, lane)
            if not text.startswith("norm"):  # Too long to list, so like any larger array.
                rows.append(_font(text if array.ndim else prefix + text, VALUE))
        if self.show != "forward" and value.key in self.graph.gradients:
            gradient = self._answer(self.graph.gradients[value.key], lane)
            rows.append(_font(f"{prefix}grad {gradient}", GRADIENT))
        return rows

    def _answer(self, x: Array, lane: int | None) -> str:
        return _BLANK if self.is_blank else brief(x, lane)

    def _arrow(self, arrow: Arrow, flows: list[Flow]) -> dict[str, str]:
        if not flows:
            return self._arrow_style(carries_gradient=False)
        text = count_of(len(flows), "gradient")
        if len(flows) == 1:
            text = _EDGE_BLANK if self.is_blank else brief(flows[0].contribution, arrow.tail.lane)
        if arrow.tail.lane is None and arrow.head.lane is not None:
            text += " in all"  # A fold hides the Replicate that sums the replicas' shares.
        is_all = len(flows[0].steps) == flows[0].expected and len(arrow.tail.node.values) == 1
        if is_all and text.startswith("norm"):
            return self._arrow_style(carries_gradient=True)  # The node says just the same.
        label = {"label": f" {text} ", "fontcolor": GRADIENT}
        return self._arrow_style(carries_gradient=True) | label

    def _arrow_style(self, carries_gradient: bool) -> dict[str, str]:
        if not carries_gradient:
            return {"style": "dashed", "dir": "none"} if self.show == "backward" else {}
        if self.show == "backward":
            return {"dir": "back", "color": GRADIENT}
        # One line: its grey half points the way of the value, and its orange half the gradient's.
        return {"dir": "both", "color": f"{GRADIENT};0.5:{LINE}"}

    def _footnotes(self) -> list[str]:
        notes = list(self.graph.notes)
        part = self.scene.part
        if part.size < len(self.graph.records):
            notes.append(f"Inside {fold_title(part)}: ops {part.start + 1:,}–{part.stop:,}.")
        if folds := [fold for fold in self.scene.folds if fold.kind != "function"]:
            hidden = count_of(sum(fold.size for fold in folds), "op")
            notes.append(f"{hidden} are folded. Open with inside= or a larger max_nodes=.")
        return [line for note in notes for line in textwrap.wrap(note, 80)]


def _lane(lane: int) -> graphviz.Digraph:
    style = {"style": "rounded,filled", "color": "#e3e6eb", "fillcolor": "#f8f9fb"}
    label = {"label": f"replica {lane}", "labeljust": "l", "fontsize": "10", "fontcolor": MUTED}
    return graphviz.Digraph(f"cluster_{lane}", graph_attr=style | label)


def _escape(text: str) -> str:
    # Graphviz expands \N and the like even in HTML labels, and rejects an empty element.
    return html.escape(shorten(text, 200)).replace("\\", "\\\\") or " "


def _font(text: str, colour: str, size: int = 12) -> str:
    return text and f'<font color="{colour}" point-size="{size}">{_escape(text)}</font>'


def _table(rows: list[str]) -> str:
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows if row)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{cells}</table>>'
