"""The functions of neural networks that NumPy has no name for.

They hold no state, take plain arrays as well as tensors, and keep float32 as float32.
Images are (batch, channels, height, width), or one image without the batch axis.
"""

import operator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from autodiff.core.contexts import open_contexts
from autodiff.core.errors import AttrValueError, FrozenValueError, InputError, ShapeError
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array, Tensor, apply, version_of
from autodiff.interop.conversion_hints import hint_for_name
from autodiff.interop.operands import as_operand
from autodiff.interop.placeholders import Placeholder
from autodiff.ops.arguments import as_array, as_dtype, check_choice, widened
from autodiff.ops.elementwise import activations
from autodiff.ops.elementwise.identity import stop_gradient
from autodiff.ops.families import Axis, axes_of
from autodiff.ops.networks import convolution, layers, pooling
from autodiff.ops.networks.window_arguments import (
    Padding,
    Pair,
    as_images,
    as_rows,
    pooling_windows,
    sliding_windows,
    transposed_windows,
)
from autodiff.ops.reductions import softmax as softmax_ops

__all__ = [
    "avg_pool2d",
    "batch_norm",
    "batch_statistics",
    "bias_add",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "gelu",
    "layer_norm",
    "leaky_relu",
    "log_softmax",
    "logsumexp",
    "max_pool2d",
    "one_hot",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]


def relu(x: Array) -> Array:
    """max(x, 0). Its slope at 0 is taken to be 0."""
    return activations.relu(as_operand(x))


def leaky_relu(x: Array, slope: float = 0.01) -> Array:
    """x where it is positive, and `slope * x` elsewhere: a relu whose units cannot die."""
    return activations.leaky_relu(as_operand(x), slope=slope)


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x))."""
    return activations.sigmoid(as_operand(x))


def silu(x: Array) -> Array:
    """x * sigmoid(x), also called swish."""
    x = as_operand(x)
    return x * activations.sigmoid(x)


def softplus(x: Array) -> Array:
    """log(1 + exp(x)), a smooth relu."""
    return activations.softplus(as_operand(x))


def gelu(x: Array, approximate: bool | Literal["none", "tanh"] = False) -> Array:
    """x times the normal distribution function. `approximate=True` is GPT-2's tanh form."""
    check_choice("approximate", approximate, (False, True, "none", "tanh"))
    x = as_operand(x)
    if approximate in (True, "tanh"):
        return activations.gelu_tanh(x)
    return x * activations.normal_cdf(x)


def softmax(x: Array, axis: Axis = -1) -> Array:
    """exp(x), scaled to add up to 1 along `axis`."""
    x = as_array(x)
    axis = axes_of(None, x.ndim) if axis is None else axis
    return _summing(softmax_ops.softmax, x, axis=axis)


def log_softmax(x: Array, axis: Axis = -1) -> Array:
    """log(softmax(x)), which stays finite where the softmax itself rounds to 0."""
    x = as_array(x)
    axis = axes_of(None, x.ndim) if axis is None else axis
    return _summing(softmax_ops.log_softmax, x, axis=axis)


