"""The matrix product, and the other products of arrays, which are built on it and on einsum."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.array_utils import normalize_axis_tuple

from autodiff.builder.attributes import Attr
from autodiff.core.errors import ShapeError
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import UFUNCS, Unsupported, implements
from autodiff.ops.arguments import as_array, if_numpy_has
from autodiff.ops.define import bilinear
from autodiff.ops.families import align
from autodiff.ops.linalg.einsum import LETTERS, einsum_op


def _product(a: Array, b: Array) -> Array:
    """`a @ b`. On small matrices `dot` takes half the time, but it would hide 0 * NaN in a 1×1."""
    are_matrices = type(a) is type(b) is ndarray and a.ndim <= 2 and b.ndim <= 2
    return a.dot(b) if are_matrices and 1 < a.size <= 8192 and 1 < b.size <= 8192 else a @ b


def _matmul(a: Array, b: Array, transpose_a: bool, transpose_b: bool) -> Array:
    """The product of matrices, of stacks of them, or of vectors."""
    return _product(a.mT if transpose_a else a, b.mT if transpose_b else b)


def _matmul_left_rule(
    g: Array, y: Array, a: Array, b: Array, transpose_a: bool, transpose_b: bool
) -> Array:
    if b.ndim == 1:
        if a.ndim == 1:
            return g * b
        return g[..., None, :] * b[:, None] if transpose_a else g[..., None] * b
    if a.ndim == 1:
        b = b.mT if transpose_b else b
        return _product(b, g) if b.ndim == 2 else (b @ g[..., None])[..., 0]
    g_a = _product(g, b if transpose_b else b.mT)
    return g_a.mT if transpose_a else g_a


def _matmul_right_rule(
    g: Array, y: Array, a: Array, b: Array, transpose_a: bool, transpose_b: bool
) -> Array:
    if a.ndim == 1:
        if b.ndim == 1:
            return g * a
        return g[..., None] * a if transpose_b else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        a = a.mT if transpose_a else a
        return _product(g, a) if a.ndim == 2 else (g[..., None, :] @ a)[..., 0, :]
    if b.ndim == 2 and a.ndim > 2 and a.size and g.size and not transpose_a:
        # One weight matrix for a whole stack: a single product sums over the stack as well.
        a, g = a.reshape(-1, a.shape[-1]), g.reshape(-1, g.shape[-1])
    g_b = _product(a if transpose_a else a.mT, g)
    return g_b.mT if transpose_b else g_b


def _matmul_batch(op: OpDef, mapped: Sequence[bool], a: Array, b: Array, **attrs: bool) -> Array:
    a_rank, b_rank = np.ndim(a) - mapped[0], np.ndim(b) - mapped[1]
    if a_rank < 1 + attrs["transpose_a"] or b_rank < 1 + attrs["transpose_b"]:
        return NotImplemented  # The loop will meet NumPy's own error.
    # A stack of vectors is already a matrix.
    if a_rank == 1 and b_rank <= 2 and not mapped[1]:
        return op(a, b, **attrs)
    if b_rank == 1 and a_rank <= 2 and not mapped[0]:
        return op(b, a, transpose_b=a_rank == 2 and not attrs["transpose_a"])
    if b_rank == 2 and not mapped[1] and a.size and not attrs["transpose_a"]:
        # One tall product is quicker than many small ones.
        y = op(a.reshape(-1, a.shape[-1]), b, **attrs)
        return y.reshape(*a.shape[:-1], y.shape[-1])
    a = a[..., None, :] if a_rank == 1 else a
    b = b[..., None] if b_rank == 1 else b
    a, b = align([a, b], mapped)
    is_outer = a.shape[-1] == b.shape[-2] == 1 and not any(attrs.values())
    y = a * b if is_outer else op(a, b, **attrs)  # As in the gradient of each example's weights.
    if a_rank == 1:
        y = y[..., 0, :]
    return y[..., 0] if b_rank == 1 else y


matmul = UFUNCS[np.matmul] = bilinear(
    "MatMul",
    _matmul,
    _matmul_left_rule,
    _matmul_right_rule,
    reads=("b", "a"),
    attrs={"transpose_a": Attr("bool", False), "transpose_b": Attr("bool", False)},
    broadcasts=True,
    batch=_matmul_batch,
    symbol="@",
    notation=lambda a, b, transpose_a, transpose_b: (
        (a.T if transpose_a else a) @ (b.T if transpose_b else b)
    ),
)
implements(np.linalg.matmul)(matmul)


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return a @ b if b.ndim <= 2 else tensordot(a, b, axes=(-1, -2))


@implements(np.vdot)
def vdot(a: Array, b: Array) -> Array:
    return conjugate(_flat(a)) @ _flat(b)


@implements(np.inner)
def inner(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return matmul(a, b, transpose_b=b.ndim == 2) if b.ndim <= 2 else tensordot(a, b, axes=(-1, -1))


@implements(np.outer, np.linalg.outer)
def outer(a: Array, b: Array) -> Array:
    return einsum_op(_flat(a), _flat(b), subscripts="i,j->ij")


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = as_array(a), as_array(b)
    a_axes, b_axes = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    a_axes, b_axes = normalize_axis_tuple(a_axes, a.ndim), normalize_axis_tuple(b_axes, b.ndim)
    if [a.shape[i] for i in a_axes] != [b.shape[i] for i in b_axes]:
        raise ShapeError(
            f"Axes {a_axes} of shape {a.shape} and axes {b_axes} of shape {b.shape} are summed "
            "over together, so their sizes must be equal."
        )
    a_labels, b_labels = LETTERS[: a.ndim], list(LETTERS[a.ndim : a.ndim + b.ndim])
    for i, j in zip(a_axes, b_axes, strict=True):
        b_labels[j] = a_labels[i]
    both = a_labels + "".join(b_labels)
    kept = "".join(label for label in both if both.count(label) == 1)
    return einsum_op(a, b, subscripts=f"{a_labels},{''.join(b_labels)}->{kept}")


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(a: Array, b: Array, /, *, axis: int = -1) -> Array:
    a, b = _axis_last("vecdot", a, axis), _axis_last("vecdot", b, axis)
    return (conjugate(a)[..., None, :] @ b[..., None])[..., 0, 0]


@implements(*if_numpy_has("matvec"))
def matvec(matrices: Array, vectors: Array, /) -> Array:
    matrices, vectors = _at_least("matvec", 2, matrices), _at_least("matvec", 1, vectors)
    return (matrices @ vectors[..., None])[..., 0]


@implements(*if_numpy_has("vecmat"))
def vecmat(vectors: Array, matrices: Array, /) -> Array:
    vectors, matrices = _at_least("vecmat", 1, vectors), _at_least("vecmat", 2, matrices)
    return (conjugate(vectors)[..., None, :] @ matrices)[..., 0, :]


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    rank = max(a.ndim, b.ndim)
    a_shape, b_shape = [(1,) * (rank - x.ndim) + x.shape for x in (a, b)]
    # With their axes interleaved, broadcasting makes every product, already in order.
    a = a.reshape([size for n in a_shape for size in (n, 1)])
    b = b.reshape([size for n in b_shape for size in (1, n)])
    return (a * b).reshape([m * n for m, n in zip(a_shape, b_shape, strict=True)])


@implements(np.cross, np.linalg.cross)
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = _axis_last("cross", a, axisa), _axis_last("cross", b, axisb)
    if 2 in (a.shape[-1], b.shape[-1]):
        raise Unsupported("vectors of length 2")  # NumPy has deprecated them.
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ShapeError(f"cross takes vectors of length 3, not {a.shape[-1]} and {b.shape[-1]}.")
    after, before = [1, 2, 0], [2, 0, 1]
    product = a[..., after] * b[..., before] - a[..., before] * b[..., after]
    return product if axisc == -1 else np.moveaxis(product, -1, axisc)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Array]) -> Array:
    chain = [as_array(x) for x in arrays]
    if len(chain) == 2:
        return dot(*chain)
    ends_fit = all(x.ndim in (1, 2) for x in chain[:1] + chain[-1:])
    if len(chain) < 2 or not ends_fit or any(x.ndim != 2 for x in chain[1:-1]):
        raise ShapeError(
            "multi_dot takes two or more matrices, of which the first and last may be vectors, "
            f"not shapes {[x.shape for x in chain]}."
        )
    rows = len(chain[0]) if chain[0].ndim == 2 else 1
    columns = chain[-1].shape[1] if chain[-1].ndim == 2 else 1
    splits = _cheapest_splits([rows, *[len(x) for x in chain[1:]], columns])

    def product(start: int, stop: int) -> Array:
        if stop - start == 1:
            return chain[start]
        return product(start, splits[start, stop]) @ product(splits[start, stop], stop)

    return product(0, len(chain))


def _cheapest_splits(sizes: Sequence[int]) -> dict[tuple[int, int], int]:
    """Where to bracket each part of a chain, whose matrix i is sizes[i] by sizes[i + 1]."""
    cost = {(i, i + 1): 0 for i in range(len(sizes) - 1)}
    splits: dict[tuple[int, int], int] = {}
    for length in range(2, len(sizes)):
        for i in range(len(sizes) - length):
            j = i + length
            cost[i, j], splits[i, j] = min(
                (cost[i, k] + cost[k, j] + sizes[i] * sizes[k] * sizes[j], k)
                for k in range(i + 1, j)
            )
    return splits


def _flat(x: Array) -> Array:
    x = as_array(x)
    return x if x.ndim == 1 else x.reshape(-1)


def _axis_last(function: str, x: Array, axis: int) -> Array:
    x = _at_least(function, 1, x)
    return x if axis == -1 else np.moveaxis(x, axis, -1)


def _at_least(function: str, rank: int, x: Array) -> Array:
    x = as_array(x)
    if x.ndim < rank:
        expected = "a vector" if rank == 1 else "a matrix"
        raise ShapeError(f"{function} needs {expected}, not an array of shape {x.shape}.")
    return x
