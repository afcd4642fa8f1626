"""Graders for lesson 3: a program leaves a tape."""

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, returned


@exercise
def be_the_tape(ops):
    right = ["Sub", "Mul", "Sin", "Add"]
    if isinstance(ops, str) or not all(op in right for op in ops):
        raise Wrong('Give a list of these names alone, as in `["Mul", "Add"]`.')
    ops = list(ops)
    if ops == right:
        return "Each turn took another branch, and neither `for` nor `if` left a trace."
    if ops[:2] == ["Add", "Sub"]:
        raise Wrong("`k + 2` adds plain numbers, so the tape never sees it.")
    if sorted(ops) == sorted(right):
        raise Wrong("The right ops, in the wrong order. An op runs once its inputs are ready.")
    if ops[:1] == ["Sub"]:
        raise Wrong("The first turn is right. What is `x` in the second turn, and what runs then?")
    raise Wrong("In the first turn `x` is 3. Which branch runs? Only that one is recorded.")


@exercise
def mend_the_leak(share):
    def right(a, b):
        return np.exp(a) / (np.exp(a) + np.exp(b))

    given = returned(share(ad.tensor(1.0), ad.tensor(2.0)))
    if not close(given, right(1.0, 2.0)):
        raise Wrong(f"The value changed: at (1, 2) it is {given:.4f}, not {right(1.0, 2.0):.4f}.")
    slopes = ad.grad(share, (0, 1))(1.0, 2.0)
    true_slopes = ad.grad(right, (0, 1))(1.0, 2.0)
    for name, slope, true_slope in zip("ab", slopes, true_slopes, strict=True):
        if not close(slope, true_slope):
            raise Wrong(
                f"The slope by `{name}` is {slope:.4f}, and should be {true_slope:.4f}. Somewhere "
                f"`{name}` still leaves the tape. `np.exp` takes a tensor, with no `.item()`."
            )
    return "Every path from `a` and `b` to the result is now on the tape."


@exercise
def replay(play):
    def program(x):
        return np.sum(np.sin(x) * x + 2, axis=0)

    old, new = np.random.default_rng(0).normal(size=(2, 2, 3))
    source = ad.tensor(old)
    with ad.Tape() as tape:
        program(source)
    given = returned(play(tape, source, new))
    if close(given, program(new)):
        return "A replay repeats the branches of the first run, though. Lesson 14 returns to that."
    if close(given, program(old)):
        raise Wrong("That is the old result. Look up each of `record.inputs` in `values` first.")
    if close(given, program(new).sum()):
        raise Wrong("A `Sum` lost its `axis`. Pass the attributes on: `**record.attr_values`.")
    raise Wrong("For each `x` in `record.inputs`, the new input is `values.get(id(x), x)`.")
