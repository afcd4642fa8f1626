"""How graders compare an answer with the right one, and see which tools it used."""

import copy
import inspect
import sys
import tracemalloc
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

import autodiff as ad
from autodiff.course.feedback import FILL_IN, Feedback, Wrong, answered, is_blank
from autodiff.provenance.sites import Call
from autodiff.transforms.reverse import argument_names

Function = Callable[..., Any]
Case = tuple[Any, ...]
"""The arguments of one call of a student's function."""

REVERSE_MODE = (ad.grad, ad.value_and_grad, ad.vjp, ad.Tape.gradient)
ENGINE = (*REVERSE_MODE, ad.jvp, ad.jacobian, ad.hessian)
"""The functions that would do the work of an exercise that asks for a derivative by hand."""


def draw_cases(draw: Callable[[Any], Case], count: int = 5, seed: int = 0) -> list[Case]:
    """Call `draw` with a seeded random generator, so that an answer always gets the same mark."""
    rng = np.random.default_rng(seed)
    return [draw(rng) for _ in range(count)]


def run(f: Function, case: Case) -> Any:
    """Call `f` on copies of the arguments, so that it cannot spoil them for the next call."""
    return f(*(x if callable(x) else copy.deepcopy(x) for x in case))


def close(given: Any, expected: Any, rtol: float = 1e-6, atol: float = 1e-9) -> bool:
    """Whether `given` is numbers of the expected shape, and nearly of the expected values."""
    if _shape(given) != np.shape(expected):
        return False
    return bool(np.allclose(np.asarray(given), np.asarray(expected), rtol=rtol, atol=atol))


def compare(
    answer: Function,
    solution: Function,
    cases: Sequence[Case],
    mistakes: Mapping[str, Function] | None = None,
    *,
    hint: str = "",
    rtol: float = 1e-6,
    atol: float = 1e-9,
    reveal: bool = True,
) -> None:
    """Raise `Wrong` unless `answer` agrees with `solution` in every case.

    `mistakes` maps advice to a function that makes the mistake. The advice is given only if that
    function reproduces the answer in every case. Otherwise the student sees a case that fails.
    """
    results = [answered(run(answer, case)) for case in cases]

    def disagreement(f: Function) -> tuple[Case, Any, Any] | None:
        for case, given in zip(cases, results, strict=True):
            if not close(given, expected := run(f, case), rtol, atol):
                return case, given, expected
        return None

    if (failure := disagreement(solution)) is None:
        return
    for advice, mistake in (mistakes or {}).items():
        if disagreement(mistake) is None:
            raise Wrong(advice)
    case, given, expected = failure
    names = argument_names(solution, len(case))
    inputs = ", ".join(f"{name} = {show(x)}" for name, x in zip(names, case, strict=True))
    opening = f"For `{inputs}`, you give" if inputs else "You give"
    raise Wrong(f"{opening} {difference(given, expected, reveal)} {hint}".strip())


def difference(given: Any, expected: Any, reveal: bool = True) -> str:
    """Finish the sentence "You give ..." by saying where `given` differs from `expected`."""
    if _shape(given) is None:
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
    if (shape := _shape(value)) is None:
        return ascii(value)
    if np.size(value) > 6:
        return f"<array of shape {shape}>"
    value = np.asarray(value).tolist()
    return show(value, digits) if shape else f"{value:.{digits}g}"


def _shape(value: Any) -> tuple[int, ...] | None:
    """The shape of a number or an array of numbers, and None for anything else."""
    try:
        array = np.asarray(value)
    except ValueError:  # The rows have different lengths.
        return None
    return array.shape if array.dtype.kind in "biufc" else None


