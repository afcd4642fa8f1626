"""Compare an answer with the right one on several inputs, and say how it differs."""

import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Case, Feedback, Function, Wrong, answered, combine, judge
from autodiff.course.patterns import close, find_pattern, shape_of
from autodiff.transforms.reverse import argument_names

Mistakes = dict[str, Function]
"""Advice, each with a function that makes the mistake that the advice is about."""


def draw_cases(draw: Callable[[Any], Case], count: int = 5, seed: int = 0) -> list[Case]:
    """Call `draw` with a seeded random generator, so that an answer always gets the same mark."""
    rng = np.random.default_rng(seed)
    return [draw(rng) for _ in range(count)]


def formula(parameters: str, expression: str, **constants: Any) -> Function:
    """A function to try an answer on, which feedback shows as `expression`. It may use NumPy."""
    f: Function = eval(f"lambda {parameters}: {expression}", vars(np) | constants)
    f.__doc__ = expression
    return f


def run(f: Function, case: Case) -> Any:
    """Call `f` on copies of the arguments, so that it cannot spoil them for the next call."""
    return f(*(x if callable(x) else copy.deepcopy(x) for x in case))


def compare(
    answer: Function,
    solution: Function,
    cases: Sequence[Case],
    mistakes: Mistakes | None = None,
    *,
    opening: str = "",
    method: str = "",
    rtol: float = 1e-6,
    atol: float = 1e-9,
    reveal: bool = True,
) -> None:
    """Raise `Wrong` unless `answer` agrees with `solution` in every case.

    A diagnosis is never a guess. It is one of `mistakes` that reproduces the answer in every case,
    or else a pattern that holds in every case. With neither, the student is reminded of `method`.
    """
    results = [answered(run(answer, case)) for case in cases]
    expected = [run(solution, case) for case in cases]
    agree = [close(a, b, rtol, atol) for a, b in zip(results, expected, strict=True)]
    if all(agree):
        return
    if advice := matching_mistake(results, cases, mistakes or {}, rtol, atol):
        raise Wrong(f"{opening} {advice}".strip())
    names, i = argument_names(solution, len(cases[0])), agree.index(False)
    inputs = ", ".join(f"{name} = {show(x)}" for name, x in zip(names, cases[i], strict=True))
    example = f"For `{inputs}`, you give" if inputs else "You give"
    arguments = dict(zip(names, zip(*cases, strict=True), strict=True))
    pattern = find_pattern(results, expected, arguments, reveal)
    reminder = f"As a reminder: {method}" if method and not pattern else ""
    sentences = [opening, pattern, example, difference(results[i], expected[i], reveal), reminder]
    raise Wrong(" ".join(filter(None, sentences)))


def matching_mistake(
    results: Sequence[Any], cases: Sequence[Case], mistakes: Mistakes, *tolerances: float
) -> str:
    """The advice for the first mistake that gives these results, or "" if none does."""
    for advice, mistake in mistakes.items():
        pairs = zip(results, cases, strict=True)
        if all(close(given, run(mistake, case), *tolerances) for given, case in pairs):
            return advice
    return ""


def mixed_up_arguments(solution: Function, count: int) -> Mistakes:
    """The mistakes of using one argument for another. All `count` must have the same shape."""
    names = argument_names(solution, count)

    def with_moved(sources: Mapping[int, int]) -> Function:
        return lambda *case: solution(*(case[sources.get(i, i)] for i in range(count)))

    changes = {
        f"`{names[j]}` in place of `{names[i]}`": {i: j}
        for i, j in itertools.permutations(range(count), 2)
    }
    for i, j in itertools.combinations(range(count), 2):
        changes[f"`{names[i]}` and `{names[j]}` swapped"] = {i: j, j: i}
    return {
        f"That is what the right formula gives with {change}.": with_moved(sources)
        for change, sources in changes.items()
    }


