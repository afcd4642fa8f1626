"""What differentiating costs: the ops that each mode runs, and the values that reverse keeps."""

from itertools import compress
from typing import NamedTuple

from autodiff.analysis.arrays import quietly
from autodiff.analysis.folds import Part
from autodiff.analysis.graph import Graph, Value
from autodiff.core.backward import sweep
from autodiff.core.contexts import Context
from autodiff.core.record import Record, descendants
from autodiff.core.tensor import as_tensor


class Cost(NamedTuple):
    """What one mode takes to find every derivative of the targets with respect to some sources."""

    passes: int
    ops: int  # In all passes, besides those of the function itself.


class OpCounter(Context):
    """Counts the ops that run inside its `with` block."""

    count = 0

    def execute(self, record: Record) -> bool:
        self.count += 1
        self.parent.execute(record)
        return True  # No result leaves the analysis, so none needs a history.


def reverse_cost(graph: Graph) -> Cost | None:
    """A sweep for each element of the targets. None if a rule cannot be run on tensors."""
    needed = descendants(graph.records, [value.key for value in graph.sources], graph.overrides)
    seeds = {key: as_tensor(g) for key, g in graph.seeds.items()}
    try:
        with quietly(), OpCounter() as counter:
            sweep(reversed(graph.records), seeds, needed, (), graph.overrides)
    except Exception:
        return None
    passes = sum(value.data.size for value in graph.targets)
    return Cost(passes, passes * counter.count)


def saved_by(graph: Graph, part: Part) -> list[Value]:
    """The values whose elements the part's rules read, and which must so outlive their use."""
    saved: list[Value] = []
    for position in range(part.start, part.stop):
        if steps := graph.steps_at.get(position):
            op, operands = graph.records[position].op, graph.operands[position]
            needed = [False] * len(operands)
            for step in steps:
                needed[step.position] = True
            if op.name in graph.overrides:  # A rule from a registry may read anything.
                reads_output, reads = True, [True] * len(operands)
            else:
                reads_output, *reads = op.saved_for_backward(tuple(needed))
            saved += filter(None, compress(operands, reads))
            if reads_output:
                saved += graph.results[position]
    return list(dict.fromkeys(saved))
