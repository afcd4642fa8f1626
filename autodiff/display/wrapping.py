"""A layout from Graphviz, and its wrapping into rows as a long line of text is wrapped.

A point is a complex number, x + yj, with y running downwards.
"""

import json
import math
import re
from bisect import bisect
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from autodiff.display.layout import render

_MOST_ROWS, _MOST_GAPS = 16, 40
_ROW_GAP, _WIRE_GAP, _BEND = 22, 7, 8
_CROSSING_COST = 70  # A row may end this much earlier or later to cut one arrow fewer.
_LABEL_HEIGHT = 16

Curve = list[complex]  # A start, and then three control points for each cubic piece.


class Box(NamedTuple):
    centre: complex
    width: float
    height: float
    row: int = 0

    @property
    def corners(self) -> list[complex]:
        half = complex(self.width, self.height) / 2
        return [self.centre - half, self.centre + half]


class Frame(NamedTuple):
    """The room for a picture, in which it should not have to shrink."""

    width: float
    height: float


@dataclass(frozen=True)
class Layout:
    width: float
    height: float
    boxes: dict[str, Box]  # By the node's name.
    curves: dict[int, Curve]  # By the edge's id.
    labels: dict[int, complex]
    clusters: dict[str, Box]
    breaks: tuple[float, ...] = ()  # The heights at which one row ends and the next begins.

    def scale_in(self, frame: Frame) -> float:
        return min(frame.width / max(self.width, 1), frame.height / max(self.height, 1))

    def clear_corner(self, box: Box, inset: complex) -> complex:
        """Where a cluster's label is clear of the arrows: in a top corner, or else a bottom one."""
        x, y = box.width / 2 - inset.real, box.height / 2 - inset.imag
        places = [box.centre + complex(dx, dy) for dy in (-y, y) for dx in (-x, x)]
        cubics = [c[i : i + 4] for c in self.curves.values() for i in range(0, len(c) - 1, 3)]
        points = [_divide(cubic, t / 24)[1][0] for cubic in cubics for t in range(25)]

        def crossings(at: complex) -> int:
            return sum(abs((p - at).real) < inset.real and abs((p - at).imag) < 12 for p in points)

        return min(places, key=crossings)


class _Rows(NamedTuple):
    """A choice of where the first few rows end."""

    cost: float
    longest: float
    arrows_cut: int
    cuts: tuple[float, ...]


@lru_cache(maxsize=512)
def layout_of(source: str, frame: Frame | None = None) -> Layout:
    """DOT laid out and, given a frame, wrapped into the fewest rows that fit it, or fit it best.

    Each edge must have a number as its id.
    """
    if frame is None:
        return _read(json.loads(render(source, "json0")))
    strip = layout_of(source)
    gaps = [] if strip.clusters else _gaps(strip)  # A cluster is not cut.
    most = min(_MOST_ROWS, len(gaps) + 1)
    rows = min(most, math.ceil(strip.width / frame.width))
    tried = {1: strip}
    while 1 < rows <= most and rows not in tried:
        layout = tried[rows] = _wrap(strip, _cuts(strip, gaps, rows))
        if layout.scale_in(frame) >= 1:
            break
        is_too_tall = frame.height / layout.height < frame.width / layout.width
        rows += -1 if is_too_tall else 1
    return max(tried.values(), key=lambda layout: layout.scale_in(frame))


def _read(laid_out: dict[str, Any]) -> Layout:
    left, bottom, right, top = map(float, laid_out["bb"].split(","))
    bounds = {each["name"]: each["bb"] for each in laid_out.get("objects", []) if "bb" in each}
    # Graphviz may stack clusters in either order. Mirroring keeps the first one on top.
    heights = [list(map(float, text.split(",")[1::2])) for text in bounds.values()]
    is_mirrored = bool(heights) and max(heights[0]) <= min(heights[-1])

    def point(text: str) -> complex:
        x, y = map(float, text.split(","))
        return complex(x - left, y - bottom if is_mirrored else top - y)

    boxes = {
        node["name"]: Box(point(node["pos"]), 72 * float(node["width"]), 72 * float(node["height"]))
        for node in laid_out.get("objects", [])
        if "pos" in node
    }
    edges = {int(edge["id"]): edge for edge in laid_out.get("edges", [])}
    curves = {}
    for i, edge in edges.items():
        texts = edge["pos"].split()
        curves[i] = [point(text) for text in texts if text[0] not in "se"]
        for tip in (text for text in texts if text[0] in "se"):  # Run on through the arrowheads.
            curves[i][0 if tip[0] == "s" else -1] = point(tip[2:])
    labels = {i: point(edge["lp"]) for i, edge in edges.items() if "lp" in edge}
    clusters = {}
    for name, text in bounds.items():
        low, high = map(point, re.findall("[^,]+,[^,]+", text))
        clusters[name] = Box((low + high) / 2, (high - low).real, abs((high - low).imag))
    return Layout(right - left, top - bottom, boxes, curves, labels, clusters)


