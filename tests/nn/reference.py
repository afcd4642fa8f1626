"""The functions of `ad.nn` as a textbook defines them: slow, unguarded and easy to check."""

import itertools

import numpy as np
from scipy import special


def gelu(x, approximate=False):
    if approximate:
        return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    return x * special.ndtr(x)


def cross_entropy(logits, labels, reduction="mean"):
    if labels.shape != logits.shape:
        labels = np.eye(logits.shape[-1], dtype=logits.dtype)[labels]
    losses = -np.sum(labels * special.log_softmax(logits, axis=-1), axis=-1)
    return {"mean": np.mean, "sum": np.sum, "none": np.copy}[reduction](losses)


def standardized(x, axis, eps=1e-5):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def sliding(summarise, x, size, stride, padding, dilation=(1, 1), fill=0):
    """`summarise` of each (batch, channels, height, width) window, laid out as an image."""
    x = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=fill)
    reach = [(size[axis] - 1) * dilation[axis] + 1 for axis in (0, 1)]
    tops, lefts = [range(0, x.shape[2 + i] - reach[i] + 1, stride[i]) for i in (0, 1)]
    pixels = [
        summarise(x[..., i : i + reach[0] : dilation[0], j : j + reach[1] : dilation[1]])
        for i, j in itertools.product(tops, lefts)
    ]
    return np.stack(pixels, axis=-1).reshape(*pixels[0].shape, len(tops), len(lefts))


def conv2d(x, filters, stride=(1, 1), padding=((0, 0), (0, 0)), dilation=(1, 1)):
    def weighted_sum(window):
        return np.einsum("nchw,ochw->no", window, filters)

    return sliding(weighted_sum, x, filters.shape[2:], stride, padding, dilation)


def grouped(convolve, x, filters, groups, **options):
    pairs = zip(np.split(x, groups, axis=1), np.split(filters, groups), strict=True)
    return np.concatenate([convolve(*pair, **options) for pair in pairs], axis=1)


def conv_transpose2d(x, filters, stride=1, padding=0, extra=0, dilation=1):
    reach = [(size - 1) * dilation + 1 for size in filters.shape[2:]]
    height, width = [(x.shape[2 + i] - 1) * stride + reach[i] + extra for i in (0, 1)]
    y = np.zeros((len(x), filters.shape[1], height, width), x.dtype)
    for i, j in np.ndindex(x.shape[2:]):
        patch = y[..., i * stride :, j * stride :][
            ..., : reach[0] : dilation, : reach[1] : dilation
        ]
        patch += np.einsum("nc,cohw->nohw", x[..., i, j], filters)
    return y[..., padding : height - padding, padding : width - padding]


def max_pool2d(x, size, stride, padding=((0, 0), (0, 0))):
    return sliding(lambda window: window.max((2, 3)), x, size, stride, padding, fill=-np.inf)


def avg_pool2d(x, size, stride, padding=((0, 0), (0, 0))):
    return sliding(lambda window: window.mean((2, 3)), x, size, stride, padding)
