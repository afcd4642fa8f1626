import numpy as np
from numpy import linalg

import autodiff as ad
from tests.ops.case import Case, normal


def regular(*shape):
    return 0.5 * normal(*shape) + 2 * np.eye(*shape[-2:])


def definite(*shape):
    """Not symmetric, so that reading the wrong triangle shows. Its eigenvalues are well apart."""
    return 0.3 * normal(*shape) + np.diag(2.0 * np.arange(1, shape[-1] + 1))


def spread(*shape):
    """Its singular values are well apart."""
    return 0.3 * normal(*shape) + np.eye(*shape[-2:]) * 2 * np.arange(1, shape[-1] + 1)


def leading_vectors(a):
    u, s, vh = linalg.svd(a)
    return u[..., : s.shape[-1]], s, vh[..., : s.shape[-1], :]


def by_minors(a):
    indices = range(len(a))
    minors = [[np.delete(np.delete(a, i, 0), j, 1) for j in indices] for i in indices]
    signs = (-1) ** np.add.outer(indices, indices)
    return linalg.det(minors) * signs.astype(a.dtype)


RANK_TWO = np.arange(1.0, 10.0).reshape(3, 3)
RANK_ONE = np.outer([1.0, 2.0, -1.0], [2.0, 1.0, 4.0])
VECTOR_ORDERS = [None, 0, 1, 2, 3, 1.5, 0.5, -1, np.inf, -np.inf]
MATRIX_ORDERS = [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]

CASES = [
    Case(linalg.solve, regular(3, 3), normal(3)),
    Case(linalg.solve, regular(3, 3), normal(3, 2)),
    Case(linalg.solve, regular(3, 3, 3), normal(3)),
    Case(linalg.solve, regular(3, 3), normal(2, 3, 2)),
    Case(linalg.solve, regular(2, 1, 2, 2), normal(3, 2, 1)),
    Case(linalg.inv, regular(3, 3)),
    Case(linalg.inv, regular(2, 2, 2)),
    Case(linalg.pinv, regular(4, 2)),
    Case(linalg.pinv, regular(2, 2, 3), rcond=1e-12),
    Case(linalg.lstsq, regular(5, 2), normal(5), vmap=False, mixed=False),
    Case(linalg.lstsq, regular(2, 3), normal(2, 2), mixed=False),
    Case(linalg.matrix_rank, regular(2, 3, 4)),
    Case(linalg.matrix_rank, spread(3, 3), 3.0),
    *[Case(linalg.matrix_power, regular(2, 2, 2) / 2, n) for n in (0, 1, 2, 5, 6, -3)],
    Case(linalg.det, normal(3, 3)),
    Case(linalg.det, normal(2, 2, 2)),
    Case(linalg.det, normal(1, 1)),
    Case(linalg.det, normal(0, 0)),
    Case(linalg.det, np.stack([RANK_TWO / 4, RANK_ONE, np.zeros((3, 3)), np.eye(3)])),
    Case(ad.op_def("Cofactor"), normal(3, 3), reference=by_minors),
    Case(ad.op_def("Cofactor"), RANK_ONE, reference=by_minors),
    Case(linalg.slogdet, -regular(3, 3)),
    Case(linalg.slogdet, regular(2, 2, 2)),
    Case(linalg.cholesky, definite(3, 3)),
    Case(linalg.cholesky, definite(2, 3, 3), upper=True),
    *[
        Case(ad.op_def("LowerInverse"), a, reference=lambda a: linalg.inv(np.tril(a)))
        for a in (regular(3, 3), definite(2, 35, 35))
    ],
    Case(linalg.qr, regular(3, 3), "complete"),
    Case(linalg.qr, regular(2, 4, 2)),
    Case(linalg.qr, regular(2, 4)),
    Case(linalg.qr, regular(4, 3), mode="r"),
    Case(linalg.eigh, definite(3, 3)),
    Case(linalg.eigh, definite(2, 3, 3), UPLO="U"),
    Case(lambda a: linalg.eigh(a).eigenvectors, definite(3, 3), name="eigenvectors"),
    Case(linalg.eigvalsh, definite(2, 3, 3)),
    Case(linalg.eigvalsh, definite(3, 3), "u"),
    Case(linalg.svd, spread(3, 3)),
    Case(linalg.svd, spread(3, 2)),
    Case(linalg.svd, spread(2, 2, 3)),
    Case(linalg.svd, spread(2, 4, 2), full_matrices=False),
    Case(linalg.svd, spread(2, 5), False),
    Case(linalg.svd, spread(4, 2), compute_uv=False),
    Case(leading_vectors, spread(5, 2)),
    Case(lambda a: linalg.svd(a).Vh, spread(5, 2), name="right_vectors"),
    Case(linalg.svdvals, spread(2, 2, 4)),
    *[Case(linalg.norm, normal(4), order, name=f"vector-{order}") for order in VECTOR_ORDERS],
    *[Case(linalg.norm, spread(3, 4), order, name=f"matrix-{order}") for order in MATRIX_ORDERS],
    Case(linalg.norm, normal()),
    Case(linalg.norm, normal(2, 3, 2), keepdims=True),
    Case(linalg.norm, normal(2, 3), axis=0),
    Case(linalg.norm, normal(2, 3), 3, -1, True),
    Case(linalg.norm, normal(2, 3, 4), 1, (2, 0), True),
    Case(linalg.norm, normal(2, 3, 4), "nuc", (0, -1)),
    Case(linalg.norm, normal(2, 0), np.inf, 1, since="2.3.0"),
    Case(linalg.norm, np.array([3, 4])),
    Case(linalg.vector_norm, normal(2, 3)),
    Case(linalg.vector_norm, normal(2, 3, 2), axis=(0, 2), ord=4, keepdims=True),
    Case(linalg.matrix_norm, normal(2, 3, 2)),
    Case(linalg.matrix_norm, spread(2, 3, 2), ord=2, keepdims=True),
]
