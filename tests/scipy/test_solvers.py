"""Solvers are differentiated through their answers. The expected values are closed forms."""

import math

import numpy as np
import pytest
import scipy.integrate
from numpy.testing import assert_allclose

import autodiff as ad
import autodiff.numpy as anp
from autodiff.scipy import integrate, linalg, optimize, stats
from autodiff.scipy.integrate import odeint, solve_ivp

TIGHT = {"rtol": 1e-9, "atol": 1e-11}

SQUARE_ROOTS = {
    "closure": lambda a: optimize.brentq(lambda x: x * x - a, 0, 9),
    "args": lambda a: optimize.bisect(lambda x, p: x * x - p["a"], 0, a, ({"a": a},)),
    "full_output": lambda a: optimize.ridder(lambda x: x * x - a, 0, 9, full_output=True)[1].root,
    "newton": lambda a: optimize.newton(lambda x, a: x * x - a, a, lambda x, a: 2 * x, (a,)),
    "newton_of_array": lambda a: optimize.newton(lambda x: x * x - a, np.ones(3))[1],
    "root_scalar": lambda a: optimize.root_scalar(lambda x: x * x - a, bracket=[0, 9]).root,
    "fixed_point": lambda a: optimize.fixed_point(lambda x: (x + a / x) / 2, 1.0),
    "fsolve": lambda a: optimize.fsolve(lambda x: [x[0] - x[1], x[0] * x[1] - a], [1, 1])[0],
    "root": lambda a: optimize.root(lambda x, a: (x * x - a, np.diag(2 * x)), 1, a, jac=True).x[0],
    "nested": lambda a: optimize.brentq(
        lambda x: optimize.brentq(lambda z: z - x * x, -1, 99) - a, 0, 9
    ),
}


@pytest.mark.parametrize("name", SQUARE_ROOTS)
def test_a_root_has_every_derivative(name):
    f = SQUARE_ROOTS[name]
    assert_allclose(ad.value_and_grad(f)(4.0), (2, 1 / 4), 1e-6)
    assert_allclose(ad.jvp(f, (4.0,), (1.0,))[1], 1 / 4, 1e-6)
    assert_allclose(ad.hessian(f)(4.0), -1 / 32, 1e-6)
    assert_allclose(ad.grad(ad.grad(ad.grad(f)))(4.0), 3 / 256, 1e-6)


def test_equations_that_newton_takes_for_separate_may_be_coupled():
    def solution(b):
        return optimize.newton(lambda x: x + 0.1 * x[::-1] - b, np.zeros(2), np.ones_like)

    assert_allclose(ad.jacobian(solution)(np.ones(2)), np.linalg.inv([[1, 0.1], [0.1, 1]]))


def test_the_tape_holds_no_iterations():
    assert len(ad.record(SQUARE_ROOTS["closure"], 4.0)) < 8


def test_an_order_that_was_not_prepared_is_refused():
    a = ad.tensor(4.0)
    with ad.Tape() as tape:
        slope = tape.gradient(SQUARE_ROOTS["closure"](a), a)
    assert_allclose(slope, 1 / 4)
    with pytest.raises(ad.NoGradientError, match="one nested tape per order"):
        tape.gradient(slope, a)


def test_what_is_not_a_root_has_no_derivative():
    with pytest.raises(ad.NumericsError, match="not a root"):
        ad.grad(lambda a: optimize.bisect(lambda x: np.sign(x - a) + 0.1 * (x - a), 0, 9))(math.pi)
    assert np.isnan(ad.grad(lambda a: optimize.brentq(lambda x: x**3 - a, 0, 1))(0.0))


@pytest.mark.parametrize(
    "solve",
    [
        lambda k: optimize.brentq(lambda x: x - math.exp(2 * k), 0, 99),
        lambda k: odeint(lambda y, t: -math.exp(k) * y, 1.0, [0, 1])[1, 0],
        lambda k: odeint(lambda y, t: -math.exp(2 * k) * y, 1.0, [0, 1])[1, 0],
        lambda k: odeint(lambda y, t: -math.sin(y[0]), k, [0, 1])[1, 0],
    ],
)
def test_a_callback_cannot_drop_a_gradient_unnoticed(solve):
    with pytest.raises(ad.LeavesTapeError):
        ad.grad(solve)(1.0)


