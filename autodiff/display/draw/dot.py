"""A scene written in DOT with its numbers, and arranged to fit a frame."""

import html
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import graphviz

from autodiff.analysis.arrays import replicas
from autodiff.analysis.flows import Flow, flows_of
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.scene import Edge, Node, Scene
from autodiff.analysis.words import count_of
from autodiff.display.captions import caption, fold_title
from autodiff.display.draw.palettes import PALETTES, Palette
from autodiff.display.plan import MOST_ROOMY_NODES, Arrow, Plan, Shape, plan_of
from autodiff.display.text import brief, shape_text, shorten
from autodiff.display.wrapping import Curve, Frame, Layout, layout_of

Attributes = dict[str, str]

PADDING = 10  # Points around the picture.
SMALL = 10  # The size of the smallest type, in points.

_FONT = "Helvetica,Arial,sans-serif"
_ARROWHEAD = 7.5
_MOST_VALUES = 3


class Arrangement(NamedTuple):
    plan: Plan
    rankdir: str
    layout: Layout


@dataclass(eq=False)
class Picture:
    """The end of a scene's passes. A slide and a worksheet are variations on it."""

    graph: Graph
    scene: Scene
    show: str
    marks: Mapping[int, str] = field(default_factory=dict)
    theme: str | None = None

    @property
    def colours(self) -> Palette:
        return PALETTES[self.theme]

    def arrange(self, frame: Frame, rankdir: str | None = None) -> Arrangement:
        """In one row if that fits the frame, and otherwise in several, or running downwards."""

        def attempt(is_compact: bool, rankdir: str, wraps: bool = False) -> Arrangement:
            plan = plan_of(self.scene, is_compact)
            source = self.digraph(plan, rankdir, with_notes=False).source
            return Arrangement(plan, rankdir, layout_of(source, frame if wraps else None))

        def scale(arrangement: Arrangement) -> float:
            return min(1, arrangement.layout.scale_in(frame))

        if rankdir:
            return attempt(False, rankdir)
        tried = [attempt(False, "LR")] if len(self.scene.nodes) <= MOST_ROOMY_NODES else []
        if not tried or scale(tried[0]) < 1:
            tried.append(attempt(True, "LR", wraps=True))
        if scale(tried[-1]) < 1 and not tried[-1].layout.breaks:
            tried.append(attempt(False, "TB"))
        return max(tried, key=scale)

    def digraph(
        self, plan: Plan, rankdir: str, layout: Layout | None = None, with_notes: bool = True
    ) -> graphviz.Digraph:
        """The graph for Graphviz to lay out or, given a layout, to draw as it is placed."""
        colours = self.colours
        dot = graphviz.Digraph("tape")
        dot.graph_attr.update(rankdir=rankdir, nodesep="0.28", ranksep="0.42", fontname=_FONT)
        dot.graph_attr.update(bgcolor=colours.paper, pad=f"{PADDING / 72:.4f}")
        dot.graph_attr["newrank"] = str(plan.has_lanes).lower()
        dot.node_attr.update(shape="box", style="rounded,filled", margin="0.12,0.05", tooltip=" ")
        dot.node_attr.update(fillcolor=colours.paper, color=colours.line, fontcolor=colours.ink)
        dot.node_attr.update(fontname=_FONT, fontsize="12")
        dot.edge_attr.update(color=colours.line, arrowsize="0.75", fontname=_FONT)
        dot.edge_attr.update(fontsize=str(SMALL), fontcolor=colours.gradient)
        if with_notes and (notes := self._footnotes()):
            dot.graph_attr["label"] = rows_label(
                [font(line, colours.muted, SMALL) for line in notes]
            )

        for lane, shapes in plan.lanes.items():
            home = dot if lane is None else self._lane(lane, layout)
            for shape in shapes:
                place = {"pos": point(layout.boxes[shape.id].centre)} if layout else {}
                home.node(shape.id, **self.shape_attributes(shape), **place)
            if home is not dot:
                dot.subgraph(home)
        for i, arrow in enumerate(plan.arrows):
            attributes = self.arrow_attributes(arrow) | arrow.layout_attributes
            if arrow.side == "below":
                attributes = _reversed_arrow(attributes)
            if layout:
                attributes["pos"] = _spline(layout.curves[i], attributes.get("dir", "forward"))
                attributes |= (
                    {"lp": point(layout.labels[i])} if i in layout.labels else {"label": ""}
                )
            dot.edge(*arrow.ends, id=str(i), **attributes)
        if layout:
            dot.graph_attr.update(layout="nop2", splines="true")
        return dot

    @cached_property
    def flows(self) -> dict[Edge, list[Flow]]:
        return flows_of(self.graph, self.scene) if self.show != "forward" else {}

    def shape_attributes(self, shape: Shape) -> Attributes:
        node, colours = shape.node, self.colours
        role, name, operation, detail = caption(self.graph, node)
        if shape.kind == "stub":
            label = rows_label([font(name, colours.muted, SMALL)])
            return {"label": label, "shape": "plain", "style": ""}
        if shape.kind == "hub":
            assert node.part
            label = rows_label([font(node.part.label, colours.paper)])
            return {"label": label, "fillcolor": colours.muted, "color": colours.muted}

        title = f"<b>{escape(name)}</b>" + font(operation and f" = {operation}", colours.muted)
        rows = [title, font(detail, colours.muted, SMALL)]
        if len(node.values) <= _MOST_VALUES:
            for value in node.values:
                prefix = f"{shorten(value.name, 12)}: " if len(node.values) > 1 else ""
                rows += self.number_rows(shape, value, prefix)
        style = self._box_style(role)
        if any(value in self.graph.targets for value in node.values):
            style.update(color=colours.ink, penwidth="1.3")
        if marks := self._marks.get(node):
            style.update(color=colours.mark, penwidth="2.2")
            lines = [line for text in marks[:4] for line in textwrap.wrap(text, 30)]
            lines += [f"and {len(marks) - 4} more"] * (len(marks) > 4)
            rows += [font(line, colours.mark, SMALL) for line in lines]
        return {"label": rows_label(rows), **style}

    def number_rows(self, shape: Shape, value: Value, prefix: str) -> list[str]:
        array, colours = replicas(value.data)[shape.lane or 0], self.colours
        rows = []
        if array.ndim:
            rows.append(font(f"{prefix}shape {shape_text(array.shape)}", colours.value, SMALL))
        if self.show != "backward" and 0 < array.size <= 6:
            text = brief(value.data, shape.lane)
            if not text.startswith("norm"):  # A list that is too long is left out.
                rows.append(self.value_row(shape, text if array.ndim else prefix + text))
        if self.show != "forward" and value.key in self.graph.gradients:
            rows.append(self.gradient_row(shape, value, prefix))
        return rows

    def value_row(self, shape: Shape, text: str) -> str:
        return font(text, self.colours.value)

    def gradient_row(self, shape: Shape, value: Value, prefix: str) -> str:
        text = brief(self.graph.shown_gradient(value), shape.lane)
        return font(f"{prefix}grad {text}", self.colours.gradient)

    def arrow_attributes(self, arrow: Arrow) -> Attributes:
        if not self.edges_crossed(arrow):
            return {"style": "dashed", "dir": "none"} if self.show == "backward" else {}
        label = {"label": text} if (text := self.arrow_label(arrow)) else {}
        if self.show == "backward":
            return {"dir": "back", "color": self.colours.gradient, **label}
        # One line: its grey half points the way of the value, and its orange half the gradient's.
        return {"dir": "both", "color": f"{self.colours.gradient};0.5:{self.colours.line}", **label}

    def edges_crossed(self, arrow: Arrow) -> list[Edge]:
        """The arrow's edge if a gradient crosses it. From a hub, those edges that lead into it."""
        if arrow.edge:
            return [arrow.edge] if arrow.edge in self.flows else []
        return [edge for edge in self.flows if edge.head is arrow.head.node]

    def arrow_label(self, arrow: Arrow) -> str:
        if arrow.edge is None:  # Each replica sends its gradient to the hub.
            text = brief(self.graph.shown_gradient(arrow.head.node.values[0]), arrow.lane)
            return "" if text.startswith("norm") else f" {text} "
        first, *others = self.flows[arrow.edge]
        if others:
            return "" if arrow.side else f" {count_of(1 + len(others), 'gradient')} "
        is_all = len(first.steps) == first.after.expected and len(arrow.tail.node.values) == 1
        if is_all and arrow.side and arrow.tail.kind == "box":
            return ""  # The node beside it says just the same.
        text = brief(first.contribution, arrow.lane)
        if arrow.tail.lane is None and arrow.head.lane is not None:
            text += " in all"  # A fold hides the Replicate that sums the replicas' shares.
        return "" if is_all and text.startswith("norm") else f" {text} "

    @cached_property
    def _marks(self) -> dict[Node, list[str]]:
        marks = defaultdict(list)
        for serial, text in self.marks.items():
            value = self.graph.find(serial)
            if value and (node := self.scene.node_of(value)):
                is_elsewhere = node.values != [value] and value.is_named
                marks[node].append(f"{value.name}: {text}" if is_elsewhere else text)
        return marks

    def _box_style(self, role: str) -> Attributes:
        colours = self.colours
        given = {"fillcolor": colours.value_wash, "color": colours.value_line}
        dashed = {"style": "rounded,filled,dashed"}
        return {
            "input": given,
            "outside": given | dashed,
            "constant": {"fillcolor": colours.shade, "color": colours.faint},
            "earlier": dashed,
            "op": {},
            "backward": {"fillcolor": colours.gradient_wash, "color": colours.gradient_line},
            "fold": {"fillcolor": colours.shade, "peripheries": "2"},
        }[role]

    def _lane(self, lane: int, layout: Layout | None) -> graphviz.Digraph:
        cluster = graphviz.Digraph(f"cluster_{lane}")
        cluster.graph_attr.update(label=f"replica {lane}", labeljust="l", fontsize=str(SMALL))
        cluster.graph_attr.update(style="rounded,filled", color=self.colours.faint, margin="19")
        cluster.graph_attr.update(fillcolor=self.colours.shade, fontcolor=self.colours.muted)
        if layout:
            box = layout.clusters[cluster.name]
            (low, high), label = box.corners, layout.clear_corner(box, 30 + 10j) - box.centre
            corners = [complex(low.real, high.imag), complex(high.real, low.imag)]
            cluster.graph_attr["bb"] = ",".join(map(point, corners))
            cluster.graph_attr["labeljust"] = "l" if label.real < 0 else "r"
            cluster.graph_attr["labelloc"] = "t" if label.imag < 0 else "b"
        return cluster

    def _footnotes(self) -> list[str]:
        notes = list(self.graph.notes)
        part, folds = self.scene.part, self.scene.folds
        if part.size < len(self.graph.records):
            notes.append(f"Inside {fold_title(part)}: ops {part.start + 1:,}–{part.stop:,}.")
        if any(fold.kind != "function" for fold in folds):
            hidden = count_of(sum(fold.size for fold in folds), "op")
            notes.append(f"{hidden} are folded. Open with inside= or a larger max_nodes=.")
        return [line for note in notes for line in textwrap.wrap(note, 80)]