def logsumexp(x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))), a smooth max. Like `np.sum`, it covers all axes by default."""
    return _summing(softmax_ops.logsumexp, as_array(x), axis=axis, keepdims=keepdims)


def one_hot(labels: Array, classes: int, dtype: Any = np.float64) -> Array:
    """For each integer label, a row of `classes` zeros with a 1 in its place."""
    return softmax_ops.one_hot(as_array(labels), classes=classes, dtype=dtype)


def cross_entropy(
    logits: Array,
    labels: Array,
    reduction: Literal["mean", "sum", "none"] = "mean",
    *,
    ignore_index: int | None = None,
) -> Array:
    """The softmax loss of raw scores, whose last axis runs over the classes.

    `labels` holds one integer per example or, in the shape of `logits`, a probability per class.
    An example whose label is `ignore_index`, such as padding, has no loss and does not count.
    """
    check_choice("reduction", reduction, ("mean", "sum", "none"))
    logits, labels = as_array(logits), as_array(labels)
    if logits.ndim == 0 or labels.shape not in (logits.shape[:-1], logits.shape):
        raise ShapeError(
            f"Logits of shape {logits.shape} need integer labels of shape {logits.shape[:-1]} or "
            f"probabilities of shape {logits.shape}, not {labels.shape}. The classes go last."
        )
    if ignore_index is not None:
        return _cross_entropy_ignoring(logits, labels, reduction, ignore_index)
    if labels.ndim < logits.ndim:
        return _summing(softmax_ops.cross_entropy, logits, labels, reduction=reduction)
    if logits.shape[-1] == 1 or _are_yes_or_no(labels):
        raise ShapeError(
            "A softmax needs a logit for each class, and this looks like one per example. "
            "For binary labels write ad.nn.softplus(logits) - labels * logits."
        )
    log_p = log_softmax(logits)
    log_p = np.where((labels == 0) & (log_p == -np.inf), 0, log_p)  # A class that is ruled out.
    losses = -(as_dtype(labels, log_p.dtype) * log_p).sum(axis=-1)
    return softmax_ops.reduce_losses(losses, reduction)


def bias_add(x: Array, bias: Array, data_format: Literal["NHWC", "NCHW"] = "NHWC") -> Array:
    """Add one bias per channel. The channels are the last axis (NHWC) or the second (NCHW)."""
    check_choice("data_format", data_format, ("NHWC", "NCHW"))
    return layers.bias_add(as_array(x), as_array(bias), data_format=data_format)


def layer_norm(
    x: Array, scale: Array = None, shift: Array = None, *, axis: Axis = -1, eps: float = 1e-5
) -> Array:
    """Give each example mean 0 and variance 1 along `axis`, then scale and shift each feature."""
    x = as_array(x)
    features = tuple(sorted(axes_of(axis, x.ndim)))
    y = _summing(layers.standardize, x, axis=features, eps=_eps(eps))
    return _scale_and_shift(y, scale, shift, features)


def rms_norm(x: Array, scale: Array = None, *, axis: Axis = -1, eps: float = 1e-6) -> Array:
    """Give each example a mean square of 1 along `axis`, then scale each feature."""
    x = as_array(x)
    features = tuple(sorted(axes_of(axis, x.ndim)))
    x = as_dtype(x, np.result_type(x, 1.0))
    wide = widened(x)
    y = wide / np.sqrt(np.square(wide).mean(axis=features, keepdims=True) + _eps(eps))
    return _scale_and_shift(as_dtype(y, x.dtype), scale, None, features)


def batch_norm(
    x: Array,
    scale: Array = None,
    shift: Array = None,
    *,
    statistics: tuple[Array, Array] | None = None,
    axis: int = 1,
    eps: float = 1e-5,
) -> Array:
    """Give each channel mean 0 and variance 1 over the batch, then scale and shift it.

    After training, pass `statistics=(mean, variance)` to use those and not the batch's own.
    """
    x = as_array(x)
    channels = axes_of(axis, x.ndim)
    if statistics is None:
        y = _summing(layers.standardize, x, axis=_batch_axes(x, axis), eps=_eps(eps))
    else:
        mean, variance = (_per_feature(part, x, channels, "statistics") for part in statistics)
        y = (x - mean) / np.sqrt(variance + _eps(eps))
    return _scale_and_shift(y, scale, shift, channels)


def batch_statistics(
    x: Array, running: tuple[Array, Array] | None = None, *, momentum: float = 0.1, axis: int = 1
) -> tuple[Array, Array]:
    """Each channel's (mean, unbiased variance), for `batch_norm` to use after training.

    Given the `running` pair so far, it moves that by `momentum` towards this batch's.
    No gradient flows through the result.
    """
    x = as_array(x)
    axes = _batch_axes(x, axis)
    wide = widened(x)
    mean, variance = wide.mean(axis=axes), wide.var(axis=axes, ddof=1)
    if running is not None:
        old_mean, old_variance = (_per_feature(part, mean, (0,), "running") for part in running)
        mean = old_mean + float(momentum) * (mean - old_mean)
        variance = old_variance + float(momentum) * (variance - old_variance)
    return stop_gradient(mean), stop_gradient(variance)


def dropout(
    x: Array,
    rate: float,
    rng: np.random.Generator | None = None,
    *,
    mask: Array = None,
    training: bool = True,
) -> Array:
    """Zero each element with probability `rate`, and scale the rest to keep the expected value.

    The elements to keep are drawn from `rng`, or given as a boolean `mask`.
    """
    x, rate = as_array(x), float(rate)
    if not 0 <= rate <= 1:
        raise AttrValueError(f"The dropout rate is a probability, from 0 to 1, not {rate}.")
    if not training or rate == 0:
        return x
    mask = _draw_mask(x, rate, rng) if mask is None else _given_mask(x, mask, rng)
    return x * mask * (1 / (1 - rate) if rate < 1 else 0.0)


def conv2d(
    x: Array,
    filters: Array,
    bias: Array = None,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Array:
    """Slide `filters`, of shape (out channels, in channels, height, width), over the images.

    As in every deep-learning library, the filters are not flipped. With `groups`, the channels
    are cut into that many blocks, and each filter sees the in channels of its own block only.
    """
    x, filters = as_images(x), as_array(filters)
    if x.ndim == 3:
        return conv2d(x[None], filters, bias, stride, padding, dilation, groups)[0]
    _check_filters(x, filters, groups, transposed=False)
    windows = sliding_windows(x, filters.shape[2:], stride, padding, dilation)
    if isinstance(filters, Tensor):
        # A tape copies plain operands. Let that be the images, and not their far larger columns.
        columns = apply(convolution.im2col, (x,), windows)
    else:
        columns = convolution.im2col(x, **windows)
    _, pixels, down, across, batch = columns.shape
    blocks, inputs = (groups,) * (groups > 1), filters.shape[1] * pixels
    columns = columns.reshape(*blocks, inputs, down * across * batch)
    y = filters.reshape(*blocks, len(filters) // groups, inputs) @ columns
    if bias is not None:
        y = y.reshape(len(filters), y.shape[-1]) if blocks else y
        y = y + _per_feature(bias, y, (0,), "bias")
    return y.reshape(len(filters), down, across, batch).transpose(3, 0, 1, 2)


def conv_transpose2d(
    x: Array,
    filters: Array,
    bias: Array = None,
    stride: Pair = 1,
    padding: Pair = 0,
    output_padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Array:
    """The transpose of `conv2d`: each pixel adds a scaled copy of the filters to a larger image.

    The filters have shape (in channels, out channels, height, width). With a stride, images of
    several sizes shrink to that of `x`; `output_padding` says how much to add to the smallest.
    """
    x, filters = as_images(x), as_array(filters)
    if x.ndim == 3:
        options = stride, padding, output_padding, dilation, groups
        return conv_transpose2d(x[None], filters, bias, *options)[0]
    _check_filters(x, filters, groups, transposed=True)
    windows = transposed_windows(x, filters.shape[2:], stride, padding, output_padding, dilation)
    batch, channels, down, across = x.shape
    rows = x.transpose(1, 2, 3, 0).reshape(groups, channels // groups, down * across * batch)
    outputs, pixels = filters.shape[1], filters.shape[2] * filters.shape[3]
    columns = filters.reshape(groups, channels // groups, outputs * pixels).mT @ rows
    y = convolution.col2im(
        columns.reshape(groups * outputs, pixels, down, across, batch), **windows
    )
    return y if bias is None else y + _per_feature(bias, y, (1,), "bias")


def conv1d(
    x: Array,
    filters: Array,
    bias: Array = None,
    stride: int = 1,
    padding: int | Literal["valid", "same"] = 0,
    dilation: int = 1,
    groups: int = 1,
) -> Array:
    """`conv2d` for sequences (batch, channels, length), with filters (out, in, size)."""
    sides = padding if isinstance(padding, str) else (0, padding)
    y = conv2d(*as_rows(x, filters), bias, (1, stride), sides, (1, dilation), groups)
    return y[..., 0, :]


def conv_transpose1d(
    x: Array,
    filters: Array,
    bias: Array = None,
    stride: int = 1,
    padding: int = 0,
    output_padding: int = 0,
    dilation: int = 1,
    groups: int = 1,
) -> Array:
    """`conv_transpose2d` for sequences (batch, channels, length), with filters (in, out, size)."""
    x, filters = as_rows(x, filters)
    options = (1, stride), (0, padding), (0, output_padding), (1, dilation), groups
    return conv_transpose2d(x, filters, bias, *options)[..., 0, :]


def max_pool2d(x: Array, size: Pair = 2, stride: Pair | None = None, padding: Padding = 0) -> Array:
    """The largest pixel of each window. By default the windows do not overlap."""
    x = as_images(x)
    if x.ndim == 3:
        return max_pool2d(x[None], size, stride, padding)[0]
    return pooling.max_pool(x, **pooling_windows(x, size, stride, padding))


def avg_pool2d(x: Array, size: Pair = 2, stride: Pair | None = None, padding: Padding = 0) -> Array:
    """The mean of each window, counting padding as zeros. By default windows do not overlap."""
    x = as_images(x)
    if x.ndim == 3:
        return avg_pool2d(x[None], size, stride, padding)[0]
    columns = convolution.im2col(x, **pooling_windows(x, size, stride, padding))
    return columns.mean(axis=1).transpose(3, 0, 1, 2)


def _summing(op: OpDef, x: Array, *others: Array, **attrs: Any) -> Array:
    """Run an op that adds up many numbers, which float16 is too narrow for."""
    wide = widened(x)
    y = op(wide, *others, **attrs)
    return y if wide is x else y.astype(x.dtype)


def _cross_entropy_ignoring(logits: Array, labels: Array, reduction: str, ignored: int) -> Array:
    if labels.ndim == logits.ndim:
        raise InputError("ignore_index needs an integer label per example, not probabilities.")
    counts = labels != operator.index(ignored)
    # The logits of padding may be anything, even NaN.
    safe = np.where(counts[..., None], widened(logits), 0)
    losses = softmax_ops.cross_entropy(safe, np.where(counts, labels, 0), reduction="none")
    loss: Array = np.where(counts, losses, 0)
    if reduction != "none":
        loss = loss.sum() / counts.sum().astype(loss.dtype) if reduction == "mean" else loss.sum()
    return as_dtype(loss, np.result_type(logits, 1.0))


def _check_filters(x: Array, filters: Array, groups: int, transposed: bool) -> None:
    channels = x.shape[1]
    if not isinstance(groups, (int, np.integer)) or groups < 1 or channels % groups:
        raise AttrValueError(f"groups must divide the {channels} channels, but is {groups!r}.")
    axis, size = (0, channels) if transposed else (1, channels // groups)
    if filters.ndim != 4 or filters.shape[axis] != size:
        leading = f"{size}, out channels" if transposed else f"out channels, {size}"
        raise ShapeError(
            f"The examples have {channels} channels{f' in {groups} groups' * (groups > 1)}, so the "
            f"filters must have shape ({leading}, height, width), not {filters.shape}."
        )
    if len(filters) % groups:
        raise ShapeError(f"{len(filters)} filters cannot be shared equally by {groups} groups.")


def _are_yes_or_no(labels: Array) -> bool:
    """A plain vector of zeros and several ones cannot be one example's probabilities."""
    if isinstance(labels, Tensor) or labels.ndim != 1:
        return False
    return bool(labels.sum() > 1 and np.isin(labels, (0, 1)).all())


