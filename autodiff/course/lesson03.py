"""The graders of lesson 3: a program leaves a tape."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, answered, exercise
from autodiff.course.marking import Function, close, compare, draw_cases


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
        raise Wrong("`k + 2` adds plain numbers, so the tape never sees it.")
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
    hint = "`share` must have the same value as `leaky_share`."
    compare(lambda a, b: share(ad.tensor(a), ad.tensor(b)), solution, cases, hint=hint)
    yours, right = ad.grad(share, (0, 1)), ad.grad(solution, (0, 1))
    for position, name in enumerate("ab"):
        if not all(close(yours(*case)[position], right(*case)[position]) for case in cases):
            raise Wrong(
                f"The value is right, but not its derivative with respect to `{name}`. Somewhere "
                f"`{name}` still leaves the tape. `np.exp` takes a tensor, with no `.item()`."
            )
    return "Every path from `a` and `b` to the result is now on the tape."


def _column_sums(x: Any) -> Any:
    """sum(sin(x) * x + 2, axis=0)"""
    return np.sum(np.sin(x) * x + 2, axis=0)


def _row_maxima(x: Any) -> Any:
    """3 / exp(x) - max(x, axis=1, keepdims=True)"""
    return 3 / np.exp(x) - np.max(x, axis=1, keepdims=True)


@exercise
def replay(play: Function) -> str:
    def replayed(program: Function, old: Any, new_value: Any) -> Any:
        tape = ad.record(program, old)
        return play(tape, tape.records[0].inputs[0], new_value)

    cases = draw_cases(lambda rng: tuple(rng.normal(size=(2, 2, 3))), 2)
    mistakes: dict[str, Function] = {
        "That is the old result. Look up each of `record.inputs` in `values` first.": (
            lambda program, old, new_value: program(old)
        ),
        "A `Sum` lost its `axis`. Pass the attributes on: `**record.attr_values`.": (
            lambda program, old, new_value: program(new_value).sum()
        ),
    }
    for program in (_column_sums, _row_maxima):
        compare(
            replayed,
            lambda program, old, new_value: program(new_value),
            [(program, *case) for case in cases],
            mistakes,
            hint="For each `x` in `record.inputs`, the new input is `values.get(id(x), x)`.",
        )
    return "A replay repeats the branches of the first run, though. Lesson 14 returns to that."
