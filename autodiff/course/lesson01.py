"""The graders of lesson 1: three ways to differentiate."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Feedback, Function, Wrong, answered, exercise
from autodiff.course.marking import (
    Mistakes,
    compare,
    compare_parts,
    draw_cases,
    formula,
)
from autodiff.course.patterns import close
from autodiff.course.shortcuts import forbid


def _central(f: Function, x: Any, h: float, step: Any = 1) -> Any:
    return (f(x + h * step) - f(x - h * step)) / (2 * h)


_MISTAKES: Mistakes = {
    "That is twice the slope. The two points are `2 * h` apart.": (
        lambda f, x, h, step=1: 2 * _central(f, x, h, step)
    ),
    "`/ 2 * h` divides by 2 and then multiplies by `h`. It needs parentheses.": (
        lambda f, x, h, step=1: h**2 * _central(f, x, h, step)
    ),
    "That difference is one-sided: it looks only to the right. Take a step to each side.": (
        lambda f, x, h, step=1: (f(x + h * step) - f(x)) / h
    ),
    "That difference is one-sided: it looks only to the left. Take a step to each side.": (
        lambda f, x, h, step=1: (f(x) - f(x - h * step)) / h
    ),
}
_METHOD = "divide the rise between the two points by the distance between them."


@exercise
def central_difference(slope: Function) -> str:
    cases = draw_cases(lambda rng: (rng.choice([np.exp, np.sin]), *rng.uniform([1, 0.1], [3, 0.4])))
    compare(slope, lambda f, x, h: _central(f, x, h), cases, _MISTAKES, method=_METHOD)
    return f"On `exp` at 1, even `h = 0.1` is off by only {_central(np.exp, 1, 0.1) - np.e:.4f}."


@exercise
def numerical_gradient(estimate: Function) -> str:
    def per_element(slope: Function) -> Function:
        return lambda f, x, h: np.array([slope(f, x, h, step) for step in np.eye(len(x))])

    def leaving_x_alone(f: Function, x: Any, h: float) -> Any:
        before = x.copy()
        gradient = answered(estimate(f, x, h))
        if not close(x, before, rtol=1e-12, atol=1e-12):
            raise Wrong("Your function changed `x`. Perturb a copy, as `x + delta` does.")
        return gradient

    # With a step this large, each kind of difference gives visibly different numbers.
    f = formula("x", "sum(sin(x)) * exp(x[0])")
    cases = draw_cases(lambda rng: (f, rng.normal(size=rng.integers(2, 6)), rng.uniform(0.1, 0.3)))
    mistakes = {advice: per_element(slope) for advice, slope in _MISTAKES.items()}
    advice = "`x + h` moves every element at once. Move only element `i`."
    mistakes[advice] = lambda f, x, h: np.full(len(x), _central(f, x, h))
    compare(leaving_x_alone, per_element(_central), cases, mistakes, method=_METHOD)
    return "That takes two runs of `f` for each input. Now imagine a million inputs."


@exercise
def by_calculus(partials: Function) -> Feedback:
    def f(a: Any, b: Any, c: Any) -> Any:
        return -(a**3) + np.sin(3 * b) - 1 / c + b**2.5 - np.sqrt(a)

    gradient = ad.grad(f, (0, 1, 2))
    cases = draw_cases(lambda rng: tuple(rng.uniform(1.5, 5, size=3).tolist()))

    advice = "Multiply the cosine by the derivative of the inner `3b`."
    mistakes: Mistakes = {advice: lambda a, b, c: np.full(3, np.cos(3 * b) + 2.5 * b**1.5)}
    forbid(partials, cases[0])
    parts = {name: f"the derivative with respect to `{name}`" for name in "abc"}
    at_point = ", ".join(f"{x:.5f}".rstrip("0") for x in gradient(2.0, 3.0, 4.0))
    praise = f"At (2, 3, 4), for example, the gradient is ({at_point})."
    return compare_parts(partials, gradient, cases, parts, praise, mistakes, rtol=1e-13, atol=1e-13)
