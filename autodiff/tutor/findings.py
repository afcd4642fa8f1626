"""One cause of a troubled gradient, and the place in the learner's code where it acts."""

import linecache
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from autodiff.core.record import Record
from autodiff.provenance.sites import Site

KEEP_A_TENSOR = "Keep it a tensor."
TEST_RULE = "Test that rule with `ad.check_grad`."

Change = Mapping[int, Any]
"""For the key of a value, an array to put in its place or a function of the `Replay` so far."""

Repairs = Iterable[tuple[str, Change]]
"""Changes to the program, each in words and in a form that can be replayed."""


class Quote(NamedTuple):
    """A line of the learner's source, and the columns of the expression that matters."""

    line: int
    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Finding:
    cause: str
    message: str
    repair: str = ""  # Without evidence, this is only something to check.
    untried: Repairs = ()
    evidence: str = ""  # What a replay with the repair gave.
    quote: Quote | None = None
    op: str | None = None
    element: tuple[int, ...] | None = None  # Of the op's result.
    serial: int | None = None  # Of the tensor to mark on the graph.
    phase: str = "backward"

    def at(self, record: Record, element: tuple[int, ...] | None = None) -> Self:
        serial, line = record.outputs[0].serial, quote(record.site)
        return replace(self, quote=line, op=record.op.name, element=element, serial=serial)

    def adding(self, sentence: str, **changes: Any) -> Self:
        return replace(self, message=f"{self.message} {sentence}".strip(), **changes)


def quote(site: Site | None) -> Quote | None:
    if site is None or site.learner.call.in_library or (span := site.learner.span) is None:
        return None
    line = linecache.getline(span.filename, span.line).rstrip()
    indent = len(line) - len(line.lstrip())
    end = span.end_column if span.end_line == span.line else len(line)
    return Quote(span.line, line[indent:], max(span.column - indent, 0), end - indent)


def on_line(record: Record) -> str:
    return f" at line {quoted.line}" if (quoted := quote(record.site)) else ""


def place_of(record: Record) -> object:
    """What all the runs of one expression in the learner's code have in common."""
    site = record.site and record.site.learner
    return (record.op.name, site.call.code, site.offset) if site else record.op.name