@pytest.mark.parametrize("method", ["RK45", "RK23", "DOP853", "Radau", "BDF", "LSODA"])
def test_decay(method):
    times = np.array([0, 0.5, 2])

    def solution(k, y0, solve_ivp=solve_ivp):
        return solve_ivp(lambda t, y, k: -k * y, (0, 2), [y0], method, times, args=(k,)).y[0]

    assert (
        solution(ad.tensor(0.7), 3).numpy() == solution(0.7, 3, scipy.integrate.solve_ivp)
    ).all()
    by_k, by_y0 = ad.jacobian(solution, (0, 1))(0.7, 3.0)
    assert_allclose(by_y0, np.exp(-0.7 * times), 1e-4)
    assert_allclose(by_k, -3 * times * np.exp(-0.7 * times), 1e-4)


def test_odeint_backwards_with_repeated_times_and_a_second_derivative():
    times = np.array([1, 0.5, 0.5, 0])

    def total(k):
        y, report = odeint(lambda t, y: -k * y, 1.0, times, tfirst=True, full_output=True)
        assert "successful" in report["message"]
        return y.sum()

    expected = ((1 - times) ** 2 * np.exp(0.7 * (1 - times))).sum()
    assert_allclose(ad.hessian(total)(0.7), expected, 1e-5)


def test_each_solve_in_a_loop_keeps_its_own_closure():
    def total(rates):
        results = []
        for k, dose in zip(rates, (1.0, 5.0), strict=True):
            results.append(odeint(lambda y, t: dose - k * t, 0.0, [0, dose])[1, 0])  # noqa: B023
        return sum(results)

    assert_allclose(ad.grad(total)(np.ones(2)), [-0.5, -12.5], 1e-6)


def test_a_parameter_that_is_used_only_later_and_plain_math_of_time():
    def final(late):
        def slope(t, y):
            return [math.cos(t)] if t < 1 else [late]

        return solve_ivp(slope, (0, 3), [0.0], **TIGHT).y[0, -1]

    assert_allclose(ad.grad(final)(2.0), 2, 1e-6)


def test_sensitivities_are_resolved_where_the_state_stands_still():
    def final(y0):
        return solve_ivp(lambda t, y: [y[1], -100 * y[0]], (0, 3), y0).y[0, -1]

    assert_allclose(ad.grad(final)(np.zeros(2)), [np.cos(30), np.sin(30) / 10], 1e-3)


def test_many_parameters():
    a = np.random.default_rng(0).standard_normal((5, 5)) / 3
    found = ad.grad(lambda a: odeint(lambda y, t: a @ y, np.ones(5), [0, 1])[1].sum())(a)
    assert_allclose(found, ad.grad(lambda a: linalg.expm(a).sum())(a), 1e-5)
    with pytest.raises(ad.NoGradientError, match="the limit is"):
        ad.grad(lambda y0: solve_ivp(lambda t, y: -y, (0, 1), y0).y.sum())(np.ones(3000))


def test_a_stiff_system():
    def final(k):
        def robertson(t, y):
            slow, fast = k[2] * y[1] * y[2] - k[0] * y[0], k[1] * y[1] ** 2
            return [slow, -slow - fast, fast]

        return solve_ivp(robertson, (0, 100), [1, 0, 0], "BDF", rtol=1e-8, atol=1e-13).y[0, -1]

    k = np.array([0.04, 3e7, 1e4])
    slopes = [(final(k + h) - final(k - h)) / (2 * h.sum()) for h in np.diag(1e-3 * k)]
    assert_allclose(ad.grad(final)(k), slopes, 1e-3)


@pytest.mark.slow
def test_a_large_stiff_system():
    laplacian = 400 * (np.eye(20, k=1) + np.eye(20, k=-1) - 2 * np.eye(20))
    found = ad.grad(lambda u: odeint(lambda u, t: laplacian @ u, u, [0, 0.1])[1, 5])(np.ones(20))
    assert_allclose(found, linalg.expm(0.1 * laplacian)[5], 1e-5)


