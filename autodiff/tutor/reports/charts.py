"""The pictures in reports. The charts have colours that show on light and dark pages alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from html import escape

import numpy as np

from autodiff.analysis.graph import Graph
from autodiff.analysis.words import number
from autodiff.tutor.reports import Page

_WIDTH, _LEFT, _RIGHT, _TOP, _BELOW = 720, 68, 16, 34, 30
_MOST_POINTS = 600
_GREY, _ORANGE, _BLUE = "#7b7b7b", "#e07b00", "#2f8be6"


def mark_graph(page: Page, graph: Graph | None, marks: Mapping[int, str]) -> None:
    """Draw the graph with the places that a report speaks of, folded to stay readable."""
    marks = {serial: text for serial, text in marks.items() if graph and serial in graph.values}
    if graph and marks and graph.records:
        from autodiff.display.draw import draw  # Graphviz is slow to load.

        drawing = draw(graph.tape, "both", mark=marks, max_nodes=14)
        page.figure(drawing.svg, drawing.description)


def line_chart(
    curves: Mapping[str, np.ndarray], label: Callable[[float], str], captions: Mapping[float, str]
) -> str:
    """One or two named curves. A caption stands at its fraction of the width."""
    ticks = _ticks(min(0, *map(min, curves.values())), max(map(max, curves.values())))
    height, width = 200 + 120 * (len(curves) - 1), _WIDTH - _LEFT - _RIGHT

    def y(value: float) -> float:
        return float(np.interp(value, [ticks[0], ticks[-1]], [height - _BELOW, _TOP]))

    parts = [_path(f"M{_LEFT} {y(tick):.1f}h{width}", _GREY, 0.3) for tick in ticks]
    parts += [_text(_LEFT - 8, y(tick) + 4, label(tick), "end") for tick in ticks]
    for i, (name, values) in enumerate(curves.items()):
        # A long series is cut into bins, and the highest point of each is drawn, to keep peaks.
        bins = np.array_split(np.arange(len(values)), min(len(values), _MOST_POINTS))
        peaks = [times[np.argmax(values[times])] for times in bins]
        step, colour = width / max(len(values) - 1, 1), (_ORANGE, _BLUE)[i]
        points = "L".join(f"{_LEFT + step * k:.1f} {y(values[k]):.1f}" for k in peaks)
        parts.append(_path(f"M{points}M{_LEFT + i * width / 2} 12h18", colour, 2))
        parts.append(_text(_LEFT + i * width / 2 + 25, 16, name))
    for share, words in captions.items():
        anchor = "start" if share == 0 else "end" if share == 1 else "middle"
        parts.append(_text(_LEFT + share * width, height - 9, words, anchor))
    return _svg(height, parts)


def size_chart(powers: Sequence[float], target: str, source: str) -> str:
    curve = {"size of the gradient, op by op along its main path": np.array(powers)}
    return line_chart(curve, _ten_to, {0: target, 0.5: "backward pass →", 1: source})


def norm_chart(rows: Sequence[tuple[str, float, str]]) -> str:
    """A bar on a logarithmic scale for each name, norm and symptom."""
    sizes = [size for _, size, symptom in rows if 0 < size < math.inf and symptom != "zero"]
    ticks = _ticks(math.log10(min(sizes, default=1)) - 0.3, math.log10(max(sizes, default=1)))
    left, bottom = 20 + 7.5 * min(max(len(row[0]) for row in rows), 30), 34 + 18 * len(rows)

    def x(power: float) -> float:
        return float(np.interp(power, [ticks[0], ticks[-1]], [left, _WIDTH - 110]))

    parts = [_text(left, 16, "norm of each gradient, from the first parameter used to the last")]
    parts += [_path(f"M{x(tick):.1f} 28V{bottom}", _GREY, 0.3) for tick in ticks]
    parts += [_text(x(tick), bottom + 16, _ten_to(tick), "middle") for tick in ticks]
    for i, (name, size, symptom) in enumerate(rows):
        y, end = 39 + 18 * i, x(math.log10(size)) if size in sizes else left
        colour = _BLUE if symptom == "healthy" else _ORANGE
        words = [number(size, 2)] * (size in sizes) + [symptom] * (symptom != "healthy")
        parts += [_path(f"M{left} {y}H{end:.1f}", colour, 11), _text(left - 8, y + 4, name, "end")]
        parts.append(_text(end + 6, y + 4, ", ".join(words).replace("nan", "NaN"), "start", colour))
    return _svg(bottom + 24, parts)


def _ticks(low: float, high: float) -> list[float]:
    """Round whole numbers that cover a range in at most six steps."""
    rough = max((high - low) / 5, 1)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [step * i for i in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _ten_to(power: float) -> str:
    return f"1e{power:.0f}" if power else "1"


def _path(moves: str, colour: str, width: float) -> str:
    return f'<path d="{moves}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def _text(x: float, y: float, words: str, anchor: str = "start", colour: str = _GREY) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(words)}</text>'


def _svg(height: int, parts: list[str]) -> str:
    size = f'width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
    style = 'font-family="system-ui, sans-serif" font-size="13" stroke-linejoin="round"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>{"".join(parts)}</svg>'
