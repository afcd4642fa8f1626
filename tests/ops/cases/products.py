import operator

import numpy as np

import autodiff as ad
from tests.ops.case import Case, newer, normal

matmul = ad.op_def("MatMul")


def flagged(a, b, transpose_a=False, transpose_b=False):
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)


MATMUL_SHAPES = [
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 4)),
    ((2, 3), (3, 4)),
    ((2, 2, 3), (3,)),
    ((3,), (2, 3, 4)),
    ((2, 4, 3), (3, 2)),
    ((2, 3), (4, 3, 2)),
    ((2, 1, 2, 3), (3, 3, 2)),
    ((2, 0), (0, 3)),
    ((0, 2, 3), (3, 2)),
]


def flagged_cases(a_shape, b_shape):
    for flip_a, flip_b in [(True, False), (False, True), (True, True)]:
        if len(a_shape) > flip_a and len(b_shape) > flip_b:
            a, b = normal(*a_shape), normal(*b_shape)
            a, b = a.mT if flip_a else a, b.mT if flip_b else b
            yield Case(matmul, a, b, transpose_a=flip_a, transpose_b=flip_b, reference=flagged)


CASES = [
    *[Case(operator.matmul, normal(*a), normal(*b)) for a, b in MATMUL_SHAPES],
    *[case for a, b in MATMUL_SHAPES[:9] for case in flagged_cases(a, b)],
    Case(np.matmul, normal(2, 3), np.arange(6).reshape(3, 2)),
    Case(np.linalg.matmul, normal(2, 3), normal(3, 2)),
    Case(np.dot, normal(3), normal(3)),
    Case(np.dot, normal(), normal(2, 3)),
    Case(np.dot, normal(2, 3), 2.0),
    Case(np.dot, normal(2, 2, 3), normal(3, 4)),
    Case(np.dot, normal(2, 3), normal(4, 3, 2)),
    Case(np.dot, normal(3), [1.0, 2.0, 3.0]),
    Case(lambda a, b: a.dot(b), normal(2, 3), normal(3), mixed=False, name="method"),
    Case(np.vdot, normal(2, 3), normal(3, 2)),
    Case(np.inner, normal(3), normal(3)),
    Case(np.inner, normal(), normal(3)),
    Case(np.inner, normal(2, 3), normal(4, 3)),
    Case(np.inner, normal(2, 3), normal(2, 2, 3)),
    Case(np.outer, normal(2, 2), normal(3)),
    Case(np.outer, normal(), normal(3)),
    Case(np.linalg.outer, normal(2), normal(3)),
    Case(np.tensordot, normal(2, 3, 4), normal(3, 4, 2)),
    Case(np.tensordot, normal(2, 3), normal(2), 0),
    Case(np.tensordot, normal(2, 3, 4), normal(4, 1, 2), axes=([-1, 0], [0, 2])),
    Case(np.linalg.tensordot, normal(2, 3), normal(2, 4), axes=(0, 0)),
    Case(np.vecdot, normal(2, 3), normal(3)),
    Case(np.linalg.vecdot, normal(3, 2), normal(3, 1), axis=0),
    Case(newer("matvec"), normal(4, 2, 3), normal(4, 3)),
    Case(newer("vecmat"), normal(4, 2), normal(2, 3)),
    Case(np.kron, normal(2, 3), normal(3, 2)),
    Case(np.kron, normal(2), normal(2, 1, 3)),
    Case(np.kron, normal(), normal(3)),
    Case(np.cross, normal(3), normal(3)),
    Case(np.cross, normal(3, 2), normal(3), axisa=0, axisc=0),
    Case(np.linalg.cross, normal(3, 2), normal(3, 2), axis=0),
    Case(lambda *xs: np.linalg.multi_dot(xs), normal(2, 3), normal(3), name="multi_dot"),
    Case(
        lambda *xs: np.linalg.multi_dot(xs),
        *[normal(3), normal(3, 4), normal(4, 1), normal(1, 2), normal(2)],
        name="multi_dot",
    ),
]
