"""The graders of lesson 18: differentiating a simulation."""

from functools import partial
from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.assignments import grade_gradients
from autodiff.course.feedback import Case, Feedback, Function, exercise
from autodiff.course.marking import (
    Mistakes,
    by_name,
    compare,
    compare_grads,
    draw_cases,
    matching_mistake,
    run,
)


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

    def u_bar(g: Any, u: Any, r: float) -> Any:
        return ad.vjp(forward, u, r)[1](g)[0]

    mistakes: Mistakes = {
        "You applied the forward step to `g`, which is right only away from the ends. The backward "
        "pass is its transpose: add multiples of `g[1:-1]` to the three slices that were read.": (
            lambda g, u, r: forward(g, r)
        ),
        "A term is missing. `new` starts as a copy of `u`, so `u_bar` starts as a copy of `g`.": (
            lambda g, u, r: u_bar(g, u, r) - g
        ),
        "The three terms from the slices need the factor `r`.": lambda g, u, r: u_bar(g, u, 1.0),
    }
    feedback = grade_gradients(backward, forward, draw, ["u", "r"], reveal=False)
    if feedback.report is not None and "u" in feedback.report.named("wrong"):
        cases = draw_cases(lambda rng: (*rng.normal(size=(2, 7)), rng.uniform(0.1, 0.4)))
        results = [by_name(run(backward, case), ["u", "r"])["u"] for case in cases]
        if advice := matching_mistake(results, cases, mistakes):
            return Feedback("wrong", f"Look again at `u`. {advice}", parts=feedback.parts)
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
    mistakes: Mistakes = {
        "You move `x` with the old velocity. Update `v` first.": partial(_spring, is_explicit=True),
        "Those are the positions before each step. Store `x` after you update it.": (
            lambda k, c, dt, steps: [1, *_spring(k, c, dt, steps)[:-1]]
        ),
        "Every entry is the last position. They are all names for one array: store a copy.": (
            lambda k, c, dt, steps: np.full(steps, _spring(k, c, dt, steps)[-1])
        ),
    }
    compare(answer, _spring, cases, mistakes)
    compare_grads(lambda *case: np.stack(list(answer(*case))), _spring, cases, 0, 1)
    return "Its derivatives are right too, so you could fit it to a real spring."
