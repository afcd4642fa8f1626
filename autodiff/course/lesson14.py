"""The graders of lesson 14."""

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, returned


def _huber(errors, limit):
    within = np.minimum(np.abs(errors), limit)
    return np.sum(within * (np.abs(errors) - within / 2))


@exercise
def huber(answer):
    positive, mixed = np.array([0.5, 3.0, 0.2]), np.array([-4.0, -0.3, 2.5])
    value = returned(answer(positive.copy(), 1.0))
    if not close(value, _huber(positive, 1.0)):
        raise Wrong(f"For `{positive}` and a limit of 1 the sum is 2.645, not `{value}`.")
    if not close(answer(mixed.copy(), 1.0), _huber(mixed, 1.0)):
        raise Wrong("It fails for negative errors. Compare and measure with `np.abs(errors)`.")
    try:
        program = ad.trace(ad.value_and_grad(answer), positive, 1.0)
    except ad.FrozenValueError as error:
        raise Wrong(f"The values are right, but it cannot be traced. {error}") from error
    value, gradient = program(mixed, 2.0)
    if not (close(value, _huber(mixed, 2.0)) and close(gradient, np.clip(mixed, -2, 2))):
        raise Wrong("The trace goes wrong at a limit of 2. Is a constant written in its place?")
    return "Both branches are in the program, and the choice is made each time that it runs."


_KERNELS = {"sin": np.sin, "cos": np.cos, "add": np.add, "sub": np.subtract, "mul": np.multiply}


def _random_lines(seed):
    rng = np.random.default_rng(seed)
    names, lines = ["x", "y"], []
    for number in range(10):
        op = str(rng.choice(list(_KERNELS)))
        inputs = tuple(rng.choice(names, _KERNELS[op].nin).tolist())
        lines.append((f"v{number}", op, inputs))
        names.append(f"v{number}")
    return lines


def _as_lines(answer):
    return [(name, op, tuple(inputs)) for name, op, inputs in returned(answer)]


def _listing(lines):
    return "`" + "; ".join(f"{name} = {op}({', '.join(ins)})" for name, op, ins in lines) + "`"


def _run(lines, context):
    values = {"x": 0.7, "y": -1.3}
    for name, op, inputs in lines:
        if missing := [each for each in inputs if each not in values]:
            raise Wrong(
                f"{context} your `{name}` uses `{missing[0]}`, which no line computes before it."
            )
        values[name] = _KERNELS[op](*(values[each] for each in inputs))
    return values


@exercise
def remove_dead_code(answer):
    small = [
        ("a", "sin", ("x",)),
        ("b", "cos", ("x",)),
        ("c", "mul", ("b", "b")),
        ("d", "add", ("a", "x")),
    ]
    cases = [(small, "d"), (small, "b"), *((_random_lines(seed), "v9") for seed in range(20))]
    for lines, result in cases:
        given = _as_lines(answer(list(lines), result))
        context = f"For `{result}` in {_listing(lines)},"
        if given != [line for line in lines if line in given]:
            raise Wrong(f"{context} return the lines unchanged and in their original order.")
        if result not in _run(given, context):
            raise Wrong(f"{context} you dropped the result's own line.")
        used = {result, *(each for _, _, inputs in given for each in inputs)}
        if dead := [name for name, _, _ in given if name not in used]:
            raise Wrong(
                f"{context} you keep `{dead[0]}`. A line that only dead lines use is dead too, "
                "so walk backward from the result."
            )
    return "That backward walk is also how reverse mode decides which rules to run."


@exercise
def share_subexpressions(answer):
    twice = [
        ("a", "sin", ("x",)),
        ("b", "sin", ("x",)),
        ("c", "mul", ("a", "a")),
        ("d", "mul", ("b", "b")),
        ("e", "add", ("c", "d")),
    ]
    swapped = [("a", "sub", ("x", "y")), ("b", "sub", ("y", "x")), ("c", "mul", ("a", "b"))]
    programs = [twice, swapped] + [_random_lines(seed) for seed in range(20)]
    for lines in programs:
        given = _as_lines(answer(list(lines)))
        context = f"In {_listing(lines)},"
        values, expected = _run(given, context), _run(lines, context)
        for name, value in expected.items():
            if name in values and not close(values[name], value):
                raise Wrong(
                    f"{context} `{name}` now has a different value. Order matters to `sub`."
                )
            if not any(close(value, kept) for kept in values.values()):
                raise Wrong(
                    f"{context} you dropped `{name}`, which repeats no other line. "
                    "The op and the order of inputs must both match."
                )
        if len({(op, inputs) for _, op, inputs in given}) < len(given):
            raise Wrong(
                f"{context} you leave {_listing(given)}, which still repeats itself. "
                "Rename a line's inputs before you look for its twin."
            )
    return "Compilers call this value numbering."
