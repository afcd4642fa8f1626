"""NumPy's functions that write into an array. With tensors, each says what to write instead."""

from typing import Any

import numpy as np

from autodiff.core.errors import InputError, LeavesTapeError
from autodiff.core.tensor import Tensor
from autodiff.core.tree import tree_map
from autodiff.interop.protocols import implements, leave

INSTEAD: dict[Any, str] = {
    np.fill_diagonal: "`a = a.at[np.diag_indices_from(a)].set(v)`",
    np.put: "`a = a.ravel().at[i].set(v).reshape(a.shape)`",
    np.put_along_axis: "`a = a.at[np.arange(len(a))[:, None], i].set(v)` for axis 1 of a matrix",
    np.place: "`a = a.at[mask].set(v)`",
    np.putmask: "`a = np.where(mask, v, a)`",
    np.copyto: "`a = a.at[...].set(v)`, and `v * np.ones_like(a)` for np.full_like(a, v)",
    np.add.at: "`a = a.at[i].add(v)`",
    np.subtract.at: "`a = a.at[i].add(-v)`",
}


def _refuse(function: Any, instead: str) -> None:
    ufunc = getattr(function, "__self__", None)
    name = f"np.{ufunc.__name__}.at" if isinstance(ufunc, np.ufunc) else f"np.{function.__name__}"

    def plain(x: Any) -> Any:
        try:
            return leave(x, name) if isinstance(x, Tensor) else x
        except LeavesTapeError:
            raise LeavesTapeError(
                f"This tensor is being differentiated, and {name} would lose its gradient by "
                f"writing it into a plain array. Start from `a = ad.tensor(a)`; write {instead}."
            ) from None

    @implements(function)
    def write(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], Tensor):
            raise InputError(f"A tensor cannot be changed in place by {name}. Write {instead}.")
        args, kwargs = tree_map(plain, (args, kwargs))
        return function(*args, **kwargs)


for _function, _instead in INSTEAD.items():
    _refuse(_function, _instead)
