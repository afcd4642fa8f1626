"""The graders of lesson 19: differentiating through a solver."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.assignments import grade_gradients
from autodiff.course.feedback import Case, Feedback, Function, exercise
from autodiff.course.marking import compare, compare_parts, draw_cases, formula

_exponential = formula("x, a", "exp(x) - a**2 * x")
_rational = formula("x, a", "a * x**2 + 1 / x")
_slope = formula("y, p", "p[0] * sin(y[::-1]) - p[1] * y**2 + p[2]")


@exercise
def minimum(answer: Function) -> str:
    def solution(cost: Function, x: float, a: float) -> Any:
        return 2 / a if cost is _exponential else -x / (3 * a)

    cases: list[Case] = []
    for a in np.random.default_rng(0).uniform(1.2, 3, size=2).tolist():
        cases += [(_exponential, 2 * np.log(a), a), (_rational, (2 * a) ** (-1 / 3), a)]
    method = "at a minimum, what is 0 is not the cost but its derivative with respect to `x`."
    compare(answer, solution, cases, method=method)
    return "The same idea differentiates a trained model with respect to its hyperparameters."


@exercise
def solve(forward: Function, backward: Function) -> Feedback:
    def draw(rng: np.random.Generator) -> Case:
        size = int(rng.integers(2, 5))
        return rng.normal(size=(size, size)) + 3 * np.eye(size), rng.normal(size=size)

    feedback = grade_gradients(backward, forward, draw, ["A", "b"], reveal=False)
    return feedback.with_praise("One more solve gives both gradients, whichever solver found `x`.")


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

    def visiting(order: slice) -> Function:
        def gradients(f: Function, states: Any, p: Any, dt: float, g: Any) -> Any:
            p_bar = np.zeros_like(p)
            for y in states[order]:
                through_y, through_p = ad.vjp(f, y, p)[1](dt * g)
                g, p_bar = g + through_y, p_bar + through_p
            return g, p_bar

        return gradients

    orders = {
        "You take one step too many. The last state is not the input of any step.": np.s_[::-1],
        "You differentiate `f` at the state after each step. Use the one before it.": np.s_[:0:-1],
        "You walk forward through the states. Start from the last step.": np.s_[:-1],
    }
    mistakes = {advice: visiting(order) for advice, order in orders.items()}
    parts = {"y": "the gradient of the first state", "p": "the gradient of `p`"}
    praise = "As `dt` shrinks, your loop becomes the adjoint equation."
    solution = visiting(np.s_[-2::-1])
    return compare_parts(answer, solution, draw_cases(draw, 3), parts, praise, mistakes)
