"""Softmax and its relatives. Each subtracts the largest input first, so exp cannot overflow."""

import math
from collections.abc import Sequence

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.ops.define import declare, reduction
from autodiff.ops.families import Axis, elementwise_tangent, map_all, reduction_batch
from autodiff.ops.reductions.basic import keep

_LAST_AXIS = {"axis": Attr("int|int_list", -1)}


def as_floats(x: Array) -> Array:
    x = np.asarray(x)
    return x if x.dtype.kind == "f" else x.astype(float)


def _shifted(x: Array, axis: Axis) -> Array:
    x = as_floats(x)
    if x.ndim == 2 and len(x) > 4 * x.shape[1]:
        x = np.asfortranarray(x)  # NumPy loops over many short rows slowly.
    return np.asarray(x - x.max(axis=axis, keepdims=True, initial=-np.inf))


def _softmax(x: Array, axis: Axis) -> Array:
    """exp(x) / sum(exp(x)) along an axis."""
    weights = _shifted(x, axis)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=axis, keepdims=True)
    return weights


def _log_softmax(x: Array, axis: Axis) -> Array:
    """x - log(sum(exp(x))) along an axis."""
    shifted = _shifted(x, axis)
    shifted -= np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return shifted


def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Array:
    """log(sum(exp(x))) along some axes."""
    x = as_floats(x)
    largest = x.max(axis=axis, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(largest), largest, 0)
    with np.errstate(divide="ignore", over="ignore"):  # An infinite result is the right one.
        total = np.log(np.exp(x - shift).sum(axis=axis, keepdims=keepdims))
    return total + shift.reshape(total.shape)


softmax = declare(
    "Softmax",
    _softmax,
    lambda g, y, x, axis: y * (g - (g * y).sum(axis=axis, keepdims=True)),
    attrs=_LAST_AXIS,
    tangent=elementwise_tangent,  # The Jacobian is symmetric, so one rule serves both modes.
    batch=reduction_batch,
)


def _log_softmax_tangent(
    op: OpDef, tangents: Sequence[Array], y: Array, x: Array, axis: Axis
) -> Array:
    return tangents[0] - (np.exp(y) * tangents[0]).sum(axis=axis, keepdims=True)


log_softmax = declare(
    "LogSoftmax",
    _log_softmax,
    lambda g, y, x, axis: g - np.exp(y) * g.sum(axis=axis, keepdims=True),
    attrs=_LAST_AXIS,
    tangent=_log_softmax_tangent,
    batch=reduction_batch,
    label="log_softmax",
)


def _logsumexp_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    # As in logaddexp, terms that are all -inf share the gradient. Their softmax would be NaN.
    x = np.where(keep(y, x.shape, axis) == -np.inf, 0, x)
    return keep(g, x.shape, axis) * softmax(x, axis=tuple(range(x.ndim)) if axis is None else axis)


logsumexp = reduction("LogSumExp", _logsumexp, _logsumexp_rule)


def _places(labels: Array, classes: int) -> Array:
    """Where each label points in a flattened matrix that has one row for each."""
    if labels.dtype.kind not in "iu":
        raise TypeError(f"Labels must be integers, not {labels.dtype}. Write labels.astype(int).")
    try:  # Plain indexing would read a label of -1 as the last class, and say nothing.
        rows = np.arange(labels.size)
        return np.ravel_multi_index((rows, labels.ravel()), (labels.size, classes))
    except ValueError:
        raise IndexError(
            f"With {classes} classes, labels must be from 0 to {classes - 1}, but one is "
            f"{labels[(labels < 0) | (labels >= classes)][0]}. Count the classes from 0, and "
            "leave out any padding."
        ) from None


def _one_hot(labels: Array, classes: int, dtype: np.dtype) -> Array:
    """For each label, a row of zeros with a 1 in its place."""
    labels = np.asarray(labels)
    rows = np.zeros((*labels.shape, classes), dtype)
    rows.put(_places(labels, classes), 1)
    return rows


one_hot = declare(
    "OneHot",
    _one_hot,
    attrs={"classes": Attr("int"), "dtype": Attr("type", np.float64)},
    differentiable=False,
    batch=lambda op, mapped, labels, **attrs: op(labels, **attrs),
    label="one_hot",
)


def _row_losses(logits: Array, labels: Array) -> tuple[Array, ...]:
    """For a matrix: each row's loss, its exponentials, their totals, and where the labels point."""
    correct = _places(labels, logits.shape[1])
    rows = _shifted(logits, 1)
    chosen = rows.flat[correct]
    totals = np.exp(rows, out=rows).sum(axis=1)
    return np.log(totals) - chosen, rows, totals, correct


def cross_entropy_and_error(logits: Array, labels: Array) -> tuple[Array, Array]:
    """A matrix's mean loss, and softmax(logits) - one_hot(labels). Traced gradients use it."""
    losses, error, totals, correct = _row_losses(logits, labels)
    error /= totals[:, None]
    error.flat[correct] -= 1
    return losses.sum() / len(labels), error


def _cross_entropy(logits: Array, labels: Array, reduction: str) -> Array:
    """-log softmax(logits)[label], with the classes along the last axis."""
    if np.ndim(logits) == 0 or np.shape(labels) != logits.shape[:-1]:
        raise ValueError("the labels must have the shape of the logits without its last axis")
    labels = np.asarray(labels)
    losses = _row_losses(logits.reshape(labels.size, logits.shape[-1]), labels.ravel())[0]
    if reduction == "none":
        return losses.reshape(labels.shape)[()]
    return losses.sum() / labels.size if reduction == "mean" else losses.sum()


def _cross_entropy_rule(g: Array, y: Array, logits: Array, labels: Array, reduction: str) -> Array:
    if reduction == "mean":
        g = g / (math.prod(logits.shape[:-1]) or 1)
    elif reduction == "none":
        g = g[..., None]
    return g * (softmax(logits) - one_hot(labels, classes=logits.shape[-1], dtype=y.dtype))


def _cross_entropy_tangent(
    op: OpDef, tangents: Sequence[Array], y: Array, logits: Array, labels: Array, reduction: str
) -> Array:
    partials = _cross_entropy_rule(np.ones(y.shape, y.dtype), y, logits, labels, reduction)
    return (partials * tangents[0]).sum(axis=-1 if reduction == "none" else None)


def _cross_entropy_batch(
    op: OpDef, mapped: Sequence[bool], logits: Array, labels: Array, reduction: str
) -> Array:
    losses = op(*map_all([logits, labels], mapped), reduction="none")
    return reduce_losses(losses, reduction, axis=tuple(range(1, losses.ndim)))


def reduce_losses(losses: Array, reduction: str, axis: Axis = None) -> Array:
    if reduction == "none":
        return losses
    return losses.mean(axis=axis) if reduction == "mean" else losses.sum(axis=axis)


cross_entropy = declare(
    "CrossEntropy",
    _cross_entropy,
    _cross_entropy_rule,
    attrs={"reduction": Attr("string", "mean", allowed=("mean", "sum", "none"))},
    tangent=_cross_entropy_tangent,
    batch=_cross_entropy_batch,
    label="cross_entropy",
)
