"""Max pooling, on the sliding windows of `convolution`."""

from collections.abc import Sequence

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.op import Kink, OpDef
from autodiff.core.tensor import Array
from autodiff.ops.define import declare, linear
from autodiff.ops.networks.convolution import (
    WINDOWS,
    Sizes,
    batch_first,
    batch_last,
    canvas,
    im2col,
    pad_images,
    stacked_batch,
    window_counts,
    window_taps,
)
from autodiff.ops.reductions.softmax import as_floats


def _max_pool(x: Array, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Array:
    """The largest pixel of each window. Padding never wins."""
    counts = window_counts(x.shape[-2:], window, stride, padding, dilation)
    lowest = -np.inf if x.dtype.kind == "f" else x.min(initial=0)
    first, *others = window_taps(pad_images(x, padding, lowest), counts, window, stride, dilation)
    largest = first.copy()
    for tap in others:
        np.maximum(largest, tap, out=largest)
    return batch_first(largest)


def _pool_winners(
    x: Array, y: Array, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> Array:
    """Which pixels of each window equal its maximum `y`, laid out as by `Im2Col`."""
    largest = np.ascontiguousarray(batch_last(y))
    padded = pad_images(as_floats(x), padding, np.nan)
    taps = window_taps(padded, y.shape[-2:], window, stride, dilation)
    return np.stack([tap == largest for tap in taps], axis=-4)


winners_of = declare(
    "PoolWinners",
    _pool_winners,
    attrs=WINDOWS,
    differentiable=False,
    batch=stacked_batch,
    label="pool_winners",
)


def _unpool(
    values: Array,
    winners: Array,
    image: Sizes,
    window: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
) -> Array:
    """Hand each window's value to its winners: `Col2Im` of a product that is never built."""
    *stack, channels, down, across, batch = values.shape
    padded, inside = canvas((*stack, batch, channels, *image), padding, 0, values.dtype)
    overlap = any((window[i] - 1) * dilation[i] >= stride[i] for i in (0, 1))
    for pixel, tap in enumerate(window_taps(padded, (down, across), window, stride, dilation)):
        if overlap:
            tap += winners[..., pixel, :, :, :] * values
        else:
            np.multiply(winners[..., pixel, :, :, :], values, out=tap)
    return inside


def _sum_over_winners(x: Array, winners: Array, windows: dict[str, Sizes]) -> Array:
    return (winners * im2col(x, **windows)).sum(axis=-4)


unpool = linear(
    "Unpool",
    _unpool,
    lambda g, y, values, winners, image, **windows: _sum_over_winners(g, winners, windows),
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
    _max_pool,
    _max_pool_rule,
    attrs=WINDOWS,
    tangent=_max_pool_tangent,
    batch=stacked_batch,
    kink=Kink(_tied, "pixels that tie share the gradient equally"),
    label="max_pool2d",
)
