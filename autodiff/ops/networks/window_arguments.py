"""Reading the arguments of `conv2d` and the pooling functions: images, sizes and padding."""

import operator
from typing import Any, Literal

import numpy as np

from autodiff.core.errors import AttrValueError, ShapeError
from autodiff.core.tensor import Array
from autodiff.ops.arguments import as_array, check_choice

Pair = int | tuple[int, int]
Padding = Pair | Literal["valid", "same"]


def as_images(x: Array) -> Array:
    x = as_array(x)
    if x.ndim not in (3, 4):
        raise ShapeError(
            "Images must have shape (batch, channels, height, width) or (channels, height, "
            f"width), not {x.shape}. Add a missing axis with x[None]."
        )
    return x


def as_rows(x: Array, filters: Array) -> tuple[Array, Array]:
    """Sequences and their filters, as images that are one pixel high."""
    x, filters = as_array(x), as_array(filters)
    if x.ndim not in (2, 3) or filters.ndim != 3:
        raise ShapeError(
            "Sequences must have shape (batch, channels, length) or (channels, length), and their "
            f"filters three axes, not {x.shape} and {filters.shape}."
        )
    return x[..., None, :], filters[..., None, :]


def sliding_windows(
    x: Array, size: Any, stride: Pair, padding: Padding, dilation: Pair
) -> dict[str, Any]:
    """The attributes of the sliding-window ops."""
    window, steps, gaps = _pair(size, "size"), _pair(stride, "stride"), _pair(dilation, "dilation")
    if isinstance(padding, str):
        check_choice("padding", padding, ("valid", "same"))
    if padding == "same":
        sides = []
        for length, pixels, step, gap in zip(x.shape[-2:], window, steps, gaps, strict=True):
            last_start = (length - 1) // step * step
            lacking = max(last_start + (pixels - 1) * gap + 1 - length, 0)
            sides += [lacking // 2, lacking - lacking // 2]
    else:
        down, across = _pair(0 if padding == "valid" else padding, "padding", least=0)
        sides = [down, down, across, across]
    return {"window": window, "stride": steps, "padding": tuple(sides), "dilation": gaps}


def transposed_windows(
    x: Array, size: Any, stride: Pair, padding: Pair, output_padding: Pair, dilation: Pair
) -> dict[str, Any]:
    """The windows of the convolution that shrinks an image to the size of `x`, and that image."""
    sides, extra = _pair(padding, "padding", 0), _pair(output_padding, "output_padding", 0)
    windows = sliding_windows(x, size, stride, padding, dilation)
    steps, gaps = windows["stride"], windows["dilation"]
    if extra[0] >= steps[0] or extra[1] >= steps[1]:
        raise AttrValueError(f"output_padding={output_padding} must be below stride={stride}.")
    image = tuple(
        (x.shape[i - 2] - 1) * steps[i] + (size[i] - 1) * gaps[i] + 1 + extra[i] - 2 * sides[i]
        for i in (0, 1)
    )
    if min(image) < 1:
        raise ShapeError(f"padding={padding} cuts away the whole of the result.")
    return {"image": image, **windows}


def pooling_windows(x: Array, size: Pair, stride: Pair | None, padding: Padding) -> dict[str, Any]:
    windows = sliding_windows(x, size, size if stride is None else stride, padding, 1)
    if any(side >= windows["window"][i // 2] for i, side in enumerate(windows["padding"])):
        raise AttrValueError(
            f"With padding={padding} a window of size {size} would hold nothing but padding."
        )
    return windows


def _pair(value: Any, name: str, least: int = 1) -> tuple[int, ...]:
    if type(value) is int and value >= least:
        return value, value
    try:
        pair = tuple(map(operator.index, value if np.iterable(value) else (value, value)))
    except TypeError:
        pair = ()
    if len(pair) != 2 or min(pair) < least:
        raise AttrValueError(
            f"{name} must be an integer of {least} or more, or a pair of them, not {value!r}."
        )
    return pair
