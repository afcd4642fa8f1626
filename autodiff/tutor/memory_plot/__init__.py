"""`ad.memory_plot`: the memory that differentiating holds, with and without `recompute`."""

import math
import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autodiff.analysis.words import count_of
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError
from autodiff.display.files import file_ending
from autodiff.transforms.arguments import Argnums
from autodiff.transforms.reverse import record as record_call
from autodiff.tutor.inquiry import require_values
from autodiff.tutor.memory_plot.timeline import Curve, Timeline
from autodiff.tutor.reports.charts import BLUE, ORANGE, Chart, round_ticks
from autodiff.tutor.reports.report import Block, Figure, Heading, Paragraph, Report, Row, Table


@dataclass(frozen=True, repr=False)
class MemoryReport(Report):
    ops: int
    plain: Curve
    recomputed: Curve
    segments: int
    is_what_if: bool  # The function does not use `recompute`, so the segments are our own.

    @property
    def svg(self) -> str:
        plain, recomputed, middle = self.plain, self.recomputed, self.ops - 0.5
        ticks = round_ticks(0, max(plain.peak, recomputed.peak))
        chart = Chart(320, 2 * self.ops, ticks, size_text)
        chart.divider(middle)
        chart.line(plain.total, ORANGE, filled=True)
        chart.line(recomputed.total, BLUE, filled=True)
        chart.key(0, ORANGE, f"without recompute: peak {size_text(plain.peak)}")
        chart.key(middle, BLUE, f"with recompute: peak {size_text(recomputed.peak)}")
        chart.caption(middle * 0.5, "forward pass →", "middle")
        chart.caption(middle * 1.5, "backward pass →", "middle")
        return chart.svg()

    def blocks(self) -> list[Block]:
        plain, recomputed = self.plain, self.recomputed
        peaks = f"{size_text(plain.peak)} without recompute, {size_text(recomputed.peak)} with it"
        rows = []
        for name, curve in ("without recompute", plain), ("with recompute", recomputed):
            replayed = f"{curve.replayed:,} of {self.ops:,}"
            rows.append(Row([name, size_text(curve.held), size_text(curve.peak), replayed]))
        pieces = count_of(self.segments, "segment")
        note = f"The function recomputes {pieces}."
        if self.is_what_if:
            note = f"This is a prediction for `ad.recompute` on {pieces} of equal length."
        note += " Counted are the arguments, the values that `ad.grad` keeps, and the gradients."
        return [
            Heading(f"Peak memory: {peaks}", "plain"),
            Figure(self.svg, "Memory held over the forward and the backward pass"),
            Table(["", "Held after the forward pass", "Peak", "Ops run twice"], rows),
            Paragraph(note, tone="quiet"),
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as HTML, or the chart alone as SVG."""
        if file_ending(path, (".html", ".svg")) == ".svg":
            Path(path).write_text(self.svg, encoding="utf-8")
        else:
            super().save(path)


def memory_plot(
    f: Callable[..., Any], *args: Any, argnums: Argnums | None = None, segments: int | None = None
) -> MemoryReport:
    """Plot the memory that differentiating `f(*args)` holds, with and without `ad.recompute`.

    If `f` does not use `recompute`, or `segments` is given, it shows what equal segments would do.
    """
    if not callable(f):
        raise InputError("memory_plot takes a function and its arguments: ad.memory_plot(f, x).")
    if segments is not None and (not isinstance(segments, int) or segments < 1):
        raise InputError(f"segments must be a whole number, 1 or more, not {segments!r}.")
    with unobserved():
        tape = record_call(f, *args, argnums=argnums)
        if not len(tape):
            raise InputError(
                "The function ran no op on its arguments, so there is nothing to hold."
            )
        require_values(tape)
        timeline = Timeline(tape)
    count = len(tape)
    pieces: list[Hashable] = [getattr(record.outputs[0], "segment", None) for record in tape]
    is_what_if = segments is not None or not any(pieces)
    if is_what_if:
        segments = min(segments or round(math.sqrt(len(timeline.saved_results))) or 1, count)
        pieces = [i * segments // count for i in range(count)]
    plain, recomputed = timeline.curve([None] * count), timeline.curve(pieces)
    return MemoryReport(count, plain, recomputed, len(set(pieces) - {None}), is_what_if)


def size_text(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= 0.9995 * size:
            return f"{count / size:.3g} {unit}"
    return f"{count:.0f} B"
