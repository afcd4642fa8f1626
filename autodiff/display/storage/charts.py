"""A small SVG chart, shared by the histogram, the trend and the curve of hit rates."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from autodiff.display.storage.elements import Markup, tag

# These colours can be read on a light page and on a dark one, and by the colour-blind.
BLUE, ORANGE, GREY, PURPLE = "#2b87d1", "#e66e00", "#7b8491", "#b8479f"
LEFT, RIGHT, TOP, BOTTOM = 58, 28, 10, 38


@dataclass
class Axis:
    low: float
    high: float
    ticks: dict[float, str]

    def fraction(self, value: float) -> float:
        # Halving first keeps the difference of two huge values finite.
        return (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2 or 1)


def number_axis(low: float, high: float, smallest_step: float = 0) -> Axis:
    """An axis with about five round ticks, each with as few digits as keep it exact."""
    rough, ticks = high / 5 - low / 5, [low]
    if rough > max(1e-300, abs(low) * 1e-14):
        unit = 10.0 ** math.floor(math.log10(rough))
        step = max(next(n * unit for n in (1, 2, 5, 10, 20) if n * unit >= rough), smallest_step)
        ticks = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(low, high, {tick: _tick_text(tick, 3 if len(ticks) == 1 else 12) for tick in ticks})


def _tick_text(tick: float, digits: int) -> str:
    mantissa, exponent = f"{tick:.{digits - 1}e}".split("e")
    is_plain = tick == 0 or -3 <= int(exponent) <= 5
    text = f"{tick:,.{max(digits, 6)}g}" if is_plain else f"{float(mantissa):.12g}e{int(exponent)}"
    return text.replace("-", "−")


@dataclass
class Chart:
    name: str
    x_axis: Axis
    y_axis: Axis
    caption: str
    width: int = 340
    height: int = 170

    def x(self, value: float) -> float:
        return LEFT + self.x_axis.fraction(value) * (self.width - LEFT - RIGHT)

    def y(self, value: float) -> float:
        return self.height - BOTTOM - self.y_axis.fraction(value) * (self.height - TOP - BOTTOM)

    def line(self, points: Iterable[tuple[float, float]], **style: Any) -> Markup:
        text = " ".join(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in points)
        return tag("polyline", points=text, **{"fill": "none", "stroke_linejoin": "round", **style})

    def draw(self, *marks: Any) -> Markup:
        def label(text: str, x: float, y: float, anchor: str = "middle") -> Markup:
            return tag("text", text, x=x, y=y, text_anchor=anchor, fill=GREY)

        bottom, right = self.height - BOTTOM, self.width - RIGHT
        frame = [label(self.caption, (LEFT + right) / 2, self.height - 4)]
        for tick, text in self.y_axis.ticks.items():
            y = self.y(tick)
            frame.append(tag("line", x1=LEFT, x2=right, y1=y, y2=y, stroke=GREY, opacity=0.3))
            frame.append(label(text, LEFT - 6, y + 4, "end"))
        for tick, text in self.x_axis.ticks.items():
            x = self.x(tick)
            frame.append(tag("line", x1=x, x2=x, y1=bottom, y2=bottom + 4, stroke=GREY))
            frame.append(label(text, x, bottom + 17))
        return tag(
            "svg.chart",
            frame,
            marks,
            aria_label=self.name,
            role="img",
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {self.width} {self.height}",
            width=self.width,
            font_family="system-ui, sans-serif",
            font_size=12,
        )