def tools_used(answer: Function, case: Case, tools: Iterable[Function]) -> list[Function]:
    """Those of `tools` that the student's code calls. What the library calls does not count."""
    called: set[CodeType] = set()

    def on_event(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_back and not Call(frame.f_back.f_code).in_library:
            called.add(frame.f_code)

    previous = sys.getprofile()
    sys.setprofile(on_event)
    try:
        run(answer, case)
    finally:
        sys.setprofile(previous)
    # A transform counts as used if the function that it returned is called, whenever it was made.
    return [tool for tool in tools if not called.isdisjoint(_with_inner_functions(tool.__code__))]


def _with_inner_functions(code: CodeType) -> list[CodeType]:
    return [code, *(inner for inner in code.co_consts if isinstance(inner, CodeType))]


def forbid(answer: Function, case: Case, tools: Iterable[Function], instead: str) -> None:
    """Raise `Wrong` if the answer takes a shortcut that the exercise rules out."""
    if used := tools_used(answer, case, tools):
        raise Wrong(f"This exercise rules out `{used[0].__qualname__}`. {instead}".strip())


class Derivation(NamedTuple):
    """A forward pass, and the gradients that a student derived for it, by variable name."""

    tape: ad.Tape
    gradients: Mapping[str, Any]
    target: Any = None


def record_with_upstream(f: Function, case: Case, g: Any) -> ad.Tape:
    """The tape of one call of `f`, whose result has the upstream gradient `g`."""
    tape = ad.record(f, *case)
    tape.gradient(tape.target, tape.sources, seed=g, unconnected="zeros")
    return tape


def mark_gradients(
    derivations: Sequence[Derivation],
    names: Sequence[str],
    praise: str,
    *,
    rtol: float | None = 1e-6,
    reveal: bool = False,
) -> Feedback:
    """Mark the gradient of each of `names` as a part. With `rtol=None`, rounding is accepted.

    A mistake costs once: a gradient that follows correctly from a wrong one still earns its part.
    """
    parts = dict.fromkeys(names, True)
    reports, unreadable = [], None
    for tape, gradients, target in derivations:
        if not isinstance(gradients, Mapping):
            answered(gradients)
            raise Wrong(f"Give a dict with a gradient for each of `{list(names)}`.")
        asked = {name: gradients.get(name, ...) for name in names}
        for name, given in asked.items():
            if not is_blank(given) and _shape(given) is None:
                asked[name], unreadable = ..., name
        report = ad.check_backward(tape, asked, target, rtol=rtol, reveal=reveal)
        # Zero follows from zero and NaN from NaN whatever the step, so neither shows any work.
        carried = [name for name in report.named("inherited") if _is_informative(asked[name])]
        for name in set(names) - {*report.named("correct"), *carried}:
            parts[name] = False
        reports.append(report)
    if unreadable:
        message = f"The gradient of `{unreadable}` must be a number or an array of numbers."
        return Feedback("wrong", message, parts=parts)
    for report in reports:
        if report.first_wrong:
            return Feedback("wrong", f"Look again at `{report.first_wrong}`.", report, parts)
    for report in reports:
        if not report.ok:
            message = f"The gradient of `{report.named('unanswered')[0]}` is missing."
            if report.named("correct"):
                return Feedback("unanswered", message, report, parts)
            return Feedback("unanswered", FILL_IN, parts=parts)
    return Feedback("right", praise, parts=parts)


def _is_informative(gradient: Any) -> bool:
    return bool(np.any(gradient) and np.isfinite(gradient).all())


def mark_staged(
    answer: Function, forward: Function, cases: Sequence[Case], names: Sequence[str], praise: str
) -> Feedback:
    """Mark a function that returns the result of `forward`, and a dict of gradients by hand."""
    forbid(answer, cases[0], ENGINE, "Derive the gradients by hand.")
    if not isinstance(result := answer(*cases[0]), tuple):
        answered(result)
        raise Wrong("Return two things: the result of the forward pass, and a dict of gradients.")
    hint = "That is the result of the forward pass, which should stay as it was given."
    compare(lambda *case: answer(*case)[0], forward, cases, hint=hint)
    derivations = [Derivation(ad.record(forward, *case), answer(*case)[1]) for case in cases]
    return mark_gradients(derivations, names, praise)


def peak_bytes(f: Function, *args: Any) -> int:
    """The most memory that the call `f(*args)` holds at one time."""
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        f(*args)
        return tracemalloc.get_traced_memory()[1] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()
