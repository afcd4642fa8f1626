"""The graders of lesson 8: Jacobians, and what each mode costs."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Feedback, Function, Wrong, answered, combine, exercise, judge
from autodiff.course.marking import Mistakes, compare, draw_cases, formula, mixed_up_arguments
from autodiff.course.shortcuts import ENGINE, forbid, peak_bytes, tools_used

_INPUTS_AND_OUTPUTS = {
    "training": (10_000_000, 1),
    "wing": (3, 50_000),
    "saliency": (784, 10),
    "fitting": (4, 500),
}


@exercise
def choose_a_mode(modes: dict[str, Any]) -> Feedback:
    def check(name: str) -> None:
        n, m = _INPUTS_AND_OUTPUTS[name]
        mode = str(answered(modes.get(name, ...))).strip().lower()
        if mode not in ("forward", "reverse"):
            raise Wrong(f'For `{name}`, answer `"forward"` or `"reverse"`.')
        if mode != ("forward" if n < m else "reverse"):
            raise Wrong(
                f"`{name}` has {n:,} inputs and {m:,} output{'s' * (m > 1)}, "
                f"so {mode} mode would take {max(n, m):,} passes."
            )

    praise = "Forward mode takes a pass for each input, and reverse mode one for each output."
    return combine({name: judge(check, name) for name in _INPUTS_AND_OUTPUTS}, praise)


@exercise
def jacobian(answer: Function) -> str:
    def solution(f: Function, x: Any) -> Any:
        return ad.jacobian(f)(x)

    rng = np.random.default_rng(0)
    advice = "A pullback returns a tuple of gradients, one for each argument. Take the first."
    mistakes: Mistakes = {
        "That is the transpose. A JVP is a column of the Jacobian, and a VJP is a row.": (
            lambda f, x: solution(f, x).T
        ),
        f"The numbers are right, but there is an extra axis. {advice}": (
            lambda f, x: solution(f, x)[:, None]
        ),
    }
    method = "`ad.jvp` returns `(value, tangent)`, and a pullback returns a tuple of gradients."
    for n, m in [(2, 7), (7, 2), (3, 4), (4, 3), (3, 3), (1, 3), (3, 1)]:
        case = formula("x", "tanh(W @ x)", W=rng.normal(size=(m, n))), rng.normal(size=n) / 2
        forbid(answer, case, [ad.jacobian], "Build it from `ad.jvp` and `ad.vjp`.")
        compare(answer, solution, [case], mistakes, method=method)
        used = tools_used(answer, case, ENGINE)
        mode, tool = ("forward", ad.jvp) if n < m else ("reverse", ad.vjp)
        if not used:
            raise Wrong("The numbers are right, but use `ad.jvp` and `ad.vjp` to find them.")
        if n != m and (tool not in used or (n > m and ad.jvp in used)):
            raise Wrong(
                f"With {n} inputs and {m} outputs, {mode} mode needs only {min(n, m)} passes. "
                f"Use `ad.{tool.__name__}` there."
            )
    return "A tall Jacobian is cheapest by columns, and a wide one by rows."


@exercise
def no_matrix(outer_vjp: Function) -> str:
    cases = draw_cases(lambda rng: tuple(rng.normal(size=(2, rng.integers(2, 7)))))
    advice = "That uses only the diagonal of the Jacobian. Every output depends on every input."
    method = "write element `j` of `u @ np.outer(v, v)` as a sum, and factor `v[j]` out."
    solution = formula("v, u", "u @ outer(v, v)")
    mistakes: Mistakes = {advice: lambda v, u: u * v * v, **mixed_up_arguments(solution, 2)}
    compare(outer_vjp, solution, cases, mistakes, method=method)
    n = 500
    v, u = np.random.default_rng(0).normal(size=(2, n))
    if (peak := peak_bytes(outer_vjp, v, u)) > 3 * n * n:
        raise Wrong(
            f"The value is right, but for n = {n} it takes {peak / 1e6:.1f} MB, so it builds the "
            "matrix. Which product could you do first, to get a single number?"
        )
    return "No matrix is needed. Every derivative rule is a shortcut of this kind."
