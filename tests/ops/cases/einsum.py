import numpy as np

import autodiff as ad
from tests.ops.case import Case, normal


def einsum(subscripts, *shapes):
    return Case(np.einsum, subscripts, *[normal(*shape) for shape in shapes], name=subscripts)


CASES = [
    einsum("ij,jk->ik", (2, 3), (3, 4)),
    einsum("ij, jk", (2, 3), (3, 4)),
    einsum("ba", (2, 3)),
    einsum("aB", (2, 3)),
    einsum("i,i", (3,), (3,)),
    einsum("ij->", (2, 3)),
    einsum("ij->j", (2, 3)),
    einsum("ij,k->ik", (2, 3), (4,)),
    einsum(",i->i", (), (3,)),
    einsum("->", ()),
    einsum("ii->", (3, 3)),
    einsum("ii", (1, 1)),
    einsum("ii->i", (3, 3)),
    einsum("iji,j->ij", (2, 3, 2), (3,)),
    einsum("iijj,jk->k", (2, 2, 3, 3), (3, 2)),
    einsum("...ij,...jk->...ik", (2, 1, 2, 3), (4, 3, 2)),
    einsum("i...,i", (3, 2, 2), (3,)),
    einsum("...ii->...i", (2, 3, 3)),
    einsum("i...j->j...", (2, 3)),
    einsum("ij,ij->ij", (1, 3), (2, 1)),
    einsum("ij,jk->ik", (2, 1), (3, 4)),
    einsum("ij,jk->ik", (2, 0), (0, 4)),
    einsum("i,ij,j->", (2,), (2, 3), (3,)),
    # These are large enough to go to BLAS.
    einsum("bqd,bkd->bqk", (3, 24, 20), (3, 25, 20)),
    einsum("bqd,bkd->qk", (1, 40, 30), (3, 35, 30)),
    einsum("ij,jk,kl->il", (15, 16), (16, 17), (17, 18)),
    Case(np.einsum, "ij,jk->k", normal(40, 40) > 0, normal(40, 40), name="bools"),
    Case(np.einsum, "ij,j", normal(2, 3), [1, 2, 3], optimize=True),
    Case(np.einsum, normal(2, 3), [0, 1], normal(3, 4), [1, 2], [2, 0], name="sublists"),
    Case(np.einsum, normal(2, 3, 4), [..., 30, 2], name="sublists"),
    Case(
        ad.op_def("Einsum"),
        normal(2, 3),
        normal(3),
        subscripts="...i,i",
        reference=lambda a, b, subscripts: a @ b,
    ),
]
