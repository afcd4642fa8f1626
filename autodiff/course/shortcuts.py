"""See how an answer works: which functions it calls, and how much memory it takes."""

import sys
import tracemalloc
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any

import autodiff as ad
from autodiff.course.feedback import Case, Function, Wrong
from autodiff.course.marking import run
from autodiff.provenance.sites import Call

REVERSE_MODE = (ad.grad, ad.value_and_grad, ad.vjp, ad.Tape.gradient)
ENGINE = (*REVERSE_MODE, ad.jvp, ad.jacobian, ad.hessian)
"""The functions that would do the work of an exercise that asks for a derivative by hand."""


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


def forbid(
    answer: Function,
    case: Case,
    tools: Iterable[Function] = ENGINE,
    instead: str = "Derive it by hand.",
) -> None:
    """Raise `Wrong` if the answer takes a shortcut that the exercise rules out."""
    if used := tools_used(answer, case, tools):
        raise Wrong(f"This exercise rules out `{used[0].__qualname__}`. {instead}".strip())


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
