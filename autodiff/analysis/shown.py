"""The graphs that pictures show: a tape with its gradients, and the ops of its backward pass."""

import copy

from autodiff.analysis.arrays import quietly
from autodiff.analysis.graph import Graph
from autodiff.core.errors import InputError
from autodiff.core.tape import Tape

_MOST_WRITTEN_ELEMENTS = 20_000_000


class ShownGraph(Graph):
    """A graph that leaves out its derivatives if a picture of them would take too long."""

    def _differentiate_if_possible(self) -> None:
        written = sum(record.output.size for record in self.records if record.op.writes)
        if written > _MOST_WRITTEN_ELEMENTS:
            self.is_forward_only = True
            self.notes = [
                f"The versions of the written arrays have over {_MOST_WRITTEN_ELEMENTS:,} elements "
                "in all, so no derivatives are shown. Record a smaller example to see them."
            ]
        else:
            super()._differentiate_if_possible()


def backward_ops(graph: Graph) -> Graph:
    """The forward ops followed by those of the backward pass, whose results are the targets.

    That is simply what a second tape records.
    """
    forward = copy.copy(graph.tape)  # Asking for a gradient changes a tape's default target.
    seed = forward.seed if graph.target is forward.target else None
    sources = [value.data for value in graph.sources]
    try:
        with quietly(), Tape() as both:
            both.entries += forward.entries  # As if it had been open around the forward pass too.
            gradients = forward.gradient(graph.target, sources, seed, unconnected="zeros")
    except Exception as error:  # A learner's rule may work on arrays and yet refuse tensors.
        raise InputError(
            f"The ops of this backward pass cannot be recorded: {type(error).__name__}: {error}"
        ) from error
    both.opened_at = graph.tape.opened_at
    both.sources = graph.tape.sources
    both.target = gradients or graph.target
    both.recorded_steps = graph.tape.recorded_steps + both.recorded_steps
    return Graph(both, differentiate=False)
