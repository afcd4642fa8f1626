"""Max pooling, on the sliding windows of `convolution`."""

from collections.abc import Sequence

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.op import Kink, OpDef
from autodiff.core.tensor import Array
from autodiff.kernels import batch_first, batch_last
from autodiff.ops.define import declare, linear
from autodiff.ops.networks.convolution import (
    WINDOWS,
    Sizes,
    im2col,
    stacked_batch,
)

winners_of = declare(
    "PoolWinners",
    kernels.pool_winners,
    attrs=WINDOWS,
    differentiable=False,
    batch=stacked_batch,
    label="pool_winners",
)


def _sum_over_winners(x: Array, winners: Array, windows: dict[str, Sizes]) -> Array:
    return (winners * im2col(x, **windows)).sum(axis=-4)


unpool = linear(
    "Unpool",
    kernels.unpool,
    lambda g, y, values, winners, image, **windows: _sum_over_winners(g, winners, windows),
    reads=("winners", ""),
    attrs={"image": Attr("int_list"), **WINDOWS},
    batch=stacked_batch,
)


def _max_pool_rule(g: Array, y: Array, x: Array, **windows: Sizes) -> Array:
    winners = winners_of(x, y, **windows)
    share = batch_last(g) / winners.sum(axis=-4, dtype=y.dtype)
    return unpool(share, winners, image=x.shape[-2:], **windows)


def _max_pool_tangent(
    op: OpDef, tangents: Sequence[Array], y: Array, x: Array, **windows: Sizes
) -> Array:
    winners = winners_of(x, y, **windows)
    total = _sum_over_winners(tangents[0], winners, windows)
    return batch_first(total / winners.sum(axis=-4, dtype=y.dtype))


def _tied(y: Array, x: Array, **windows: Sizes) -> Array:
    return batch_first(winners_of(x, y, **windows).sum(axis=-4) > 1)


max_pool = declare(
    "MaxPool",
    kernels.max_pool,
    _max_pool_rule,
    attrs=WINDOWS,
    tangent=_max_pool_tangent,
    batch=stacked_batch,
    kink=Kink(_tied, "pixels that tie share the gradient equally"),
    label="max_pool2d",
)
