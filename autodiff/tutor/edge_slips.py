"""The usual mistakes on one edge of the backward pass, each with the term that it would give."""

from collections.abc import Iterator

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.records import arrival, input_of, with_input
from autodiff.core.record import Record, Step
from autodiff.core.rules import Scattered
from autodiff.core.tensor import Array, Tensor
from autodiff.tutor.graph import BackwardGraph
from autodiff.tutor.probes import before_summing, local_slope, pull
from autodiff.tutor.slips import Slip, axes_text, axis_sets, transposes

Mistakes = Iterator[tuple[Slip, Array]]


def mistakes_on_edge(graph: BackwardGraph, step: Step, term: Array) -> Mistakes:
    record, x, (y, _) = step.record, input_of(step), arrival(step)
    through = f"The term through `{graph.names(y)}`"

    is_one_term = record.op.name == "Mul" and record.inputs[0] is record.inputs[1]  # As in x * x.
    if not is_one_term:
        yield Slip("sign", f"{through} has the wrong sign.", record), -term
    yield no_upstream(graph, record, y), local_slope(graph, step)
    for turned in transposes(np.asarray(term)):
        if turned.shape == x.shape:
            yield Slip("transpose", f"{through} is transposed.", record), turned
    yield from _in_summing(graph, step)

    if isinstance(step.contribution, Scattered):
        written = np.zeros(x.shape, x.dtype)
        written[step.contribution.index] = step.contribution.values
        message = "An index is repeated, and its terms overwrite each other. Use np.add.at."
        yield Slip("overwrite", message, record), written
    is_square = x.ndim == 2 and x.shape[0] == x.shape[1]
    if record.op.family == "reduction" and is_square and np.size(step.upstream) == len(x):
        slopes, g = local_slope(graph, step), np.ravel(step.upstream)
        message = f"{through} is spread along the wrong axis. Keep the reduced axis."
        for spread in (g[:, None], g[None, :]):
            yield Slip("wrong_axis", message, record), slopes * spread
    if record.op.name == "MatMul":
        other = value_of(record.inputs[1 - step.position])
        if other.ndim > 1 and other.shape[-1] == other.shape[-2]:
            message = f"{through} needs the other matrix transposed: `g @ B.T` or `A.T @ g`."
            yield Slip("transpose", message, record), _with_other_factor(graph, step, other.mT)
    if record.op.name == "Mul" and x.shape == y.shape:
        message = f"{through} must be multiplied by the other factor, not by `{graph.names(x)}`."
        yield Slip("wrong_operand", message, record), _with_other_factor(graph, step, x)
    if record.op.family == "elementwise" and x.shape == y.shape:
        message = f"{through} is passed on as it came. Multiply it by the local derivative."
        yield Slip("missing_local", message, record), step.upstream


def no_upstream(graph: BackwardGraph, record: Record, y: Tensor) -> Slip:
    message = (
        "The local derivative is there, but the chain rule also multiplies it by the "
        f"gradient of `{graph.names(y)}`."
    )
    return Slip("missing_upstream", message, record)


def _in_summing(graph: BackwardGraph, step: Step) -> Mistakes:
    """The gradient of an input that was broadcast may be summed too little, or the wrong way."""
    uses = before_summing(graph, step)
    if uses is None:
        return
    x = input_of(step)
    right = _broadcast_axes(x.shape, uses.shape)
    why = f"`{graph.names(x)}` was broadcast from {x.shape} to {uses.shape}, so its gradient"
    missing = Slip("missing_sum", f"{why} must be summed over {axes_text(right)}.", step.record)
    yield missing, uses
    for axes in axis_sets(uses.ndim):
        if axes == right:
            continue
        message = f"{why} is a sum over {axes_text(right)}. This is a sum over {axes_text(axes)}."
        slip = missing if set(axes) < set(right) else Slip("wrong_axis", message, step.record)
        summed = uses.sum(axis=axes)
        yield slip, summed
        yield slip, np.expand_dims(summed, axes)
        if summed.size == x.size:
            yield slip, summed.reshape(x.shape)


def _with_other_factor(graph: BackwardGraph, step: Step, factor: Array) -> np.ndarray:
    record = with_input(step.record, 1 - step.position, factor)
    return pull(graph, step._replace(record=record), step.upstream)


def _broadcast_axes(shape: tuple[int, ...], to: tuple[int, ...]) -> tuple[int, ...]:
    padded = (0,) * (len(to) - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(to) if padded[axis] != size)
