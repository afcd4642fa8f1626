"""The backward pass as a graph of its own ops, which is simply what a second tape records."""

import copy

import numpy as np

from autodiff.analysis.graph import Graph
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError
from autodiff.core.tape import Tape


def backward_ops(graph: Graph) -> Graph:
    """The forward ops followed by those of the backward pass, whose results are the targets."""
    forward = copy.copy(graph.tape)  # Asking for a gradient changes a tape's default target.
    seed = forward.seed if graph.target is forward.target else None
    sources = [value.data for value in graph.sources]
    try:
        with unobserved(), np.errstate(all="ignore"), Tape() as both:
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
