"""A picture with a box for each scalar that a student can work out."""

from dataclasses import dataclass

from autodiff.analysis.graph import Value
from autodiff.core.tensor import Array
from autodiff.display.draw.dot import SMALL, Picture, font
from autodiff.display.plan import Arrow, Shape
from autodiff.display.text import brief

_BOX = 'border="1" width="64" height="26"'  # In points, which is 22 by 9 mm.


@dataclass(eq=False)
class BlankPicture(Picture):
    """An array needs more room than a node has, and gets it in the lines of a worksheet."""

    is_filled: bool = False

    def number_rows(self, shape: Shape, value: Value, prefix: str) -> list[str]:
        is_given, colours = value.producer is None, self.colours
        rows = Picture(self.graph, self.scene, "forward").number_rows(shape, value, prefix)
        if value.data.ndim:
            return rows if is_given else rows[:1]
        boxes = {} if is_given else {"value": (value.data, colours.value)}
        if value.key in self.graph.gradients:
            boxes["grad"] = (self.graph.shown_gradient(value), colours.gradient)
        words = "".join(
            f"<td>{font(prefix + w, colour, SMALL)}</td>" for w, (_, colour) in boxes.items()
        )
        cells = "".join(self._box(x, colour, shape.lane) for x, colour in boxes.values())
        return rows * is_given + [_table(words, cells)] * bool(boxes)

    def arrow_label(self, arrow: Arrow) -> str:
        if arrow.edge is None:
            return ""
        first, *others = self.flows[arrow.edge]
        if others or first.value.data.ndim or (arrow.side and first.after.expected == 1):
            return ""
        return f"<{_table(self._box(first.contribution, self.colours.gradient, arrow.tail.lane))}>"

    def _box(self, x: Array, colour: str, lane: int | None) -> str:
        answer = font(brief(x, lane), colour, SMALL) if self.is_filled else ""
        return f'<td {_BOX} color="{colour}">{answer}</td>'


def _table(*rows: str) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="2" cellpadding="0">{body}</table>'
