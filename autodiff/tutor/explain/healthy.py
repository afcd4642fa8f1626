"""Where a healthy gradient comes from, and what it may still hide."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.records import input_of, kink_at
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.elementwise.identity import stop
from autodiff.tutor.elements import largest
from autodiff.tutor.experiments import pull
from autodiff.tutor.explain.question import Question
from autodiff.tutor.explain.zeros import why_zero
from autodiff.tutor.findings import Finding, finding_at, quote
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
    if counts[source.serial] > _MOST_PATHS or len(graph.steps) > _MOST_STEPS:
        return [], counts[source.serial]

    def paths_to(x: Tensor) -> Iterator[tuple[tuple[str, ...], Array]]:
        if x.serial in graph.seeds:
            yield (graph.name(x),), graph.seeds[x.serial]
        for step in graph.steps_into(x):
            for y in step.record.outputs:
                for names, g in paths_to(y):
                    upstream = tuple(g if output is y else None for output in step.record.outputs)
                    own = () if graph.is_internal(x) else (graph.name(x),)
                    yield (*own, *names), pull(graph, step, upstream)

    paths = [Path(names, np.asarray(g)) for names, g in paths_to(source) if len(names) > 1]
    return sorted(paths, key=lambda path: -largest(path.contribution))[:3], counts[source.serial]


def notes_on(question: Question) -> list[Finding]:
    """The reasons for any zero elements, and the first of each kind of thing that is left out."""
    graph, zeros = question.graph, question.asked & (question.gradient == 0)
    notes = why_zero(replace(question, asked=zeros), {}) if zeros.any() else []
    reached = {input_of(step).serial for step in graph.steps}
    for found in _kinks(graph), _stops(graph, reached), _exits(graph, reached), _twins(question):
        notes += [note for note in islice(found, 1) if note.cause not in [n.cause for n in notes]]
    return [replace(note, repair="", untried=()) for note in notes]


def _kinks(graph: Inquiry) -> Iterator[Finding]:
    for record in [graph.records[position] for position in graph.steps_at]:
        if convention := kink_at(record):
            message = f"{graph.label(record)} sits on a kink: {convention}."
            yield finding_at(record, "kink", message)


def _stops(graph: Inquiry, reached: set[int]) -> Iterator[Finding]:
    for record in graph.records:
        if record.op is stop and record.output.serial in reached:
            message = "The route through this stop_gradient is left out of the gradient."
            yield finding_at(record, "stop_gradient", message)


def _exits(graph: Inquiry, reached: set[int]) -> Iterator[Finding]:
    for tensor, how, site in graph.tape.exits:
        if tensor.serial in reached and tensor.serial not in graph.seeds:
            message = (
                f"{graph.element(tensor)} is read through {how}. If the target uses that "
                "number, this route is left out of the gradient."
            )
            yield Finding("left_tape", message, quote=quote(site), serial=tensor.serial)


def _twins(question: Question) -> Iterator[Finding]:
    """Units that start alike and get the same gradient stay alike for ever."""
    weights, g = value_of(question.source), question.gradient
    if weights.ndim == 2 and min(weights.shape) > 1 and np.all(weights == weights.flat[0]):
        for part, lines in ("column", g.T), ("row", g):
            if np.allclose(lines, lines[0], atol=0) and not np.allclose(g, g.flat[0], atol=0):
                message = (
                    f"Every {part} of {question.graph.element(question.source)} has the same "
                    "values and the same gradient, so an update will leave them all alike."
                )
                yield Finding("symmetry", message)
