"""Following one element back through the forward pass, to the op that made it what it is."""

from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import is_number, plain, value_of
from autodiff.core.record import Record
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.elementwise.arithmetic import add, div, mul, power, square
from autodiff.ops.elementwise.piecewise import where_op
from autodiff.ops.reductions.basic import prod_op
from autodiff.tutor.elements import Index, is_inexact, largest_finite, operands_at, precision
from autodiff.tutor.experiments import dependency, run
from autodiff.tutor.findings import on_line
from autodiff.tutor.inquiry import Inquiry


class Element(NamedTuple):
    array: Array
    at: Index
    record: Record | None  # The op that made it. None for an input or a constant.

    @property
    def value(self) -> Array:
        return value_of(self.array)[self.at]

    def described(self, graph: Inquiry) -> str:
        if self.record is None:
            return graph.code(self.array, self.at)
        return graph.arithmetic(self.record, self.at, self.array) + on_line(self.record)

    @property
    def is_rounded(self) -> bool:
        """Whether an op reaches its limit here only because floats cannot come any closer."""
        y, record = self.array, self.record
        if record is None or not record.op.builtin or not is_inexact(y) or record.op.outputs != 1:
            return False
        if record.op.saturates:
            is_at_limit = abs(self.value) == 1 or abs(self.value) < precision([y])
            return bool(is_at_limit) and largest_finite(record.inputs[0]) > 4
        if self.value != 0 or record.op in (mul, div, prod_op, power, square):
            return self.value == 0 and _zero_operand(record, self.at) is None
        wide = [np.float64(1) * plain(x) if is_inexact(x) else plain(x) for x in record.inputs]
        return bool(0 < abs(np.asarray(run(record, *wide))[self.at]) < np.finfo(y.dtype).tiny)


def trail_of(graph: Inquiry, x: Array, index: Index) -> list[Element]:
    """An element, the one that it came from, and so on to its origin.

    A NaN or an infinity is followed to where it first appears. So is a 0 or a 1, for as long as
    one operand alone accounts for it.
    """
    trail = [Element(x, index, graph.producer(x))]
    while record := (last := trail[-1]).record:
        earlier = bad_operand(record, last.at)
        if earlier is None and abs(last.value) in (0, 1) and not last.is_rounded:
            zero = None if last.value else _zero_operand(record, last.at)
            earlier = zero or _operand_near_one(record, last)
        if earlier is None:
            break
        trail.append(Element(*earlier, graph.producer(earlier[0])))
    return trail


def bad_operand(record: Record, index: Index) -> tuple[Array, Index] | None:
    """An infinity can be meant, as in a mask of -inf. A NaN never is, so it is looked for first."""
    for is_bad in np.isnan, lambda value: value == np.inf, np.isinf:
        for position, x in _operands(record, index):
            if (at := dependency(record, position, is_bad(value_of(x)), index)) is not None:
                return x, at
    return None


def is_product(record: Record) -> bool:
    return record.op.family == "bilinear" or record.op in (mul, div, prod_op)


def _operands(record: Record, index: Index) -> list[tuple[int, Array]]:
    """The inputs with their positions, but not an index or a branch that is not taken."""
    operands = list(enumerate(record.inputs))
    if record.op is where_op:
        return [operands[1 if operands_at(record, index)[0] else 2]]
    return [(i, x) for i, x in operands if is_inexact(x) or record.op.family != "linear"]


def _zero_operand(record: Record, index: Index) -> tuple[Array, Index] | None:
    """An operand that is 0 wherever it goes into this element. Of several, the largest."""
    for i, x in sorted(_operands(record, index), key=lambda pair: -value_of(pair[1]).ndim):
        at = dependency(record, i, value_of(x) == 0, index)
        if at is None or (is_number(x) and not is_product(record)):
            continue
        if record.op is prod_op or dependency(record, i, value_of(x) != 0, index) is None:
            return x, at
    return None


def _operand_near_one(record: Record, result: Element) -> tuple[Array, Index] | None:
    """A sigmoid rounds to 1 when 1 + exp(-z) does, and 1 - p then turns that into a 0."""
    is_simple = record.op.symbol and (result.value or any(map(is_number, record.inputs)))
    if not is_simple and record.op.family != "linear":
        return None
    for i, x in _operands(record, result.at):
        size = abs(value_of(x))
        is_lost = (record.op is add) & (size > 0) & (size < precision([size]))
        at = dependency(record, i, (size == 1) | is_lost, result.at)
        if at is not None and isinstance(x, Tensor):
            return x, at
    return None
