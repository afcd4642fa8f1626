"""The kernels that take more than one expression, in NumPy and the standard library alone.

A kernel of one expression stands beside its op, and traced source spells it in place. The ones
here are copied into that source by name, together with the functions here that they call.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

Array = Any
Axis = int | tuple[int, ...] | None
Sizes = tuple[int, ...]


# Elementwise functions.


def real_only(x: Array, name: str) -> Array:
    if np.result_type(x).kind == "c":
        raise TypeError(f"{name} takes only real numbers. Apply it to np.real(z) or np.abs(z).")
    return x


def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)), which rounds to 1 well before exp(x) would overflow."""
    is_half = hasattr(x, "dtype") and x.dtype.char == "e"
    odds = np.exp(np.minimum(x, 10.0 if is_half else 50.0))
    return odds / (1 + odds)


def normal_cdf(x: Array) -> Array:
    """The probability that a standard normal variable is below x."""
    z = np.asarray(real_only(x, "gelu") / -math.sqrt(2))
    tails = np.fromiter(map(math.erfc, z.ravel().tolist()), z.dtype, z.size)  # NumPy has no erfc.
    return tails.reshape(z.shape) / 2


def share(a: Array, b: Array) -> Array:
    """exp(a) / (exp(a) + exp(b)), without overflow. Two equal infinities get half each."""
    with np.errstate(over="ignore", invalid="ignore"):
        return 1 / (1 + np.exp(np.where(a == b, 0, b - a)))


def step(a: Array, b: Array) -> Array:
    """1 where a > b, 0 where a < b, and one half at a tie."""
    dtype = np.result_type(a, b, 1.0)
    above, ties = np.greater(a, b).astype(dtype), np.equal(a, b)
    return above + ties.astype(dtype) / 2 if ties.any() else above


def check_numerics(x: Array, message: str, error: type[Exception] = FloatingPointError) -> Array:
    """Its input, unless that holds a NaN or an infinity. The gradient is checked in turn."""
    bad = np.argwhere(~np.isfinite(x))
    if len(bad):
        first = tuple(bad[0].tolist())
        place = f" at {list(first)} ({len(bad)} of {np.size(x)} elements)" if first else ""
        raise error(f"{message}: found {np.asarray(x)[first]}{place}.")
    return x


# Indexing, padding and order.


def add_at(buffer: np.ndarray, index: tuple[Any, ...], values: Any) -> None:
    """`buffer[index] += values`, except that a repeated index adds each time."""
    for part in index:
        if type(part) is np.ndarray and part.dtype.kind != "b":
            break
    else:
        part = buffer[index]
        part += values
        if part.base is not buffer:  # Otherwise it is a view, and the work is done.
            buffer[index] = part
        return
    if buffer.dtype.char == "e":  # In float16 a running sum stalls at 2048.
        wide = buffer.astype(np.float32)
        np.add.at(wide, index, values)
        buffer[...] = wide
    elif len(index) == 1 and buffer.ndim > 1 and buffer.size and buffer.flags.c_contiguous:
        # Whole rows, as in an embedding. np.add.at is many times quicker on a flat array.
        rows = index[0]
        width = buffer.size // len(buffer)
        elements = rows.astype(np.intp).reshape(-1, 1) * width + np.arange(width)
        if np.shape(values) != rows.shape + buffer.shape[1:]:
            values = np.broadcast_to(values, rows.shape + buffer.shape[1:])
        np.add.at(buffer.reshape(-1), elements.ravel(), values.ravel())
    else:
        np.add.at(buffer, index, values)


def set_at(buffer: np.ndarray, index: tuple[Any, ...], values: Any) -> None:
    """`buffer[index] = values`, where the last of repeated indices always wins."""
    # NumPy writes in the order of memory, so the layout would decide which one is last.
    if np.ndarray in map(type, index):
        index = tuple([np.asarray(i, order="C") if type(i) is np.ndarray else i for i in index])
        values = np.asarray(values, buffer.dtype, order="C")
    buffer[index] = values


def last_of_repeats(places: Array) -> Array:
    """For each place, whether no later one is the same."""
    is_last = np.zeros(places.size, bool)
    is_last[np.unique(places.ravel()[::-1], return_index=True)[1]] = True
    return is_last[::-1].reshape(places.shape)


def interior(shape: Sizes, before: Sizes) -> tuple[slice, ...]:
    return tuple([slice(start, start + size) for start, size in zip(before, shape, strict=True)])


