"""The pictures in reports. The charts have colours that show on light and dark pages alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from html import escape

import numpy as np

from autodiff.analysis.graph import Graph
from autodiff.analysis.words import number
from autodiff.tutor.reports.report import Block, Figure

_WIDTH, _LEFT, _RIGHT, _TOP, _BELOW = 720, 68, 16, 34, 30
_MOST_POINTS = 600
_GREY, ORANGE, BLUE = "#7b7b7b", "#e07b00", "#2f8be6"


class Chart:
    def __init__(
        self, height: int, count: int, ticks: Sequence[float], label: Callable[[float], str]
    ) -> None:
        self.height, self.count, self.low, self.high = height, count, ticks[0], ticks[-1]
        self.parts: list[str] = []
        for tick in ticks:
            self.rule(_LEFT, self.y(tick), _WIDTH - _RIGHT, self.y(tick), 'stroke-opacity="0.25"')
            self.write(_LEFT - 8, self.y(tick) + 4, label(tick), "end")

    def x(self, position: float) -> float:
        return _LEFT + (_WIDTH - _LEFT - _RIGHT) * position / max(self.count - 1, 1)

    def y(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return _TOP + (self.height - _TOP - _BELOW) * (1 - share)

    def rule(self, x1: float, y1: float, x2: float, y2: float, style: str) -> None:
        path = f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}"
        self.parts.append(f'<path d="{path}" stroke="{_GREY}" {style}/>')

    def write(self, x: float, y: float, words: str, anchor: str = "start") -> None:
        self.parts.append(_text(x, y, words, anchor))

    def caption(self, position: float, words: str, anchor: str) -> None:
        self.write(self.x(position), self.height - 9, words, anchor)

    def line(self, values: np.ndarray, colour: str, filled: bool = False) -> None:
        # Of each stretch of a long series we draw the highest point, so no peak is lost.
        stretches = np.array_split(np.arange(len(values)), min(len(values), _MOST_POINTS))
        positions = [int(stretch[np.argmax(values[stretch])]) for stretch in stretches]
        points = " ".join(f"{self.x(i):.1f},{self.y(values[i]):.1f}" for i in positions)
        if filled:
            floor = self.y(self.low)
            corners = f"{self.x(positions[-1]):.1f},{floor} {self.x(positions[0]):.1f},{floor}"
            self.parts.append(
                f'<polygon points="{points} {corners}" fill="{colour}" opacity="0.13"/>'
            )
        style = f'fill="none" stroke="{colour}" stroke-width="2" stroke-linejoin="round"'
        self.parts.append(f'<polyline points="{points}" {style}/>')

    def divider(self, position: float) -> None:
        x = self.x(position)
        self.rule(x, _TOP, x, self.height - 6, 'stroke-dasharray="4 4"')

    def key(self, position: float, colour: str, words: str) -> None:
        x = round(self.x(position))
        self.parts.append(f'<rect x="{x}" y="10" width="18" height="4" rx="2" fill="{colour}"/>')
        self.write(x + 25, 16, words)

    def svg(self) -> str:
        return _svg(self.height, self.parts)


def marked_graph(graph: Graph, marks: Mapping[int, str]) -> list[Block]:
    """The graph with the places that a report speaks of. It folds to stay readable beside words."""
    marks = {serial: text for serial, text in marks.items() if serial in graph.values}
    if not marks or not graph.records:
        return []
    from autodiff.display.draw.drawing import draw  # Graphviz is slow to load.

    drawing = draw(graph.tape, "both", mark=marks, max_nodes=24)
    return [Figure(drawing.svg, drawing.description)]


def norm_chart(rows: Sequence[tuple[str, float | None, str]]) -> str:
    """A bar on a logarithmic scale for each name, norm and symptom."""
    powers = [math.log10(size) for _, size, _ in rows if size and math.isfinite(size)] or [0]
    ticks = round_ticks(min(powers) - 0.3, max(powers))
    left, bottom = 20 + 7.5 * min(max(len(row[0]) for row in rows), 30), 34 + 18 * len(rows)

    def x(power: float) -> float:
        return left + (_WIDTH - left - 130) * (power - ticks[0]) / (ticks[-1] - ticks[0])

    parts = [_text(left, 16, "norm of each gradient, from the first parameter used to the last")]
    for tick in ticks:
        parts.append(f'<path d="M{x(tick):.1f} 28V{bottom}" stroke="{_GREY}" opacity="0.25"/>')
        parts.append(_text(x(tick), bottom + 16, _ten_to(tick), "middle"))
    for i, (name, size, symptom) in enumerate(rows):
        y, end = 32 + 18 * i, x(math.log10(size)) if size and math.isfinite(size) else left
        colour = BLUE if symptom == "healthy" else ORANGE
        parts.append(f'<path d="M{left} {y + 7}H{end:.1f}" stroke="{colour}" stroke-width="11"/>')
        parts.append(_text(left - 8, y + 11, name[-30:], "end"))
        words = [number(size, 2)] if size and math.isfinite(size) else []
        words += [] if symptom == "healthy" else ["NaN" if symptom == "nan" else symptom]
        parts.append(
            _text(end + 6, y + 11, ", ".join(words), colour=_GREY if colour == BLUE else colour)
        )
    return _svg(bottom + 24, parts)


def size_chart(sizes: Sequence[float], target: str, source: str) -> str:
    """`sizes` are powers of ten."""
    chart = Chart(200, len(sizes), round_ticks(min(sizes), max(sizes)), _ten_to)
    chart.line(np.array(sizes), ORANGE)
    chart.key(0, ORANGE, "size of the gradient, op by op along its main route")
    chart.caption(0, target, "start")
    chart.caption((len(sizes) - 1) / 2, "backward pass →", "middle")
    chart.caption(len(sizes) - 1, source, "end")
    return chart.svg()


def round_ticks(low: float, high: float) -> list[float]:
    """Round whole numbers that cover a range in at most six steps."""
    rough = max((high - low) / 5, 1)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [step * i for i in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _ten_to(power: float) -> str:
    return f"1e{power:.0f}" if power else "1"


def _text(x: float, y: float, words: str, anchor: str = "start", colour: str = _GREY) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(words)}</text>'


def _svg(height: int, parts: list[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" '
        f'font-family="system-ui, sans-serif" font-size="13">{"".join(parts)}</svg>'
    )
