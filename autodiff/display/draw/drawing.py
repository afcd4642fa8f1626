"""A finished picture, which a notebook shows and which saves as a file."""

import base64
import html
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import graphviz

from autodiff.analysis.words import count_of
from autodiff.display.draw.dot import Picture
from autodiff.display.draw.palettes import FOLLOW_PAGE_THEME, with_dark_form
from autodiff.display.files import file_ending
from autodiff.display.layout import render
from autodiff.display.plan import plan_of
from autodiff.display.wrapping import Frame

FRAME = Frame(940, 490)  # A 16:9 slide in points, less the padding and a footnote.
SLIDE_SIZE = "13.3334,7.5"  # A whole slide in inches, for Graphviz.

_SMALLEST_ON_A_SLIDE = 0.6  # A picture that would have to shrink more than this keeps its size.
_FORMATS = (".svg", ".png", ".pdf", ".dot", ".gv")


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
        """Our placing of rows and of lanes' labels holds only while nobody has edited the graph."""
        return self._placed if self._placed and self.dot.source == self._unedited else self.dot

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/html": self.img, "text/plain": repr(self)}


def drawing_of(picture: Picture, rankdir: str | None = None, frame: Frame = FRAME) -> Drawing:
    description = f"Graph of a tape of {count_of(len(picture.graph.records), 'op')}"
    if rankdir:
        plan = plan_of(picture.scene)
        layout = picture.arrange(frame, rankdir).layout if plan.has_lanes else None
        placed = picture.digraph(plan, rankdir, layout) if layout else None
        return Drawing(picture.digraph(plan, rankdir), description, picture.theme, placed)
    plan, rankdir, layout = picture.arrange(frame)
    placed = picture.digraph(plan, rankdir, layout) if layout.breaks or plan.has_lanes else None
    dot = picture.digraph(plan, rankdir)
    if frame == FRAME and _SMALLEST_ON_A_SLIDE <= layout.scale_in(frame) < 1:
        (placed or dot).graph_attr["size"] = SLIDE_SIZE
    return Drawing(dot, description, picture.theme, placed)


def image(svg: str, description: str, style: str = "max-width:100%") -> str:
    data = base64.b64encode(svg.encode()).decode()
    source = f"data:image/svg+xml;base64,{data}"
    return f'<img src="{source}" alt="{html.escape(description)}" style="{style}">'
