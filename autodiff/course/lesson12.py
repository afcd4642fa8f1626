"""The graders of lesson 12: derivatives of derivatives."""

from functools import partial
from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Case, Function, Wrong, exercise
from autodiff.course.marking import Mistakes, compare, compare_grads, draw_cases, formula
from autodiff.course.shortcuts import forbid

_coupled = formula("p", "sum(sin(p[:-1] * p[1:])) + sum(exp(p))")


@exercise
def reverse_hvp(answer: Function) -> str:
    cases = draw_cases(lambda rng: (_coupled, *rng.normal(size=(2, rng.integers(3, 6)))), 3)
    forbid(answer, cases[0], [ad.jvp, ad.hessian, ad.jacobian], "Use `ad.grad` twice.")
    mistakes: Mistakes = {
        "All zeros: to the outer `ad.grad`, your inner gradient is a constant. "
        "Take it at the inner function's own argument.": lambda f, p, v: 0 * p,
        "`v` must go inside: take its dot product with the gradient, then differentiate.": (
            lambda f, p, v: ad.hessian(f)(p).sum(axis=0) * v
        ),
    }

    def solution(f: Function, p: Any, v: Any) -> Any:
        return ad.hessian(f)(p) @ v

    method = "you need the gradient of `ad.grad(f)(p) @ v` with respect to `p`."
    compare(answer, solution, cases, mistakes, method=method, rtol=1e-12, atol=1e-13)

    # Building the Hessian row by row would call `f` once for each element of `p`.
    calls = []

    def counted(p: Any) -> Any:
        calls.append(p)
        return _coupled(p)

    answer(counted, np.ones(20), np.ones(20))
    if len(calls) >= 20:
        raise Wrong(f"For 20 inputs you evaluate `f` {len(calls)} times. Once is enough.")
    return "This gives `v @ H`, which is `H @ v` because a Hessian is symmetric."


def _random_minimum(rng: np.random.Generator) -> Case:
    """A function and its minimum, where no axis is an eigenvector of the Hessian."""
    size = rng.integers(3, 7)
    rotation, _ = np.linalg.qr(rng.normal(size=(size, size)))
    eigenvalues = np.append(rng.uniform(1, 3, size - 1), rng.uniform(4, 12))
    root, minimum = np.sqrt(eigenvalues)[:, None] * rotation, rng.normal(size=size)
    return formula("p", "sum(cosh(A @ (p - minimum)))", A=root, minimum=minimum), minimum


@exercise
def safe_rate(answer: Function) -> str:
    def largest(f: Function, p: Any) -> Any:
        return np.linalg.eigvalsh(ad.hessian(f)(p))[-1]

    cases = draw_cases(_random_minimum, 2)
    mistakes: Mistakes = {
        "That is the eigenvalue itself. The rate is 2 divided by it.": largest,
        "That rate is safe, but so is any rate up to twice as large.": (
            lambda f, p: 1 / largest(f, p)
        ),
        "That is 2 divided by 1, the length of a vector that was just scaled. "
        "Measure the length of the product before you scale it.": lambda f, p: 2.0,
    }
    method = "each iteration multiplies by the Hessian and scales the vector back to length 1."
    compare(answer, lambda f, p: 2 / largest(f, p), cases, mistakes, method=method, rtol=1e-4)
    matrices = [ad.hessian, ad.jacobian]
    forbid(answer, cases[0], matrices, "Use only Hessian-vector products, which work at any size.")
    return "A hundred products, and no matrix: the same code works for a million weights."


def _descend(rate: Any, f: Function, p: Any, steps: int = 5) -> Any:
    for _ in range(steps):
        p = p - rate * ad.grad(f)(p)
    return f(p)


@exercise
def after_training(answer: Function) -> str:
    cases = draw_cases(lambda rng: (rng.uniform(0.05, 0.2), _coupled, rng.normal(size=3)), 3)
    uphill = "Your steps go uphill. Subtract the gradient."
    mistakes: Mistakes = {uphill: lambda rate, f, p: _descend(-rate, f, p)}
    for steps in range(7):
        advice = f"That is the loss after {steps} step{'s' * (steps != 1)}, and not after five."
        mistakes[advice] = partial(_descend, steps=steps)
    compare(answer, _descend, cases, mistakes)
    compare_grads(answer, _descend, cases, 0)
    slope = ad.grad(_descend)(0.1, _coupled, np.array([0.5, -1.0, 2.0]))
    advice = "raise" if slope < 0 else "lower"
    return f"On one problem the derivative at a rate of 0.1 is {slope:.2f}, so {advice} the rate."
