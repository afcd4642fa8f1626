import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.ops.case import Case, newer, normal

integers = np.array([[3, 1, 2], [1, 4, 4]], np.int32)


def joined(join, **options):
    def call(*arrays):
        return join(arrays, **options)

    call.__name__ = join.__name__
    return call


def methods(x):
    reshaped = x.reshape(3, 2), x.reshape((6,)), x.reshape(-1), x.reshape(3, 2, order="F")
    turned = x.T, x.mT, x.transpose(), x.transpose(1, 0, 2), x.transpose((2, 0, 1))
    others = x.ravel(), x.flatten("F"), x.squeeze(), x.swapaxes(0, 2), x.repeat(2, 0)
    return *reshaped, *turned, *others, x.diagonal(0, 0, 2), x.trace()


CASES = [
    Case(methods, normal(2, 1, 3)),
    Case(np.reshape, normal(2, 3), (3, -1)),
    Case(np.reshape, normal(2, 3, 2), (4, -1), "F"),
    Case(np.reshape, normal(1, 1), ()),
    Case(np.reshape, normal(), 1),
    Case(np.reshape, normal(0, 3), (3, -1)),
    Case(np.ravel, normal(2, 3), order="F"),
    Case(np.squeeze, normal(1, 3, 1), -1),
    Case(np.expand_dims, normal(2, 3), (0, -1)),
    *[
        Case(f, normal(), normal(2), normal(2, 3))
        for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)
    ],
    Case(np.atleast_2d, normal(3)),
    Case(np.broadcast_to, normal(3, 1), (2, 3, 4)),
    Case(np.broadcast_to, normal(), 3),
    Case(np.broadcast_to, normal(1), (0,)),
    Case(np.broadcast_arrays, normal(2, 1), normal(3)),
    Case(np.transpose, normal(2, 3, 4), (1, -1, 0)),
    Case(np.permute_dims, normal()),
    Case(np.moveaxis, normal(2, 3, 4), (0, 1), (-1, 0)),
    Case(np.rollaxis, normal(2, 3, 4), 2),
    Case(np.swapaxes, normal(2, 3, 4), 0, -1),
    *[Case(f, normal(2, 3, 4)) for f in (np.matrix_transpose, np.linalg.matrix_transpose)],
    *[Case(f, normal(2, 3)) for f in (np.flip, np.flipud, np.fliplr)],
    Case(np.flip, normal(2, 3, 2), (0, -1)),
    *[Case(np.rot90, normal(2, 3, 2), k, (1, 0)) for k in (-1, 0, 1, 2)],
    Case(np.roll, normal(2, 3), 2),
    Case(np.roll, normal(2, 3), (1, -4, 2), (0, 1, 1)),
    Case(np.roll, normal(0, 3), 1, (0, 1)),
    *[Case(np.tile, normal(2, 3), reps) for reps in (2, (2, 1, 2), (0, 1))],
    Case(np.tile, normal(), 3),
    Case(np.repeat, normal(2, 3), 2),
    Case(np.repeat, normal(2, 3), [2, 0, 1], -1),
    Case(np.repeat, normal(), 2),
    Case(np.repeat, normal(3), integers[0], vmap=False),
    Case(np.resize, normal(2, 2), (3, 3)),
    Case(np.resize, normal(0), (2,)),
    *[Case(np.pad, normal(2, 3), width) for width in (1, (0, 2), ((1, 0), (2, 1)))],
    Case(np.pad, normal(2, 3), 1, constant_values=((1, 2), (3, 4))),
    Case(lambda x, c: np.pad(x, (1, 2), constant_values=c), normal(2, 3), normal(), mixed=False),
    Case(np.pad, integers, 1, constant_values=2.5),
    *[
        Case(np.pad, normal(2, 3), ((1, 0), (4, 2)), mode)
        for mode in ("edge", "reflect", "symmetric", "wrap")
    ],
    Case(sliding_window_view, normal(3, 4), (2, 3)),
    Case(sliding_window_view, normal(4, 2), 2, 0),
    Case(sliding_window_view, normal(2, 5), (2, 3), (-1, -1)),
    *[Case(joined(np.stack, axis=axis), normal(2, 3), normal(2, 3)) for axis in (0, 2, -2)],
    Case(lambda a, b: np.stack([a, 1.0, b, a]), normal(), normal()),
    Case(joined(np.stack, axis=1), normal(2, 3)),
    Case(joined(np.concatenate), normal(2, 3), normal(0, 3), normal(1, 3)),
    Case(joined(np.concat, axis=-1), normal(2, 1), integers),
    Case(joined(np.concatenate, axis=None, dtype=float), normal(2, 2), normal()),
    Case(lambda x: np.concatenate([[1.0], x, x]), normal(2)),
    Case(np.concatenate, normal(2, 3)),
    Case(joined(np.hstack), normal(), normal(2)),
    Case(joined(np.hstack), normal(2, 1), normal(2, 2)),
    Case(joined(np.vstack), normal(3), normal(2, 3)),
    Case(joined(np.dstack), normal(3), normal(1, 3)),
    Case(joined(np.column_stack), normal(3), normal(3, 2)),
    Case(np.append, normal(2, 2), 1.0),
    Case(np.append, normal(2, 2), normal(1, 2), 0),
    Case(lambda a, b: np.block([[a, np.eye(2)], [b, 1, 2]]), normal(2, 2), normal(2)),
    Case(newer("unstack"), normal(2, 3), axis=-1),
    Case(np.split, normal(2, 4), 2, -1),
    Case(np.split, normal(5), [1, 4, 2, 9]),
    Case(np.array_split, normal(5, 2), 3),
    *[Case(f, normal(2, 2, 2), 2) for f in (np.hsplit, np.vsplit, np.dsplit)],
    Case(np.hsplit, normal(4), [1]),
    *[Case(np.diag, x, k) for x in (normal(3), normal(3, 4)) for k in (0, 2, -1)],
    Case(np.diag, integers[0]),
    Case(np.diagflat, normal(2, 2), 1),
    Case(np.diagonal, normal(3, 2, 4), -1, 2, 0),
    Case(np.diagonal, normal(2, 2), 5),
    Case(np.trace, normal(3, 3, 2), 1),
    Case(np.trace, integers),
    *[Case(f, normal(2, 3, 3), offset=1) for f in (np.linalg.diagonal, np.linalg.trace)],
    *[Case(f, normal(2, 3, 4), k) for f in (np.tril, np.triu) for k in (0, -1)],
    Case(np.triu, normal(3)),
    Case(np.tril, integers > 1),
]
