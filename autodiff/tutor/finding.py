"""One cause of a troubled gradient, and the words for the place where it acts."""

import linecache
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.records import op_label
from autodiff.analysis.words import number
from autodiff.core.record import Record
from autodiff.core.tensor import Tensor
from autodiff.provenance.sites import Site
from autodiff.tutor.elements import Index
from autodiff.tutor.graph import BackwardGraph

KEEP_A_TENSOR = "Keep it a tensor."
TEST_RULE = "Test that rule with `ad.check_grad`."


class Quote(NamedTuple):
    """A line of the learner's source, and the columns of the expression that matters."""

    line: int
    text: str
    start: int
    end: int


def quote(site: Site | None) -> Quote | None:
    if site is None or site.learner.call.in_library or (span := site.learner.span) is None:
        return None
    line = linecache.getline(span.filename, span.line).rstrip()
    indent = len(line) - len(line.lstrip())
    end = span.end_column if span.end_line == span.line else len(line)
    return Quote(span.line, line[indent:], max(span.column - indent, 0), end - indent)


@dataclass(frozen=True)
class Finding:
    cause: str
    message: str
    repair: str = ""
    quote: Quote | None = None
    op: str | None = None
    element: Index | None = None  # Of the op's result.
    serial: int | None = None  # Of the tensor to mark on the graph.
    phase: str = "backward"


def finding_at(
    record: Record,
    cause: str,
    message: str,
    repair: str,
    element: Index | None = None,
    phase: str = "backward",
) -> Finding:
    serial = record.outputs[0].serial
    return Finding(
        cause, message, repair, quote(record.site), record.op.name, element, serial, phase
    )


def left_the_tape(tensor: Tensor, site: Site, message: str, repair: str = KEEP_A_TENSOR) -> Finding:
    return Finding("left_tape", message, repair, quote(site), serial=tensor.serial)


def is_learners_op(record: Record) -> bool:
    return not record.op.builtin or record.op.name == "CustomGradient"


def operand_index(index: Index, shape: tuple[int, ...]) -> Index:
    """The element of an operand that was broadcast to this element of the result."""
    trailing = index[len(index) - len(shape) :]
    return tuple(i if size > 1 else 0 for i, size in zip(trailing, shape, strict=True))


def operands_at(record: Record, index: Index) -> list[float]:
    values = map(value_of, record.inputs)
    return [float(value[operand_index(index, value.shape)]) for value in values]


def arithmetic(graph: BackwardGraph, record: Record, y: Tensor, index: Index) -> str:
    """One element of an op's result `y` with its numbers, as in "`log(0) = -inf` (from `p`)"."""
    value = value_of(y)[index]
    result = str(value) if y.dtype == np.bool_ else number(value)
    if record.op.family != "elementwise":
        return f"`{graph.names.element(y, index)} = {result}`"
    operands = [number(operand) for operand in operands_at(record, index)]
    if record.op.symbol and len(operands) == 2:
        bracketed = [f"({text})" if text.startswith("-") else text for text in operands]
        formula = f" {record.op.symbol} ".join(bracketed)
    else:
        formula = f"{op_label(record)}({', '.join(operands)})"
    formula = f"({formula})" if y.dtype == np.bool_ and record.op.symbol else formula
    origins = dict.fromkeys(
        f"`{graph.names.element(x, operand_index(index, x.shape))}`"
        for x in record.inputs
        if isinstance(x, Tensor) and x.dtype != np.bool_
    )
    return f"`{formula} = {result}`" + (f" (from {' and '.join(origins)})" if origins else "")
