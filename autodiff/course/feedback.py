"""What a grader says about an answer: a verdict, a reason and a score."""

import contextlib
import functools
import html
import os
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

Function = Callable[..., Any]
Case = tuple[Any, ...]
"""The arguments of one call of a student's function."""
Verdict = Literal["right", "wrong", "unanswered"]

# The heading, the symbol and the colour of each verdict.
_STYLES = {
    "right": ("Correct.", "✓", "#12a150"),
    "wrong": ("Not correct yet.", "✗", "#f0383f"),
    "unanswered": ("Not answered yet.", "○", "#888888"),
}
FILL_IN = "Fill in the blanks and run the cell again."


@dataclass(frozen=True, repr=False)
class Feedback:
    """The result of grading one answer. It is true only if every part is right.

    `verdict` is "right", "wrong" or "unanswered". `parts` says which parts of the answer earned
    credit, if it has several, and `report` is the tutor's diagnosis, if there is one.
    """

    verdict: Verdict
    message: str  # `Backticks` mark code.
    report: Any = None
    parts: Mapping[str, bool] = field(default_factory=dict)

    @property
    def score(self) -> float:
        """The fraction of the credit that the answer earned, from 0 to 1."""
        return sum(self.parts.values()) / len(self.parts) if self.parts else float(bool(self))

    def points(self, total: float) -> float:
        """Show the feedback, and return the points earned out of `total`.

        As the last line of an nbgrader test cell, this gives partial credit.
        """
        if "ipykernel" in sys.modules:
            sys.modules["IPython.display"].display(self)
        else:
            print(self)
        return float(total) if self else min(round(float(total) * self.score, 2), float(total))

    def require(self, *parts: str) -> None:
        """Raise AssertionError unless these parts earned credit, or, given none, all is right."""
        if unknown := [part for part in parts if self.parts and part not in self.parts]:
            raise KeyError(f"There is no part {unknown[0]!r}. The parts are {list(self.parts)}.")
        if not self and not (parts and all(self.parts.get(part) for part in parts)):
            raise AssertionError(str(self))

    def with_praise(self, message: str) -> "Feedback":
        """The same feedback, with this message if the answer is right."""
        return replace(self, message=message) if self else self

    def __bool__(self) -> bool:
        return self.verdict == "right"

    def __repr__(self) -> str:
        text = f"{_STYLES[self.verdict][0]} {self._message_with_score()}"
        return text if self.report is None else f"{text}\n\n{self.report}"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        # nbgrader gives full credit to a test cell whose value it cannot read as a number.
        earns_nothing = not self and "NBGRADER_EXECUTION" in os.environ
        return {"text/plain": "0.0" if earns_nothing else str(self), "text/html": self._html()}

    def _html(self) -> str:
        heading, symbol, colour = _STYLES[self.verdict]
        message = re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(self._message_with_score()))
        style = (
            f"border-left:4px solid {colour};background:{colour}18;padding:0.6em 1em;"
            "margin:0.4em 0;max-width:56em;font:14px/1.55 system-ui,sans-serif"
        )
        # The classes keep Jupyter from reading dollar signs in a student's text as mathematics.
        box = (
            f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">'
            f"<strong>{symbol} {heading}</strong> {message}</div>"
        )
        return box if self.report is None else box + str(self.report.html)

    def _message_with_score(self) -> str:
        if self or not self.score:
            return self.message
        return f"{self.message} Credit: {sum(self.parts.values())} of {len(self.parts)} parts."


class Wrong(Exception):
    """Raised by a grader with its diagnosis, and perhaps a report from the tutor."""

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


class Unanswered(Exception):
    """Raised by a grader that meets a blank."""


def exercise(grader: Callable[..., str | Feedback]) -> Callable[..., Feedback]:
    """Turn a function that returns praise, or raises `Wrong`, into one that returns `Feedback`."""

    @functools.wraps(grader)
    def grade(*answers: Any) -> Feedback:
        if any(answer is ... for answer in answers):
            return Feedback("unanswered", FILL_IN)
        return judge(grader, *answers)

    return grade


def judge(check: Callable[..., str | Feedback | None], *args: Any) -> Feedback:
    """Run a check of a student's code, and turn whatever happens into feedback."""
    try:
        # A warning is not a mistake, but nbgrader gives no credit to a cell that writes to stderr.
        with (
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
            contextlib.redirect_stderr(sys.stdout),
        ):
            result = check(*args)
    except Wrong as wrong:
        return Feedback("wrong", str(wrong), wrong.report)
    except Unanswered as blank:
        return Feedback("unanswered", str(blank) or FILL_IN)
    except NotImplementedError as error:
        if type(error) is NotImplementedError:  # The stub that nbgrader leaves.
            return Feedback("unanswered", FILL_IN)
        return Feedback("wrong", _describe(error))
    except Exception as error:
        if "'ellipsis'" in str(error):
            return Feedback(
                "unanswered", "Your code reached a `...` that is still to be filled in."
            )
        return Feedback("wrong", _describe(error))
    return result if isinstance(result, Feedback) else Feedback("right", result or "")


def combine(results: Mapping[str, Feedback], praise: str) -> Feedback:
    """The feedback on an answer in several parts: that of its first wrong part, or first blank."""
    parts = {name: bool(result) for name, result in results.items()}
    for verdict in ("wrong", "unanswered"):
        for result in results.values():
            if result.verdict == verdict:
                return replace(result, parts=parts)
    return Feedback("right", praise, parts=parts)


def answered(value: Any) -> Any:
    """Return what a student gave, unless it is None or holds a `...`."""
    if value is None:
        raise Unanswered(
            "The answer is `None`. A function gives that if it has no `return`, or if it returns "
            "the result of a call that works in place, such as `np.add.at` or `list.sort`."
        )
    if is_blank(value):
        raise Unanswered
    return value


def is_blank(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.dtype == object:
        return is_blank(value.tolist())
    if isinstance(value, dict):
        return any(map(is_blank, value.values()))
    if isinstance(value, list | tuple):
        return any(map(is_blank, value))
    return value is ... or value is None


def _describe(error: Exception) -> str:
    """Name the error, and quote the last line that it passed through in the student's cells."""
    lines = [
        traceback.FrameSummary(frame.f_code.co_filename, number, "").line
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == "__main__"
    ]
    where = f"The line `{lines[-1]}`" if lines and lines[-1] else "Trying your answer"
    return f"{where} raised {type(error).__name__}: {error}"
