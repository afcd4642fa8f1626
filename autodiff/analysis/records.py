"""What both pictures and reports ask of one record or step."""

import numpy as np

from autodiff.analysis.arrays import is_number, is_parallel, replicas
from autodiff.core.record import Record, Step, as_tuple
from autodiff.core.rules import Scattered
from autodiff.core.tensor import Array, Tensor
from autodiff.kernels import add_at
from autodiff.transforms.custom import custom_op


def op_label(record: Record) -> str:
    is_custom = record.op is custom_op
    return str(record.attr_values["name"]) if is_custom else record.op.label


def input_of(step: Step) -> Tensor:
    tensor: Tensor = step.record.inputs[step.position]
    return tensor


def arrival(step: Step) -> tuple[Tensor, Array]:
    """The op's first output that has a gradient, and that gradient."""
    pairs = zip(step.record.outputs, as_tuple(step.upstream), strict=True)
    return next((y, g) for y, g in pairs if g is not None)


def upstream_by_serial(step: Step) -> dict[int, Array]:
    """The gradients of those outputs of the step's op that have one."""
    pairs = zip(step.record.outputs, as_tuple(step.upstream), strict=True)
    return {y.serial: g for y, g in pairs if g is not None}


def dense_contribution(step: Step) -> Array:
    """What a step adds, in its input's shape even where the rule only named a few elements."""
    if not isinstance(step.contribution, Scattered):
        return step.contribution
    x = input_of(step)
    dense = np.zeros(x.shape, x.dtype)
    add_at(dense, step.contribution.index, step.contribution.values)
    return dense


def with_input(record: Record, position: int, x: Array) -> Record:
    return record._replace(inputs=(*record.inputs[:position], x, *record.inputs[position + 1 :]))


def kink_at(record: Record) -> str | None:
    """The convention that the op's rule follows, if any element lies at a kink or a tie."""
    kink = record.op.kink
    if kink is None:
        return None
    lanes = max(len(replicas(x)) if is_parallel(x) else 1 for x in record.inputs)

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
