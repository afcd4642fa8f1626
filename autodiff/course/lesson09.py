"""The graders of lesson 9."""

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, require, returned


def _softsign(x):
    return x / (1 + np.abs(x))


@exercise
def softsign(rule):
    x, g = np.array([-2.0, -0.5, 0.3, 4.0]), np.array([0.7, -1.2, 2.0, 0.4])
    given = np.asarray(returned(rule(g, _softsign(x), x)))
    slope = 1 / (1 + np.abs(x)) ** 2
    if close(given, slope):
        raise Wrong("That is the local derivative, but your rule does not use `g`. Multiply by it.")
    if given.shape == x.shape and np.array_equal(np.isclose(given, g * slope), x > 0):
        raise Wrong("Right for positive `x`, wrong for negative. Mind the absolute value.")
    op = ad.define_op("YourSoftsign", _softsign, rule, family="elementwise")
    require(ad.check_grad(op, x, order=2))
    return "Your rule passes in both modes, and so does its own derivative."


@exercise
def softmax(rule):
    x, g = np.array([0.5, -1.0, 2.0, 0.0]), np.array([0.7, -1.2, 2.0, 0.4])
    y = ad.nn.softmax(x)
    if close(returned(rule(g, y, x)), g * y * (1 - y)):
        raise Wrong(
            "That is only the Jacobian's diagonal. Raising one `x` lowers every other `y`, "
            "so each input gets a term from every element of `g`."
        )
    op = ad.define_op("YourSoftmax", lambda x: ad.nn.softmax(x), rule)
    require(ad.check_grad(op, x, order=2))
    return "Its shortest form, `y * (g - np.sum(g * y))`, takes n steps where the matrix takes n²."


@exercise
def kepler(solve):
    E, backward = solve(1.0, 0.4)
    if close(returned(backward(1.0)), [1.0, np.sin(E)]):
        raise Wrong(
            "That differentiates the last round alone. `E` is on both sides of "
            "`E = M + e sin E`, so collect the two terms in `dE` and divide."
        )
    for M, e in [(1.0, 0.4), (2.5, 0.2)]:
        require(ad.check_grad(solve, M, e, backward=lambda g, backward: backward(g)))
    return "Sixty rounds forward, and one division back."


@exercise
def valve(answer):
    x, g = np.array([-3.0, 0.5, 2.0]), np.array([5.0, -0.25, -4.0])
    value, backward = returned(answer(x))
    returned(backward(g))
    if not close(value, x):
        raise Wrong("The value must pass unchanged. Only the gradient is limited.")
    _, pullback = ad.vjp(ad.custom_gradient(answer), x)
    (given,) = pullback(g)
    if close(given, np.minimum(g, 1)):
        raise Wrong("A gradient of -4 got through. Limit it from below as well.")
    if not close(given, np.clip(g, -1, 1)):
        raise Wrong(f"A gradient of `{g}` should become `{np.clip(g, -1, 1)}`, not `{given}`.")
    return "Put `@ad.custom_gradient` above it, and it is ready to use."
