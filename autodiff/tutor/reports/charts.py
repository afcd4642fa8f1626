"""Two small line charts, in colours that show on light and dark pages alike."""

import math
from collections.abc import Callable, Sequence
from html import escape

import numpy as np

from autodiff.tutor.memory import MemoryProfile
from autodiff.tutor.reports.amounts import size_text

_WIDTH, _LEFT, _RIGHT, _TOP, _BELOW = 720, 68, 16, 34, 30
_MOST_POINTS = 600
_GREY, _ORANGE, _BLUE = "#7b7b7b", "#e07b00", "#2f8be6"


class _Chart:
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
        place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
        self.parts.append(f'<text {place} fill="{_GREY}">{escape(words)}</text>')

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

    def key(self, x: float, colour: str, words: str) -> None:
        self.parts.append(f'<rect x="{x}" y="10" width="18" height="4" rx="2" fill="{colour}"/>')
        self.write(x + 25, 16, words)

    def svg(self) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{self.height}" '
            f'viewBox="0 0 {_WIDTH} {self.height}" '
            f'font-family="system-ui, sans-serif" font-size="13">{"".join(self.parts)}</svg>'
        )


def memory_chart(profile: MemoryProfile) -> str:
    plain, recomputed = profile.plain, profile.recomputed
    chart = _Chart(320, 2 * profile.ops, _ticks(0, max(plain.peak, recomputed.peak)), size_text)
    turn = chart.x(profile.ops - 0.5)
    chart.rule(turn, _TOP, turn, chart.height - 6, 'stroke-dasharray="4 4"')
    chart.line(plain.total, _ORANGE, filled=True)
    chart.line(recomputed.total, _BLUE, filled=True)
    chart.key(_LEFT, _ORANGE, f"without recompute: peak {size_text(plain.peak)}")
    chart.key(turn, _BLUE, f"with recompute: peak {size_text(recomputed.peak)}")
    chart.caption(profile.ops * 0.5, "forward pass →", "middle")
    chart.caption(profile.ops * 1.5 - 1, "backward pass →", "middle")
    return chart.svg()


def size_chart(sizes: Sequence[float], target: str, source: str) -> str:
    """`sizes` are powers of ten."""
    chart = _Chart(
        200, len(sizes), _ticks(min(sizes), max(sizes)), lambda k: f"1e{k:.0f}" if k else "1"
    )
    chart.line(np.array(sizes), _ORANGE)
    chart.key(_LEFT, _ORANGE, "size of the gradient, op by op along its main route")
    chart.caption(0, target, "start")
    chart.caption((len(sizes) - 1) / 2, "backward pass →", "middle")
    chart.caption(len(sizes) - 1, source, "end")
    return chart.svg()


def _ticks(low: float, high: float) -> list[float]:
    """Round whole numbers that cover a range in at most six steps."""
    rough = max((high - low) / 5, 1)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [step * i for i in range(first, max(math.ceil(high / step), first + 1) + 1)]