def pad(x: Array, before: Sizes, after: Sizes) -> Array:
    """x with this many zeros before and after it, along each axis."""
    if min((*before, *after), default=0) < 0:
        raise ValueError("The widths to pad by cannot be negative.")
    result = np.zeros([sum(sizes) for sizes in zip(before, x.shape, after, strict=True)], x.dtype)
    result[interior(x.shape, before)] = x
    return result


def rank(x: Array, axis: int) -> Array:
    """For each element, how many distinct values along the axis are smaller."""
    x = x.swapaxes(axis, -1)
    order = x.argsort(stable=True)
    ascending = np.take_along_axis(x, order, -1)
    rises = ascending[..., 1:] != ascending[..., :-1]
    ranks = np.zeros(x.shape, np.intp)
    np.put_along_axis(ranks, order[..., 1:], rises.cumsum(-1), -1)
    return ranks.swapaxes(axis, -1)


def recurrence(a: Array, b: Array, axis: int) -> Array:
    """y[i] = a[i] * y[i - 1] + b[i], starting from y[0] = b[0]. Both inputs have one shape."""
    if np.shape(a) != np.shape(b):
        raise ValueError("they must have the same shape")
    dtype = np.result_type(a, b)
    factor, y = np.array(a, dtype).swapaxes(0, axis), np.array(b, dtype).swapaxes(0, axis)
    reach = 1
    while reach < len(y):  # Each pass doubles how far back every element has looked.
        y[reach:] += factor[reach:] * y[:-reach]
        factor[2 * reach :] *= factor[reach:-reach]
        reach *= 2
    return y.swapaxes(0, axis)


# Linear algebra.


def einsum(*operands: Array, subscripts: str) -> Array:
    """Multiply the operands, and sum over the labels that are not in the output."""
    sizes: dict[str, int] = {}
    for term, x in zip(subscripts.partition("->")[0].split(","), operands, strict=False):
        sizes.update(zip(term, np.shape(x), strict=False))
    products = math.prod(sizes.values())
    # Planning calls to BLAS takes time, which only a large product that reuses elements repays.
    if products < 30_000 or products < 4 * max(map(np.size, operands)):
        return np.einsum(subscripts, *operands)
    dtype = np.result_type(*map(np.asarray, operands))
    return np.einsum(subscripts, *[np.asarray(x, dtype) for x in operands], optimize=True)


def lower_inverse(a: Array) -> Array:
    """The inverse of the lower triangle. Halving it does a quarter of the work of a general one."""
    size = a.shape[-1]
    if size <= 32:
        return np.linalg.inv(np.where(np.arange(size)[:, None] >= np.arange(size), a, 0))
    half = (size + 1) // 2  # The two halves are inverted as one stack, so they may overlap.
    top, bottom = lower_inverse(np.array([a[..., :half, :half], a[..., -half:, -half:]]))
    inverse = np.zeros(a.shape, top.dtype)
    inverse[..., :half, :half], inverse[..., -half:, -half:] = top, bottom
    inverse[..., half:, :half] = -inverse[..., half:, half:] @ a[..., half:, :half] @ top
    return inverse


def qr(a: Array) -> tuple[Array, Array]:
    """An orthonormal Q and an upper triangular R with Q @ R = a, for a square or tall matrix."""
    q, r = np.linalg.qr(a)
    if r.shape[-2] < r.shape[-1]:
        raise ValueError("its shape must be square or tall; np.linalg.qr takes any")
    return q, r


