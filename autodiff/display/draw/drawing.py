"""`ad.draw`: a still picture of a tape, or of one moment of the stepper."""

import base64
import html
import io
import os
from collections.abc import Mapping
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import graphviz

from autodiff.analysis.flows import timeline_of
from autodiff.analysis.graph import Graph
from autodiff.analysis.scene import ALL_OPS_UP_TO, Folding, Scene
from autodiff.analysis.shown import ShownGraph, backward_ops
from autodiff.analysis.words import count_of
from autodiff.core.errors import InputError, suggest
from autodiff.core.tree import Tree
from autodiff.display.draw.dot import Picture
from autodiff.display.draw.palettes import FOLLOW_PAGE_THEME, palette_of, with_dark_form
from autodiff.display.draw.slides import SLIDE_SIZE, Slides
from autodiff.display.files import file_ending
from autodiff.display.geometry import stepper_folding
from autodiff.display.layout import render
from autodiff.display.plan import plan_of
from autodiff.display.wrapping import Frame

_FRAME = Frame(940, 490)  # A 16:9 slide in points, less the padding and a footnote.
_SMALLEST_SCALE = 0.9  # A picture that would have to shrink more than this is folded further.
_SMALLEST_ON_A_SLIDE = 0.6  # If it still would, as with a large max_nodes, it keeps its size.
_SHOWS = ("forward", "backward", "both", "backward_ops")
_DIRECTIONS = {None: None, "right": "LR", "down": "TB"}
_FORMATS = (".svg", ".png", ".pdf", ".dot", ".gv")
_HIDDEN_MOMENTS = {"forward": ("seed", "backward", "end"), "backward": ("start", "forward")}


class Drawing:
    """A picture of a tape. A notebook shows it; `.dot` is its `graphviz.Digraph`."""

    def __init__(
        self,
        dot: graphviz.Digraph,
        description: str,
        theme: str | None = None,
        placed: graphviz.Digraph | None = None,
    ) -> None:
        self.dot = dot
        self.description = description
        self._theme, self._placed, self._unedited = theme, placed, dot.source

    @cached_property
    def svg(self) -> str:
        document = render(self._shown.source, "svg").decode()
        return document[document.index("<svg") :]

    @property
    def img(self) -> str:
        """An HTML image, which even an untrusted notebook shows."""
        if self._theme:
            return image(self.svg, self.description)
        themed = image(with_dark_form(self.svg), self.description)
        return f'<style>{FOLLOW_PAGE_THEME}</style><span class="autodiff-themed">{themed}</span>'

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write SVG, PNG, PDF or DOT, as the file's ending says."""
        suffix = file_ending(path, _FORMATS)
        if suffix in (".dot", ".gv"):
            data = self.dot.source.encode()
        elif suffix == ".png":
            sharp = self._shown.copy()
            sharp.graph_attr["dpi"] = "192"
            sharp.graph_attr.setdefault("size", "80,80")  # Cairo's bitmaps have a largest size.
            data = render(sharp.source, "png")
        else:
            data = self.svg.encode() if suffix == ".svg" else render(self._shown.source, "pdf")
        Path(path).write_bytes(data)

    @property
    def _shown(self) -> graphviz.Digraph:
        """Our placing of the nodes in rows holds only while nobody has edited the graph."""
        return self._placed if self._placed and self.dot.source == self._unedited else self.dot

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/html": self.img, "text/plain": repr(self)}


class Deck:
    """A sequence of drawings, one for each step, that saves as a PDF with a page for each."""

    def __init__(
        self, picture: Picture, rankdir: str | None = None, theme: str | None = None
    ) -> None:
        moments = timeline_of(picture.graph, picture.scene)
        hidden = _HIDDEN_MOMENTS.get(picture.show, ())
        self._steps = [i for i, moment in enumerate(moments) if moment.kind not in hidden]
        self._slides, self._theme = Slides(picture, moments, rankdir), theme

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: int) -> Drawing:
        return self.at_step(self._steps[index])

    def at_step(self, step: Any) -> Drawing:
        """The slide of the step with this number in the stepper, where -1 is the last."""
        count = len(self._slides.moments)
        if (
            isinstance(step, bool)
            or not isinstance(step, Integral)
            or not -count <= int(step) < count
        ):
            raise InputError(f'step must be "all" or a number from 0 to {count - 1}, not {step!r}.')
        step = int(step) % count
        return Drawing(self._slides.digraph(step), f"Step {step} of {count - 1}", self._theme)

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
    if show not in _SHOWS:
        raise InputError(f"show must be one of {_SHOWS}, not {show!r}.{suggest(show, _SHOWS)}")
    if direction not in _DIRECTIONS:
        raise InputError(f'direction must be "right" or "down", not {direction!r}.')
    for serial, text in (mark or {}).items():
        if not isinstance(serial, Integral) or not isinstance(text, str):
            raise InputError('mark takes serial numbers and texts, as in {y.serial: "here"}.')
    colours, rankdir = palette_of(theme), _DIRECTIONS[direction]
    graph: Graph = ShownGraph(tape, target, differentiate=show != "forward" or step is not None)
    if show == "backward_ops":
        graph, show = backward_ops(graph), "forward"
        max_nodes = ALL_OPS_UP_TO if max_nodes is None else max_nodes

    def picture_of(scene: Scene) -> Picture:
        return Picture(graph, scene, show, mark or {}, colours)

    def legibility(scene: Scene) -> float:
        layout = None if rankdir else picture_of(scene).arrange(_FRAME).layout
        return layout.scale_in(_FRAME) / _SMALLEST_SCALE if layout else 1

    if step is None:
        scene = Folding(graph, max_nodes, legibility).down_to(inside)[-1]
        return drawing_of(picture_of(scene), rankdir, theme)
    scene = stepper_folding(graph, max_nodes).down_to(inside)[-1]
    deck = Deck(picture_of(scene), rankdir, theme)
    return deck if isinstance(step, str) and step == "all" else deck.at_step(step)


def drawing_of(
    picture: Picture, rankdir: str | None = None, theme: str | None = None, frame: Frame = _FRAME
) -> Drawing:
    description = f"Graph of a tape of {count_of(len(picture.graph.records), 'op')}"
    if rankdir:
        plan = plan_of(picture.scene)
        return Drawing(picture.digraph(plan, rankdir), description, theme)
    plan, rankdir, layout = picture.arrange(frame)
    placed = picture.digraph(plan, rankdir, layout) if layout.breaks else None
    dot = picture.digraph(plan, rankdir)
    if frame == _FRAME and _SMALLEST_ON_A_SLIDE <= layout.scale_in(frame) < 1:
        (placed or dot).graph_attr["size"] = SLIDE_SIZE
    return Drawing(dot, description, theme, placed)


def image(svg: str, description: str, style: str = "max-width:100%") -> str:
    data = base64.b64encode(svg.encode()).decode()
    source = f"data:image/svg+xml;base64,{data}"
    return f'<img src="{source}" alt="{html.escape(description)}" style="{style}">'
