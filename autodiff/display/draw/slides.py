"""The moments of the stepper as slides: one layout, with a heading above and a formula below."""

import html
import io
import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import graphviz

from autodiff.analysis.flows import Moment, RunningSum, timeline_of
from autodiff.analysis.formulas import Formulas
from autodiff.analysis.graph import Value
from autodiff.analysis.scene import Node
from autodiff.analysis.words import count_of
from autodiff.core.errors import InputError
from autodiff.display.draw.dot import (
    Arrangement,
    Attributes,
    Picture,
    escape,
    font,
    point,
    rows_label,
)
from autodiff.display.draw.drawing import SLIDE_SIZE, Drawing
from autodiff.display.draw.equations import equations_of
from autodiff.display.files import file_ending
from autodiff.display.layout import render
from autodiff.display.narration import Narrator, progress_of
from autodiff.display.notations import Html
from autodiff.display.plan import Arrow, Shape
from autodiff.display.text import brief
from autodiff.display.wrapping import Frame

_HIDDEN_MOMENTS = {"forward": ("seed", "backward", "end"), "backward": ("start", "forward")}
_PAGE = Frame(960, 540)  # 16:9, in points.
_STAGE = Frame(912, 350)  # What the heading and the formula leave for the graph.
_HEADING, _STAGE_CENTRE, _FORMULA = 30, 232, 474  # How far each is from the top.
_LARGEST_SCALE = 1.6
_MOST_REMARKS = 2
_SUPERSCRIPTS = str.maketrans("0123456789−T", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ᵀ")
_TAG = re.compile("<.*?>")


class _Label(Html):
    """Graphviz has an element for an overline, but no superscript that can follow a subscript."""

    def name(self, text: str, accent: str = "") -> str:
        stem, bracket, iteration = text.partition("⁽")
        written = super().name(stem or " ", "" if accent == "bar" else accent).replace("\\", "\\\\")
        if accent == "bar":
            written = f"<o>{written.replace('</i>', '</i></o>', 1)}"
        return written + (bracket and escape(bracket + iteration))

    def number(self, text: str) -> str:
        return escape(text)

    word = sign = number

    def power(self, base: str, exponent: str) -> str:
        is_simple = set(map(ord, digits := exponent.strip("()"))) <= _SUPERSCRIPTS.keys()
        return base + (digits.translate(_SUPERSCRIPTS) if is_simple else f"^{exponent}")


class _WidestPicture(Picture):
    """A picture with room on each node for the longest of its running sums."""

    def __init__(self, whole: Picture, moments: list[Moment]) -> None:
        super().__init__(whole.graph, whole.scene, whole.show, whole.marks, whole.theme)
        self.history = defaultdict(list)
        for so_far in (each for moment in moments for each in moment.sums):
            self.history[so_far.value].append(so_far)

    def gradient_row(self, shape: Shape, value: Value, prefix: str) -> str:
        texts = [_sum_text(so_far, shape) for so_far in self.history.get(value, [])]
        return font(prefix + max(texts, key=len, default=" "), self.colours.gradient)


def _sum_text(so_far: RunningSum, shape: Shape) -> str:
    return f"{'grad' if so_far.is_complete else 'so far'} {brief(so_far.total, shape.lane)}"


class _Slide(Picture):
    """A picture that shows only what is known at the last of the `past` moments."""

    def __init__(self, whole: Picture, past: list[Moment]) -> None:
        super().__init__(whole.graph, whole.scene, whole.show, whole.marks, whole.theme)
        self.moment = past[-1]
        self.computed = {moment.node for moment in past}
        self.crossed = {moment.edge for moment in past}
        self.sums = {each.value: each for moment in past for each in moment.sums}

    def shape_attributes(self, shape: Shape) -> Attributes:
        attributes, colours, moment = super().shape_attributes(shape), self.colours, self.moment
        receiving = {moment.edge.tail} if moment.edge else set()
        if moment.kind == "seed":
            receiving = {node for node in self.scene.nodes if self.sums.keys() & node.values}
        if shape.kind != "box":
            return attributes
        if shape.node in receiving:
            emphasis = {"color": colours.gradient, "fillcolor": colours.gradient_wash}
            return attributes | emphasis | {"penwidth": "2.2"}
        if shape.node is moment.node:
            colour = colours.gradient if moment.edge else colours.value
            return attributes | {"color": colour, "penwidth": "2.2"}
        return attributes if self._is_known(shape.node) else attributes | {"color": colours.faint}

    def value_row(self, shape: Shape, text: str) -> str:
        return super().value_row(shape, text if self._is_known(shape.node) else " ")

    def gradient_row(self, shape: Shape, value: Value, prefix: str) -> str:
        text = prefix + _sum_text(self.sums[value], shape) if value in self.sums else " "
        return font(text, self.colours.gradient)

    def arrow_attributes(self, arrow: Arrow) -> Attributes:
        colours, edges = self.colours, self.edges_crossed(arrow)
        if self.crossed.intersection(edges):
            label = {"label": self.arrow_label(arrow)}
            if self.moment.edge in edges:
                return {"dir": "back", "color": colours.gradient, "penwidth": "2.2", **label}
            return {"dir": "back", "color": colours.gradient_line, **label}
        if arrow.head.node is self.moment.node and not self.moment.edge:
            return {"color": colours.value, "penwidth": "2.2"}
        return {} if self._is_known(arrow.head.node) else {"color": colours.faint}

    def _is_known(self, node: Node) -> bool:
        return node.part is None or node in self.computed


class Deck:
    """A drawing for each step, all with the same layout. It saves as a PDF with a page for each."""

    def __init__(self, picture: Picture, rankdir: str | None = None) -> None:
        self._picture, self._rankdir = picture, rankdir
        self._moments = timeline_of(picture.graph, picture.scene)
        hidden = _HIDDEN_MOMENTS.get(picture.show, ())
        self._steps = [i for i, moment in enumerate(self._moments) if moment.kind not in hidden]
        self._narrator = Narrator(Formulas(picture.graph), picture.scene)

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: int) -> Drawing:
        return self.at_step(self._steps[index])

    def at_step(self, step: Any) -> Drawing:
        """The slide of the step with this number in the stepper, where -1 is the last."""
        count = len(self._moments)
        is_whole = isinstance(step, Integral) and not isinstance(step, bool)
        if not is_whole or not -count <= step < count:
            raise InputError(f'step must be "all" or a number from 0 to {count - 1}, not {step!r}.')
        step = int(step) % count
        return Drawing(self._digraph(step), f"Step {step} of {count - 1}", self._picture.theme)

    def save(self, path: str | os.PathLike[str]) -> None:
        import pypdf  # Importing it takes longer than drawing a picture.

        file_ending(path, (".pdf",))
        writer = pypdf.PdfWriter()
        for step in self._steps:
            writer.append(io.BytesIO(render(self.at_step(step).dot.source, "pdf")))
        writer.write(Path(path))

    def __repr__(self) -> str:
        return f'<{count_of(len(self), "slide")}: .save("steps.pdf") writes them>'

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        caption = f"<p>{html.escape(repr(self)[1:-1])}. This is the last.</p>"
        return {"text/html": self[-1].img + caption, "text/plain": repr(self)}

    def _digraph(self, step: int) -> graphviz.Digraph:
        plan, rankdir, layout = self._arrangement
        slide = _Slide(self._picture, self._moments[: step + 1])
        dot = slide.digraph(plan, rankdir, layout, with_notes=False)
        for shape in plan.shapes:  # A box keeps its size while its numbers change.
            box, rim = layout.boxes[shape.id], 8 * (shape.kind == "box" and shape.node.is_fold)
            width, height = (f"{(length - rim) / 72:.3f}" for length in (box.width, box.height))
            dot.node(shape.id, width=width, height=height, fixedsize="shape")

        # The graph keeps its own units, so the page is measured in those, and then scaled.
        unit = 1 / min(layout.scale_in(_STAGE), _LARGEST_SCALE)
        centre = complex(layout.width, layout.height) / 2
        corner = centre - unit * complex(_PAGE.width / 2, _STAGE_CENTRE)
        for name, at in [("top", corner), ("bottom", corner + unit * complex(*_PAGE))]:
            dot.node(name, "", pos=point(at), shape="point", width="0", style="invis")
        for name, rows, y in [
            ("heading", [self._heading(step, 17 * unit)], _HEADING),
            ("formula", list(self._formula(slide.moment, unit)), _FORMULA),
        ]:
            at = corner + unit * complex(_PAGE.width / 2, y)
            size = {"width": "0.01", "height": "0.01", "fixedsize": "true"}
            dot.node(name, rows_label(rows or [" "]), pos=point(at), shape="none", style="", **size)
        dot.graph_attr.update(pad="0", margin="0", size=f"{SLIDE_SIZE}!")
        return dot

    @cached_property
    def _arrangement(self) -> Arrangement:
        return _WidestPicture(self._picture, self._moments).arrange(_STAGE, self._rankdir)

    def _heading(self, step: int, size: float) -> str:
        moment, colours = self._moments[step], self._picture.colours
        phase, *route = self._narrator.heading(moment)
        colour = colours.gradient if moment.kind in ("seed", "backward") else colours.value
        return (
            f"<b>{font(phase, colour, size)}</b>"
            + font(f"   {''.join(route)}", colours.ink, size)
            + font(f"   {step} / {len(self._moments) - 1}", colours.muted, 0.75 * size)
        )

    def _formula(self, moment: Moment, unit: float) -> Iterator[str]:
        colours = self._picture.colours
        for line in equations_of(self._narrator, moment, _Label()):
            length = len(html.unescape(_TAG.sub("", line)))
            size = unit * min(20, 1.7 * _STAGE.width / max(length, 1))
            yield f'<font face="Times,serif" point-size="{size:.1f}">{line}</font>'
        if len(moment.flows) == 1 and (progress := progress_of(moment.flows[0].after)):
            yield font(progress, colours.gradient, 12 * unit)
        for _, text in self._narrator.remarks(moment)[:_MOST_REMARKS]:
            yield from (font(line, colours.muted, 12 * unit) for line in textwrap.wrap(text, 125))
