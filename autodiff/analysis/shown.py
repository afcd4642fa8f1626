"""The graphs that pictures show: a tape with its gradients, and the ops of its backward pass."""

import copy

from autodiff.analysis.arrays import quietly, value_of
from autodiff.analysis.graph import Graph
from autodiff.analysis.records import input_of
from autodiff.core.errors import InputError
from autodiff.core.record import Step
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, as_version
from autodiff.interop.buffers import Buffered

_MOST_WRITTEN_ELEMENTS = 20_000_000


class ShownGraph(Graph):
    """A graph whose gradients may be tensors, and so are read through `replicas`."""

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

    def _compact(self, step: Step, gradients: dict[int, Array]) -> Step:
        """Let the gradients of an array's versions share one buffer, as the versions do.

        Going back through a write changes only the written elements of the gradient. On a tensor
        that is itself a write, which costs just those elements, while a plain array is copied.
        """
        if type(step.record.output) is Buffered and step.position == 0:
            x = input_of(step)
            maker = self.producer(x) if type(x) is Buffered else None
            # Only our own rules for writes are handed a tensor. Any other rule expects an array.
            is_written = maker and not self.has_learners_rule(maker)
            gradients[x.serial] = as_version(step.total) if is_written else value_of(step.total)
        return super()._compact(step, gradients)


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
