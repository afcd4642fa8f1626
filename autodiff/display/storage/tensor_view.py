"""The pictures of one tensor: its figures, histogram, trend over a run, and heat map."""

import struct
import zlib
from typing import Any

import numpy as np

from autodiff.checkpoint.entry import Array
from autodiff.display.storage.charts import BLUE, ORANGE, PURPLE, Chart, number_axis
from autodiff.display.storage.elements import (
    Markup,
    data_address,
    figure,
    heading,
    join,
    percent,
    tag,
)
from autodiff.display.storage.survey import HeatMap, Histogram, Survey
from autodiff.display.text import number


def element_text(value: Any) -> str:
    """Whole numbers keep every digit, even in a tensor of floats."""
    if isinstance(value, complex):
        sign = "−" if value.imag < 0 else "+"
        return f"{element_text(value.real)}{sign}{element_text(abs(value.imag))}j"
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e9
    return number(int(value) if is_whole else value)


def figures(found: Survey) -> Markup:
    """Each figure of a sample says so itself, since a maximum is easily taken for the tensor's."""
    shown = {}
    if statistics := found.statistics:
        values = (statistics.low, statistics.high, statistics.mean, statistics.std)
        shown = dict(zip(("min", "max", "mean", "std"), map(element_text, values), strict=True))
    shown["zeros"] = percent(found.zeros, found.size)
    where = " in sample" if found.is_sample else ""
    return tag(
        "div.figures",
        [figure(label + where, text) for label, text in shown.items()],
        figure(f"NaN or infinite{where}", f"{found.not_finite:,}", found.not_finite > 0),
    )


def histogram_chart(histogram: Histogram, is_sample: bool) -> Markup:
    counts, low, high = histogram.counts, histogram.low, histogram.high
    chart = Chart("Histogram", number_axis(low, high), number_axis(0, max(counts), 1), "value")
    shares = [index / len(counts) for index in range(len(counts) + 1)]
    edges = [low * (1 - share) + high * share for share in shares]
    bars = []
    for count, left, right in zip(counts, edges, edges[1:], strict=False):
        height = max(chart.y(0) - chart.y(count), 1) if count else 0
        shape = {"x": chart.x(left), "width": max(chart.x(right) - chart.x(left) - 0.6, 1)}
        title = tag("title", f"{number(left)} to {number(right)}: {count:,}")
        bars.append(tag("rect", title, **shape, y=chart.y(0) - height, height=height, fill=BLUE))
    return tag("div", heading("Histogram" + " of the sample" * is_sample), chart.draw(bars))


def trend_chart(trend: dict[int, Survey], step: int, steps: int) -> Markup | None:
    points = [(at + 1, each.statistics) for at, each in sorted(trend.items()) if each.statistics]
    if len(trend) < 2 or not points:
        return None
    low, high = min(each.low for _, each in points), max(each.high for _, each in points)
    chart = Chart("Trend", number_axis(1, steps, 1), number_axis(low, high), "checkpoint")

    def band(lower: list[float], upper: list[float]) -> Markup:
        across = [at for at, _ in points]
        outline = zip([*across, *across[::-1]], [*lower, *upper[::-1]], strict=True)
        return chart.line(outline, fill=BLUE, opacity=0.22)

    failures = [at + 1 for at, each in trend.items() if each.not_finite]
    chart.caption += " (● has NaN or ∞)" * bool(failures)
    marks = [
        band([each.low for _, each in points], [each.high for _, each in points]),
        band(
            [max(each.mean - each.std, each.low) for _, each in points],
            [min(each.mean + each.std, each.high) for _, each in points],
        ),
        chart.line([(at, each.mean) for at, each in points], stroke=BLUE, stroke_width=2.5),
        chart.line([(step + 1, low), (step + 1, high)], stroke=ORANGE, stroke_width=2),
        [tag("circle", cx=chart.x(at), cy=chart.y(high), r=4, fill=PURPLE) for at in failures],
    ]
    of_samples = any(each.is_sample for each in trend.values())
    title = heading("Mean, ± std and range" + " of samples" * of_samples)
    return tag("div", title, chart.draw(marks))


def heat_picture(heat: HeatMap, limit: float, found: Survey) -> Markup:
    """Strength is opacity, so zero is the page's own background in any theme."""
    values = heat.values
    is_finite = np.isfinite(values)
    colours = np.array([[*bytes.fromhex(each[1:]), 255] for each in (ORANGE, BLUE, PURPLE)], "u1")
    pixels = colours[np.where(is_finite, values < 0, 2)]
    pixels[is_finite, 3] = 255 * (np.minimum(np.abs(values[is_finite]), limit) / limit)
    height, width = values.shape
    side = min(640 / width, 260 / height, 40)
    image = tag(
        "img.heat",
        src=data_address("image/png", _png(pixels)),
        alt="Heat map",
        width=round(max(width * side, 160 if heat.pooled > 1 else 24)),
        height=round(max(height * side, 24)),
    )
    ramp = f"width: 110px; background: linear-gradient(to right, {BLUE}, transparent, {ORANGE})"
    pooling = f"Each cell is the largest in magnitude of up to {heat.pooled:,} values."
    key = tag(
        "div.key",
        f"≤ {element_text(-limit)} ",
        tag("i", style=ramp),
        f" ≥ {element_text(limit)} ",
        found.not_finite > 0 and [tag("i", style=f"background: {PURPLE}"), "NaN or infinite "],
        tag("span.readout", pooling if heat.pooled > 1 else ""),
    )
    return join(heading("Heat map" + " of the sample" * found.is_sample), image, key)


def heat_readings(heat: HeatMap, shape: tuple[int, ...]) -> dict[str, Any]:
    """What the page needs in order to say which element the pointer is on."""
    elements = heat.elements if heat.elements.dtype.kind in "biuc" else heat.values
    return {
        "shape": list(shape),
        "columns": heat.elements.shape[1],
        "indices": heat.flat_indices.ravel().tolist(),
        "texts": [element_text(each) for each in elements.ravel().tolist()],
    }


def _png(pixels: Array) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, _ = pixels.shape
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0)  # 8-bit RGBA.
    lines = b"".join(b"\0" + line.tobytes() for line in pixels)
    chunks = (header, b"IDAT" + zlib.compress(lines), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))
