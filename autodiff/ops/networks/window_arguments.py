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
