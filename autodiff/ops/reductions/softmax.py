"""Softmax and its relatives."""

import math
from collections.abc import Sequence

import numpy as np

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.define import declare, reduction
from autodiff.ops.families import Axis, elementwise_tangent, map_all, reduction_batch
from autodiff.ops.reductions.basic import keep

_LAST_AXIS = {"axis": Attr("int|int_list", -1)}


softmax = declare(
    "Softmax",
    kernels.softmax,
    lambda g, y, x, axis: y * (g - (g * y).sum(axis=axis, keepdims=True)),
    attrs=_LAST_AXIS,
    reads="y",
    selection="axis",
    tangent=elementwise_tangent,  # The Jacobian is symmetric, so one rule serves both modes.
    batch=reduction_batch,
    saturates=True,
)


def _log_softmax_tangent(
    op: OpDef, tangents: Sequence[Array], y: Array, x: Array, axis: Axis
) -> Array:
    return tangents[0] - (np.exp(y) * tangents[0]).sum(axis=axis, keepdims=True)


log_softmax = declare(
    "LogSoftmax",
    kernels.log_softmax,
    lambda g, y, x, axis: g - np.exp(y) * g.sum(axis=axis, keepdims=True),
    attrs=_LAST_AXIS,
    reads="y",
    selection="axis",
    tangent=_log_softmax_tangent,
    batch=reduction_batch,
    label="log_softmax",
    saturates=True,
)


def _logsumexp_rule(g: Array, y: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    # As in logaddexp, the terms that equal an infinite result share the gradient.
    y = keep(y, x.shape, axis)
    if isinstance(y, Tensor) or np.isinf(y).any():
        x = np.where(np.isinf(y), np.where(x == y, 0, -np.inf).astype(y.dtype), x)
    return keep(g, x.shape, axis) * softmax(x, axis=tuple(range(x.ndim)) if axis is None else axis)


logsumexp = reduction("LogSumExp", kernels.logsumexp, _logsumexp_rule, saturates=True)


one_hot = declare(
    "OneHot",
    kernels.one_hot,
    attrs={"classes": Attr("int"), "dtype": Attr("type", np.float64)},
    differentiable=False,
    batch=lambda op, mapped, labels, **attrs: op(labels, **attrs),
    label="one_hot",
)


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
    kernels.cross_entropy,
    _cross_entropy_rule,
    reads=("logits labels", ""),
    attrs={"reduction": Attr("string", "mean", allowed=("mean", "sum", "none"))},
    tangent=_cross_entropy_tangent,
    batch=_cross_entropy_batch,
    label="cross_entropy",
    saturates=True,
)
