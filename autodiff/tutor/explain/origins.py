"""Following one element back through the forward pass, to the op that made it what it is."""

from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import is_number, value_of
from autodiff.core.record import Record
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.elementwise.arithmetic import add, div, mul, power, square
from autodiff.ops.elementwise.piecewise import where_op
from autodiff.ops.reductions.basic import prod_op
from autodiff.tutor.elements import Index, is_inexact, largest_finite, precision
from autodiff.tutor.experiments import feeding, plain, run_kernel
from autodiff.tutor.inquiry import Inquiry, operands_at


class Element(NamedTuple):
    array: Array
    at: Index
    record: Record | None  # The op that made it. None for an input or a constant.

    @property
    def value(self) -> Array:
        return value_of(self.array)[self.at]


def trail_of(graph: Inquiry, x: Array, index: Index) -> list[Element]:
    """An element, the one that it came from, and so on to its origin.

    A NaN or an infinity is followed to where it first appears. So is a finite value, such as a
    0, for as long as one operand alone accounts for it.
    """
    trail = [Element(x, index, graph.producer(x))]
    while (last := trail[-1]).record is not None:
        earlier = bad_operand(last.record, last.at)
        if earlier is None and np.isfinite(last.value) and not is_rounded(last):
            earlier = _deciding_operand(last.record, last)
        if earlier is None:
            break
        trail.append(Element(*earlier, graph.producer(earlier[0])))
    return trail


def bad_operand(record: Record, index: Index) -> tuple[Array, Index] | None:
    """An infinity can be meant, as in a mask of -inf. A NaN never is, so it is looked for first."""
    operands = [(i, value_of(record.inputs[i])) for i in _positions_used(record, index)]
    operands = [(i, value) for i, value in operands if not np.isfinite(value).all()]
    for is_bad in np.isnan, lambda value: value == np.inf, np.isinf:
        for position, value in operands:
            if (at := feeding(record, position, is_bad(value), index)) is not None:
                return record.inputs[position], at
    return None


def is_product(record: Record) -> bool:
    return record.op.family == "bilinear" or record.op in (mul, div, prod_op)


def is_rounded(element: Element) -> bool:
    """Whether an op gives exactly 0 or 1 here only because floats cannot come any closer."""
    record = element.record
    if record is None or not record.op.builtin or not is_inexact(element.array):
        return False
    if record.op.saturates:
        is_at_limit = abs(element.value) == 1 or abs(element.value) < precision([element.array])
        return bool(is_at_limit) and largest_finite(record.inputs[0]) > 4
    if element.value != 0 or len(record.outputs) > 1:
        return False
    if record.op in (mul, div, prod_op, power, square):
        return _zero_operand(record, element.at) is None
    wide = [
        value_of(x).astype(float) if value_of(x).dtype.kind == "f" else x for x in record.inputs
    ]
    exact = np.asarray(run_kernel(record._replace(inputs=tuple(wide))))[element.at]
    return bool(0 < abs(exact) < np.finfo(element.array.dtype).tiny)


def _positions_used(record: Record, index: Index) -> list[int]:
    if record.op is where_op:
        return [1 if operands_at(record, index)[0] else 2]
    is_move = record.op.family == "linear" and len(record.inputs) > 1  # The others are indices.
    return [i for i, x in enumerate(record.inputs) if not is_move or is_inexact(x)]


def _deciding_operand(record: Record, result: Element) -> tuple[Array, Index] | None:
    if result.value == 0 and (zero := _zero_operand(record, result.at)):
        return zero
    # A sigmoid may round up to 1, and 1 - p then turns that into a 0.
    is_simple = record.op.family == "linear" or record.op.symbol is not None
    for position, x in enumerate(
        record.inputs if is_simple and abs(result.value) in (0, 1) else ()
    ):
        if isinstance(x, Tensor) and is_inexact(x):
            size = abs(value_of(x))
            is_lost = (
                (size > 0) & (size < precision([x])) & (record.op is add and result.value == 1)
            )
            if (at := feeding(record, position, (size == 1) | is_lost, result.at)) is not None:
                return (x, at) if result.value or any(map(is_number, record.inputs)) else None
    return None


def _zero_operand(record: Record, index: Index) -> tuple[Array, Index] | None:
    """An operand that is 0 wherever it goes into this element. Of several, the largest."""
    found = []
    for position in _positions_used(record, index):
        x, value = record.inputs[position], value_of(record.inputs[position])
        if is_number(x) and not is_product(record):
            continue
        at = feeding(record, position, value == 0, index)
        if at is None:
            continue
        is_whole = record.op is prod_op or feeding(record, position, value != 0, index) is None
        if is_whole:
            found.append((x, at))
    return max(found, key=lambda pair: np.ndim(plain(pair[0])), default=None)
