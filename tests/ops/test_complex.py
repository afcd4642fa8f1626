"""Complex numbers. Every case of the op table is right on complex input, or refuses it."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff.core.tree import leaves
from tests.ops.case import all_cases

REFUSALS = (TypeError, ad.NoGradientError, ad.LeavesTapeError)


def split(f):
    """From real and imaginary parts to real and imaginary parts, so real calculus applies."""

    def of_parts(parts):
        results = leaves(f(*[a + 1j * b for a, b in parts]))
        inexact = [y for y in results if isinstance(y, ad.Tensor) and y.dtype.kind in "fc"]
        return [part for y in inexact for part in (np.real(y), np.imag(y))]

    return of_parts


def inner(xs, ys):
    return sum((np.sum(x * y) for x, y in zip(leaves(xs), leaves(ys), strict=True)), 0.0)


def difference(f, point, direction):
    above, below = (
        leaves(
            f(
                [
                    (ad.tensor(a + h * da), b + h * db)
                    for (a, b), (da, db) in zip(point, direction, strict=True)
                ]
            )
        )
        for h in (1e-6, -1e-6)
    )
    return [(np.asarray(a) - np.asarray(b)) / 2e-6 for a, b in zip(above, below, strict=True)]


def assert_close(found, expected, tolerance):
    for a, b in zip(leaves(found), leaves(expected), strict=True):
        a, b = np.asarray(a) + 0, np.asarray(b) + 0
        assert_allclose(a, b, tolerance, tolerance * np.abs(b[np.isfinite(b)]).max(initial=1))


def numpy_takes(case, arrays):
    try:
        with warnings.catch_warnings(action="error"):
            case.expected(*map(np.copy, arrays))
    except Exception:
        return False
    return True


CASES = [
    case
    for case in all_cases()
    if case.smooth and case.floats and not case.name.startswith(("complex", "scipy_solvers"))
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_an_op_is_right_on_complex_input_or_refuses_it(case):
    rng = np.random.default_rng(0)

    def filled(numbers):
        given = dict(zip(case.floats, numbers, strict=True))
        return [given.get(i, x) for i, x in enumerate(case.arrays)]

    def random_like(tree):
        return ad.tree_map(lambda x: rng.standard_normal(np.shape(x)), tree)

    point = [(case.arrays[i], 0.2 * random_like(case.arrays[i])) for i in case.floats]
    arrays = filled([np.asarray(a + 1j * b) for a, b in point])
    if not numpy_takes(case, arrays):
        return
    f = split(lambda *zs: case(*map(ad.tensor, filled(zs))))
    direction = random_like(point)
    try:
        value = case(*map(ad.tensor, arrays))
        seeds = random_like(f(point))
        gradient = ad.grad(lambda parts: inner(seeds, [y + 0.1 * y * y for y in f(parts)]))
        pulled = ad.grad(lambda parts: inner(seeds, f(parts)))(point)
        pushed = ad.jvp(f, (point,), (direction,))[1]
    except REFUSALS as error:
        assert "complex" in str(error) or "only real" in str(error)
        return
    assert_close(value, case.expected(*arrays), 1e-10)
    expected = difference(f, point, direction)
    assert_close(pushed, expected, 10 * case.tolerance)
    assert_close(inner(pulled, direction), inner(seeds, expected), 10 * case.tolerance)
    try:
        by_forward = ad.jvp(gradient, (point,), (direction,))[1]
        by_reverse = ad.grad(lambda parts: inner(gradient(parts), direction))(point)
    except REFUSALS as error:
        assert "complex" in str(error) or "only real" in str(error)
        return
    assert_close(by_forward, difference(gradient, point, direction), 100 * case.tolerance)
    assert_close(by_reverse, by_forward, 1e-8)
    if case.vmap:
        twice = ad.tree_map(lambda x: np.stack([x, x]), point)
        assert_close(ad.tree_map(lambda g: g[1], ad.vmap(gradient)(twice)), gradient(point), 1e-9)


def test_the_gradient_of_a_power_spectrum():
    gradient = ad.grad(lambda x: np.sum(np.abs(np.fft.fft(x))[:2] ** 2))(np.array([1.0, 2, 3, 5]))
    assert_allclose(gradient, [18, 16, 26, 28])


def test_the_gradient_of_the_largest_eigenvalue():
    a = np.array([[2.0, 1], [0, 4]])
    for largest in (
        lambda a: np.linalg.eigvals(a).real.max(),
        lambda a: np.linalg.eig(a)[0][1].real,
    ):
        assert_allclose(ad.grad(largest)(a), [[0, 0], [0.5, 1]], atol=1e-15)
    assert np.linalg.eig(ad.tensor(a)).eigenvectors.dtype == np.linalg.eig(a).eigenvectors.dtype


def test_under_trace_eigenvalues_are_complex_since_a_later_call_may_need_that():
    traced = ad.trace(lambda a: np.linalg.eigvals(a), np.eye(2))
    assert_allclose(traced(np.array([[0.0, -1], [1, 0]])), [1j, -1j])


def test_the_eigenvalues_of_a_defective_matrix_have_no_gradient():
    jordan = np.array([[1.0, 1], [0, 1]])
    assert np.isnan(ad.grad(lambda a: np.linalg.eigvals(a)[0].real)(jordan)).all()


def test_a_step_against_the_gradient_descends():
    assert ad.grad(lambda z: abs(z - 1j) ** 2)(3 + 5j) == pytest.approx(6 + 8j)


def test_the_parts_of_a_complex_tensor_follow_its_writes():
    z = ad.tensor([1 + 2j, 3j])
    imaginary = z.imag
    z[0] = 7j
    assert imaginary.tolist() == [7, 3]
