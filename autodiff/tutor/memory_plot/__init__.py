"""The memory that `ad.grad` holds at each moment, worked out from a tape's records.

Time counts ops: op `i` of `n` runs at time `i`, and the sweep passes it at time `2n - 1 - i`.
Every array is alive over some intervals of that time, and the curves add them up.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.words import count_of
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError
from autodiff.core.record import Record, descendants, first_serial
from autodiff.core.rules import FLAT
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import leaves
from autodiff.display.files import file_ending
from autodiff.provenance.names import key_of
from autodiff.transforms.arguments import Argnums
from autodiff.transforms.reverse import record as record_call
from autodiff.tutor.inquiry import Inquiry
from autodiff.tutor.reports import Page, Report, Row
from autodiff.tutor.reports.charts import line_chart


class Curve(NamedTuple):
    """Bytes at each moment."""

    values: np.ndarray
    gradients: np.ndarray
    held: int  # Values kept when the forward pass is over.
    replayed: int  # Ops that run a second time.

    @property
    def total(self) -> np.ndarray:
        return np.asarray(self.values + self.gradients)

    @property
    def peak(self) -> int:
        return int(self.total.max())


class Timeline:
    def __init__(self, tape: Tape) -> None:
        self.records = Inquiry(tape).records
        self.end = 2 * len(self.records) - 1
        self.sources = {x.serial: x for x in tape.sources}
        self.targets = leaves(tape.target)
        self.differentiated = descendants(self.records, self.sources, {})
        self.owner: dict[int, int] = {}  # A view takes no memory, but keeps its owner alive.
        self.born = dict.fromkeys(self.sources, 0)
        self.size = {serial: x.nbytes for serial, x in self.sources.items()}
        for time, record in enumerate(self.records):
            for y in record.outputs:
                if bases := [x for x in record.inputs if _is_view(y, x)]:
                    self.owner[y.serial] = self._owner(bases[0])
                else:
                    self.born[y.serial], self.size[y.serial] = time, y.nbytes
            # The caller's own tensors cost nothing more, but a plain array has to be copied.
            for x in self._saved(record):
                if isinstance(x, np.ndarray):
                    self.born.setdefault(key_of(x), time)
                    self.size[key_of(x)] = x.nbytes
        saved = {self._owner(x) for record in self.records for x in self._saved(record)}
        self.saved_results = saved & {y.serial for r in self.records for y in r.outputs}

    def curve(self, segment_at: Sequence[Hashable]) -> Curve:
        """`segment_at` gives, for each op, the recomputed segment that it is in, or None."""
        members = defaultdict(list)
        for time, segment in enumerate(segment_at):
            members[segment].append(time)
        last_use = dict(self.born)
        kept_until = dict.fromkeys([*self.sources, *map(self._owner, self.targets)], self.end)
        for time, (record, segment) in enumerate(zip(self.records, segment_at, strict=True)):
            last_use.update(dict.fromkeys(map(self._owner, record.inputs), time))
            # A segment keeps what came from outside it, until the sweep has left it.
            start = time if segment is None else members[segment][0]
            needs = self._saved(record) if segment is None else record.inputs
            for owner in map(self._owner, needs):
                is_outside = owner < 0 or owner in self.sources or self.born.get(owner, 0) < start
                if segment is None or is_outside:
                    kept_until[owner] = max(kept_until.get(owner, 0), self.end - start)

        intervals = []
        for owner, size in self.size.items():
            born = self.born[owner]
            until = kept_until.get(owner, last_use[owner])
            intervals.append((born, until, size))
            if owner in self.saved_results and segment_at[born] is not None:  # It is recomputed.
                first, last = members[segment_at[born]][0], members[segment_at[born]][-1]
                intervals.append((max(self.end - last, until + 1), self.end - first, size))
        held = sum(size for owner, size in self.size.items() if owner in kept_until)
        replayed = sum(segment is not None for segment in segment_at)
        return Curve(self._add_up(intervals), self._add_up(self._gradients()), held, replayed)

    def _gradients(self) -> list[tuple[int, int, int]]:
        """A gradient lives from its first contribution until its own op has passed it on."""
        arrives = {y.serial: len(self.records) for y in self.targets}
        intervals = []
        for time, record in reversed(list(enumerate(self.records))):
            reached = [y for y in record.outputs if y.serial in arrives]
            intervals += [(arrives[y.serial], self.end - time, y.nbytes) for y in reached]
            for x in record.inputs if reached and record.op.gradient != FLAT else ():
                if key_of(x) in self.differentiated:
                    arrives.setdefault(x.serial, self.end - time)
        sources = [x for x in self.sources.values() if x.serial in arrives]
        return intervals + [(arrives[x.serial], self.end, x.nbytes) for x in sources]

    def _saved(self, record: Record) -> list[Array]:
        """The residuals: the values that the op's rules will read."""
        needed = [key_of(x) in self.differentiated for x in record.inputs]
        if not any(needed) or record.op.gradient == FLAT:
            return []
        output, *inputs = record.op.saved_for_backward(tuple(needed))
        saved = [x for x, is_read in zip(record.inputs, inputs, strict=True) if is_read]
        return [*saved, *(record.outputs if output else ())]

    def _owner(self, x: Array) -> int:
        return self.owner.get(key_of(x), key_of(x))

    def _add_up(self, intervals: list[tuple[int, int, int]]) -> np.ndarray:
        changes = np.zeros(self.end + 2, np.int64)
        for first, last, size in intervals:
            if first <= last:
                changes[first] += size
                changes[last + 1] -= size
        return np.cumsum(changes)[:-1]