def _eps(eps: float) -> float:
    if not eps >= 0:
        raise AttrValueError(f"eps must be 0 or more, not {eps}.")
    return float(eps)


def _batch_axes(x: Array, channel_axis: int) -> tuple[int, ...]:
    (channels,) = axes_of(channel_axis, x.ndim)
    if x.size <= x.shape[channels]:
        raise ShapeError(
            f"Batch statistics need two or more values per channel, but x has shape {x.shape}. "
            "For a single example, pass statistics=(mean, variance) to batch_norm."
        )
    return tuple(axis for axis in range(x.ndim) if axis != channels)


def _per_feature(values: Array, x: Array, axes: tuple[int, ...], name: str) -> Array:
    """`values`, which has one number for each place along `axes`, shaped to line up with x."""
    values = as_array(values)
    expected = tuple([x.shape[axis] for axis in axes])
    if values.shape != expected:
        raise ShapeError(
            f"{name} needs one number per channel or feature: shape {expected}, not {values.shape}."
        )
    if axes == tuple(range(x.ndim - len(axes), x.ndim)):
        return values
    return values.reshape([size if axis in axes else 1 for axis, size in enumerate(x.shape)])


def _scale_and_shift(y: Array, scale: Array, shift: Array, axes: tuple[int, ...]) -> Array:
    if scale is not None:
        y = y * _per_feature(scale, y, axes, "scale")
    if shift is not None:
        y = y + _per_feature(shift, y, axes, "shift")
    return y


