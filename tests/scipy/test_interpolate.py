"""Interpolants have SciPy's values, and the derivatives that finite differences of SciPy give."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.interpolate
from numpy.testing import assert_allclose

import autodiff as ad
import autodiff.numpy as anp
from autodiff.scipy import integrate, interpolate
from tests.scipy.differences import differences

X = np.array([0.0, 0.7, 1.1, 2.0, 2.4, 3.5])
Y = np.array([0.3, 0.4, 1.9, -0.8, -1.0, 0.6])
T = np.array([[-0.4, 0.2, 0.8], [1.7, 3.1, 4.4]])


def check(program, *args):
    """Differentiate with respect to each argument in turn, while the others are plain arrays."""
    for i, x in enumerate(args):

        def f(x, module=interpolate, i=i):
            return program(module, *args[:i], x, *args[i + 1 :])

        value, expected = ad.jvp(f, (x,), (x,))[0], f(x, scipy.interpolate)
        assert value.shape == expected.shape
        assert_allclose(value, expected, 1e-11, 1e-12)
        slopes = differences(lambda x: f(x, scipy.interpolate), x)
        assert_allclose(ad.jacobian(f)(x), slopes, 1e-5, 1e-6)


def table(y):
    return np.stack([y, y**2, np.cos(y)])


def closed(y):
    return np.concatenate([y[:-1], y[:1]])


SPLINES = {
    "not-a-knot": lambda m, x, y: m.CubicSpline(x, y),
    "natural": lambda m, x, y: m.CubicSpline(x, y, bc_type="natural"),
    "mixed": lambda m, x, y: m.CubicSpline(x, y, bc_type=("clamped", "not-a-knot")),
    "given": lambda m, x, y: m.CubicSpline(x, y, bc_type=((2, y[1]), (1, y[0]))),
    "given_too": lambda m, x, y: m.CubicSpline(x, y, bc_type=((1, 0.5), (2, y[0]))),
    "periodic": lambda m, x, y: m.CubicSpline(x, closed(y), bc_type="periodic"),
    "table": lambda m, x, y: m.CubicSpline(x, table(y), axis=-1),
    "hermite": lambda m, x, y: m.CubicHermiteSpline(x, y, np.sin(y)),
    "pchip": lambda m, x, y: m.PchipInterpolator(x, y),
    "pchip_table": lambda m, x, y: m.PchipInterpolator(x, table(y), 1),
}


@pytest.mark.parametrize("size", [2, 3, 6])
@pytest.mark.parametrize("name", SPLINES)
def test_a_spline(name, size):
    check(lambda m, x, y, t: SPLINES[name](m, x, y)(t), X[:size], Y[:size], T + 0.013)


@pytest.mark.parametrize("name", ["natural", "periodic", "table"])
@pytest.mark.parametrize(
    "use",
    [
        lambda s, t: s(t, 1) + s.derivative(2)(t) + s(t, nu=3) + s(t, 4),
        lambda s, t: s.antiderivative(2)(t[0, 1:]),
        lambda s, t: s.integrate(t[1, 2], t[0, 0]),
        lambda s, t: np.nan_to_num(s(t, extrapolate=False)),
    ],
)
def test_the_calculus_of_a_spline(name, use):
    check(lambda m, x, y, t: use(SPLINES[name](m, x, y), t), X, Y, T)


@pytest.mark.parametrize("kind", ["linear", "cubic", "nearest", "zero", "previous", "next"])
def test_interp1d(kind):
    def program(m, x, y, t):
        filled = m.interp1d(x[::-1], table(y), kind, bounds_error=False, fill_value=(y[2], 7))
        extended = m.interp1d(x, y, kind, fill_value="extrapolate")
        return filled(t) + np.nan_to_num(extended(t)) + m.interp1d(x, y, kind)(t[0, 1])

    check(program, X, Y, T)
    check(lambda m, y: m.interp1d(X, y, kind)(X), Y)


def test_a_point_on_a_knot_gets_the_mean_of_the_slopes():
    f = interpolate.interp1d([0, 1, 2], [0, 1, 4])
    assert [ad.grad(f)(t) for t in (0.0, 1.0, 2.0)] == [1, 2, 3]


@pytest.mark.parametrize("name", ["not-a-knot", "pchip"])
def test_higher_orders_trace_and_vmap(name):
    def f(p):
        return SPLINES[name](interpolate, X, p[1:])(p[0]) ** 2

    p, other = np.r_[0.9, Y], np.r_[2.2, Y[::-1]]
    assert_allclose(ad.hessian(f)(p), differences(ad.grad(f), p), 1e-5, 1e-6)
    assert_allclose(ad.trace(ad.grad(f), p)(other), ad.grad(f)(other), atol=1e-12)
    assert_allclose(ad.vmap(f)(np.stack([p, other])), [f(p), f(other)])


def test_what_is_not_supported_is_named():
    with pytest.raises(ad.LeavesTapeError, match="kind='quadratic'"):
        ad.grad(lambda y: interpolate.interp1d(X, y, "quadratic")(1.0))(Y)
    with pytest.raises(ad.LeavesTapeError, match="kind=2"):
        ad.grad(interpolate.interp1d(X, Y, "quadratic"))(1.0)
    with pytest.raises(ad.LeavesTapeError, match="roots"):
        ad.grad(lambda y: interpolate.CubicSpline(X, y).roots()[0])(Y)
    with pytest.raises(ValueError, match="outside the interpolation range"):
        ad.grad(interpolate.interp1d(X, Y))(9.0)
    with pytest.raises(ValueError, match="increasing"):
        ad.grad(lambda y: interpolate.CubicSpline(X[::-1], y)(1.0))(Y)
    with pytest.raises(ad.FrozenValueError, match="bounds_error=False"):
        ad.vmap(interpolate.interp1d(X, Y))(X)


def test_constant_data_keep_all_of_scipys_methods():
    spline = pickle.loads(pickle.dumps(interpolate.CubicSpline(X, Y)))
    assert isinstance(spline, scipy.interpolate.CubicSpline)
    assert inspect.signature(type(spline)) == inspect.signature(scipy.interpolate.CubicSpline)

    def f(a):
        quadratic = interpolate.interp1d(anp.array(X), Y, "quadratic")
        return a * (interpolate.CubicSpline(anp.array(X), Y).roots()[1] + quadratic(0.0))

    assert_allclose(ad.grad(f)(1.0), spline.roots()[1] + Y[0])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["linear", "cubic"])
def test_an_interpolant_in_an_ode(kind):
    def program(p):
        forcing = interpolate.interp1d(X, p[0] * Y, kind)
        drag = interpolate.interp1d(X, X**2, kind)
        solution = integrate.solve_ivp(
            lambda t, y: forcing(t) - p[1] * drag(y), (0, 1), [1.0], rtol=1e-10, atol=1e-10
        )
        return solution.y[0, -1]

    p = np.array([0.5, 1.0])
    assert_allclose(ad.grad(program)(p), differences(program, p, 1e-3), 1e-4)


@pytest.mark.parametrize(
    "options", [{"kind": "previous"}, {"bounds_error": False, "fill_value": 5.0}]
)
def test_an_ode_solver_notices_where_an_interpolant_jumps(options):
    speed = interpolate.interp1d(
        [0, 1, 9] if "kind" in options else [-1, 0, 1], [1, 2, 3], **options
    )
    with pytest.raises(ad.NoGradientError, match="jumps"):
        ad.grad(lambda a: integrate.solve_ivp(lambda t, y: a * speed(y), (0, 1), [0.5]).y[0, -1])(
            1.0
        )


def test_a_step_function_is_nan_at_nan():
    y, t = ad.tensor(Y), np.array([np.nan, 1.0])
    for values in interpolate.CubicSpline(X, y)(t, 3), interpolate.interp1d(X, y, "zero")(t):
        assert np.isnan(values).tolist() == [True, False]


def test_a_fill_value_does_not_broadcast_over_the_points():
    with pytest.raises(ValueError, match="broadcast"):
        interpolate.interp1d(X, ad.tensor(Y), bounds_error=False, fill_value=[1, 2])([-1, -2])
