"""The graders of lesson 9: write your own rule."""

from functools import partial
from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Case, Feedback, Function, answered, exercise
from autodiff.course.marking import (
    Mistakes,
    compare,
    compare_parts,
    draw_cases,
    formula,
    mixed_up_arguments,
)
from autodiff.course.shortcuts import forbid


def _rule_cases(op: Function) -> list[Case]:
    """Random arguments for a rule of `op`: the upstream gradient, the output and the input."""

    def draw(rng: np.random.Generator) -> Case:
        g, x = 2 * rng.normal(size=(2, rng.integers(3, 7)))
        return g, op(x), x

    return draw_cases(draw)


@exercise
def softsign(rule: Function) -> str:
    cases = _rule_cases(lambda x: x / (1 + np.abs(x)))
    solution = formula("g, y, x", "g / (1 + abs(x)) ** 2")
    mistakes: Mistakes = {
        "That is the rule for tanh, `g * (1 - y**2)`. Softsign only looks like tanh: "
        "differentiate `x / (1 + |x|)` with the quotient rule.": lambda g, y, x: g * (1 - y**2),
        "It is right for positive `x` and wrong for negative. Mind the absolute value.": (
            lambda g, y, x: g / (1 + x) ** 2
        ),
        "You treat the denominator as a constant, but it depends on `x` too.": (
            lambda g, y, x: g / (1 + np.abs(x))
        ),
        **mixed_up_arguments(solution, 3),
    }
    forbid(rule, cases[0])
    method = "use the quotient rule, in which the derivative of `|x|` is `np.sign(x)`."
    cases.append((np.ones(1), np.zeros(1), np.zeros(1)))
    compare(rule, solution, cases, mistakes, method=method)
    return "Pass it to `ad.define_op`, and softsign is an op like any other."


@exercise
def softmax(rule: Function) -> str:
    cases = _rule_cases(ad.nn.softmax)
    advice = (
        "That is only the diagonal of the Jacobian. Raising one `x` lowers every other `y`, "
        "so each input gets a term from every element of `g`."
    )
    forbid(rule, cases[0])
    solution = formula("g, y, x", "y * (g - g @ y)")
    mistakes: Mistakes = {advice: lambda g, y, x: g * y * (1 - y)}
    mistakes |= mixed_up_arguments(solution, 3)
    method = "the Jacobian is `np.diag(y) - np.outer(y, y)`."
    compare(rule, solution, cases, mistakes, method=method)
    return "Its shortest form, `y * (g - np.sum(g * y))`, costs O(n), and the matrix O(n**2)."


def _angle(M: float, e: float) -> Any:
    E = M
    for _ in range(60):
        E = M + e * np.sin(E)
    return E


@exercise
def kepler(solve: Function) -> Feedback:
    cases = draw_cases(lambda rng: tuple(rng.uniform([0.5, 0.1, -3], [3, 0.7, 3]).tolist()))

    def gradients(M: float, e: float, g: float) -> Any:
        return answered(solve(M, e))[1](g)

    def solution(M: float, e: float, g: float, power: int = -1) -> Any:
        E = _angle(M, e)
        return g * np.array([1, np.sin(E)]) * (1 - e * np.cos(E)) ** power

    mistakes: Mistakes = {
        "That differentiates the last iteration alone. `E` is on both sides of `E = M + e sin E`, "
        "so collect the two terms in `dE` and divide.": partial(solution, power=0),
        "You multiply by `1 - e cos E`, which is `dM/dE`. You need `dE/dM`, so divide by it.": (
            partial(solution, power=1)
        ),
    }
    forbid(gradients, cases[0])
    opening = "Leave the forward pass as it was given."
    compare(lambda M, e, g: solve(M, e)[0], lambda M, e, g: _angle(M, e), cases, opening=opening)
    parts = {name: f"the gradient of `{name}`" for name in "Me"}
    praise = "Sixty iterations forward, and one division back."
    method = "differentiate both sides of `E - e sin E = M`, and solve for `dE`."
    return compare_parts(gradients, solution, cases, parts, praise, mistakes, method=method)


@exercise
def valve(answer: Function) -> str:
    def gradient(x: Any, g: Any) -> Any:
        given = answer(x)[1](g)
        return given[0] if isinstance(given, tuple) and len(given) == 1 else given

    cases = draw_cases(lambda rng: tuple(2 * rng.normal(size=(2, 5))))
    opening = "The value must pass unchanged. Only the gradient is clipped."
    compare(lambda x, g: answered(answer(x))[0], lambda x, g: x, cases, opening=opening)
    advice = "Gradients under -1 get through. Clip from below as well."
    mistakes: Mistakes = {advice: lambda x, g: np.minimum(g, 1)}
    compare(gradient, lambda x, g: np.clip(g, -1, 1), cases, mistakes)
    return "Put `@ad.custom_gradient` above it, and it is ready to use."