def _draw_mask(x: Array, rate: float, rng: np.random.Generator | None) -> Array:
    if rng is not None and not isinstance(rng, np.random.Generator):
        raise InputError(
            f"dropout needs a generator, not {rng!r}: a seed would give the same mask at every "
            "step. Make one rng = np.random.default_rng(seed) before the loop, and pass it."
        )
    freezers = [context.freezes for context in open_contexts() if context.freezes]
    if freezers or isinstance(version_of(x), Placeholder):
        transform = freezers[0] if freezers else "a parallel device"
        reason = (
            "each worker may get a copy of the generator, and draw the same dropout mask"
            if transform == "data_parallel"
            else "the function runs once for many inputs, which would all share one dropout mask"
        )
        raise FrozenValueError(
            f"Under {transform} {reason}. Draw `mask = rng.random(shape) >= rate` outside, pass "
            "it in as an argument, and write dropout(x, rate, mask=mask)."
        )
    return np.random.default_rng(rng).random(x.shape) >= rate


def _given_mask(x: Array, mask: Array, rng: np.random.Generator | None) -> Array:
    mask = as_array(mask)
    if rng is not None or mask.dtype != bool:
        raise InputError(
            "dropout takes either a generator or a boolean mask of the elements to keep, "
            "such as mask=rng.random(x.shape) >= rate."
        )
    sizes = zip(mask.shape[::-1], x.shape[::-1], strict=False)
    if mask.ndim > x.ndim or any(size not in (1, full) for size, full in sizes):
        raise ShapeError(f"A mask of shape {mask.shape} does not fit x, of shape {x.shape}.")
    return mask


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise AttributeError(f"ad.nn has no {name!r}.{hint_for_name(name, __all__)}")
