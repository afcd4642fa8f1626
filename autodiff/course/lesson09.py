"""The graders of lesson 9: write your own rule."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Feedback, Wrong, answered, combine, exercise, judge
from autodiff.course.marking import ENGINE, Case, Function, compare, draw_cases, forbid

_BY_HAND = "Derive the rule by hand."


def _rule_cases(op: Function) -> list[Case]:
    """Random arguments for a rule of `op`: the upstream gradient, the output and the input."""

    def draw(rng: np.random.Generator) -> Case:
        g, x = 2 * rng.normal(size=(2, rng.integers(3, 7)))
        return g, op(x), x

    return draw_cases(draw)


@exercise
def softsign(rule: Function) -> str:
    cases = _rule_cases(lambda x: x / (1 + np.abs(x)))
    mistakes: dict[str, Function] = {
        "That is the local derivative, but your rule does not use `g`. Multiply by it.": (
            lambda g, y, x: 1 / (1 + np.abs(x)) ** 2
        ),
        "It is right for positive `x` and wrong for negative. Mind the absolute value.": (
            lambda g, y, x: g / (1 + x) ** 2
        ),
    }
    forbid(rule, cases[0], ENGINE, _BY_HAND)
    zero = np.ones(1), np.zeros(1), np.zeros(1)
    compare(rule, lambda g, y, x: g / (1 + np.abs(x)) ** 2, [*cases, zero], mistakes)
    return "Pass it to `ad.define_op`, and softsign is an op like any other."


@exercise
def softmax(rule: Function) -> str:
    cases = _rule_cases(ad.nn.softmax)
    advice = (
        "That is only the diagonal of the Jacobian. Raising one `x` lowers every other `y`, "
        "so each input gets a term from every element of `g`."
    )
    forbid(rule, cases[0], ENGINE, _BY_HAND)
    compare(
        rule,
        lambda g, y, x: y * (g - np.sum(g * y)),
        cases,
        {advice: lambda g, y, x: g * y * (1 - y)},
    )
    return "Its shortest form, `y * (g - np.sum(g * y))`, takes n steps, and the matrix n * n."


def _angle(M: float, e: float) -> Any:
    E = M
    for _ in range(60):
        E = M + e * np.sin(E)
    return E


@exercise
def kepler(solve: Function) -> Feedback:
    cases = draw_cases(lambda rng: tuple(rng.uniform([0.5, 0.1, -3], [3, 0.7, 3]).tolist()))

    def gradients(M: float, e: float, g: float) -> Any:
        given = answered(solve(M, e))[1](g)
        if not isinstance(given, tuple | list) or len(given) != 2:
            answered(given)
            raise Wrong("`backward` must return two gradients: that of `M`, then that of `e`.")
        return given

    def check(position: int) -> None:
        def explicit(M: float, e: float, g: float) -> Any:
            return g * (1, np.sin(_angle(M, e)))[position]

        def solution(M: float, e: float, g: float) -> Any:
            return explicit(M, e, g) / (1 - e * np.cos(_angle(M, e)))

        name = f"the gradient of `{'Me'[position]}`"
        mistakes: dict[str, Function] = {
            "That differentiates the last iteration alone. `E` is on both sides of "
            "`E = M + e sin E`, so collect the two terms in `dE` and divide.": explicit,
            f"The sign of {name} is flipped.": lambda M, e, g: -solution(M, e, g),
            f"Multiply {name} by the upstream gradient `g`.": lambda M, e, g: solution(M, e, 1),
        }
        hint = f"That is {name}."
        compare(lambda *case: gradients(*case)[position], solution, cases, mistakes, hint=hint)

    forbid(gradients, cases[0], ENGINE, "Differentiate the equation by hand.")
    hint = "That is `E`. Leave the forward pass as it was given."
    compare(lambda M, e, g: solve(M, e)[0], lambda M, e, g: _angle(M, e), cases, hint=hint)
    praise = "Sixty iterations forward, and one division back."
    return combine({"M": judge(check, 0), "e": judge(check, 1)}, praise)


@exercise
def valve(answer: Function) -> str:
    def gradient(x: Any, g: Any) -> Any:
        given = answer(x)[1](g)
        return given[0] if isinstance(given, tuple) and len(given) == 1 else given

    cases = draw_cases(lambda rng: tuple(2 * rng.normal(size=(2, 5))))
    compare(
        lambda x, g: answered(answer(x))[0],
        lambda x, g: x,
        cases,
        hint="The value must pass unchanged. Only the gradient is clipped.",
    )
    compare(
        gradient,
        lambda x, g: np.clip(g, -1, 1),
        cases,
        {"Gradients under -1 get through. Clip from below as well.": lambda x, g: np.minimum(g, 1)},
    )
    return "Put `@ad.custom_gradient` above it, and it is ready to use."
