"""Graders for lesson 1: three ways to differentiate."""

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, require, returned


@exercise
def central_difference(slope):
    x, h = 1.0, 0.1
    given = returned(slope(np.exp, x, h))
    below, here, above = np.exp([x - h, x, x + h])
    right = (above - below) / (2 * h)
    if close(given, right):
        return f"On `exp` at 1, even `h = 0.1` is off by only {right - here:.4f}."
    if close(given, 2 * right):
        raise Wrong("That is twice the slope. How far apart are `x - h` and `x + h`?")
    if close(given, -right):
        raise Wrong("The sign is flipped. Subtract the left value from the right one.")
    if close(given, right * h**2):
        raise Wrong("`/ 2 * h` divides by 2 and then multiplies by `h`. It needs brackets.")
    if close(given, (above - here) / h) or close(given, (here - below) / h):
        raise Wrong("That difference is one-sided. Use both `f(x + h)` and `f(x - h)`.")
    raise Wrong(
        f"For `exp` at 1 with `h = 0.1` you give {given}, and it should be {right:.4f}. "
        "Divide the rise between the two points by the distance between them."
    )


@exercise
def numerical_gradient(estimate):
    runs = []

    def f(x):
        runs.append(x)
        return x[0] * x[1] ** 2 + np.sin(x[2])

    x = np.array([2.0, 3.0, 1.0])
    given = returned(estimate(f, x))
    right = np.array([9, 12, np.cos(1)])
    if not close(x, [2, 3, 1], rtol=1e-9):
        raise Wrong("Your function changed `x`. Nudge a copy, as `x + nudge` does.")
    if close(given, right, rtol=1e-4):
        return f"That took {len(runs)} runs of `f` for 3 inputs. Now imagine a million."
    if close(given, np.full(3, right.sum()), rtol=1e-4):
        raise Wrong("`x + h` moves every element at once. Move only element `i`.")
    if close(given, 2 * right, rtol=1e-4):
        raise Wrong("Each slope is twice too large. The two points are `2 * h` apart.")
    raise Wrong(
        f"For `x[0] * x[1]**2 + sin(x[2])` at (2, 3, 1) you give {np.round(given, 4)}, "
        f"and the gradient is {right.round(4)}."
    )


@exercise
def by_calculus(partials):
    def f(a, b, c):
        return -(a**3) + np.sin(3 * b) - 1 / c + b**2.5 - np.sqrt(a)

    by_a, by_b, by_c = returned(partials(2.0, 3.0, 4.0))
    if close(by_b, np.cos(9) + 2.5 * 3**1.5):
        raise Wrong("In `by_b`, multiply the cosine by the slope of the inner `3b`.")
    require(ad.check_grad(f, 2.0, 3.0, 4.0, gradient=partials))
    return f"The gradient is ({by_a:.5f}, {by_b:.5f}, {by_c:.4f}), and finite differences agree."
