"""The graders of lesson 1: three ways to differentiate."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Feedback, Wrong, answered, combine, exercise, judge
from autodiff.course.marking import ENGINE, Function, close, compare, draw_cases, forbid

_ONE_SIDED = "That difference is one-sided. Use the values of `f` one step to each side."


@exercise
def central_difference(slope: Function) -> str:
    def solution(f: Function, x: float, h: float) -> Any:
        return (f(x + h) - f(x - h)) / (2 * h)

    cases = draw_cases(lambda rng: (rng.choice([np.exp, np.sin]), *rng.uniform([1, 0.1], [3, 0.4])))
    mistakes: dict[str, Function] = {
        "That is twice the slope. How far apart are `x - h` and `x + h`?": (
            lambda f, x, h: 2 * solution(f, x, h)
        ),
        "The sign is flipped. Subtract the left value from the right one.": (
            lambda f, x, h: -solution(f, x, h)
        ),
        "`/ 2 * h` divides by 2 and then multiplies by `h`. It needs parentheses.": (
            lambda f, x, h: solution(f, x, h) * h**2
        ),
        _ONE_SIDED: lambda f, x, h: (f(x + h) - f(x)) / h,
        f"{_ONE_SIDED} Yours looks only to the left.": lambda f, x, h: (f(x) - f(x - h)) / h,
    }
    hint = "Divide the rise between the two points by the distance between them."
    compare(slope, solution, cases, mistakes, hint=hint)
    return f"On `exp` at 1, even `h = 0.1` is off by only {solution(np.exp, 1, 0.1) - np.e:.4f}."


def _wavy(x: Any) -> Any:
    """sum(sin(x)) * exp(x[0])"""
    return np.sum(np.sin(x)) * np.exp(x[0])


@exercise
def numerical_gradient(estimate: Function) -> str:
    def solution(f: Function, x: Any, h: float) -> Any:
        return np.array([f(x + step) - f(x - step) for step in h * np.eye(len(x))]) / (2 * h)

    def leaving_x_alone(f: Function, x: Any, h: float) -> Any:
        before = x.copy()
        gradient = answered(estimate(f, x, h))
        if not close(x, before, rtol=1e-12, atol=1e-12):
            raise Wrong("Your function changed `x`. Perturb a copy, as `x + nudge` does.")
        return gradient

    # With a step this large, each kind of difference gives visibly different numbers.
    cases = draw_cases(
        lambda rng: (_wavy, rng.normal(size=rng.integers(2, 6)), rng.uniform(0.1, 0.3))
    )
    mistakes: dict[str, Function] = {
        "`x + h` moves every element at once. Move only element `i`.": (
            lambda f, x, h: np.full(len(x), (f(x + h) - f(x - h)) / (2 * h))
        ),
        "Each slope is twice too large. The two points are `2 * h` apart.": (
            lambda f, x, h: 2 * solution(f, x, h)
        ),
        _ONE_SIDED: lambda f, x, h: [(f(x + step) - f(x)) / h for step in h * np.eye(len(x))],
    }
    compare(leaving_x_alone, solution, cases, mistakes, hint="Use central differences of step `h`.")
    return "That takes two runs of `f` for each input. Now imagine a million inputs."


@exercise
def by_calculus(partials: Function) -> Feedback:
    def f(a: Any, b: Any, c: Any) -> Any:
        return -(a**3) + np.sin(3 * b) - 1 / c + b**2.5 - np.sqrt(a)

    gradient = ad.grad(f, (0, 1, 2))
    cases = draw_cases(lambda rng: tuple(rng.uniform(1.5, 5, size=3).tolist()))

    def check(position: int) -> None:
        def yours(a: float, b: float, c: float) -> Any:
            return partials(a, b, c)[position]

        def solution(a: float, b: float, c: float) -> Any:
            return gradient(a, b, c)[position]

        forbid(yours, cases[0], ENGINE, "Differentiate on paper, and type in the formulas.")
        name = f"The derivative with respect to `{'abc'[position]}`"
        mistakes: dict[str, Function] = {
            "Multiply the cosine by the derivative of the inner `3b`.": (
                lambda a, b, c: np.cos(3 * b) + 2.5 * b**1.5
            ),
            "Its sign is flipped.": lambda a, b, c: -solution(a, b, c),
        }
        try:
            compare(yours, solution, cases, mistakes)
        except Wrong as wrong:
            raise Wrong(f"{name} is wrong. {wrong}") from None
        if not all(close(yours(*case), solution(*case), 1e-13, 0) for case in cases):
            raise Wrong(f"{name} is only an approximation. Type in the exact formula.")

    at_point = ", ".join(f"{x:.5f}".rstrip("0") for x in gradient(2.0, 3.0, 4.0))
    results = {name: judge(check, position) for position, name in enumerate("abc")}
    return combine(results, f"At (2, 3, 4), for example, the gradient is ({at_point}).")