def test_a_slope_that_is_itself_a_gradient():
    def final(k):
        force = ad.grad(lambda q: -k * q**2 / 2)
        return odeint(lambda y, t: [y[1], force(y[0])], [1, 0], [0, 1])[1, 0]

    assert_allclose(ad.grad(final)(4.0), -np.sin(2) / 4, 1e-5)


def test_a_slope_that_fills_an_array_from_outside():
    def final(k):
        slopes = anp.zeros(2)

        def slope(t, y):
            slopes[0], slopes[1] = y[1], -k * y[0]
            return slopes

        return odeint(slope, anp.array([1.0, 0]), [0, 1], tfirst=True)[1, 0]

    assert_allclose(ad.grad(final)(4.0), -np.sin(2) / 4, 1e-5)


def test_a_complex_state():
    def final(w):
        return solve_ivp(lambda t, y: -1j * w * y, (0, 1), [1 + 0j]).y[0, -1].real

    assert_allclose(ad.grad(final)(1.0), -np.sin(1), 1e-5)


def test_times_have_first_derivatives():
    def by_span(start, end):
        return solve_ivp(lambda t, y: t * y, (start, end), [1.0], **TIGHT).y[0, -1]

    def by_times(start, end):
        return odeint(lambda y, t: t * y, 1.0, np.stack([start, end]))[1, 0]

    for f in by_span, by_times:
        assert_allclose(ad.grad(f, (0, 1))(1.0, 2.0), np.array([-1, 2]) * np.exp(1.5), 1e-5)
        with pytest.raises(
            ad.NoGradientError, match="Times and events have first derivatives only"
        ):
            ad.hessian(f, 1)(ad.tensor(1.0), 2.0)


def test_an_event_moves_with_the_parameters():
    def landing(height, g):
        def ground(t, y):
            return y[0]

        ground.terminal = True
        fall = solve_ivp(lambda t, y: [y[1], -g], (0, 9), [height, 0], events=ground)
        return np.stack([fall.t_events[0][0], fall.t[-1], fall.y_events[0][0, 1], fall.y[1, -1]])

    def exactly(height, g):
        time = np.sqrt(2 * height / g)
        return np.stack([time, time, -g * time, -g * time])

    assert_allclose(*[ad.jacobian(f, (0, 1))(5.0, 9.8) for f in (landing, exactly)], 1e-6)


def test_dense_output():
    def at(k, t):
        return solve_ivp(lambda t, y: -k * y, (0, 2), [1.0], dense_output=True).sol(t).sum()

    assert_allclose(ad.grad(at)(0.5, 1.5), -1.5 * np.exp(-0.75), 1e-4)
    assert_allclose(ad.grad(at)(0.5, [0, 1]), -np.exp(-0.5), 1e-4)


@pytest.mark.parametrize(
    "slope",
    [
        lambda t, y, p: np.where(t < p, 1.0, 3.0),
        lambda t, y, p: np.heaviside(t - p, 1),
        lambda t, y, p: (t + 0.5) % (1.5 * p),
        lambda t, y, p: [p if y[0] < 1 else 3.0],
        lambda t, y, p: stats.expon.pdf(t, loc=p),
        lambda t, y, p: (t - p) / abs(t - p),
        lambda t, y, p: 2 * abs(t - p) / (t - p),
        lambda t, y, p: (t - p) / np.sqrt((t - p) ** 2),
        lambda t, y, p: (t - p) / (3 * np.linalg.norm((t - p) * np.ones(2))),
    ],
)
def test_a_jump_that_can_move_is_refused(slope):
    with pytest.raises(ad.NoGradientError, match="jumps near t = 1"):
        ad.grad(lambda p: solve_ivp(slope, (0, 2), [0.0], args=(p,)).y[0, -1])(1.0)


def test_dense_output_at_a_time_that_is_differentiated():
    def at(p, t):
        return solve_ivp(lambda t, y: -p * y, (0, 3), [1.0], dense_output=True, **TIGHT).sol(t)[0]

    assert_allclose(ad.grad(at, (0, 1))(0.5, 2.0), np.exp(-1) * np.array([-2, -0.5]), 1e-6)
    found = ad.grad(lambda t: at(ad.tensor(0.5), t).sum())(np.array([1.0, 2.0]))
    assert_allclose(found, -0.5 * np.exp([-0.5, -1]), 1e-6)