def eig(a: Array) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of any square matrix, always as complex numbers."""
    w, v = np.linalg.eig(a)
    dtype = np.result_type(w, np.complex64)
    return w.astype(dtype), v.astype(dtype)


def normalize(x: Array, length: Array, axis: Axis, p: float) -> Array:
    """x divided by its p-norm `length`, even if that has overflowed or underflowed. 0 stays 0."""
    limits = np.finfo(length.dtype)
    with np.errstate(all="ignore"):
        total = length**p
        if ((total > limits.tiny / limits.eps) & (total < np.inf)).all():
            return x / length
        wide = x.astype(np.result_type(x, np.float64))
        largest = np.abs(wide).max(axis=axis, keepdims=True, initial=0)
        wide = wide / np.where(largest == 0, 1, largest)
        length = (np.abs(wide) ** p).sum(axis=axis, keepdims=True) ** (1 / p)
        return (wide / np.where(length == 0, np.inf, length)).astype(x.dtype)


def product_of_others(numbers: Array) -> Array:
    itself = np.eye(numbers.shape[-1], dtype=bool)
    return np.where(itself, 1, numbers[..., None, :]).prod(axis=-1)


def singular_cofactor(a: Array) -> Array:
    # Rows are scaled to one size first, so that the rounding of a large row cannot drown the rest.
    scales = np.abs(a).max(axis=-1)
    u, s, vh = np.linalg.svd(a / np.where(scales == 0, 1, scales)[..., None])
    sign = np.sign(np.linalg.det(u @ vh))[..., None, None]
    scaled = ((u * product_of_others(s)[..., None, :]) @ vh).conj()
    return sign * scaled * product_of_others(scales)[..., None]


def cofactor(a: Array) -> Array:
    """The signed minors of a matrix. If it has an inverse, they are det(a) inv(a).T."""
    determinant = np.linalg.det(a)
    singular = np.abs(determinant) < np.finfo(determinant.dtype).tiny
    invertible = np.where(singular[..., None, None], np.eye(a.shape[-1], dtype=bool), a)
    cofactors = determinant[..., None, None] * np.linalg.inv(invertible).mT
    if singular.any():
        cofactors[singular] = singular_cofactor(a[singular])
    return cofactors


# Softmax and its relatives. Each subtracts the largest input first, so exp cannot overflow.


def as_floats(x: Array) -> Array:
    x = np.asarray(x)
    return x if x.dtype.kind == "f" else real_only(x, "A softmax or a pooling").astype(float)


def minus_max(x: Array, axis: Axis) -> Array:
    x = as_floats(x)
    if x.ndim == 2 and len(x) > 4 * x.shape[1]:
        x = np.asfortranarray(x)  # NumPy loops over many short rows slowly.
    return np.asarray(x - np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf))


def softmax(x: Array, axis: Axis) -> Array:
    """exp(x) / sum(exp(x)) along an axis."""
    weights = minus_max(x, axis)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=axis, keepdims=True)
    return weights


def log_softmax(x: Array, axis: Axis) -> Array:
    """x - log(sum(exp(x))) along an axis."""
    shifted = minus_max(x, axis)
    shifted -= np.log(np.exp(shifted).sum(axis=axis, keepdims=True))
    return shifted


def logsumexp(x: Array, axis: Axis, keepdims: bool) -> Array:
    """log(sum(exp(x))) along some axes."""
    x = as_floats(x)
    largest = x.max(axis=axis, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(largest), largest, 0)
    with np.errstate(divide="ignore", over="ignore"):  # An infinite result is the right one.
        total = np.log(np.exp(x - shift).sum(axis=axis, keepdims=keepdims))
    return total + shift.reshape(total.shape)


def label_positions(labels: Array, classes: int, order: Any = "C") -> Array:
    """Where each label points in a flattened matrix that has one row for each."""
    if labels.dtype.kind not in "iu":
        raise TypeError(f"Labels must be integers, not {labels.dtype}. Write labels.astype(int).")
    try:  # Plain indexing would read a label of -1 as the last class, and say nothing.
        rows = np.arange(labels.size)
        return np.ravel_multi_index((rows, labels.ravel()), (labels.size, classes), order=order)
    except ValueError:
        raise IndexError(
            f"With {classes} classes, labels must be from 0 to {classes - 1}, but one is "
            f"{labels[(labels < 0) | (labels >= classes)][0]}. Count the classes from 0, and "
            "give cross_entropy the label of any padding as ignore_index."
        ) from None


def one_hot(labels: Array, classes: int, dtype: np.dtype) -> Array:
    """For each label, a row of zeros with a 1 in its place."""
    labels = np.asarray(labels)
    rows = np.zeros((*labels.shape, classes), dtype)
    rows.put(label_positions(labels, classes), 1)
    return rows


def row_losses(logits: Array, labels: Array) -> tuple[Array, ...]:
    """For a matrix: each row's loss, its exponentials, their totals, and where the labels point."""
    rows = minus_max(logits, 1)
    correct = label_positions(labels, rows.shape[1], "C" if rows.flags.c_contiguous else "F")
    chosen = rows.ravel("K").take(correct)
    totals = np.add.reduce(np.exp(rows, out=rows), 1)
    return np.log(totals) - chosen, rows, totals, correct


def cross_entropy(logits: Array, labels: Array, reduction: str) -> Array:
    """-log softmax(logits)[label], with the classes along the last axis."""
    if np.ndim(logits) == 0 or np.shape(labels) != logits.shape[:-1]:
        raise ValueError("the labels must have the shape of the logits without its last axis")
    labels = np.asarray(labels)
    losses = row_losses(logits.reshape(labels.size, logits.shape[-1]), labels.ravel())[0]
    if reduction == "none":
        return losses.reshape(labels.shape)[()]
    return losses.sum() / labels.size if reduction == "mean" else losses.sum()


