"""Sliding windows over images, which turn convolution into one matrix product.

Images are (batch, channels, height, width). In memory we keep the batch last, so that NumPy's
inner loops run along whole rows of all images at once and not along a window's few pixels.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from autodiff.core.attributes import Attr
from autodiff.core.op import Kink, OpDef
from autodiff.core.tensor import Array
from autodiff.ops.define import declare, linear
from autodiff.ops.families import map_all
from autodiff.ops.softmax import as_floats

Sizes = tuple[int, ...]


def _window_counts(
    image: Sizes, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> tuple[int, int]:
    """How many windows fit down and across. `padding` is (top, bottom, left, right)."""
    if min(*window, *stride, *dilation) < 1 or min(padding) < 0:
        raise ValueError("Window, stride and dilation must be 1 or more, and padding 0 or more.")
    height, width = image[0] + sum(padding[:2]), image[1] + sum(padding[2:])
    reach = [(size - 1) * gap + 1 for size, gap in zip(window, dilation, strict=True)]
    if reach[0] > height or reach[1] > width:
        raise ValueError(
            f"A window of {reach[0]}×{reach[1]} does not fit in an image of {height}×{width}. "
            "Images are (batch, channels, height, width); use padding or a smaller window."
        )
    return (height - reach[0]) // stride[0] + 1, (width - reach[1]) // stride[1] + 1


def _batch_last(x: Array) -> Array:
    return x.transpose(*range(x.ndim - 4), -3, -2, -1, -4)


def _batch_first(x: Array) -> Array:
    return x.transpose(*range(x.ndim - 4), -1, -4, -3, -2)


def _taps(
    padded: Array, counts: Sizes, window: Sizes, stride: Sizes, dilation: Sizes
) -> Iterator[Array]:
    """For each pixel of the window, a view of what it sees as the window slides."""
    for i in range(window[0]):
        for j in range(window[1]):
            seen = padded[..., i * dilation[0] :: stride[0], j * dilation[1] :: stride[1], :]
            yield seen[..., : counts[0], : counts[1], :]


def _canvas(shape: Sizes, padding: Sizes, fill: float, dtype: np.dtype) -> tuple[Array, Array]:
    """Padded images with the batch last, and a view of their inside in the given shape."""
    *stack, batch, channels, height, width = shape
    top, bottom, left, right = padding
    padded = np.zeros((*stack, channels, top + height + bottom, left + width + right, batch), dtype)
    if fill != 0:
        padded.fill(fill)
    return padded, _batch_first(padded[..., top : top + height, left : left + width, :])


def _padded(x: Array, padding: Sizes, fill: float) -> Array:
    if not any(padding):
        return np.ascontiguousarray(_batch_last(x))
    padded, inside = _canvas(x.shape, padding, fill, x.dtype)
    inside[...] = x
    return padded


def _im2col(x: Array, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Array:
    """Copy out every window: (N, C, H, W) becomes (C, pixels of a window, down, across, N)."""
    counts = _window_counts(x.shape[-2:], window, stride, padding, dilation)
    padded = _padded(x, padding, 0)
    columns = np.empty((*padded.shape[:-3], window[0] * window[1], *counts, x.shape[-4]), x.dtype)
    for pixel, tap in enumerate(_taps(padded, counts, window, stride, dilation)):
        columns[..., pixel, :, :, :] = tap
    return columns


def _col2im(
    columns: Array, image: Sizes, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> Array:
    """Add each window back where `Im2Col` took it from."""
    *stack, channels, _, down, across, batch = columns.shape
    padded, inside = _canvas((*stack, batch, channels, *image), padding, 0, columns.dtype)
    for pixel, tap in enumerate(_taps(padded, (down, across), window, stride, dilation)):
        tap += columns[..., pixel, :, :, :]
    return inside


_WINDOWS = {
    "window": Attr("int_list"),
    "stride": Attr("int_list", (1, 1)),
    "padding": Attr("int_list", (0, 0, 0, 0)),
    "dilation": Attr("int_list", (1, 1)),
}

# Each is the transpose of the other. Both take any leading axes, which is all that vmap needs.
im2col: OpDef = linear(
    "Im2Col",
    _im2col,
    lambda g, y, x, **windows: col2im(g, image=x.shape[-2:], **windows),
    attrs=_WINDOWS,
    batch=lambda op, mapped, x, **attrs: op(x, **attrs),
)
col2im: OpDef = linear(
    "Col2Im",
    _col2im,
    lambda g, y, columns, image, **windows: im2col(g, **windows),
    attrs={"image": Attr("int_list"), **_WINDOWS},
    batch=lambda op, mapped, columns, **attrs: op(columns, **attrs),
)


def _max_pool(x: Array, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Array:
    """The largest pixel of each window. Padding never wins."""
    counts = _window_counts(x.shape[-2:], window, stride, padding, dilation)
    lowest = -np.inf if x.dtype.kind == "f" else x.min(initial=0)
    first, *others = _taps(_padded(x, padding, lowest), counts, window, stride, dilation)
    largest = first.copy()
    for tap in others:
        np.maximum(largest, tap, out=largest)
    return _batch_first(largest)


def _pool_winners(
    x: Array, y: Array, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> Array:
    """Which pixels of each window equal its maximum `y`, laid out as by `Im2Col`."""
    largest = np.ascontiguousarray(_batch_last(y))
    padded = _padded(as_floats(x), padding, np.nan)
    taps = _taps(padded, y.shape[-2:], window, stride, dilation)
    return np.stack([tap == largest for tap in taps], axis=-4)


winners_of = declare(
    "PoolWinners",
    _pool_winners,
    attrs=_WINDOWS,
    differentiable=False,
    batch=lambda op, mapped, x, y, **attrs: op(*map_all([x, y], mapped), **attrs),
    label="pool_winners",
)


def _max_pool_rule(g: Array, y: Array, x: Array, **windows: Sizes) -> Array:
    winners = winners_of(x, y, **windows)
    share = _batch_last(g) / winners.sum(axis=-4, dtype=y.dtype)
    return col2im(winners * share[..., None, :, :, :], image=x.shape[-2:], **windows)


def _max_pool_tangent(
    op: OpDef, tangents: Sequence[Array], y: Array, x: Array, **windows: Sizes
) -> Array:
    winners = winners_of(x, y, **windows).astype(y.dtype)
    total = (winners * im2col(tangents[0], **windows)).sum(axis=-4)
    return _batch_first(total / winners.sum(axis=-4))


def _tied(y: Array, x: Array, **windows: Sizes) -> Array:
    return _batch_first(winners_of(x, y, **windows).sum(axis=-4) > 1)


max_pool = declare(
    "MaxPool",
    _max_pool,
    _max_pool_rule,
    attrs=_WINDOWS,
    tangent=_max_pool_tangent,
    batch=lambda op, mapped, x, **attrs: op(x, **attrs),
    kink=Kink(_tied, "pixels that tie share the gradient equally"),
    label="max_pool2d",
)
