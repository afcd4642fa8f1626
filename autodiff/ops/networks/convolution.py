"""Sliding windows over images, which turn convolution into one matrix product.

Images are (batch, channels, height, width). In memory we keep the batch last, so that NumPy's
inner loops run along whole rows of all images at once and not along a window's few pixels.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.ops.define import linear
from autodiff.ops.families import map_all

Sizes = tuple[int, ...]


def window_counts(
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


def batch_last(x: Array) -> Array:
    return x.transpose(*range(x.ndim - 4), -3, -2, -1, -4)


def batch_first(x: Array) -> Array:
    return x.transpose(*range(x.ndim - 4), -1, -4, -3, -2)


def window_taps(
    padded: Array, counts: Sizes, window: Sizes, stride: Sizes, dilation: Sizes
) -> Iterator[Array]:
    """For each pixel of the window, a view of what it sees as the window slides."""
    height, width = counts[0] * stride[0], counts[1] * stride[1]
    for top in range(0, window[0] * dilation[0], dilation[0]):
        for left in range(0, window[1] * dilation[1], dilation[1]):
            yield padded[..., top : top + height : stride[0], left : left + width : stride[1], :]


def canvas(shape: Sizes, padding: Sizes, fill: float, dtype: np.dtype) -> tuple[Array, Array]:
    """Padded images with the batch last, and a view of their inside in the given shape."""
    *stack, batch, channels, height, width = shape
    top, bottom, left, right = padding
    padded = np.zeros((*stack, channels, top + height + bottom, left + width + right, batch), dtype)
    if fill != 0:
        padded.fill(fill)
    return padded, batch_first(padded[..., top : top + height, left : left + width, :])


def pad_images(x: Array, padding: Sizes, fill: float) -> Array:
    if not any(padding):
        return np.ascontiguousarray(batch_last(x))
    padded, inside = canvas(x.shape, padding, fill, x.dtype)
    inside[...] = x
    return padded


def _im2col(x: Array, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Array:
    """Copy out every window: (N, C, H, W) becomes (C, pixels of a window, down, across, N)."""
    counts = window_counts(x.shape[-2:], window, stride, padding, dilation)
    padded = pad_images(x, padding, 0)
    columns = np.empty((*padded.shape[:-3], window[0] * window[1], *counts, x.shape[-4]), x.dtype)
    for pixel, tap in enumerate(window_taps(padded, counts, window, stride, dilation)):
        columns[..., pixel, :, :, :] = tap
    return columns


def _col2im(
    columns: Array, image: Sizes, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> Array:
    """Add each window back where `Im2Col` took it from."""
    *stack, channels, _, down, across, batch = columns.shape
    padded, inside = canvas((*stack, batch, channels, *image), padding, 0, columns.dtype)
    for pixel, tap in enumerate(window_taps(padded, (down, across), window, stride, dilation)):
        tap += columns[..., pixel, :, :, :]
    return inside


def stacked_batch(op: OpDef, mapped: Sequence[bool], *inputs: Array, **attrs: Sizes) -> Array:
    """These ops take any leading axes, which is all that vmap needs."""
    return op(*map_all(inputs, mapped), **attrs)


WINDOWS = {
    "window": Attr("int_list"),
    "stride": Attr("int_list", (1, 1)),
    "padding": Attr("int_list", (0, 0, 0, 0)),
    "dilation": Attr("int_list", (1, 1)),
}

# Each is the transpose of the other.
im2col: OpDef = linear(
    "Im2Col",
    _im2col,
    lambda g, y, x, **windows: col2im(g, image=x.shape[-2:], **windows),
    attrs=WINDOWS,
    batch=stacked_batch,
)
col2im: OpDef = linear(
    "Col2Im",
    _col2im,
    lambda g, y, columns, image, **windows: im2col(g, **windows),
    attrs={"image": Attr("int_list"), **WINDOWS},
    batch=stacked_batch,
)
