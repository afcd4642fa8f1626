"""A backward pass, indexed for asking questions of."""

import linecache
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from autodiff.core.record import Record, Step
from autodiff.core.sites import Site
from autodiff.core.tensor import Tensor
from autodiff.insight.backward import BackwardPass
from autodiff.insight.records import input_of
from autodiff.insight.tutor.names import Names


class Quote(NamedTuple):
    """A line of the learner's source, and the columns of the expression that matters."""

    line: int
    text: str
    start: int
    end: int


def quote(site: Site | None) -> Quote | None:
    span = site and not site.learner.call.in_library and site.learner.span
    if not span:
        return None
    line = linecache.getline(span.filename, span.line).rstrip()
    indent = len(line) - len(line.lstrip())
    end = span.end_column if span.end_line == span.line else len(line)
    return Quote(span.line, line[indent:], max(span.column - indent, 0), end - indent)


def steps_by_input(steps: Iterable[Step]) -> dict[int, list[Step]]:
    """For each tensor, the steps that add to its gradient."""
    into = defaultdict(list)
    for step in steps:
        into[input_of(step).serial].append(step)
    return into


class Graph:
    """The records and steps of one backward pass, by the tensors that they touch."""

    def __init__(self, backward: BackwardPass, names: Names) -> None:
        self.records, self.steps = backward.records, backward.steps
        self.targets, self.seeds = backward.targets, backward.seeds
        self.gradients = backward.gradients
        self.overrides = names.tape.registry.overrides
        self.names = names
        self.into = steps_by_input(self.steps)

    @cached_property
    def producers(self) -> dict[int, Record]:
        """Unlike the tape's own records, these hold the values that `recompute` dropped."""
        return {y.serial: record for record in self.records for y in record.outputs}

    def backward_order(self) -> list[Tensor]:
        """The tensors that the sweep reaches, in the order in which it completes them."""
        order = {y.serial: y for y in self.targets if y.serial in self.seeds}
        for x in map(input_of, self.steps):
            order.pop(x.serial, None)
            order[x.serial] = x
        return list(order.values())
