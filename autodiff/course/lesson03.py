"""The graders of lesson 3: a program leaves a tape."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Function, Wrong, answered, exercise
from autodiff.course.marking import Mistakes, compare, compare_grads, draw_cases, formula


@exercise
def be_the_tape(ops: Any) -> str:
    tape = ad.record(lambda x: (y := x - 2) * y + np.sin(y), 3.0)
    right = sub, _, _, add = [record.op.name for record in tape]
    if not isinstance(answered(ops), list | tuple) or not all(op in right for op in ops):
        raise Wrong(f"Give a list that uses only these names: `{sorted(right)}`.")
    ops = list(ops)
    if ops == right:
        return "Each iteration took a different branch, and neither `for` nor `if` was recorded."
    if ops[:2] == [add, sub]:
        raise Wrong("No `Add` comes first: `k + 2` adds plain numbers, so it is not recorded.")
    if sorted(ops) == sorted(right):
        raise Wrong("The right ops, in the wrong order. An op runs once its inputs are ready.")
    if ops[:1] == [sub]:
        raise Wrong("The first op is right. What is `x` in the second iteration, and what runs?")
    raise Wrong("In the first iteration `x` is 3. Which branch runs? Only that one is recorded.")


@exercise
def mend_the_leak(share: Function) -> str:
    def solution(a: Any, b: Any) -> Any:
        return np.exp(a) / (np.exp(a) + np.exp(b))

    cases = draw_cases(lambda rng: tuple(rng.normal(size=2)))
    opening = "`share` must have the same value as `leaky_share`."
    compare(lambda a, b: share(ad.tensor(a), ad.tensor(b)), solution, cases, opening=opening)
    compare_grads(share, solution, cases, 0, 1)
    return "Every path from `a` and `b` to the result is now on the tape."


@exercise
def replay(play: Function) -> str:
    def replayed(program: Function, old: Any, new_value: Any) -> Any:
        tape = ad.record(program, old)
        return play(tape, tape.records[0].inputs[0], new_value)

    cases = draw_cases(lambda rng: tuple(rng.normal(size=(2, 2, 3))), 2)
    mistakes: Mistakes = {
        "That is the old result. Look up each of `record.inputs` in `values` first.": (
            lambda program, old, new_value: program(old)
        ),
        "A `Sum` lost its `axis`. Pass the attributes on: `**record.attr_values`.": (
            lambda program, old, new_value: program(new_value).sum()
        ),
    }
    method = "for each `x` in `record.inputs`, the new input is `values.get(id(x), x)`."
    for text in ["sum(sin(x) * x + 2, axis=0)", "3 / exp(x) - max(x, axis=1, keepdims=True)"]:
        with_program = [(formula("x", text), *case) for case in cases]
        compare(replayed, lambda f, old, new: f(new), with_program, mistakes, method=method)
    return "A replay repeats the branches of the first run, though. Lesson 14 returns to that."
