"""Products and linear algebra where the usual formulas fail, and their reference values."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy import linalg
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

pytestmark = pytest.mark.filterwarnings("error")

A = np.arange(1.0, 10.0).reshape(3, 3)
B = A[::-1, ::-1].copy()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def differences(f, x, step=1e-6):
    nudges = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(f(x + dx) - f(x - dx)) / (2 * step) for dx in nudges], x.shape)


def rotation(rng, size):
    return linalg.qr(rng.standard_normal((size, size))).Q


@pytest.mark.parametrize(
    ("transposed", "by_a", "by_b"),
    [(False, [24, 15, 6], [[12], [15], [18]]), (True, [[18], [15], [12]], [6, 15, 24])],
)
def test_matmul_reference_values(transposed, by_a, by_b):
    a, b = ad.tensor(A), ad.tensor(B)
    with ad.Tape() as tape:
        op = ad.Operation("MatMul").add_input(a).add_input(b)
        op.set_attr_bool("transpose_a", transposed).set_attr_bool("transpose_b", transposed)
        (y,) = op.execute()
    gradients = tape.gradient(y, [a, b])
    assert_array_equal(gradients, [np.broadcast_to(g, (3, 3)) for g in (by_a, by_b)])


@pytest.mark.parametrize(
    "call",
    [
        lambda t: t @ np.ones((2, 2)),
        lambda t: t @ 2.0,
        lambda t: np.tensordot(t, np.ones((1, 3)), 1),
        lambda t: np.vecdot(t, np.ones(1)),
        pytest.param(
            lambda t: np.matvec(t[0], t[0]),
            marks=pytest.mark.skipif(not hasattr(np, "matvec"), reason="new in NumPy 2.2"),
        ),
        lambda t: np.cross(t, np.ones(4)),
        lambda t: linalg.multi_dot([t, t[0], t]),
        lambda t: linalg.lstsq(t, np.ones(2)),
        lambda t: linalg.norm(t[None], 2),
    ],
)
def test_shapes_that_do_not_fit_are_refused(call):
    with pytest.raises(ad.ShapeError):
        call(ad.tensor(A))


@pytest.mark.parametrize("function", [linalg.inv, linalg.det, linalg.cholesky, linalg.svdvals])
def test_a_batch_of_vectors_is_not_a_matrix(function):
    with pytest.raises(linalg.LinAlgError):
        ad.vmap(function)(np.eye(3))


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (lambda t: linalg.svd(t, hermitian=True), "hermitian="),
        (lambda t: linalg.pinv(t, 0.1), "rcond="),
        (lambda t: linalg.lstsq(t, np.ones(3), 0.1), "rcond="),
        (lambda t: linalg.qr(t[:, :2], "complete"), "mode='complete'"),
        (lambda t: np.einsum("ij", t, dtype=float), "dtype="),
        (lambda t: np.dot(t, t, out=np.empty((3, 3))), "out="),
        (lambda t: np.cross(t[:, :2], t[:, 1:]), "length 2"),
    ],
)
def test_an_option_that_we_lack_is_named(call, option):
    with ad.Tape(), pytest.raises(ad.LeavesTapeError, match=option):
        call(ad.tensor(A))


def test_results_have_numpys_field_names():
    t = ad.tensor(A @ A.T + np.eye(3))
    for function in (linalg.slogdet, linalg.eigh, linalg.svd, linalg.qr):
        assert function(t)._fields == function(t.numpy())._fields


def test_multi_dot_takes_the_cheapest_order():
    chain = [ad.tensor(np.ones(shape)) for shape in [(9, 9), (9, 1), (1, 9), (9, 9)]]
    with ad.Tape() as tape:
        linalg.multi_dot(chain)
    assert [record.output.shape for record in tape] == [(9, 1), (1, 9), (9, 9)]


def test_the_gradient_of_a_trace_is_the_identity():
    assert_array_equal(ad.grad(lambda x: np.einsum("ii->", x))(A), np.eye(3))


@pytest.mark.parametrize("subscripts", ["ij,jk", "ijk", "ij->ii", "ij->k", "i.j", "i1"])
def test_einsum_reports_bad_subscripts_as_numpy_does(subscripts):
    with pytest.raises(ValueError) as expected:
        np.einsum(subscripts, A)
    with pytest.raises(ValueError) as found:
        np.einsum(subscripts, ad.tensor(A))
    assert str(found.value) == str(expected.value)


def test_random_einsums(rng):
    """einsum is linear in each operand, so a difference with a step of 1 is exact."""
    sizes = {"i": 2, "j": 3, "k": 2, "L": 1}
    for _ in range(100):
        terms = [
            "".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 4))
        ]
        labels = sorted(set("".join(terms)))
        output = "".join(rng.permutation(labels)[: rng.integers(len(labels) + 1)])
        subscripts = f"{','.join(terms)}->{output}"
        operands = []
        for term in terms:
            broadcast = rng.choice(list(sizes))
            operands.append(rng.standard_normal([1 if c == broadcast else sizes[c] for c in term]))
        seed = rng.standard_normal(np.shape(np.einsum(subscripts, *operands)))

        def loss(x, subscripts=subscripts, others=operands[1:], seed=seed):
            return np.sum(seed * np.einsum(subscripts, x, *others))

        expected = differences(loss, operands[0], step=1)
        assert_allclose(ad.grad(loss)(operands[0]), expected, atol=1e-12, err_msg=subscripts)


def test_einsum_never_builds_all_the_products(rng):
    a, b = rng.standard_normal((2, 100, 100))
    tracemalloc.start()
    ad.grad(lambda a: np.einsum("ij,jk->ik", a, b).sum())(a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * a.nbytes


def leibniz(a):
    """The determinant as a polynomial."""
    rows = np.arange(len(a))
    orders = map(list, itertools.permutations(rows))
    return sum(round(linalg.det(np.eye(len(a))[order])) * a[rows, order].prod() for order in orders)


@pytest.mark.parametrize(
    "singular", [A, np.outer(A[0], A[1]), np.zeros((3, 3)), np.diag([2.0, 0.0, 3.0])]
)
def test_det_is_exact_at_singular_matrices_to_third_order(singular):
    ours, polynomial = linalg.det, leibniz
    for _ in range(3):
        ours, polynomial = ad.jacobian(ours), ad.jacobian(polynomial)
        assert_allclose(ours(singular), polynomial(singular), atol=1e-12)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_curvature_of_det_does_not_depend_on_the_size_of_the_direction(scale, rng):
    singular, direction = np.diag([2.0, 0.0, 0.0]), rng.standard_normal((3, 3))
    expected = ad.jvp(ad.grad(leibniz), (singular,), (direction,))[1]
    found = ad.jvp(ad.grad(linalg.det), (singular,), (scale * direction,))[1]
    assert_allclose(found / scale, expected, atol=1e-12)


def test_the_sign_of_a_determinant_is_flat():
    assert not ad.grad(lambda a: linalg.slogdet(a).sign)(A + np.eye(3)).any()


@pytest.mark.parametrize(
    ("function", "unread"),
    [
        (linalg.cholesky, np.triu),
        (linalg.eigvalsh, np.triu),
        (lambda a: linalg.cholesky(a, upper=True), np.tril),
        (lambda a: linalg.eigh(a, "U").eigenvectors, np.tril),
    ],
)
def test_the_triangle_that_numpy_ignores_has_no_gradient(function, unread, rng):
    a = np.diag([2.0, 4.0, 6.0]) + 0.3 * rng.standard_normal((3, 3))

    def loss(a):
        return np.sum(np.sin(function(a) ** 2))

    gradient = ad.grad(loss)(a)
    assert_array_equal(unread(gradient), np.diag(np.diag(gradient)))
    assert_allclose(gradient, differences(loss, a), atol=1e-7)


def test_two_ways_to_a_gaussian_process_likelihood_agree(rng):
    x, y = rng.standard_normal((2, 70))

    def covariance(p):
        return p[0] * np.exp(-((x[:, None] - x) ** 2) / p[1]) + p[2] * np.eye(70)

    def by_cholesky(p):
        lower = linalg.cholesky(covariance(p))
        return np.sum(linalg.solve(lower, y) ** 2) / 2 + np.sum(np.log(np.diag(lower)))

    def by_solve(p):
        return (y @ linalg.solve(covariance(p), y) + linalg.slogdet(covariance(p)).logabsdet) / 2

    p = np.array([1.0, 0.5, 0.1])
    assert_allclose(ad.grad(by_cholesky)(p), differences(by_solve, p), atol=1e-5)
    assert_allclose(ad.hessian(by_cholesky)(p), ad.hessian(by_solve)(p), rtol=1e-8)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize("values", [lambda a: linalg.eigh(a)[0], lambda a: linalg.svd(a)[1]])
def test_repeated_values_have_finite_gradients(values, mode):
    gradient = ad.jacobian(lambda a: np.sum(values(a) ** 2), mode=mode)(np.eye(3))
    assert_allclose(gradient, 2 * np.eye(3), atol=1e-12)


def test_vectors_of_values_that_tie_up_to_rounding_give_nan_and_not_noise(rng):
    def squared(a):
        w, v = linalg.eigh(a)
        return ((v * w**2) @ v.T)[0, 1]

    def polar(a):
        u, _, vh = linalg.svd(a)
        return (u @ vh)[0, 1]

    for _ in range(20):
        q = rotation(rng, 3)
        assert np.isnan(ad.grad(squared)(q @ np.diag([1.0, 1.0, 3.0]) @ q.T)).any()
        assert np.isnan(ad.grad(polar)(q)).any()


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_the_first_principal_component_of_too_few_points(mode, rng):
    """Several eigenvalues are 0 up to rounding, but the one whose vector is used stands apart."""
    points = rng.standard_normal((2, 5))

    def loss(x):
        return linalg.eigh(x.T @ x).eigenvectors[0, -1] ** 2

    assert_allclose(ad.jacobian(loss, mode=mode)(points), differences(loss, points), atol=1e-7)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_an_arbitrary_basis_of_the_null_space_has_no_gradient(mode, rng):
    jacobian = ad.jacobian(lambda a: linalg.svd(a).U[0], mode=mode)(rng.standard_normal((4, 2)))
    assert np.isfinite(jacobian[:2]).all()
    assert np.isnan(jacobian[2:]).all()


def test_least_squares_by_the_right_hand_side_alone(rng):
    a, b = rng.standard_normal((5, 2)), rng.standard_normal(5)
    assert_allclose(ad.jacobian(lambda b: linalg.lstsq(a, b)[0])(b), linalg.pinv(a))


def test_pinv_along_matrices_of_low_rank(rng):
    left, right = rng.standard_normal((4, 2)), rng.standard_normal((2, 3))

    def loss(right):
        return np.sum(np.sin(linalg.pinv(left @ right, rcond=1e-12)))

    assert_allclose(ad.grad(loss)(right), differences(loss, right), atol=1e-6)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize(
    ("shape", "order"),
    [
        *[((2,), order) for order in (None, 0, 0.5, 1, 1.5, 2, 3, np.inf, -np.inf)],
        *[((2, 3), order) for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)],
    ],
)
def test_every_norm_has_a_gradient_of_zero_at_the_origin(shape, order, power):
    def f(x):
        return linalg.norm(x, order) ** power

    assert_array_equal(ad.grad(f)(np.zeros(shape)), np.zeros(shape))
    assert ad.jvp(f, (np.zeros(shape),), (np.ones(shape),))[1] == 0


def test_a_zero_row_does_not_spoil_the_norms_of_the_others():
    gradient = ad.grad(lambda x: linalg.norm(x, axis=1).sum())(np.array([[0.0, 0.0], [3.0, 4.0]]))
    assert_allclose(gradient, [[0, 0], [0.6, 0.8]])


def test_the_curvature_of_a_norm_on_an_axis():
    assert_allclose(ad.hessian(linalg.norm)(np.array([2.0, 0.0])), [[0, 0], [0, 0.5]])


@pytest.mark.parametrize(
    ("function", "at_kink", "smooth"),
    [
        (linalg.norm, np.zeros(2), np.array([1.0, 0.0])),
        (lambda x: linalg.norm(x, 0.5), np.array([1.0, 0.0]), np.ones(2)),
        (linalg.eigh, np.eye(2), np.diag([0.0, 1.0])),
        (linalg.svd, np.eye(2), np.diag([2.0, 1.0])),
        (linalg.svd, np.diag([0.0, 1.0]), np.diag([2.0, 1.0])),
        (linalg.pinv, np.diag([0.0, 1.0]), np.eye(2)),
    ],
)
def test_kinks_are_flagged(function, at_kink, smooth):
    def flagged(x):
        (record,) = ad.record(function, x)
        y, x = ad.tree_map(np.asarray, (record.output, *record.inputs))
        return np.any(record.op.kink.where(y, x, **record.attr_values))

    assert flagged(at_kink)
    assert not flagged(smooth)


@pytest.mark.parametrize("shape", [(65, 65), (2, 131, 131)])
@pytest.mark.parametrize("unit", [0, 1j])
def test_cholesky_of_a_large_matrix_agrees_with_forward_mode(shape, unit):
    rng = np.random.default_rng(0)
    root, weights, direction = rng.normal(size=(3, *shape)) + unit * rng.normal(size=(3, *shape))
    a = root @ root.mT.conj() + shape[-1] * np.eye(shape[-1])

    def f(t):
        return np.real(np.sum(weights * np.linalg.cholesky(a + t * direction) ** 2))

    def slope(t):
        return ad.jvp(f, (t,), (1.0,))[1]

    assert np.isclose(ad.grad(f)(0.0), slope(0.0), rtol=1e-10)
    assert np.isclose(ad.trace(ad.grad(f), 0.0)(0.5), slope(0.5), rtol=1e-10)
    assert np.isclose(ad.hessian(f)(0.0), (slope(1e-4) - slope(-1e-4)) / 2e-4, rtol=1e-5)
