"""What a grader says, and the few tools that every grader uses."""

import functools
import html
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import autodiff as ad

_HEADINGS = {"right": "✓ Correct.", "wrong": "✗ Not yet.", "unanswered": "○ Not answered yet."}
_COLOURS = {"right": "#12a150", "wrong": "#f0383f", "unanswered": "#888888"}
_FILL_IN = "Replace each `...` and run the cell again."


@dataclass(repr=False)
class Feedback:
    """A verdict and its reason, in which `backticks` mark code. `report` is one of autodiff's."""

    verdict: str
    message: str
    report: Any = None

    def __repr__(self) -> str:
        text = f"{_HEADINGS[self.verdict]} {self.message}"
        return text if self.report is None else f"{text}\n\n{self.report}"

    def _repr_html_(self) -> str:
        colour = _COLOURS[self.verdict]
        message = re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(self.message))
        style = (
            f"border-left:4px solid {colour};background:{colour}18;padding:0.6em 1em;"
            "margin:0.4em 0;max-width:56em;font:14px/1.55 system-ui,sans-serif"
        )
        box = f'<div style="{style}"><strong>{_HEADINGS[self.verdict]}</strong> {message}</div>'
        return box if self.report is None else box + self.report.html


class Wrong(Exception):
    """Raised by a grader, with its diagnosis."""

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


class Unanswered(Exception):
    """Raised by a grader that meets a blank. Its `report` marks what is answered so far."""

    def __init__(self, report: Any = None) -> None:
        self.report = report


def exercise(grader: Callable[..., str]) -> Callable[..., Feedback]:
    """Turn a function that returns praise, or raises `Wrong`, into one that gives `Feedback`."""

    @exercise_in_parts
    @functools.wraps(grader)
    def grade(*answers: Any, **named: Any) -> str:
        return grader(*answered(answers), **answered(named))

    return grade


def exercise_in_parts(grader: Callable[..., str]) -> Callable[..., Feedback]:
    """The same, for a grader that wants to see an answer with blanks still in it."""

    @functools.wraps(grader)
    def grade(*answers: Any, **named: Any) -> Feedback:
        try:
            return Feedback("right", grader(*answers, **named))
        except Unanswered as blank:
            return Feedback("unanswered", _FILL_IN, blank.report)
        except Wrong as wrong:
            return Feedback("wrong", str(wrong), wrong.report)
        except Exception as error:
            return Feedback("wrong", _describe(error))

    return grade


def answered(value: Any) -> Any:
    """The value, unless it is or holds a blank."""
    if value is ...:
        raise Unanswered
    if isinstance(value, dict):
        answered(list(value.values()))
    if isinstance(value, list | tuple):
        for item in value:
            answered(item)
    return value


def returned(value: Any) -> Any:
    """The result of a learner's function, which must be neither a blank nor None."""
    if value is None:
        raise Wrong("Your function gave `None`. Is its `return` missing?")
    return answered(value)


def close(given: Any, expected: Any, rtol: float = 1e-6, atol: float = 1e-9) -> bool:
    """Equal in shape, and nearly so in value."""
    given, expected = np.asarray(given), np.asarray(expected)
    return given.shape == expected.shape and np.allclose(given, expected, rtol=rtol, atol=atol)


def require(report: Any, message: str = "The checker explains:") -> None:
    """Pass on a report from `ad.check_grad` or `ad.check_backward` unless it is clean."""
    if not report.ok:
        raise Wrong(message, report)


def require_gradients(tape: ad.Tape, gradients: dict[str, Any], target: Any = None) -> None:
    """Mark gradients by name. Those that are answered are marked even if others are blank."""
    report = ad.check_backward(tape, gradients, target, reveal=False)
    if report.first_wrong:
        raise Wrong(f"Look again at `{report.first_wrong}`.", report)
    if not report.ok:
        raise Unanswered(report if report.named("correct") else None)


def _describe(error: Exception) -> str:
    """Name the error, and quote the last line that it passed in the learner's own cells."""
    lines = [
        traceback.FrameSummary(frame.f_code.co_filename, number, "").line
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == "__main__"
    ]
    where = f"The line `{lines[-1]}`" if lines else "Trying your answer"
    return f"{where} raised {type(error).__name__}: {error}"
