import numpy as np

import autodiff as ad
from tests.ops.case import Case, normal

i = np.array([1, 0, 1])
j = np.array([[2], [-1]])
zero_d = np.array(1)
mask = np.array([[True, False, True], [False, True, True]])

# Each builds an index into an array of shape (2, 3, 4) from the index arrays that follow it.
INDICES = [
    (lambda: 1,),
    (lambda: (),),
    (lambda: (-1, 2, 0),),
    (lambda: np.s_[::-1, 1:, None, ::2],),
    (lambda: np.s_[..., 3:1],),
    (lambda: np.s_[[0, 0, 1], :, [3, 3, 2]],),
    (lambda: np.s_[range(2), [2, 0]],),
    (lambda: np.s_[:, []],),
    (lambda: True,),
    (lambda: mask,),
    (lambda: np.s_[mask[:, 0], :, 1],),
    (lambda i: i, i),
    (lambda i: np.s_[:, i], i),
    (lambda i: np.s_[None, ..., i], i),
    (lambda i: np.s_[0, :, i], i),
    (lambda i: np.s_[:, i, ..., 0], i),
    (lambda k: np.s_[:, k], zero_d),
    (lambda k: np.s_[:, mask[0], k], zero_d),
    (lambda j: (mask, j), j),
    (lambda i, j: np.s_[:, i, j], i, j),
    (lambda i, j: np.s_[i, :, j], i, j),
]


def assigned(x, index, values):
    x = x.copy()
    x[index] = values
    return x


def added(x, index, values):
    x = x.copy()
    np.add.at(x, index, values)
    return x


def index_cases(number, index, *arrays):
    shape = np.zeros((2, 3, 4))[index(*arrays)].shape

    def read(x, *arrays):
        return x[index(*arrays)]

    def update(x, values, *arrays):
        place = ad.tensor(x).at[index(*arrays)]
        return place.set(values), place.add(values)

    def expected(x, values, *arrays):
        return assigned(x, index(*arrays), values), added(x, index(*arrays), values)

    values = normal(*(shape if number % 3 else shape[-1:]))
    return [
        Case(read, normal(2, 3, 4), *arrays, name=f"read{number}"),
        Case(update, normal(2, 3, 4), values, *arrays, reference=expected, name=f"update{number}"),
    ]


def set_at(x, index, values):
    return ad.tensor(x).at[index].set(values)


CASES = [
    *[case for number, row in enumerate(INDICES) for case in index_cases(number, *row)],
    Case(lambda x: (x[()], x[None], x[...]), normal()),
    Case(lambda x: list(x), normal(2, 3)),
    Case(lambda x: x[x > 0], normal(2, 3), vmap=False),
    Case(lambda x: x[np.where(x > 0)], normal(2, 3), vmap=False),
    Case(lambda x: x[np.arange(2), x.argmax(1)], normal(2, 3)),
    Case(lambda x: x[np.ix_([1, 0], [2, 2])], normal(2, 3)),
    Case(set_at, normal(2, 3), (0, i), 2, reference=assigned),
    Case(set_at, normal(2, 3), 0, normal(1, 1, 3), reference=assigned),
    Case(set_at, normal(3), i, normal(), reference=assigned),
    Case(set_at, normal(), ..., normal(), reference=assigned),
    Case(set_at, normal(2, 3), mask, normal(4), reference=assigned, vmap=False),
    Case(np.take, normal(2, 3), j),
    Case(lambda x, i: x.take(i, 1), normal(2, 3), i),
    Case(np.take, normal(2, 3), 1, -1),
    Case(np.take, normal(3), [True, False]),
    Case(np.take, normal(3), []),
    *[Case(np.take, normal(2, 3), 4 * j, 1, mode=mode) for mode in ("wrap", "clip")],
    Case(np.take_along_axis, normal(2, 3), j, 1),
    Case(np.take_along_axis, normal(2, 3), i[None], 0),
    Case(np.take_along_axis, normal(1, 3), j, since="2.3.0"),
    Case(np.take_along_axis, normal(2, 3), i, None),
    Case(lambda i, a, b: np.choose(i, [a, b, 1.0]), i, normal(3), normal(2, 1)),
    Case(np.compress, [True, False, True], normal(2, 3), 1),
    Case(np.extract, mask, normal(2, 3), vmap=False),
    Case(np.delete, normal(2, 3), 1, 1),
    Case(np.delete, normal(2, 3), slice(1, None, 2)),
    Case(np.delete, normal(4), i, vmap=False),
    Case(np.insert, normal(2, 3), 0, 1.0, 1),
    Case(np.insert, normal(2, 3), 1, normal(2), 1),
    Case(np.insert, normal(2, 3), [1, 4], normal(2)),
    Case(lambda x: np.piecewise(x, [x > 0], [np.sqrt, np.sin]), normal(6), vmap=False),
    Case(lambda x: np.piecewise(x, [x < 0, x > 1], [2.0, np.square]), 2 * normal(6), vmap=False),
    Case(lambda x: np.piecewise(x, x > 0, [np.sqrt]), normal(4), vmap=False),
    Case(lambda x: np.piecewise(x, [x > 0], [np.sqrt]), normal(0), vmap=False),
    Case(np.apply_along_axis, np.sum, 0, normal(2, 3)),
    Case(np.apply_along_axis, lambda v: v[:, None] * v[:2], -2, normal(2, 3, 2)),
]
