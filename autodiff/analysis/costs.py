"""What differentiating costs: the ops that each mode runs, and the values that reverse keeps."""

from typing import NamedTuple

import numpy as np

from autodiff.analysis.folds import Part
from autodiff.analysis.graph import Graph, Value
from autodiff.core.backward import sweep
from autodiff.core.contexts import Context, unobserved
from autodiff.core.record import Record, descendants
from autodiff.core.tensor import as_tensor


class Cost(NamedTuple):
    """What one mode takes to find every derivative of the targets by some sources."""

    passes: int
    ops: int  # In all passes, besides those of the function itself.


class OpCounter(Context):
    count = 0

    def execute(self, record: Record) -> bool:
        self.count += 1
        return super().execute(record)


def reverse_cost(graph: Graph) -> Cost | None:
    """A sweep for each element of the targets. None if a rule cannot be run on tensors."""
    overrides = graph.tape.registry.overrides
    needed = descendants(graph.records, [value.key for value in graph.sources], overrides)
    seeds = {key: as_tensor(g) for key, g in graph.seeds.items()}
    try:
        with unobserved(), np.errstate(all="ignore"), OpCounter() as counter:
            sweep(reversed(graph.records), seeds, needed, (), overrides)
    except Exception:
        return None
    passes = sum(value.data.size for value in graph.targets)
    return Cost(passes, passes * counter.count)


def saved_by(graph: Graph, part: Part) -> list[Value]:
    """The values whose elements the part's rules read, and which must so outlive their use."""
    saved: list[Value] = []
    for position in range(part.start, part.stop):
        if steps := graph.steps_at.get(position):
            operands = graph.operands[position]
            crossed = {step.position for step in steps}
            needed = [i in crossed for i in range(len(operands))]
            gradient = graph.tape.registry.gradient_of(graph.records[position].op)
            op = graph.records[position].op
            is_own = gradient is op.gradient
            reads_output, *reads = (
                op.saved_for_backward(tuple(needed)) if is_own else [True] * (1 + len(needed))
            )
            saved += [x for x, is_read in zip(operands, reads, strict=True) if x and is_read]
            if reads_output:
                saved += graph.results[position]
    return list(dict.fromkeys(saved))
