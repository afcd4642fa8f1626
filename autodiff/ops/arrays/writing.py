"""Writing into an array, in each of NumPy's ways. All end in a new version of a variable."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from autodiff.core.errors import InputError, ShapeError
from autodiff.core.tensor import Array, Tensor, Variable, apply, as_tensor, variable, version_of
from autodiff.interop.indices import split_index
from autodiff.interop.operands import NUMBERS, as_operand
from autodiff.interop.placeholders import Placeholder
from autodiff.interop.protocols import FUNCTIONS, F, Unsupported, implements_method
from autodiff.interop.views import View, as_view, layout, overwrite
from autodiff.ops.arguments import as_array, as_dtype
from autodiff.ops.arrays.indexing import add_at_op, get_item, index_in_base, pick, set_at_op
from autodiff.ops.arrays.shapes import reshape_op
from autodiff.provenance.sites import Site


@implements_method("setitem")
def write(target: Array, index: Any, values: Any, op: Any = set_at_op) -> None:
    """`target[index] = values`. With the op AddAt, `np.add.at(target, index, values)`."""
    if type(target) is not Variable:
        _check_writable(target)
    if type(values) is View and op is set_at_op and _is_own_part(values, target, index):
        return
    if type(values) not in (Tensor, Variable, float):
        values = as_operand(values)
    kind = "c" if type(values) is complex else getattr(values, "dtype", target.dtype).kind
    if target.dtype.kind != "f" or kind == "c":
        values = as_dtype(values, target.dtype)
    if isinstance(index, Tensor) and _is_unknown_mask(index) and not np.ndim(values):
        # How many elements the mask selects is unknown here, but `where` does not need to know.
        mask = index.reshape(index.shape + (1,) * (target.ndim - index.ndim))
        changed = values if op is set_at_op else target + values
        index, values, op = ..., np.where(mask, changed, target), set_at_op
    if target.base is not None:
        is_plain_part = target.parent is target.base and target.op is get_item
        if is_plain_part and index is ...:
            index = target.attrs["index"]
        elif not target.base.ndim:
            values, index = pick(apply_to_copy(op, target, index, values), (0,) * target.ndim), ...
            op = set_at_op
        else:
            index = index_in_base(target, index)
        target = target.base
    overwrite(target, apply_to_copy(op, target, index, values))


def _is_unknown_mask(index: Tensor) -> bool:
    return index.dtype == bool and isinstance(version_of(index), Placeholder)


def apply_to_copy(op: Any, x: Tensor, index: Any, values: Array) -> Any:
    template, arrays = split_index(index)
    return apply(op, (x, values, *arrays), {"index": template})


def _check_writable(target: Array) -> None:
    if not isinstance(target, Variable):
        if target.ndim:
            raise InputError("This tensor is read-only. Write into its .copy().")
        raise InputError(
            "This tensor is a scalar, which cannot be written to. Assign to the variable instead, "
            "as in `x = value`."
        )
    if isinstance(target, View) and not target.is_writable:
        raise ValueError(
            "This view is read-only, as are all diagonals, broadcasts, sliding windows, and the "
            ".real and .imag of a complex tensor. Write into its .copy(), or into the array that "
            "it came from."
        )


def _is_own_part(values: View, target: Tensor, index: Any) -> bool:
    """`u[1:] += v` has written through the view already when it assigns the view back."""
    if values.parent is not target or values.op is not get_item:
        return False
    template, arrays = split_index(index)
    if not arrays and template == values.attrs["index"]:
        return True
    if values.is_stale and (span := Site.here().span) and "shuffle(" in span.text:
        raise InputError(
            "NumPy's shuffle would repeat some rows of a tensor and lose others. Write "
            "`t[:] = t[rng.permutation(len(t))]`."
        )
    return False


@implements_method("store")
def store(target: Any, result: Array, casting: Any = "same_kind") -> Tensor:
    """Put a fresh result into all of `target`, as `+=` and `out=` do."""
    result = result if isinstance(result, Tensor) else as_array(result)
    if result.dtype != target.dtype:
        if not np.can_cast(result.dtype, target.dtype, casting):
            raise InputError(
                f"A result of dtype {result.dtype} cannot be written into an array of "
                f"{target.dtype}. Make the array with dtype={result.dtype}, or write `a = a + b`."
            )
        result = result.astype(target.dtype)
    if (
        result.shape != target.shape
        and np.broadcast_shapes(result.shape, target.shape) != target.shape
    ):
        raise ShapeError(
            f"A result of shape {result.shape} does not fit into an array of shape {target.shape}."
        )
    is_whole = isinstance(result, Tensor) and result.shape == target.shape
    if type(target) is Variable and is_whole and (target.ndim < 2 or _lie_alike(target, result)):
        overwrite(target, result)
    else:
        write(target, ..., result)
    return target  # type: ignore[no-any-return]


def _lie_alike(a: Any, b: Any) -> bool:
    return layout(a).strides == layout(b).strides


@implements_method("unshare")
def unshare(x: Variable) -> Tensor:
    """A variable with the same value, and no elements in common with `x`."""
    if x.base is None:
        return +x  # type: ignore[no-any-return]
    own = variable(x.version)
    own.version._variable = weakref.ref(own)
    return own


class Flat(View):
    """`t.flat`: all elements in one row. Writes go through it, but reads give copies."""

    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        return self.version[index]


@implements_method("flat")
def flat(x: Tensor) -> Array:
    attrs = {"shape": (-1,)}
    return as_view(apply(reshape_op, (x,), attrs), x, reshape_op, attrs, kind=Flat)


@implements_method("strides")
def strides(x: Variable) -> tuple[int, ...]:
    in_memory = layout(x)
    return tuple([step // in_memory.itemsize * x.itemsize for step in in_memory.strides])


@implements_method("fill")
def fill(x: Tensor, value: Array) -> None:
    write(x, ..., value)


@implements_method("sort")
def sort(x: Tensor, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    write(x, ..., np.sort(x, axis))


@implements_method("partition")
def partition(x: Tensor, kth: Any, axis: int = -1) -> None:
    write(x, ..., np.partition(x, kth, axis))


def _writes_into_first(function: Any) -> Callable[[F], F]:
    """Ours is for a tensor. NumPy itself writes into a plain array, if no gradient is lost."""

    def register(ours: F) -> F:
        @wraps(ours)
        def write_into(*args: Any, **kwargs: Any) -> None:
            if not isinstance([*args, *kwargs.values()][0], Tensor):
                raise Unsupported("a plain array to write into")
            ours(*args, **kwargs)

        FUNCTIONS[function] = write_into
        return ours

    return register


def _repeated(values: Array, count: int) -> Array:
    values = as_array(values).ravel()
    return values if len(values) in (1, count) else np.resize(values, count)


@_writes_into_first(np.copyto)
def copyto(dst: Tensor, src: Array, casting: Any = "same_kind", where: Array = True) -> None:
    given = np.result_type(src, dst.dtype) if type(src) in NUMBERS else as_array(src).dtype
    if not np.can_cast(given, dst.dtype, casting):
        raise InputError(f"np.copyto cannot cast {given} to {dst.dtype} with casting={casting!r}.")
    write(dst, ..., src if where is True else np.where(where, src, dst))


@_writes_into_first(np.fill_diagonal)
def fill_diagonal(a: Tensor, val: Array, wrap: bool = False) -> None:
    marks = np.zeros(a.shape, bool)
    np.fill_diagonal(marks, True, wrap)
    index = marks.nonzero()
    write(a, index, _repeated(val, len(index[0])))


@_writes_into_first(np.put)
def put(a: Tensor, ind: Array, v: Array, mode: str = "raise") -> None:
    places = as_array(ind).ravel()
    if mode != "raise":
        places = places % a.size if mode == "wrap" else np.clip(places, 0, a.size - 1)
    write(flat(a), places, _repeated(v, len(places)))


@_writes_into_first(np.putmask)
def putmask(a: Tensor, /, mask: Array, values: Array) -> None:
    everywhere = np.broadcast_to(_repeated(values, a.size), a.size).reshape(a.shape)
    write(a, ..., np.where(as_array(mask).reshape(a.shape), everywhere, a))


@_writes_into_first(np.place)
def place(arr: Tensor, mask: Array, vals: Array) -> None:
    index = np.nonzero(as_array(mask).reshape(arr.shape))
    write(arr, index, _repeated(vals, len(index[0])))


@_writes_into_first(np.put_along_axis)
def put_along_axis(arr: Tensor, indices: Array, values: Array, axis: int | None) -> None:
    if axis is None:
        arr, axis = flat(arr), 0
    index: list[Array] = list(np.indices(arr.shape, sparse=True))
    index[axis] = indices
    write(arr, tuple(index), values)


_writes_into_first(np.add.at)(lambda a, indices, b: write(a, indices, b, add_at_op))
_writes_into_first(np.subtract.at)(lambda a, indices, b: write(a, indices, -as_array(b), add_at_op))


@implements_method("ufunc.at")
def ufunc_at(a: Tensor, ufunc: np.ufunc, indices: Any, *operands: Array) -> None:
    """Apply the ufunc once for each index. A repeated index waits for the next round."""
    places = np.asarray(pick(np.arange(a.size).reshape(a.shape), indices))
    operands = tuple([np.broadcast_to(as_array(b), places.shape).ravel() for b in operands])
    elements, waiting = flat(a), np.arange(places.size)
    while len(waiting):
        now, first = np.unique(places.ravel()[waiting], return_index=True)
        write(elements, now, ufunc(elements[now], *[b[waiting[first]] for b in operands]))
        waiting = np.delete(waiting, first)


@implements_method("deepcopy")
def deepcopy(x: Tensor) -> Tensor:
    """A copy that is being differentiated passes its gradient on. Any other is a new input."""
    version = as_tensor(x)
    if x.dtype.kind in "fc" and x._is_differentiated():
        if x._birth and x._birth[1] and not x.overwrites:
            raise InputError(
                "A deep copy of an input, made while a tape is open, could mean a constant or "
                "a value that depends on that input. Write ad.stop_gradient(t) for the first and "
                "t.copy() for the second, or make the copy before the tape opens."
            )
    elif not isinstance(version, Placeholder):
        twin = Tensor.wrap(version._read("copy.deepcopy"))
        twin.is_constant, twin._birth = version.is_constant, (x.name, Site.here())
        return variable(twin) if isinstance(x, Variable) else twin
    return x.copy("K") if isinstance(x, Variable) else +x  # type: ignore[no-any-return]