def test_a_kink_is_no_jump():
    def final(p):
        return solve_ivp(lambda t, y: [max(t - p, 0)], (0, 3), [0.0], **TIGHT).y[0, -1]

    assert_allclose(ad.grad(final)(1.0), -2, 1e-5)


def test_an_integral_by_its_limits_and_with_a_singular_end():
    def area(a, b, power):
        return integrate.quad(lambda t, p: t**p, a, b, args=power)[0]

    assert_allclose(ad.grad(area, (0, 1))(1.0, 3.0, 2), (-1, 9))
    assert_allclose(ad.grad(area, 2)(0, 1, -0.5), -4, 1e-6)
    with pytest.raises(ad.NoGradientError, match="jumps"):
        ad.grad(lambda p: integrate.quad(lambda t: np.where(t < p, t, 0), 0, 3)[0])(1.0)


def test_a_minimum_and_its_value():
    def ridge(penalty, bounds=None):
        found = optimize.minimize(lambda w: (w - 3) ** 2 + penalty * w**2, 0.5, bounds=bounds)
        return np.stack([found.x[0], found.fun])

    def at_least(a):
        return {"type": "ineq", "fun": lambda w: w - a}

    assert_allclose(ad.jacobian(ridge)(2.0), [-1 / 3, 1], 1e-5)
    assert_allclose(ad.jacobian(ridge)(2.0, [(0, None)]), [-1 / 3, 1], 1e-4)
    with pytest.raises(ad.NoGradientError, match="on a bound"):
        ad.jacobian(ridge)(2.0, [(0, 0.9999)])
    with pytest.raises(ad.NoGradientError, match="constraints"):
        ad.grad(lambda a: optimize.minimize(np.square, 2, constraints=at_least(a)).fun)(1.0)
    lowest = ad.hessian(lambda a: optimize.minimize_scalar(lambda x: np.exp(x) - a * x).x)
    assert_allclose(lowest(2.0), -1 / 4, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "ramp",
    [
        lambda x: np.maximum(x, 0),
        lambda x: (x + abs(x)) / 2,
        lambda x: np.clip(x, 0, 99),
        lambda x: np.where(x > 0, x, 0),
        lambda x: np.interp(x, [0, 99], [0, 99]),
        lambda x: np.max(x * [0, 1], keepdims=True),
        lambda x: np.sort(x * [0, 1])[1:],
        lambda x: (x + np.linalg.norm(x)) / 2,
        lambda x: (x + np.linalg.norm(x * [0.6, 0.8])) / 2,
        lambda x: (x + np.sqrt(x**2)) / 2,
        lambda x: (x + np.sqrt(x * x + 0)) / 2,
        lambda x: (x + (x**2) ** 0.5) / 2,
        lambda x: (x + np.hypot(x, 0)) / 2,
        ad.nn.relu,
    ],
)
def test_a_kink_that_moves_has_a_first_derivative_and_refuses_a_second(ramp):
    def f(a):
        return solve_ivp(lambda t, y: a * (1 + 3 * ramp(y - 1)), (0, 1), [0.5]).y[0, -1]

    assert_allclose(ad.grad(f)(1.0), np.exp(1.5), 1e-3)
    with pytest.raises(ad.NoGradientError, match="a derivative that jumps"):
        ad.hessian(f)(1.0)


def test_a_length_that_turns_without_touching_zero_has_a_second_derivative():
    def f(a):
        return integrate.quad(lambda x: (x - a) / np.hypot(x - a, 1), 0, 1)[0]

    assert_allclose(ad.hessian(f)(0.25), 1.5625**-1.5 - 1.0625**-1.5, 1e-6)


def test_pieces_that_join_smoothly_have_a_second_derivative():
    def f(a):
        return integrate.quad(lambda x: np.maximum(x - a, 0) ** 2, 0, 1)[0]

    assert_allclose(ad.hessian(f)(0.25), 1.5, 1e-6)
