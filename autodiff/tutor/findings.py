"""One cause of a troubled gradient, and the place in the learner's code where it acts."""

import linecache
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from autodiff.core.record import Record
from autodiff.provenance.sites import Site
from autodiff.tutor.elements import Index
from autodiff.tutor.experiments import Change

KEEP_A_TENSOR = "Keep it a tensor."
TEST_RULE = "Test that rule with `ad.check_grad`."


class Quote(NamedTuple):
    """A line of the learner's source, and the columns of the expression that matters."""

    line: int
    text: str
    start: int
    end: int


class Repair(NamedTuple):
    """A change to the program, in words and in a form that can be replayed."""

    words: str
    change: Change


@dataclass(frozen=True)
class Finding:
    cause: str
    message: str
    repair: str = ""  # Without evidence, this is only something to check.
    quote: Quote | None = None
    op: str | None = None
    element: Index | None = None  # Of the op's result.
    serial: int | None = None  # Of the tensor to mark on the graph.
    phase: str = "backward"
    evidence: str = ""  # What a replay with the repair gave.
    untried: Iterable[Repair] = ()


def finding_at(record: Record, cause: str, message: str, repair: str = "", **more: Any) -> Finding:
    serial = record.outputs[0].serial
    return Finding(
        cause, message, repair, quote(record.site), record.op.name, serial=serial, **more
    )


def quote(site: Site | None) -> Quote | None:
    if site is None or site.learner.call.in_library or (span := site.learner.span) is None:
        return None
    line = linecache.getline(span.filename, span.line).rstrip()
    indent = len(line) - len(line.lstrip())
    end = span.end_column if span.end_line == span.line else len(line)
    return Quote(span.line, line[indent:], max(span.column - indent, 0), end - indent)


def on_line(record: Record) -> str:
    """A phrase such as " on line 7", or nothing if the source is unknown."""
    quoted = quote(record.site)
    return f" on line {quoted.line}" if quoted else ""


def place_of(record: Record) -> object:
    """What all the runs of one expression in the learner's code have in common."""
    site = record.site and record.site.learner
    return (record.op, site.call.code, site.offset) if site else record.op
