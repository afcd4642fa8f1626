"""A sparse matrix whose entries are being differentiated.

It is a list of (value, row, column) triplets. Only the values are a tensor: the pattern is
constant, and keeps an entry that happens to be 0, since that entry still has a gradient.
"""

from typing import Any, NoReturn

import numpy as np
import scipy.sparse

from autodiff.core.errors import InputError, ShapeError
from autodiff.core.tensor import Array
from autodiff.ops.arguments import as_array
from autodiff.ops.arrays.indexing import At


def refuse(what: str) -> NoReturn:
    raise InputError(
        f"A sparse matrix that depends on a tensor does not support {what}. It has +, -, @, .T, "
        "scaling by a number, and sparse.linalg.spsolve. For anything else, make it dense with "
        "A.toarray(); spsolve takes that too."
    )


def issparse(x: Any) -> bool:
    """Whether x is a sparse array or matrix, which may depend on a tensor."""
    return isinstance(x, Triplets) or scipy.sparse.issparse(x)


def isspmatrix(x: Any) -> bool:
    """Whether x is of one of SciPy's older sparse classes, in which * means @."""
    return issubclass(x.kind if isinstance(x, Triplets) else type(x), scipy.sparse.spmatrix)


def check_rows(matrix: Any, x: Array) -> None:
    if matrix.ndim != 2 or x.ndim not in (1, 2) or x.shape[0] != matrix.shape[1]:
        raise ShapeError(
            f"A sparse matrix of shape {matrix.shape} needs a vector or a matrix with "
            f"{matrix.shape[-1]} rows, not shape {x.shape}."
        )


class Triplets:
    """Values at the same place add up. `kind` is SciPy's class, which says what * and += mean."""

    __slots__ = ("_col", "_row", "_values", "dtype", "kind", "shape")
    ndim = 2
    __array_ufunc__ = None  # This asks an array or a tensor on the left to leave the job to us.

    def __init__(self, values: Array, row: Any, col: Any, shape: Any, kind: type) -> None:
        places, slots = np.unique(row.astype(np.int64) * shape[1] + col, return_inverse=True)
        self._values = At(np.zeros(len(places), values.dtype), slots).add(values)
        self._row, self._col = np.divmod(places, shape[1])
        self.shape, self.dtype, self.kind = shape, values.dtype, kind

    @staticmethod
    def of(matrix: Any) -> "Triplets":
        if isinstance(matrix, Triplets):
            return matrix
        if not scipy.sparse.issparse(matrix) or matrix.ndim != 2:
            refuse("this operation with a dense array, a number or a sparse vector")
        listed = matrix.tocoo()
        return Triplets(listed.data, listed.row, listed.col, matrix.shape, type(matrix))

    def entries(self) -> tuple[Array, np.ndarray, np.ndarray]:
        return self._values, self._row, self._col

    def toarray(self) -> Array:
        return At(np.zeros(self.shape, self.dtype), (self._row, self._col)).add(self._values)

    def transpose(self) -> "Triplets":
        return Triplets(self._values, self._col, self._row, self.shape[::-1], self.kind)

    def copy(self) -> "Triplets":
        return self  # It never changes.

    def tocsr(self, copy: bool = False) -> "Triplets":
        """One format serves for all."""
        return Triplets(*self.entries(), self.shape, self._compressed)

    @property
    def _compressed(self) -> Any:
        return scipy.sparse.csr_matrix if isspmatrix(self) else scipy.sparse.csr_array

    T = property(transpose)
    tocsc = tocoo = todia = tocsr

    def __add__(self, other: Any) -> "Triplets":
        other = Triplets.of(other)
        if other.shape != self.shape:
            raise ShapeError(f"Sparse matrices of shapes {self.shape} and {other.shape} differ.")
        values, row, col = map(np.concatenate, zip(self.entries(), other.entries(), strict=True))
        return Triplets(values, row, col, self.shape, self._compressed)

    def __rmul__(self, number: Any) -> "Triplets":
        if issparse(number) or np.ndim(number):
            refuse("an elementwise product")
        return Triplets(self._values * number, self._row, self._col, self.shape, self.kind)

    def __mul__(self, other: Any) -> Any:
        is_product = isspmatrix(self) and (issparse(other) or np.ndim(other))
        return self @ other if is_product else self.__rmul__(other)

    def __matmul__(self, other: Any) -> Any:
        other = Triplets.of(other) if issparse(other) else as_array(other)
        check_rows(self, other)
        if not isinstance(other, Triplets):
            terms = (self._values * other[self._col].T).T
            return At(np.zeros((self.shape[0], *other.shape[1:]), terms.dtype), self._row).add(
                terms
            )
        # Pair each entry in column k with each entry in the other's row k. Rows are sorted.
        starts, ends = np.searchsorted(other._row, [self._col, self._col + 1])
        left = np.repeat(np.arange(len(starts)), ends - starts)
        right = starts[left] + np.arange(len(left)) - np.searchsorted(left, left)
        values, shape = self._values[left] * other._values[right], (self.shape[0], other.shape[1])
        return Triplets(values, self._row[left], other._col[right], shape, self._compressed)

    dot = __matmul__

    def __rmatmul__(self, other: Any) -> Any:
        return Triplets.of(other) @ self if issparse(other) else (self.T @ as_array(other).T).T

    def __radd__(self, other: Any) -> "Triplets":
        return Triplets.of(other) + self

    def __neg__(self) -> "Triplets":
        return self.__rmul__(-1)

    def __sub__(self, other: Any) -> "Triplets":
        return self + -Triplets.of(other)

    def __rsub__(self, other: Any) -> "Triplets":
        return Triplets.of(other) - self

    def __truediv__(self, number: Any) -> "Triplets":
        return self.__rmul__(1 / number)

    def __iadd__(self, other: Any) -> Any:
        """Where SciPy writes in place, every other name for the matrix would miss the change."""
        is_number = not issparse(other) and np.ndim(other) == 0
        if is_number or issubclass(self.kind, scipy.sparse.lil_array | scipy.sparse.lil_matrix):
            raise InputError(
                "A sparse matrix cannot be changed in place when a tensor is involved. Write "
                "A = A * b instead of A *= b, and likewise for /=, += and -=."
            )
        return NotImplemented  # As in SciPy, Python then makes a new matrix.

    __isub__ = __imul__ = __itruediv__ = __iadd__

    def __eq__(self, other: object) -> NoReturn:
        refuse("comparison")

    def __getitem__(self, *index_and_value: Any) -> NoReturn:
        refuse("indexing")

    __setitem__ = __getitem__

    def __repr__(self) -> str:
        return f"<sparse matrix of tensors, of shape {self.shape}; .toarray() makes it dense>"

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse("this function")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f".{name}")
