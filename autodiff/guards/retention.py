"""What the tape of `grad` lets go of: the large values that no rule is going to read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autodiff.core.record import Record
from autodiff.core.tensor import Tensor
from autodiff.guards import unseen
from autodiff.interop.placeholders import Dropped

if TYPE_CHECKING:
    from autodiff.core.tape import Tape

LARGE = 131_072  # Bytes. Holding a smaller array costs less than working out whether to.


def without_unread(record: Record, tape: Tape) -> Record:
    """The record with a placeholder for each such value, and a copy of a large plain array."""
    tape.has_large = True
    operands, large = [record.output, *record.inputs], []
    for position, x in enumerate(operands):
        if getattr(x._value if type(x) is Tensor else x, "nbytes", 0) > LARGE:
            large.append(position)
    if not large:
        return record
    saved = _saved(record, tape)
    if large[0] == 0 and not saved[0] and (tape.inputs or not tape.is_secret):
        unseen.remember_op(record)  # The output may outlive the tape, which will not hold it.
    for position in large:
        if not saved[position]:
            operands[position] = Dropped(operands[position])
        elif type(operands[position]) is np.ndarray:
            operands[position] = tape.snapshots.take(operands[position])
    return Record.of(record.op, tuple(operands[1:]), record.attr_values, operands[0])


def _saved(record: Record, tape: Tape) -> Any:
    """For the output and then each input, whether the backward pass needs its value."""
    needed = [getattr(x, "serial", None) in tape.watched for x in record.inputs]
    if not tape.recomputing:
        return record.op.saved_for_backward(tuple(needed))
    # A replay starts from what came from outside its segment, and remakes the rest.
    pairs = zip(record.inputs, needed, strict=True)
    outside = [not is_needed or x.serial < tape.recomputing for x, is_needed in pairs]
    return [not record.op.builtin, *outside]
