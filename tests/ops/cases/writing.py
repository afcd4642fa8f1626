import copy

import numpy as np

import autodiff as ad
from tests.ops.case import Case, normal, positive

SHARES = np.shares_memory, np.may_share_memory
mask = np.array([[True, False, True], [False, True, True]])


def written(write, *operands, shape=(2, 3), **options):
    """The case of a copy of an array that `write` has written to."""

    def result(x, *operands):
        u = x[...].copy()
        write(u, *operands)
        return u

    case = Case(result, positive(*shape), *operands, mixed=False, **options)
    case.name = f"writing:{write.__code__.co_firstlineno}"
    return case


def assign(target, index, values):
    target[index] = values


CASES = [
    written(lambda u, v: assign(u, 0, v), normal(3)),
    written(lambda u, v: assign(u, np.s_[:, [2, 0, 2]], v), normal(2, 3)),
    written(lambda u, i, v: assign(u, np.s_[:, i], v), np.array([2, 0, 2]), normal(2, 3)),
    written(lambda u, v: assign(u, u > 1, v), normal()),
    written(lambda u: assign(u, np.s_[:, 1:], u[:, :-1])),
    written(lambda u, v: assign(u.T[1:], 0, v), normal(2)),
    written(lambda u, v: assign(u.reshape(3, 2), np.s_[1:], v), normal(2)),
    written(lambda u, v: assign(u[np.argmax(u[:, 0])], 1, v), normal()),
    written(lambda u, v: assign(u.flat, np.s_[::4], v), normal(2)),
    written(lambda u, v: assign(np.einsum("ii->i", u), ..., v), normal(2), shape=(2, 2)),
    written(lambda u, v: assign(u[None], 0, v), normal(), shape=()),
    written(lambda u, v: u[1].__imul__(v), normal(3)),
    written(lambda u, v: u.__imatmul__(v), normal(3, 3)),
    written(lambda u, v: np.multiply(u, v, out=u), normal(3)),
    written(lambda u, v: np.divide(v, u, out=u, where=mask), normal(3)),
    written(lambda u, v: np.cumsum(v, out=u[0]), normal(3)),
    written(lambda u, v: np.add.at(u, [0, 0, 1], v), normal(3)),
    written(lambda u, v: np.subtract.at(u[:, 1:], ([0, 0], [1, 1]), v), normal(2)),
    written(lambda u, v: np.multiply.at(u, [0, 0, 1], v), normal(3, 3)),
    written(lambda u, v: u.fill(v), normal()),
    written(lambda u: u.sort()),
    written(lambda u, v: np.copyto(u, v, where=mask), normal(3)),
    written(lambda u, v: np.fill_diagonal(u, v), normal(2)),
    written(lambda u, v: np.put(u, [1, 9, 4], v, mode="wrap"), normal(2)),
    written(lambda u, v: np.putmask(u, mask, v), normal(4)),
    written(lambda u, v: np.place(u, mask, v), normal(3)),
    written(lambda u, v: np.put_along_axis(u, np.array([[2], [0]]), v, 1), normal(2, 1)),
    written(lambda u: np.nan_to_num(u, copy=False)),
    Case(ad.op_def("InternalIsLast"), np.array([2, 0, 2])),
    Case(lambda x: x.T.copy(), normal(2, 3)),
    Case(lambda x: copy.deepcopy(2 * x), normal(2, 3)),
    Case(np.add, normal(2).astype("f4"), 1, dtype=float, smooth=False),
    Case(lambda x: [f(x, y) for f in SHARES for y in (x[1:], x.copy())], normal(3), smooth=False),
]
