"""The graders of lesson 14: from tape to program."""

from functools import partial
from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Function, Wrong, answered, exercise
from autodiff.course.marking import Mistakes, compare, draw_cases
from autodiff.course.patterns import close

Lines = list[tuple[str, str, tuple[str, ...]]]


def _huber(errors: Any, limit: Any, size: Any = np.abs, half: float = 0.5, power: int = 1) -> Any:
    """The Huber loss. Each of the last three arguments can put a mistake into it."""
    beyond = limit**power * (size(errors) - limit / 2)
    return np.sum(np.where(size(errors) <= limit, half * errors**2, beyond))


@exercise
def huber(answer: Function) -> str:
    cases = draw_cases(lambda rng: (2 * rng.normal(size=6), rng.uniform(0.5, 2.5)), 8)
    mistakes: Mistakes = {
        "It fails for negative errors. Use `np.abs(errors)`.": partial(_huber, size=np.positive),
        "Beyond the limit, the factor `limit` is missing.": partial(_huber, power=0),
        "Within the limit, the factor 1/2 is missing from `e**2 / 2`.": partial(_huber, half=1),
        "That is the mean. Return the sum.": lambda errors, limit: _huber(errors, limit) / 6,
    }
    compare(answer, _huber, cases, mistakes)
    try:
        program = ad.trace(ad.value_and_grad(answer), *cases[0])
    except ad.FrozenValueError as error:
        raise Wrong(f"The values are right, but it cannot be traced. {error}") from error
    opening = "Your function is right, but its trace fails on other inputs."
    compare(lambda *case: program(*case)[0], _huber, cases, opening=opening)
    opening = "The value is right, but not its traced gradient."
    compare(lambda *case: program(*case)[1], ad.grad(_huber), cases, opening=opening)
    return "Both branches are in the program, and the choice is made each time that it runs."


_KERNELS: dict[str, np.ufunc] = {"sin": np.sin, "cos": np.cos}
_KERNELS |= {"add": np.add, "sub": np.subtract, "mul": np.multiply}


def _random_lines(seed: int) -> Lines:
    rng = np.random.default_rng(seed)
    names, lines = ["x", "y"], []
    for number in range(10):
        op = str(rng.choice(list(_KERNELS)))
        inputs = tuple(rng.choice(names, _KERNELS[op].nin).tolist())
        lines.append((f"v{number}", op, inputs))
        names.append(f"v{number}")
    return lines


def _parse(listing: str) -> Lines:
    """The lines of a program such as "a sin x; b mul a a"."""
    return [(name, op, tuple(ins)) for name, op, *ins in map(str.split, listing.split(";"))]


def _as_lines(answer: Any) -> Lines:
    return [(name, op, tuple(inputs)) for name, op, inputs in answered(answer)]


def _listing(lines: Lines) -> str:
    return "`" + "; ".join(f"{name} = {op}({', '.join(ins)})" for name, op, ins in lines) + "`"


def _run(lines: Lines, context: str) -> dict[str, Any]:
    values = {"x": 0.7, "y": -1.3}
    for name, op, inputs in lines:
        if missing := [each for each in inputs if each not in values]:
            raise Wrong(
                f"{context} your `{name}` uses `{missing[0]}`, which no line computes before it."
            )
        values[name] = _KERNELS[op](*(values[each] for each in inputs))
    return values


@exercise
def remove_dead_code(answer: Function) -> str:
    small = _parse("a sin x; b cos x; c mul b b; d add a x")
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
def share_subexpressions(answer: Function) -> str:
    twice = _parse("a sin x; b sin x; c mul a a; d mul b b; e add c d")
    swapped = _parse("a sub x y; b sub y x; c mul a b")
    programs = [twice, swapped] + [_random_lines(seed) for seed in range(20)]
    for lines in programs:
        given = _as_lines(answer(list(lines)))
        context = f"In {_listing(lines)},"
        kept = [name for name, _, _ in given]
        if kept != [name for name, _, _ in lines if name in kept]:
            raise Wrong(f"{context} keep the names of the lines, and their original order.")
        values, expected = _run(given, context), _run(lines, context)
        earlier = []
        for name, value in expected.items():
            earlier.append(name)
            if name in values and not close(values[name], value):
                raise Wrong(f"{context} `{name}` now has a different value.")
            if not any(close(value, values[other]) for other in earlier if other in values):
                raise Wrong(
                    f"{context} you dropped `{name}`, which repeats no earlier line. "
                    "The op and the order of inputs must both match."
                )
        if len({(op, inputs) for _, op, inputs in given}) < len(given):
            raise Wrong(
                f"{context} you leave {_listing(given)}, which still repeats itself. "
                "As a reminder: rename a line's inputs, then look for an earlier copy of it."
            )
    return "Compilers call this value numbering."
