"""What both pictures and reports ask of one record or step."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from autodiff.analysis.arrays import is_number, is_parallel, replicas
from autodiff.core.backward import sweep
from autodiff.core.record import Record, Step
from autodiff.core.tensor import Array, Tensor


def sweep_records(newest_first: Iterable[Record], *arguments: Any) -> None:
    """The real `sweep`, over records that may have been changed since they were made."""
    sweep(((*record, None) for record in newest_first), *arguments)


def op_label(record: Record) -> str:
    is_custom = record.op.name == "CustomGradient"
    return str(record.attr_values["name"]) if is_custom else record.op.label


def input_of(step: Step) -> Tensor:
    tensor: Tensor = step.record.inputs[step.position]
    return tensor


def with_input(record: Record, position: int, x: Array) -> Record:
    return record._replace(inputs=(*record.inputs[:position], x, *record.inputs[position + 1 :]))


def kink_at(record: Record) -> str | None:
    """The convention that the op's rule follows, if any element lies at a kink or a tie."""
    kink = record.op.kink
    if kink is None:
        return None
    lanes = max(len(getattr(x, "components", [x])) for x in record.inputs)

    def on_lane(x: Array, lane: int) -> Array:
        if type(x) is tuple:
            return tuple(on_lane(part, lane) for part in x)
        return x if is_number(x) else replicas(x)[lane if is_parallel(x) else 0]

    for lane in range(lanes):
        with np.errstate(all="ignore"):
            arguments = on_lane((record.output, *record.inputs), lane)
            if np.any(kink.where(*arguments, **record.attr_values)):
                return kink.convention
    return None
