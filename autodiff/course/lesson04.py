"""The graders of lesson 4: forward mode."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Feedback, Wrong, answered, combine, exercise, judge
from autodiff.course.marking import (
    REVERSE_MODE,
    Function,
    close,
    compare,
    draw_cases,
    forbid,
    tools_used,
)

# For each value: its tangent for the seed on x1, its tangent for the seed on x2, and a hint.
_TANGENTS = {
    "v1": (0.5, 0, "`v1 = log(x1)`, and the tangent of `x1` is 0."),
    "v2": (5, 2, "`v2 = x1 * x2`: each factor's tangent is multiplied by the other's value."),
    "v3": (0, np.cos(5), "`v3 = sin(x2)`: take the cosine of `x2`, in radians."),
    "v4": (5.5, 2, "`v4 = v1 + v2`, so their tangents are added."),
    "y": (5.5, 2 - np.cos(5), "`y = v4 - v3`, so the tangent of `v3` is subtracted."),
}


@exercise
def other_seed(tangents: dict[str, Any]) -> Feedback:
    def check(name: str) -> None:
        for_x1, for_x2, hint = _TANGENTS[name]
        given = answered(tangents.get(name, ...))
        if not close(given, for_x2, atol=1e-3):
            is_mixed_up = close(given, for_x1, atol=1e-3)
            fault = "is the one for the seed on `x1`" if is_mixed_up else "is wrong"
            raise Wrong(f"The tangent of `{name}` {fault}. {hint}")

    praise = "Two inputs, two passes: you now have the whole gradient, (5.5, 1.716)."
    return combine({name: judge(check, name) for name in _TANGENTS}, praise)


@exercise
def dual_rules(Dual: Function, exp: Function, divide: Function) -> Feedback:
    def on_pairs(op: Function) -> Function:
        def value_and_tangent(*pairs: Any) -> Any:
            result = answered(op(*(Dual(*pair.tolist()) for pair in pairs)))
            return result.value, result.tangent

        return value_and_tangent

    def check_exp() -> None:
        compare(
            on_pairs(exp),
            lambda a: (np.exp(a[0]), np.exp(a[0]) * a[1]),
            draw_cases(lambda rng: (rng.normal(size=2),)),
            {
                "In `exp` you have the local derivative. Now multiply it by `a.tangent`.": (
                    lambda a: (np.exp(a[0]), np.exp(a[0]))
                )
            },
            hint="These are the `[value, tangent]` of the input and the result of `exp`.",
        )

    def quotient(a: Any, b: Any, sign_of_a: int = 1, sign_of_b: int = -1) -> Any:
        return a[0] / b[0], sign_of_a * a[1] / b[0] + sign_of_b * a[0] * b[1] / b[0] ** 2

    def check_divide() -> None:
        mistakes: dict[str, Function] = {
            "`divide` treats `b` as a constant. Add a term for `b.tangent`.": (
                lambda a, b: quotient(a, b, 1, 0)
            ),
            "In `divide`, the term for `b` has the wrong sign: the quotient falls as `b` rises.": (
                lambda a, b: quotient(a, b, 1, 1)
            ),
            "In `divide`, the sign of the whole tangent is flipped.": (
                lambda a, b: quotient(a, b, -1, 1)
            ),
        }
        cases = draw_cases(lambda rng: tuple(rng.normal(size=(2, 2))))
        hint = "These are the `[value, tangent]` of the inputs and the result of `divide`."
        compare(on_pairs(divide), quotient, cases, mistakes, hint=hint)

    praise = "Each rule is a sum over the inputs of a local derivative times a tangent."
    return combine({"exp": judge(check_exp), "divide": judge(check_divide)}, praise)


def _cubic(x: Any) -> Any:
    """sum(x**2) * x[0]"""
    return np.sum(x**2) * x[0]


@exercise
def forward_gradient(gradient: Function) -> str:
    cases = draw_cases(lambda rng: (_cubic, rng.normal(size=rng.integers(2, 7))))
    shortcuts = (*REVERSE_MODE, ad.jacobian)
    forbid(gradient, cases[0], shortcuts, "Build the gradient from calls of `ad.jvp`.")
    summed = "A seed of all ones gives the sum of the partial derivatives."
    mistakes: dict[str, Function] = {
        f"{summed} Use one pass for each input.": lambda f, x: ad.grad(f)(x).sum(),
        f"{summed} Give each seed a single 1.": lambda f, x: np.full(len(x), ad.grad(f)(x).sum()),
        "That is the value of `f`. `ad.jvp` returns `(value, tangent)`: keep the second.": (
            lambda f, x: np.full(len(x), f(x))
        ),
    }
    compare(gradient, lambda f, x: ad.grad(f)(x), cases, mistakes)
    if not tools_used(gradient, cases[0], [ad.jvp]):
        raise Wrong("The numbers are right, but this exercise asks for forward mode. Use `ad.jvp`.")
    return "That takes one pass for each input."