def _is_view(y: Tensor, x: Array) -> bool:
    return isinstance(x, Tensor) and np.may_share_memory(value_of(y), value_of(x))


@dataclass(frozen=True, repr=False)
class MemoryReport(Report):
    ops: int
    plain: Curve
    recomputed: Curve
    segments: int
    is_what_if: bool  # The function does not use `recompute`, so the segments are our own.

    @property
    def curves(self) -> dict[str, Curve]:
        return {"without recompute": self.plain, "with recompute": self.recomputed}

    @property
    def svg(self) -> str:
        curves = {f"{name}: peak {_bytes(c.peak)}": c.total for name, c in self.curves.items()}
        return line_chart(curves, _bytes, {0.25: "forward pass →", 0.75: "backward pass →"})

    def write(self, page: Page) -> None:
        plain, recomputed = _bytes(self.plain.peak), _bytes(self.recomputed.peak)
        page.heading(f"Peak memory: {plain} without recompute, {recomputed} with it", "plain")
        page.figure(self.svg, "Memory held over the forward and the backward pass")
        rows = [
            Row([name, _bytes(c.held), _bytes(c.peak), f"{c.replayed:,} of {self.ops:,}"])
            for name, c in self.curves.items()
        ]
        page.table(["", "Held after the forward pass", "Peak", "Ops run twice"], rows)
        segments = count_of(self.segments, "segment")
        note = f"The function recomputes {segments}."
        if self.is_what_if:
            note = f"This is a prediction for `ad.recompute` on {segments} of equal length."
        note += " Counted are the arguments, the values that `ad.grad` keeps, and the gradients."
        page.paragraph(note, tone="quiet")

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
            raise InputError("The function ran no op on its arguments, so it holds nothing.")
        timeline = Timeline(tape)
    count = len(timeline.records)
    segment_of = {first_serial(r): getattr(r.outputs[0], "segment", None) for r in tape.entries}
    segment_at: list[Hashable] = [segment_of.get(first_serial(r)) for r in timeline.records]
    is_what_if = segments is not None or not any(segment_at)
    if is_what_if:
        segments = min(segments or round(math.sqrt(len(timeline.saved_results))) or 1, count)
        segment_at = [i * segments // count for i in range(count)]
    plain, recomputed = timeline.curve([None] * count), timeline.curve(segment_at)
    return MemoryReport(count, plain, recomputed, len(set(segment_at) - {None}), is_what_if)


def _bytes(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= 0.9995 * size:
            return f"{count / size:.3g} {unit}"
    return f"{count:.0f} B"
