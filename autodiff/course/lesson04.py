"""The graders of lesson 4: forward mode."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Feedback, Function, Wrong, answered, combine, exercise, judge
from autodiff.course.marking import Mistakes, compare, draw_cases, formula
from autodiff.course.patterns import close, shape_of
from autodiff.course.shortcuts import REVERSE_MODE, forbid, tools_used

# For each value: its tangent for the seed on x1, and its rule for the seed on x2.
_TANGENTS: dict[str, tuple[float, Function, str]] = {
    "v1": (0.5, lambda t: 0, "`v1 = log(x1)`, and the tangent of `x1` is 0."),
    "v2": (5, lambda t: 2, "in `x1 * x2`, multiply each factor's tangent by the other's value."),
    "v3": (0, lambda t: np.cos(5), "for `v3 = sin(x2)`, take the cosine of `x2`, in radians."),
    "v4": (5.5, lambda t: t["v1"] + t["v2"], "`v4 = v1 + v2`, so their tangents are added."),
    "y": (5.5, lambda t: t["v4"] - t["v3"], "`y = v4 - v3`, so the tangent of `v3` is subtracted."),
}


@exercise
def other_seed(tangents: dict[str, Any]) -> Feedback:
    right: dict[str, Any] = {}
    yours: dict[str, Any] = {}  # A mistake costs once, so later tangents may follow from it.

    def check(name: str) -> None:
        for_x1, rule, method = _TANGENTS[name]
        right[name] = yours[name] = rule(right)
        if close(given := answered(tangents.get(name, ...)), right[name], atol=1e-3):
            return
        if shape_of(given) == ():
            yours[name] = given
        if not (close(given, rule(yours), atol=1e-3) and given):
            is_mixed_up = close(given, for_x1, atol=1e-3)
            fault = "is the one for the seed on `x1`" if is_mixed_up else "is wrong"
            raise Wrong(f"The tangent of `{name}` {fault}. As a reminder: {method}")

    praise = "Two inputs, two passes: you now have the whole gradient, (5.5, 1.716)."
    return combine({name: judge(check, name) for name in _TANGENTS}, praise)


@exercise
def dual_rules(Dual: Function, exp: Function, divide: Function) -> Feedback:
    def check(op: Function, kernel: np.ufunc, name: str, mistakes: Mistakes) -> None:
        def on_duals(values: Any, tangents: Any) -> Any:
            return answered(op(*map(Dual, values.tolist(), tangents.tolist())))

        def solution(values: Any, tangents: Any) -> Any:
            return ad.jvp(kernel, tuple(values), tuple(tangents))[1]

        cases = draw_cases(lambda rng: tuple(rng.normal(size=(2, kernel.nin))))
        if not all(close(on_duals(*case).value, kernel(*case[0])) for case in cases):
            raise Wrong(f"Leave the value of `{name}` as it was given.")
        opening = f"Look again at the tangent of `{name}`."
        compare(lambda *case: on_duals(*case).tangent, solution, cases, mistakes, opening=opening)

    in_exp: Mistakes = {
        "That is the local derivative. Now multiply it by `a.tangent`.": lambda x, t: np.exp(x[0])
    }
    in_divide: Mistakes = {
        "It treats `b` as a constant. Add a term for `b.tangent`.": lambda x, t: t[0] / x[1],
        "The term for `b` has the wrong sign: the derivative of `1 / b` is `-1 / b**2`.": (
            lambda x, t: (t[0] * x[1] + x[0] * t[1]) / x[1] ** 2
        ),
        "The quotient rule divides by the square of `b.value`.": (
            lambda x, t: (t[0] * x[1] - x[0] * t[1]) / x[1]
        ),
    }
    results = {"exp": judge(check, exp, np.exp, "exp", in_exp)}
    results["divide"] = judge(check, divide, np.divide, "divide", in_divide)
    return combine(results, "Each rule sums, over the inputs, a local derivative times a tangent.")


@exercise
def forward_gradient(gradient: Function) -> str:
    cubic = formula("x", "sum(x**2) * x[0]")
    cases = draw_cases(lambda rng: (cubic, rng.normal(size=rng.integers(2, 7))))
    shortcuts = (*REVERSE_MODE, ad.jacobian)
    forbid(gradient, cases[0], shortcuts, "Build the gradient from calls of `ad.jvp`.")
    summed = "A seed of all ones gives the sum of the partial derivatives."
    mistakes: Mistakes = {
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
