"""NumPy's questions about an array. Their answers are plain values that have no gradient."""

from typing import Any

import numpy as np

from autodiff.core.tensor import Tensor, Variable
from autodiff.core.tree import tree_map
from autodiff.guards.snapshots import read_only
from autodiff.interop.protocols import implements
from autodiff.interop.views import positions

ABOUT_THE_OUTLINE: list[Any] = [
    np.size,
    np.result_type,
    np.can_cast,
    np.iscomplexobj,
    np.isrealobj,
    np.diag_indices_from,
    np.tril_indices_from,
    np.triu_indices_from,
]
"""These need only the shape and dtype, so they work under every transform."""

ABOUT_THE_VALUES: list[Any] = [
    np.nonzero,
    np.flatnonzero,
    np.argwhere,
    np.digitize,
    np.isin,
    np.allclose,
    np.array_equal,
    np.array_equiv,
    np.lexsort,
    np.nanargmax,
    np.nanargmin,
]
"""These read the elements, which works under a tape but raises under `vmap` and `trace`."""


def _answer_with(function: Any, reads_values: bool) -> None:
    def plain(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if reads_values:
            return read_only(np.asarray(x._read(f"np.{function.__name__}")))
        # Every element of this array is the same few bytes.
        return np.ndarray(x.shape, x.dtype, bytes(x.dtype.itemsize), strides=(0,) * x.ndim)

    @implements(function)
    def answer(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map(plain, (args, kwargs))
        return function(*args, **kwargs)


for _function in ABOUT_THE_OUTLINE + ABOUT_THE_VALUES:
    _answer_with(_function, reads_values=_function in ABOUT_THE_VALUES)

implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)


@implements(np.shares_memory, np.may_share_memory)
def shares_memory(a: Any, b: Any, /, max_work: Any = None) -> bool:
    """Whether a write to one would show in the other. That their versions share is no matter."""
    if not isinstance(a, Variable) or not isinstance(b, Variable):
        return False
    first, second = (x if x.base is None else x.base for x in (a, b))
    return first is second and bool(np.isin(positions(a), positions(b)).any())
