"""The graders of lesson 18: differentiating a simulation."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.assignments import grade_gradients
from autodiff.course.feedback import Feedback, exercise
from autodiff.course.marking import Case, Function, compare, draw_cases


@exercise
def write(forward: Function, backward: Function) -> Feedback:
    def draw(rng: np.random.Generator) -> Case:
        size, count = rng.integers([4, 2], [8, 4])
        return rng.normal(size=size), rng.permutation(size)[:count], rng.normal(size=count)

    feedback = grade_gradients(backward, forward, draw, ["u", "v"], reveal=False)
    return feedback.with_praise("Each element of `g` goes to exactly one place.")


@exercise
def heat_step(forward: Function, backward: Function) -> Feedback:
    def draw(rng: np.random.Generator) -> Case:
        return rng.normal(size=rng.integers(5, 9)), rng.uniform(0.1, 0.4)

    feedback = grade_gradients(backward, forward, draw, ["u", "r"], reveal=False)
    return feedback.with_praise("Away from the ends, the adjoint takes a diffusion step too.")


def _spring(stiffness: Any, damping: Any, dt: float, steps: int, is_explicit: bool = False) -> Any:
    x, v, positions = 1.0, 0.0, []
    for _ in range(steps):
        old, v = v, v - dt * (stiffness * x + damping * v)
        x = x + dt * (old if is_explicit else v)
        positions.append(x)
    return np.stack(positions)


@exercise
def spring(answer: Function) -> str:
    def draw(rng: np.random.Generator) -> Case:
        return *rng.uniform([2, 0.2, 0.05], [6, 1, 0.2]).tolist(), int(rng.integers(3, 7))

    cases = draw_cases(draw, 3)
    mistakes: dict[str, Function] = {
        "You move `x` with the old velocity. Update `v` first, and use the new one.": (
            lambda k, c, dt, steps: _spring(k, c, dt, steps, is_explicit=True)
        ),
        "Those are the positions before each step. Store `x` after you update it.": (
            lambda k, c, dt, steps: [1, *_spring(k, c, dt, steps)[:-1]]
        ),
        "Every entry is the last position. They are all names for one array: store a copy.": (
            lambda k, c, dt, steps: np.full(steps, _spring(k, c, dt, steps)[-1])
        ),
    }
    compare(answer, _spring, cases, mistakes)
    for position, name in enumerate(["stiffness", "damping"]):
        yours = ad.jacobian(lambda *case: np.stack(list(answer(*case))), position)
        hint = f"That is the derivative with respect to `{name}`. The positions are right."
        compare(yours, ad.jacobian(_spring, position), cases, hint=hint)
    return "Its derivatives are right too, so you could fit it to a real spring."
