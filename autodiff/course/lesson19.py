"""The graders of lesson 19: differentiating through a solver."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.assignments import grade_gradients
from autodiff.course.feedback import Feedback, answered, combine, exercise, judge
from autodiff.course.marking import Case, Function, compare, draw_cases


def _cost(x: Any, a: Any) -> Any:
    """exp(x) - a**2 * x"""
    return np.exp(x) - a**2 * x


@exercise
def minimum(answer: Function) -> str:
    def other_cost(x: Any, a: Any) -> Any:
        """a * x**2 + 1 / x"""
        return a * x**2 + 1 / x

    def solution(cost: Function, x: float, a: float) -> Any:
        return 2 / a if cost is _cost else -x / (3 * a)

    cases: list[Case] = []
    for a in np.random.default_rng(0).uniform(1.2, 3, size=2).tolist():
        cases += [(_cost, 2 * np.log(a), a), (other_cost, (2 * a) ** (-1 / 3), a)]
    mistakes: dict[str, Function] = {
        "The sign is flipped.": lambda cost, x, a: -solution(cost, x, a),
        "The fraction is upside down.": lambda cost, x, a: 1 / solution(cost, x, a),
    }
    hint = "At a minimum, what is 0 is not the cost but its derivative with respect to `x`."
    compare(answer, solution, cases, mistakes, hint=hint)
    return "The same idea differentiates a trained model with respect to its hyperparameters."


def _solve(A: Any, b: Any) -> Any:
    x = np.linalg.solve(A, b)
    return x


@exercise
def solve(answer: Function) -> Feedback:
    def draw(rng: np.random.Generator) -> Case:
        size = int(rng.integers(2, 5))
        return rng.normal(size=(size, size)) + 3 * np.eye(size), rng.normal(size=size)

    feedback = grade_gradients(answer, _solve, draw, ["A", "b"], reveal=False)
    return feedback.with_praise("One more solve gives both gradients, whichever solver found `x`.")


def _slope(y: Any, p: Any) -> Any:
    """p[0] * sin(y[::-1]) - p[1] * y**2 + p[2]"""
    return p[0] * np.sin(y[::-1]) - p[1] * y**2 + p[2]


def _euler_states(y: Any, p: Any, dt: float, steps: int) -> list[Any]:
    states = [y]
    for _ in range(steps):
        states.append(states[-1] + dt * _slope(states[-1], p))
    return states


@exercise
def euler(answer: Function) -> Feedback:
    def draw(rng: np.random.Generator) -> Case:
        (y, g), p, dt = rng.normal(size=(2, 2)), rng.normal(size=3), rng.uniform(0.1, 0.3)
        return _slope, _euler_states(y, p, dt, int(rng.integers(2, 5))), p, dt, g

    def check(position: int) -> None:
        def from_states(start: int, extra: int) -> Function:
            def gradient(f: Function, states: Any, p: Any, dt: float, g: Any) -> Any:
                def loss(y: Any, p: Any) -> Any:
                    return g @ _euler_states(y, p, dt, len(states) - 1 + extra)[-1]

                return ad.grad(loss, position)(states[start], p)

            return gradient

        too_many = "You take one step too many. The last state is not the input of any step."
        too_late = "You differentiate `f` at the state after each step. Use the state before it."
        compare(
            lambda *case: answered(answer(*case))[position],
            from_states(0, 0),
            draw_cases(draw, 3),
            {too_many: from_states(0, extra=1), too_late: from_states(1, extra=0)},
            hint=f"That is the gradient of {('the first state', '`p`')[position]}.",
        )

    praise = "As `dt` shrinks, your loop becomes the adjoint equation."
    return combine({"y": judge(check, 0), "p": judge(check, 1)}, praise)
