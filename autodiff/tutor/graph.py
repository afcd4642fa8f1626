"""A backward pass, indexed for asking questions of."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from autodiff.analysis.backward import backward_pass
from autodiff.analysis.records import input_of
from autodiff.core.record import Record, Step, as_tuple
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree
from autodiff.tutor.names import Names


def arrival(step: Step) -> tuple[Tensor, Array]:
    """The op's first output that has a gradient, and that gradient."""
    pairs = zip(step.record.outputs, as_tuple(step.upstream), strict=True)
    return next((y, g) for y, g in pairs if g is not None)


def steps_by_input(steps: Iterable[Step]) -> dict[int, list[Step]]:
    """For each tensor, the steps that add to its gradient."""
    into = defaultdict(list)
    for step in steps:
        into[input_of(step).serial].append(step)
    return into


class BackwardGraph:
    """The records and steps of one backward pass, by the tensors that they touch.

    Unlike a picture's `Graph`, it keeps every record and lets a rule's error through.
    """

    def __init__(self, names: Names, target: Tree = None, sources: Tree = None) -> None:
        self.names, self.tape = names, names.tape
        backward = backward_pass(self.tape, target, sources)
        self.records, self.steps = backward.records, backward.steps
        self.targets, self.seeds = backward.targets, backward.seeds
        self.gradients = backward.gradients
        self.overrides = self.tape.registry.overrides
        self.into = steps_by_input(self.steps)

    @cached_property
    def producers(self) -> dict[int, Record]:
        """Unlike the tape's own records, these hold the values that `recompute` dropped."""
        return {y.serial: record for record in self.records for y in record.outputs}

    def name_above(self, step: Step) -> str:
        """The name of the tensor from which a step brings its gradient."""
        y, _ = arrival(step)
        return self.names(y)

    def backward_order(self) -> list[Tensor]:
        """The tensors that the sweep reaches, in the order in which it completes them."""
        order = {y.serial: y for y in self.targets if y.serial in self.seeds}
        for x in map(input_of, self.steps):
            order.pop(x.serial, None)
            order[x.serial] = x
        return list(order.values())
