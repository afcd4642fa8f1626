"""Sparse matrices whose entries depend on parameters. On plain arrays each program is SciPy's."""

import operator

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import autodiff as ad
import autodiff.numpy as anp
from autodiff.scipy import integrate, linalg, sparse
from autodiff.scipy.sparse.linalg import splu, spsolve
from tests.scipy.differences import differences

P = np.array([0.4, 3.0, 0.0, 1.5])  # An entry that is 0 still has a gradient.
B = np.array([1.0, -2, 0.5, 3])
L = sparse.diags([1.0, -2, 0.5], [-1, 0, 1], shape=(4, 4))
D = sparse.csr_array(np.diff(np.eye(5))[1:])
ROWS, COLUMNS = [0, 0, 3, 1], [1, 1, 2, 1]

MATRICES = {
    "scaled": lambda p: sparse.eye(4) - p[0] * L + L * p[2] - L / p[1],
    "numbers": lambda p: sparse.diags([p[0], p[1], p[2], 1], [-1, 0, 1, 2], (4, 4), "csr"),
    "vectors": lambda p: sparse.diags_array([p[1:], 5 + p, np.ones(2)], offsets=[-1, 0, 2]),
    "spdiags": lambda p: sparse.spdiags([p, p + 4], [1, 0], 4, 4).T,
    "dia": lambda p: sparse.dia_array(([p, p + 4], [-1, 0]), shape=(4, 4)),
    "repeated": lambda p: sparse.csr_matrix((p, (ROWS, COLUMNS)), shape=(4, 4)) - 4 * L,
    "compressed": lambda p: L + sparse.csc_array((p, ROWS, [0, 2, 2, 3, 4]), (4, 4)),
    "dense": lambda p: sparse.csr_array(np.outer(p, p**2) + np.eye(4)),
    "stiffness": lambda p: sparse.csc_array(D.T @ sparse.diags_array(1 + p) @ D),
    "old_product": lambda p: L * sparse.diags(1 + p) * (p[0] * L) + scipy.sparse.eye(4),
    "complex": lambda p: -(L.tocsr() + 1j * sparse.diags(p)) / 2,
}
USES = {
    "product": lambda a, p: (a @ (B * p) + B @ a) * (a @ np.outer(B, B[:2]))[:, 1],
    "solve": lambda a, p: spsolve(a.tocsc(), B + p),
    "columns": lambda a, p: spsolve(a.tocsr(), np.outer(B, B[:2]))[:, 1],
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", MATRICES)
def test_value_and_derivative(name, use):
    def f(p):
        y = USES[use](MATRICES[name](p), p)
        return y.real + y.imag

    value, tangent = ad.jvp(f, (P,), (B,))
    assert_allclose(value, f(P), 1e-11)
    assert_allclose(tangent, differences(f, P) @ B, 1e-5, 1e-6)
    assert_allclose(ad.grad(lambda p: f(p) @ B)(P), B @ differences(f, P), 1e-5, 1e-6)


@pytest.mark.parametrize("name", ["scaled", "stiffness"])
@pytest.mark.parametrize("use", USES)
def test_higher_orders_trace_and_vmap(name, use):
    def f(p):
        return np.sum(USES[use](MATRICES[name](p), p) ** 2)

    assert_allclose(ad.hessian(f)(P), differences(ad.grad(f), P), 1e-5, 1e-5)
    assert_allclose(ad.trace(ad.grad(f), P)(P + 1), ad.grad(f)(P + 1))
    assert_allclose(ad.vmap(f)(np.stack([P, P + 1])), [f(P), f(P + 1)])


def test_a_large_matrix_stays_sparse():
    def f(a, n=50_000):
        return spsolve(sparse.diags([a, 4.0, a], [-1, 0, 1], shape=(n, n)), np.ones(n))[n // 2]

    assert_allclose(ad.grad(f)(1.0), -2 / 6**2)


def test_a_matrix_of_constant_tensors_is_still_scipys():
    def f(a):
        matrix = sparse.diags(anp.ones(4)) * anp.linspace(0, 2, 2)[1]
        return a * splu(matrix.tocsc()).solve(B)[0]

    assert ad.grad(f)(1.0) == 0.5


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_matrix_in_an_ode(is_inside):
    def f(a):
        matrix = a * L
        slope = (lambda t, y: (a * L) @ y) if is_inside else (lambda t, y: matrix @ y)
        return integrate.solve_ivp(slope, (0, 1), B).y[0, -1]

    expected = L @ linalg.expm(0.3 * L.toarray()) @ B
    assert_allclose(ad.grad(f)(0.3), expected[0], 1e-5)


@pytest.mark.parametrize(
    "use", [lambda a: a[0], lambda a: a.diagonal(), lambda a: a + 1, lambda a: a.multiply(a), splu]
)
def test_anything_else_is_refused_and_the_remedy_works(use):
    with pytest.raises((ad.InputError, ValueError)) as error:
        ad.grad(lambda a: use(a * L))(2.0)
    assert "A.toarray()" in str(error.value.__cause__ or error.value)
    slope = ad.grad(lambda a: spsolve((a * L).toarray(), B)[0])(2.0)
    assert_allclose(slope, -spsolve(L.tocsc(), B)[0] / 4)


@pytest.mark.parametrize(
    "change",
    [
        lambda a: operator.imul(L.tocsr(), a),
        lambda a: operator.itruediv(L.tolil(), a),
        lambda a: operator.imul(a * L, 2),
        lambda a: operator.iadd(a * L.tolil(), L),
        lambda a: operator.isub(sparse.diags(a * B, format="lil"), L),
    ],
)
def test_what_scipy_writes_in_place_is_refused(change):
    with pytest.raises(ad.InputError, match="in place"):
        ad.grad(change)(2.0)


def test_what_scipy_rebinds_leaves_the_old_matrix_alone():
    def f(a):
        total = first = (a * L.tolil()).tocsr()
        total += a * L
        total *= first
        return (total @ B + first @ B)[0]

    assert_allclose(ad.value_and_grad(f)(2.0), [f(2.0), (f(3.0) - f(1.0)) / 2])


def test_a_differentiated_matrix_answers_questions_truthfully_or_not_at_all():
    def f(a):
        assert sparse.issparse(a * D) and not sparse.issparse(a)
        assert sparse.isspmatrix(a * L) and not sparse.isspmatrix(a * D)
        return a * L != a * L

    with pytest.raises(ad.InputError, match="comparison"):
        ad.grad(f)(2.0)
