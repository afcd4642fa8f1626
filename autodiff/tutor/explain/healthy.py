"""Where a healthy gradient comes from, and what it may still hide."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.records import input_of, kink_at
from autodiff.core.tensor import Array, Tensor
from autodiff.interop.operands import conjugate
from autodiff.ops.elementwise.identity import stop
from autodiff.tutor.elements import largest
from autodiff.tutor.experiments import skipped_nans, vjp
from autodiff.tutor.explain.repairs import Question
from autodiff.tutor.explain.zeros import why_zero
from autodiff.tutor.findings import Finding, quote
from autodiff.tutor.inquiry import Inquiry

_MOST_PATHS, _MOST_STEPS = 24, 200  # Beyond these, a list of paths tells a reader nothing.


class Path(NamedTuple):
    names: tuple[str, ...]  # From the source to the target.
    contribution: np.ndarray


def largest_paths(graph: Inquiry, source: Tensor) -> tuple[list[Path], int]:
    """The three largest paths if there are few, and the number of paths in all."""
    counts = Counter(graph.seeds.keys())
    for step in graph.steps:
        counts[input_of(step).serial] += sum(counts[y.serial] for y in step.record.outputs)

    def paths_to(x: Tensor) -> Iterator[tuple[tuple[str, ...], Array]]:
        own = () if graph.is_internal(x) else (graph.names.describe(x),)
        if x.serial in graph.seeds:
            yield own, graph.seeds[x.serial]
        for step, y in [(s, output) for s in graph.steps_into(x) for output in s.record.outputs]:
            for names, g in paths_to(y):
                upstream = tuple(g if output is y else None for output in step.record.outputs)
                yield own + names, vjp(graph, step._replace(upstream=upstream))

    is_few = counts[source.serial] <= _MOST_PATHS and len(graph.steps) <= _MOST_STEPS
    paths = [Path(names, conjugate(g)) for names, g in paths_to(source)] if is_few else []
    return sorted(paths, key=lambda path: -largest(path.contribution))[:3], counts[source.serial]


def notes_on(question: Question) -> list[Finding]:
    """The reasons for any zero elements, and the first of each kind of thing that is left out."""
    zeros = question.asked & (question.gradient == 0)
    notes = why_zero(replace(question, asked=zeros), {}) if zeros.any() else []
    first: dict[str, Finding] = {}
    for note in [*notes, *_left_out(question.graph), *_symmetry(question)]:
        first.setdefault(note.cause, replace(note, repair="", untried=()))
    return list(first.values())


def _left_out(graph: Inquiry) -> Iterator[Finding]:
    reached = {input_of(step).serial for step in graph.steps}
    for record in filter(kink_at, [graph.records[position] for position in graph.steps_at]):
        yield Finding("kink", f"{graph.label(record)} is on a kink: {kink_at(record)}.").at(record)
    for step in skipped_nans(graph):
        message = "A slope here is not finite, but the target never selects that element."
        yield Finding("skipped", f"{message} Other engines would give NaN.").at(step.record)
    for record in [r for r in graph.records if r.op is stop and r.output.serial in reached]:
        yield Finding("stop_gradient", "The path through here is left out.").at(record)
    for tensor, how, site in graph.tape.exits:
        if tensor.serial in reached and tensor.serial not in graph.seeds:
            read = f"{graph.code(tensor)} is read through {how}."
            message = f"{read} If the target uses that number, this path is left out."
            yield Finding("left_tape", message, quote=quote(site), serial=tensor.serial)


def _symmetry(question: Question) -> Iterator[Finding]:
    """Units that start alike and get the same gradient stay alike for ever."""
    graph, x = question.graph, question.source
    w, g = value_of(x), question.gradient
    is_uniform = x.ndim == 2 and min(x.shape) > 1 and np.all(w == w.flat[0])
    for part, lines in [("column", g.T), ("row", g)] if is_uniform else []:
        if np.allclose(lines, lines[0], atol=0) and not np.allclose(g, g.flat[0], atol=0):
            alike = f"Every {part} of {graph.code(x)} has the same values and the same gradient"
            yield Finding("symmetry", f"{alike}, so an update will leave them all alike.")