def cross_entropy_and_error(logits: Array, labels: Array) -> tuple[Array, Array]:
    """A matrix's mean loss, and softmax(logits) - one_hot(labels). Traced gradients use it."""
    losses, error, totals, correct = row_losses(logits, labels)
    error /= totals[:, None]
    error.ravel("K")[correct] -= 1
    return np.add.reduce(losses) / len(labels), error


# Layers of a network.


def deviation(centred: Array, axis: Axis, eps: float) -> Array:
    return np.sqrt((centred * centred).mean(axis=axis, keepdims=True) + eps)


def standardize(x: Array, axis: Axis, eps: float) -> Array:
    """(x - mean) / sqrt(variance + eps) along some axes: the heart of layer and batch norm."""
    centred = real_only(x, "A normalisation") - x.mean(axis=axis, keepdims=True)
    centred /= deviation(centred, axis, eps)
    return centred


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
            f"A window of {reach[0]} x {reach[1]} does not fit in an image of {height} x {width}. "
            "Images are (batch, channels, height, width); use padding or a smaller window."
        )
    return (height - reach[0]) // stride[0] + 1, (width - reach[1]) // stride[1] + 1


def window_taps(
    padded: Array, counts: Sizes, window: Sizes, stride: Sizes, dilation: Sizes
) -> Iterator[Array]:
    """For each pixel of the window, a view of what it sees as the window slides."""
    height, width = counts[0] * stride[0], counts[1] * stride[1]
    for top in range(0, window[0] * dilation[0], dilation[0]):
        for left in range(0, window[1] * dilation[1], dilation[1]):
            yield padded[..., top : top + height : stride[0], left : left + width : stride[1], :]


def batch_last(x: Array) -> Array:
    return x.transpose(*range(x.ndim - 4), -3, -2, -1, -4)


def batch_first(x: Array) -> Array:
    return x.transpose(*range(x.ndim - 4), -1, -4, -3, -2)


def blank_images(shape: Sizes, padding: Sizes, fill: float, dtype: np.dtype) -> tuple[Array, Array]:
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
    padded, inside = blank_images(x.shape, padding, fill, x.dtype)
    inside[...] = x
    return padded


def im2col(x: Array, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Array:
    """Copy out every window: (N, C, H, W) becomes (C, pixels of a window, down, across, N)."""
    counts = window_counts(x.shape[-2:], window, stride, padding, dilation)
    padded = pad_images(x, padding, 0)
    columns = np.empty((*padded.shape[:-3], window[0] * window[1], *counts, x.shape[-4]), x.dtype)
    for pixel, tap in enumerate(window_taps(padded, counts, window, stride, dilation)):
        columns[..., pixel, :, :, :] = tap
    return columns


def col2im(
    columns: Array, image: Sizes, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> Array:
    """Add each window back where `Im2Col` took it from."""
    *stack, channels, _, down, across, batch = columns.shape
    padded, inside = blank_images((*stack, batch, channels, *image), padding, 0, columns.dtype)
    for pixel, tap in enumerate(window_taps(padded, (down, across), window, stride, dilation)):
        tap += columns[..., pixel, :, :, :]
    return inside


def max_pool(x: Array, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Array:
    """The largest pixel of each window. Padding never wins."""
    counts = window_counts(x.shape[-2:], window, stride, padding, dilation)
    lowest = -np.inf if x.dtype.kind == "f" else x.min(initial=0)
    first, *others = window_taps(pad_images(x, padding, lowest), counts, window, stride, dilation)
    largest = first.copy()
    for tap in others:
        np.maximum(largest, tap, out=largest)
    return batch_first(largest)


def pool_winners(
    x: Array, y: Array, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> Array:
    """Which pixels of each window equal its maximum `y`, laid out as by `Im2Col`."""
    largest = np.ascontiguousarray(batch_last(y))
    padded = pad_images(as_floats(x), padding, np.nan)
    taps = window_taps(padded, y.shape[-2:], window, stride, dilation)
    return np.stack([tap == largest for tap in taps], axis=-4)


def unpool(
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
    padded, inside = blank_images((*stack, batch, channels, *image), padding, 0, values.dtype)
    overlap = any((window[i] - 1) * dilation[i] >= stride[i] for i in (0, 1))
    for pixel, tap in enumerate(window_taps(padded, (down, across), window, stride, dilation)):
        if overlap:
            tap += winners[..., pixel, :, :, :] * values
        else:
            np.multiply(winners[..., pixel, :, :, :], values, out=tap)
    return inside