def escape(text: str) -> str:
    # Graphviz expands \N and the like even in HTML labels, and rejects an empty element.
    return html.escape(shorten(text, 200)).replace("\\", "\\\\") or " "


def font(text: str, colour: str, size: float = 12) -> str:
    return text and f'<font color="{colour}" point-size="{size:.3g}">{escape(text)}</font>'


def rows_label(rows: list[str]) -> str:
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows if row)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{cells}</table>>'


def point(at: complex) -> str:
    """In Graphviz, y runs upwards."""
    return f"{at.real:.1f},{-at.imag:.1f}"


def _reversed_arrow(attributes: Attributes) -> Attributes:
    """The attributes that draw the same arrow from its other end."""
    direction = attributes.get("dir", "forward")
    turned = {"dir": {"forward": "back", "back": "forward"}.get(direction, direction)}
    if direction == "both":
        turned["color"] = ";0.5:".join(reversed(attributes["color"].split(";0.5:")))
    return attributes | turned


def _spline(curve: Curve, direction: str) -> str:
    """A curve that stops short at each end which has an arrowhead, as Graphviz wants it."""
    curve, tips = list(curve), []
    for end, inwards, mark, pointing in [(0, 1, "s", "back"), (-1, -1, "e", "forward")]:
        if direction in (pointing, "both"):
            tip = curve[end]
            towards = next((p - tip for p in curve[::inwards] if abs(p - tip) > _ARROWHEAD), 1)
            curve[end] = tip + towards / abs(towards) * _ARROWHEAD
            if abs(curve[end + inwards] - tip) < _ARROWHEAD:
                curve[end + inwards] = curve[end]
            tips.append(f"{mark},{point(tip)}")
    return " ".join([*tips, *map(point, curve)])
