"""What the members of a family of ops share: forward mode and batching.

A tangent rule is `tangent(op, tangents, y, *inputs, **attrs)`, with None for an absent tangent.
A batch rule is `batch(op, mapped, *inputs, **attrs)`: the inputs marked in `mapped` have an extra
first axis, and so must the result. It may return NotImplemented to be run in a loop.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autodiff.core.op import OpDef, Selection
from autodiff.core.rules import Edges, Joint
from autodiff.core.tensor import Array

Axis = int | tuple[int, ...] | None


class Family(NamedTuple):
    tangent: Callable[..., Any] | None = None
    batch: Callable[..., Any] | None = None
    selection: Selection = ""


def elementwise_tangent(
    op: OpDef, tangents: Sequence[Array], y: Array, /, *inputs: Array, **attrs: Any
) -> Array:
    """The Jacobian is diagonal, so the same rule multiplies by it from either side."""
    total = None
    for position, rule in op.edges or _edges_of_joint(op, len(inputs)):
        if tangents[position] is not None:
            term = rule(tangents[position], y, *inputs, **attrs)
            if term is not None:
                total = term if total is None else total + term
    return total


def reduction_tangent(
    op: OpDef, tangents: Sequence[Array], y: Array, x: Array, /, **attrs: Any
) -> Array:
    """Each element feeds one result, so a gradient of ones reads off all the partials."""
    _, rule = (op.edges or _edges_of_joint(op, 1))[0]
    partials = rule(np.ones(y.shape, y.dtype), y, x, **attrs)
    return np.sum(partials * tangents[0], axis=attrs["axis"], keepdims=attrs["keepdims"])


def linear_tangent(
    op: OpDef, tangents: Sequence[Array], y: Array, /, *inputs: Array, **attrs: Any
) -> Array:
    """A linear op is its own derivative. Inputs without a rule, such as indices, stay."""
    linear_count = len(op.gradient) if isinstance(op.gradient, tuple) else len(inputs)
    moved = [
        np.zeros(np.shape(x), y.dtype) if tangent is None else tangent
        for x, tangent in zip(inputs[:linear_count], tangents, strict=False)
    ]
    return op(*moved, *inputs[linear_count:], **attrs)


def bilinear_tangent(
    op: OpDef, tangents: Sequence[Array], y: Array, /, *inputs: Array, **attrs: Any
) -> Array:
    """The product rule: swap in one tangent at a time, and add."""
    total = None
    for position, tangent in enumerate(tangents):
        if tangent is not None:
            operands = list(inputs)
            operands[position] = tangent
            term = op(*operands, **attrs)
            total = term if total is None else total + term
    return total


def elementwise_batch(op: OpDef, mapped: Sequence[bool], /, *inputs: Array, **attrs: Any) -> Any:
    return op(*(inputs if len(inputs) == 1 else align(inputs, mapped)), **attrs)


def reduction_batch(
    op: OpDef, mapped: Sequence[bool], x: Array, /, axis: Axis, **attrs: Any
) -> Any:
    return op(x, axis=tuple(i + 1 for i in axes_of(axis, x.ndim - 1)), **attrs)


FAMILIES = {
    "general": Family(),
    "elementwise": Family(elementwise_tangent, elementwise_batch, "elementwise"),
    "reduction": Family(reduction_tangent, reduction_batch, "reduction"),
    "linear": Family(linear_tangent),
    "bilinear": Family(bilinear_tangent),
}


def align(inputs: Sequence[Array], mapped: Sequence[bool], rank: int = 0) -> list[Array]:
    """Pad mapped inputs with axes of size 1, so that broadcasting leaves the batch axis first."""
    aligned = list(inputs)
    for position, x in enumerate(inputs):
        own_rank = getattr(x, "ndim", 0) - mapped[position]
        if own_rank > rank:
            rank = own_rank
    for position, x in enumerate(inputs):
        if mapped[position] and x.ndim <= rank:
            aligned[position] = x.reshape(x.shape[:1] + (1,) * (rank + 1 - x.ndim) + x.shape[1:])
    return aligned


def map_all(inputs: Sequence[Array], mapped: Sequence[bool]) -> list[Array]:
    """Give the batch axis to the inputs that lack it."""
    size = inputs[list(mapped).index(True)].shape[0]
    return [
        x if is_mapped else np.broadcast_to(x, (size, *np.shape(x)))
        for x, is_mapped in zip(inputs, mapped, strict=True)
    ]


def axes_of(axis: Axis, ndim: int) -> tuple[int, ...]:
    """The axes that `axis` names, counted from 0."""
    if axis is None or (ndim == 0 and axis in (0, -1)):
        return tuple(range(ndim))
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    return normalize_axis_tuple(axis, ndim)


def _edges_of_joint(op: OpDef, count: int) -> Edges:
    """A joint rule as one rule for each input."""
    joint = op.gradient
    if not isinstance(joint, Joint):
        return ()

    def one_of(position: int, /, *arguments: Any, **attrs: Any) -> Array:
        return joint.rule([i == position for i in range(count)], *arguments, **attrs)[position]

    return tuple([(position, partial(one_of, position)) for position in range(count)])
