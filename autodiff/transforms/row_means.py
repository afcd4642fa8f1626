"""A mean over rows, put together from parts of the batch, and a test that a loss is such a mean.

    sum(losses * mask) / sum(mask)

is not: a shard whose mask keeps one row would count as much as a shard that keeps all. The test
takes a few rows, and compares their loss with the weighted mean of the losses of two parts of them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.errors import InputError, ShapeError
from autodiff.core.tensor import as_tensor
from autodiff.core.tree import Tree, leaves, rebuild, tree_map
from autodiff.transforms.arguments import Transformed
from autodiff.transforms.reverse import value_and_grad

_REMEDIES = (
    "For a masked or weighted mean, return (losses, weights), with one of each per row. For a sum, "
    "return the mean and scale the result. Pass random numbers in the batch. If each shard may "
    "have its own statistics, as in batch norm, pass per_shard=True."
)


class Share(NamedTuple):
    """What some rows add to the mean."""

    result: tuple[Any, Tree]  # The weighted sum of their losses, and its gradient, over `rows`.
    rows: int
    weight: float


def share_of(loss: Transformed, params: Tree, batch: Sequence[Tree]) -> Share:
    rows = len(leaves(batch)[0])

    def per_row(params: Tree) -> tuple[Any, float]:
        returned = loss(params, *batch)
        if returned is None:
            raise InputError("The loss returned None. Is a `return` missing?")
        is_pair = isinstance(returned, tuple) and len(returned) == 2
        losses = as_tensor(returned[0] if is_pair else returned)
        if losses.shape[:1] not in ((), (rows,)):
            raise ShapeError(
                f"The loss of {rows} rows must be one number or one for each row, but it has "
                f"shape {losses.shape}."
            )
        if not is_pair:
            return (np.mean(losses) if losses.ndim else losses), rows
        weights = _checked_weights(returned[1], losses.shape)
        weighted = np.where(weights != 0, losses, 0) * (weights / rows).astype(losses.dtype)
        return np.sum(weighted), float(np.sum(weights, dtype=float))

    (value, weight), gradient = value_and_grad(per_row, has_aux=True)(params)
    return Share((value, gradient), rows, weight)


def _checked_weights(weights: Any, shape: tuple[int, ...]) -> np.ndarray:
    tensor = as_tensor(weights)
    if tensor.shape != shape:
        raise ShapeError(
            f"The loss returned (losses, weights) of shapes {shape} and {tensor.shape}. "
            "The two must be equal."
        )
    if tensor.dtype.kind == "f" and tensor._is_differentiated():
        raise InputError(
            "The weights that the loss returned depend on the parameters. If they are meant as "
            "constants, apply ad.stop_gradient to them."
        )
    return tensor.numpy()


def combined(shares: Sequence[Share]) -> Any:
    """The mean's value and gradient. The shares are added in a fixed order."""
    weight = sum(share.weight for share in shares) or float("nan")
    totals: list[Any] = []
    for share in shares:
        terms = [x * (share.rows / weight) for x in leaves(share.result)]
        totals = [a + b for a, b in zip(totals, terms, strict=True)] if totals else terms
    return rebuild(shares[0].result, totals)


class Sample:
    """Two small batches that differ as much as the rows do, and the two together."""

    def __init__(self, batch: Sequence[Tree]) -> None:
        count = len(leaves(batch)[0])
        low, high = {0, count // 3}, {2 * count // 3, count - 1}
        for x in leaves(batch):
            for measure in _measures(x):
                low.add(int(measure.argmin()))
                high.add(int(measure.argmax()))
            classes = _rows_of_rarest_classes(x)
            low.update(classes[::2])
            high.update(classes[1::2])
        high = high - low or high
        low = low - high or low
        # With sizes n and n + 1, a mask cannot keep the same fraction of each by chance.
        size = max(len(low), len(high))
        first, second = np.resize(sorted(low), size), np.resize(sorted(high), size + 1)
        self.batches = [
            rebuild(batch, [x[rows] for x in leaves(batch)])
            for rows in (first, second, np.concatenate([first, second]))
        ]


def _measures(x: np.ndarray) -> list[np.ndarray]:
    """Numbers for each row, whose extremes pick out masked, padded and heavy rows."""
    if x.dtype.kind not in "biuf" or not x.size:
        return []
    x = x.reshape(len(x), -1)
    with np.errstate(all="ignore"):
        measures = [x.sum(axis=1), np.count_nonzero(x, axis=1)]
    return measures if x.dtype.kind == "f" else [*measures, x.min(axis=1), x.max(axis=1)]


def _rows_of_rarest_classes(x: np.ndarray) -> list[int]:
    """If `x` holds labels, as numbers or one-hot, a row for each of the 16 rarest."""
    if x.dtype.kind not in "biuf" or not x.size:
        return []
    x = x.reshape(len(x), -1)
    if x.shape[1] > 1 and np.count_nonzero(x) > len(x):
        return []
    labels = x[:, 0] if x.shape[1] == 1 else x.argmax(axis=1)
    if np.any(labels != np.round(labels.astype(float))):
        return []
    _, rows, counts = np.unique(labels, return_index=True, return_counts=True)
    return list(rows[np.argsort(counts, kind="stable")[:16]])


def refuse_unless_mean(share: Callable[[Tree, Any], Share], params: Tree, sample: Sample) -> None:
    try:
        with np.errstate(all="ignore"):
            # At a perfect fit, all that is left of a loss is rounding. So try near by as well.
            if _adds_up(share, params, sample) or _adds_up(share, tree_map(_near, params), sample):
                return
    except Exception as error:
        raise InputError(
            "data_parallel tries the loss on a few rows, to see that it is a mean over rows, and "
            f"that failed with {error!r}. Let it take any number of rows, or pass per_shard=True."
        ) from error
    raise InputError(
        "This loss is not a plain mean over rows, so averaging over the shards would not give "
        f"the loss of the whole batch. {_REMEDIES}"
    )


def _near(x: np.ndarray) -> np.ndarray:
    wobble = np.sin(np.arange(1.0, x.size + 1)).reshape(x.shape)
    return (x * (1 + 0.05 * wobble) + 0.01 * abs(wobble) * (x == 0)).astype(np.result_type(x, 1.0))  # type: ignore[no-any-return]


def _adds_up(share: Callable[[Tree, Any], Share], params: Tree, sample: Sample) -> bool:
    first, second, both = (share(params, batch) for batch in sample.batches)
    floats = [x for x in leaves((both.result, sample.batches[0])) if x.dtype.kind in "fc"]
    tolerance = max(1e-5, *[float(np.finfo(x.dtype).eps) ** 0.5 for x in floats])
    for part in 0, 1:  # The value, and then the gradient.
        a, b, whole = (_flat(s.result[part]) * s.rows for s in (first, second, both))
        size = np.nan_to_num(abs(a) + abs(b), posinf=0).max(initial=0)
        if not np.allclose(a + b, whole, rtol=0, atol=tolerance * size, equal_nan=True):
            return False
    return bool(np.isclose(first.weight + second.weight, both.weight, rtol=tolerance))


def _flat(tree: Tree) -> np.ndarray:
    return np.concatenate([np.zeros(0), *map(np.ravel, leaves(tree))])