def compare_parts(
    answer: Function,
    solution: Function,
    cases: Sequence[Case],
    parts: Mapping[str, str],
    praise: str,
    mistakes: Mistakes | None = None,
    **options: Any,
) -> Feedback:
    """Compare each item of a tuple or dict on its own. `parts` says what each name stands for."""

    def part_of(f: Function, name: str) -> Function:
        return functools.wraps(f)(lambda *case: by_name(f(*case), list(parts)).get(name, ...))

    def check(name: str) -> None:
        in_part = {advice: part_of(f, name) for advice, f in (mistakes or {}).items()}
        for other in parts if len(cases) > 1 else ():  # In one case they may be equal by chance.
            in_part[f"What you give for it is right for {parts[other]}."] = part_of(solution, other)
        yours, right = part_of(answer, name), part_of(solution, name)
        compare(yours, right, cases, in_part, opening=f"Look again at {parts[name]}.", **options)

    return combine({name: judge(check, name) for name in parts}, praise)


def by_name(result: Any, names: Sequence[str]) -> Mapping[str, Any]:
    """The parts of a result, which is a dict already, or a sequence in the order of `names`."""
    if isinstance(result, Mapping):
        return result
    if isinstance(result, np.ndarray) and result.ndim:
        result = list(result)
    if not isinstance(result, tuple | list) or len(result) != len(names):
        answered(result)
        raise Wrong(f"The answer has {len(names)} parts. Give all of them, in a tuple or a dict.")
    return dict(zip(names, result, strict=True))


def compare_grads(
    answer: Function, solution: Function, cases: Sequence[Case], *argnums: int
) -> None:
    """Raise `Wrong` unless an answer whose value is right also has the right derivatives."""
    method = "no gradient gets through `.item()`, `.numpy()` or `ad.stop_gradient`."
    names = argument_names(solution, len(cases[0]))
    for i, argnum in enumerate(argnums):
        opening = f"The value is right, but not its derivative with respect to `{names[argnum]}`."
        yours, right = (item_of(ad.jacobian(f, argnums), i) for f in (answer, solution))
        compare(yours, right, cases, opening=opening, method=method)


def item_of(f: Function, key: Any) -> Function:
    """A function that returns one item of what `f` returns."""
    return functools.wraps(f)(lambda *case: answered(f(*case))[key])


def difference(given: Any, expected: Any, reveal: bool = True) -> str:
    """Finish the sentence "You give ..." by saying where `given` differs from `expected`."""
    if shape_of(given) is None:
        return f"`{show(given)}`, which is not a number or an array of numbers."
    if np.shape(given) != np.shape(expected):
        return f"the shape `{np.shape(given)}`, and it should be `{np.shape(expected)}`."
    if not reveal:
        return f"`{show(given)}`, which is not right."
    given, expected, place = np.asarray(given), np.asarray(expected), ""
    if expected.size > 6:
        worst = np.unravel_index(np.argmax(np.abs(1.0 * given - expected)), expected.shape)
        given, expected, place = given[worst], expected[worst], f" at index {list(map(int, worst))}"
    digits = next((n for n in (4, 8) if show(given, n) != show(expected, n)), 16)
    return f"`{show(given, digits)}`{place}, and it should be `{show(expected, digits)}`."


def show(value: Any, digits: int = 4) -> str:
    """A value in a few characters. A grader's own function is shown by its docstring."""
    if callable(value):
        return str(value.__doc__ if inspect.isfunction(value) and value.__doc__ else value.__name__)
    if isinstance(value, list | tuple):
        return f"[{', '.join(show(item, digits) for item in value)}]"
    if (shape := shape_of(value)) is None:
        return f"<dict of {len(value)}>" if isinstance(value, dict) else ascii(value)
    if np.size(value) > 6:
        return f"<array of shape {shape}>"
    value = np.asarray(value).tolist()
    return show(value, digits) if shape else f"{value:.{digits}g}"