def _gaps(strip: Layout) -> list[tuple[float, int]]:
    """Where a row can end, just after each column of boxes, and how many arrows pass there."""
    spans = sorted((box.corners[0].real, box.corners[1].real) for box in strip.boxes.values())
    ends, right = [], spans[0][1] if spans else 0
    for start, end in spans:
        if start > right + 2 * _BEND:
            ends.append(right + 2)
        right = max(right, end)
    ends = ends[:: 1 + len(ends) // _MOST_GAPS]
    return [(x, sum(c[0].real < x < c[-1].real for c in strip.curves.values())) for x in ends]


def _cuts(strip: Layout, gaps: list[tuple[float, int]], rows: int) -> list[float]:
    """The ends of the rows, chosen to keep the longest row short and to cut few arrows."""
    best = [_Rows(0, 0, 0, (0,))]  # One for each place where the latest row may end.

    def extended(above: _Rows, end: float, arrows: int) -> _Rows:
        longest, cut = max(above.longest, end - above.cuts[-1]), above.arrows_cut + arrows
        return _Rows(longest + _CROSSING_COST * cut / rows, longest, cut, (*above.cuts, end))

    for ends in [*[gaps] * (rows - 1), [(strip.width, 0)]]:
        choices = [[extended(x, end, n) for x in best if x.cuts[-1] < end] for end, n in ends]
        best = [min(some) for some in choices if some]
    return list(best[0].cuts[1:-1])


def _wrap(strip: Layout, cuts: list[float]) -> Layout:
    pieces = {i: _split(curve, cuts) for i, curve in strip.curves.items()}
    boxes = {
        name: box._replace(row=bisect(cuts, box.centre.real)) for name, box in strip.boxes.items()
    }
    heights: list[list[float]] = [[] for _ in range(len(cuts) + 1)]
    for box in boxes.values():
        heights[box.row] += [corner.imag for corner in box.corners]
    for label in strip.labels.values():
        heights[bisect(cuts, label.real)] += [label.imag + s * _LABEL_HEIGHT / 2 for s in (-1, 1)]
    for by_row in pieces.values():
        for row, piece in by_row.items():
            heights[row] += [point.imag for point in piece]
    # The arrows that leave each row, from the lowest up, which is from the innermost out.
    wires = []
    for row in range(len(cuts)):
        exits = {i: part[row][-1].imag for i, part in pieces.items() if {row, row + 1} <= set(part)}
        wires.append(sorted(exits, key=exits.__getitem__, reverse=True))
    margin = _BEND + _WIRE_GAP * max(map(len, wires))
    shifts, bottoms, top = [], [], 0.0
    for start, extent, leaving in zip([0, *cuts], heights, [*wires, []], strict=True):
        shifts.append(complex(margin * bool(start) - start, top - min(extent)))
        bottoms.append(top + max(extent) - min(extent))
        top = bottoms[-1] + _ROW_GAP + _WIRE_GAP * len(leaving)

    curves: dict[int, Curve] = {}
    for i, by_row in pieces.items():
        for row, piece in by_row.items():
            moved = [point + shifts[row] for point in piece]
            if i in curves:
                place, count = wires[row - 1].index(i), len(wires[row - 1])
                level = bottoms[row - 1] + _ROW_GAP / 2 + _WIRE_GAP * (place + 0.5)
                reach = (_BEND + _WIRE_GAP * place, _BEND + _WIRE_GAP * (count - 1 - place))
                curves[i] += _carriage_return(curves[i][-1], moved[0], level, *reach) + moved[1:]
            else:
                curves[i] = moved
    boxes = {name: box._replace(centre=box.centre + shifts[box.row]) for name, box in boxes.items()}
    labels = {i: at + shifts[bisect(cuts, at.real)] for i, at in strip.labels.items()}
    points = [*(box.corners[1] for box in boxes.values()), *(p for c in curves.values() for p in c)]
    width = max(point.real for point in points)
    breaks = tuple(bottom + _ROW_GAP / 3 for bottom in bottoms[:-1])
    return Layout(width, bottoms[-1], boxes, curves, labels, {}, breaks)


def _split(curve: Curve, cuts: list[float]) -> dict[int, Curve]:
    """The part of a curve in each row that it passes."""
    row, last_row = bisect(cuts, curve[0].real), bisect(cuts, curve[-1].real)
    parts = {row: curve[:1]}
    for i in range(0, len(curve) - 1, 3):
        cubic = curve[i : i + 4]
        while row < last_row and cubic[-1].real > cuts[row]:
            before, cubic = _divide(cubic, _time_at(cubic, cuts[row]))
            parts[row] += before[1:]
            row += 1
            parts[row] = cubic[:1]
        parts[row] += cubic[1:]
    return parts


def _time_at(cubic: Curve, x: float) -> float:
    """How far along a Bézier curve it reaches x, by bisection."""
    a, b, c, d = (point.real for point in cubic)
    t = 0.5
    for halvings in range(2, 13):
        s = 1 - t
        is_short = s**3 * a + 3 * s * t * (s * b + t * c) + t**3 * d < x
        t += 0.5**halvings * (1 if is_short else -1)
    return t


def _divide(cubic: Curve, t: float) -> tuple[Curve, Curve]:
    """The two halves of a Bézier curve, by de Casteljau's algorithm."""
    levels = [cubic]
    while len(levels[-1]) > 1:
        levels.append([a + t * (b - a) for a, b in pairwise(levels[-1])])
    return [level[0] for level in levels], [level[-1] for level in reversed(levels)]


def _carriage_return(
    start: complex, end: complex, level: float, right: float, left: float
) -> Curve:
    """From the end of one row, back along `level`, to the start of the next, with round corners."""
    east, west = start.real + right, end.real - left
    xs, ys = [east, east, west, west], [start.imag, level, level, end.imag]
    corners = list(map(complex, xs, ys))
    curve, here = [], start
    for corner, following in pairwise([*corners, end]):
        entry, leaving = _towards(corner, here), _towards(corner, following)
        curve += [here, entry, entry, corner, corner, leaving]
        here = leaving
    return [*curve, here, end, end]


def _towards(corner: complex, point: complex) -> complex:
    distance = abs(point - corner)
    return corner + (point - corner) * min(0.5, _BEND / distance) if distance else corner
