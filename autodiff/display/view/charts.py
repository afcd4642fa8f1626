"""Gradient sizes on a log scale: as a colour for each node, and as curves over a loop."""

import math
from itertools import groupby
from typing import Any

from autodiff.analysis.loops import Trend
from autodiff.display.text import number, shorten

_MOST_CURVES = 4


def colour_levels(norms: list[float | None]) -> tuple[list[Any], list[str]]:
    """For each norm a percentage, negative below 1, or "alarm". Then the two ends of that scale."""
    logs = [abs(math.log10(size)) for size in norms if size and math.isfinite(size)]
    decades = max(2, math.ceil(max(logs, default=0)))

    def level(size: float) -> int | str:
        if not math.isfinite(size):
            return "alarm"
        return round(100 * math.log10(size) / decades) if size else -100

    levels = [None if size is None else level(size) for size in norms]
    return levels, [f"1e−{decades}", f"1e{decades}"]


def chart_of(trends: list[Trend], iterations: range) -> dict[str, Any] | None:
    """The curves that change most, in percent of the chart. One breaks at 0, ∞ or NaN."""
    all_logs = [
        {i: math.log10(size) for i, size in trend.norms.items() if 0 < size < math.inf}
        for trend in trends
    ]
    plotted = [(trend, logs) for trend, logs in zip(trends, all_logs, strict=True) if logs]
    plotted.sort(key=lambda pair: min(pair[1].values()) - max(pair[1].values()))
    if not plotted:
        return None
    every = [log for _, logs in plotted[:_MOST_CURVES] for log in logs.values()]
    low = math.floor(min(every))
    high = max(low + 1, math.ceil(max(every)))

    def curve(trend: Trend, logs: dict[int, float]) -> dict[str, Any]:
        path = ""
        for is_plotted, run in groupby(trend.norms, logs.__contains__):
            points = [
                f"{100 * (i - iterations[0]) / (len(iterations) - 1):.1f},"
                f"{100 * (high - logs[i]) / (high - low):.1f}"
                for i in (run if is_plotted else ())
            ]
            path += f"M{'L'.join(points)}h0" if points else ""
        first, *_, last = trend.norms.values()
        ends = f"{number(first, 3)} to {number(last, 3)}"
        return {"name": shorten(trend.name, 24), "ends": ends, "path": path}

    return {
        "curves": [curve(*pair) for pair in plotted[:_MOST_CURVES]],
        "more": len(plotted[_MOST_CURVES:]),
        "across": [f"iteration {iterations[0]:,}", f"{iterations[-1]:,}"],
        "up": [number(10.0**log) if abs(log) < 5 else f"1e{number(log)}" for log in (low, high)],
    }
