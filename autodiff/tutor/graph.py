"""The graph of a tape, with the names that reports use."""

from collections import defaultdict
from collections.abc import Iterable

from autodiff.analysis.graph import Graph
from autodiff.analysis.records import arrival, input_of
from autodiff.core.record import Step
from autodiff.core.tree import Tree
from autodiff.tutor.names import Names


def steps_by_input(steps: Iterable[Step]) -> dict[int, list[Step]]:
    """For each tensor, the steps that add to its gradient."""
    into = defaultdict(list)
    for step in steps:
        into[input_of(step).serial].append(step)
    return into


class BackwardGraph(Graph):
    def __init__(self, names: Names, target: Tree = None, sources: Tree = None) -> None:
        super().__init__(names.tape, target, differentiate=False)
        self.differentiate(sources)
        self.names = names
        self.into = steps_by_input(self.steps)
        self.producers = {y.serial: record for record in self.records for y in record.outputs}

    def name_above(self, step: Step) -> str:
        """The name of the tensor from which a step brings its gradient."""
        y, _ = arrival(step)
        return self.names(y)
