"""Graders for a teacher's own assignments. Each returns `Feedback`, which works as a test."""

import functools
import hashlib
import inspect
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.derivations import Derivation, mark_gradients, record_with_upstream
from autodiff.course.feedback import Case, Feedback, Function, answered, combine, is_blank, judge
from autodiff.course.marking import by_name, compare, compare_parts, draw_cases, run
from autodiff.course.shortcuts import forbid

Inputs = Case | Callable[[np.random.Generator], Case]


def grade_function(
    answer: Any,
    solution: Function,
    inputs: Inputs,
    *,
    without: Iterable[Function] = (),
    reveal: bool = True,
    rtol: float = 1e-6,
    atol: float = 1e-9,
    trials: int = 5,
    seed: int = 0,
) -> Feedback:
    """Grade a student's function by comparing it with yours.

    `inputs` is a function that draws a tuple of arguments from a random generator, and the two
    must agree on `trials` draws. It may also be one tuple of arguments, and then `answer` may be a
    value that was worked out on paper. Each item of a tuple or dict result is a part.

    `without` lists Python functions that the answer may not call, such as `ad.jacobian`.
    `reveal=False` keeps the right numbers out of the feedback.
    """
    without = list(without)
    if not all(map(inspect.isfunction, without)):
        raise ad.InputError("`without` can list only functions that are written in Python.")
    cases = _cases(inputs, trials, seed)
    # The teacher's code runs first and unguarded, so that a bug in it is not blamed on a student.
    expected = [_by_part(run(solution, case)) for case in cases]
    if any(np.isnan(value).any() for result in expected for value in result.values()):
        raise ad.InputError("The solution gives NaN. Draw inputs for which it is defined.")
    names = list(expected[0])
    function = answer if callable(answer) else lambda *case: answer

    praise = f"It agrees with the solution on {len(cases)} random inputs." * callable(inputs)
    options: dict[str, Any] = {"rtol": rtol, "atol": atol, "reveal": reveal}

    def check() -> Feedback | str:
        forbid(function, cases[0], without, "")
        if names != [""]:
            parts = {name: f"part `{name}`" for name in names}
            return compare_parts(function, solution, cases, parts, praise, **options)
        compare(function, solution, cases, **options)
        return praise

    return judge(check) if names == [""] else _in_parts(judge(check), names)


def grade_gradients(
    answer: Any,
    f: Function,
    inputs: Inputs,
    names: Sequence[str],
    *,
    reveal: bool = True,
    trials: int = 3,
    seed: int = 0,
) -> Feedback:
    """Grade gradients that were derived by hand. It needs no answer key, and names the mistake.

    `names` are the arguments and variables of `f` whose gradients are asked for. Each is a part,
    and one that follows correctly from an earlier mistake still earns its credit.

    `answer` takes `f`'s arguments, after the upstream gradient if `f` returns an array. It returns
    the gradients in a dict, or in the order of `names`, and may not use automatic differentiation.
    `inputs` and `reveal` are as for `grade_function`. Numbers from paper may be rounded.
    """
    names = [names] if isinstance(names, str) else list(names)
    if not names:
        raise ad.InputError("Name at least one variable whose gradient the student must give.")
    rng = np.random.default_rng([seed, 1])
    tapes, calls = [], []
    for case in _cases(inputs, trials, seed):
        tape = run(functools.partial(ad.record, f), case)
        if not isinstance(tape.target, ad.Tensor):
            raise ad.InputError("`f` must return one number or one array.")
        if tape.target.shape:
            if not callable(answer) and not is_blank(answer):
                raise ad.InputError("For an answer on paper, `f` must return one number.")
            g = rng.normal(size=tape.target.shape)
            tape, case = record_with_upstream(f, case, g), (g, *case)
        # This raises if `f` has no such variable, which is not the student's mistake.
        ad.check_backward(tape, dict.fromkeys(names, ...))
        tapes.append(tape)
        calls.append(case)

    def gradients(*case: Any) -> Mapping[str, Any]:
        given = answer(*case) if callable(answer) else answer
        is_wrapped = isinstance(given, Mapping) or (isinstance(given, tuple) and len(given) == 1)
        return by_name(given if len(names) > 1 or is_wrapped else [answered(given)], names)

    def check() -> Feedback:
        forbid(gradients, calls[0])
        derivations = [
            Derivation(tape, run(gradients, case)) for tape, case in zip(tapes, calls, strict=True)
        ]
        rtol = 1e-6 if callable(answer) else None
        return mark_gradients(
            derivations, names, "Every gradient is right.", rtol=rtol, reveal=reveal
        )

    return _in_parts(judge(check), names)


def _in_parts(feedback: Feedback, names: Sequence[str]) -> Feedback:
    """An answer that fails as a whole fails in each of its parts."""
    return feedback if feedback.parts else combine(dict.fromkeys(names, feedback), "")


def student_rng(student: str | int, assignment: str = "") -> np.random.RandomState:
    """A random generator of a student's own, from which to draw the numbers of a problem.

    Case and surrounding spaces in the ID do not matter. It is a `RandomState` because NumPy keeps
    that generator's numbers the same in every release, so the student and the grader see the same.
    """
    if not isinstance(student, str | int) or not str(student).strip():
        raise ad.InputError(f'Give your student ID, as in "ab123", and not {student!a}.')
    name = unicodedata.normalize("NFKC", str(student)).strip().casefold()
    digest = hashlib.sha256(f"{assignment}\n{name}".encode()).digest()
    return np.random.RandomState(np.frombuffer(digest, "<u4"))


def _cases(inputs: Inputs, trials: int, seed: int) -> list[Case]:
    if trials < 1:
        raise ad.InputError(f"`trials` must be at least 1, not {trials}.")
    cases = draw_cases(inputs, trials, seed) if callable(inputs) else [inputs]
    if not all(isinstance(case, tuple) for case in cases):
        raise ad.InputError("`inputs` must give a tuple of arguments. For one, write `(x,)`.")
    return cases


def _by_part(result: Any) -> dict[str, Any]:
    """The parts of a solution's result. A tuple's are "1", "2" and so on, and a lone one is ""."""
    if isinstance(result, Mapping):
        return dict(result)
    if isinstance(result, tuple):
        return {str(number): item for number, item in enumerate(result, 1)}
    return {"": result}
