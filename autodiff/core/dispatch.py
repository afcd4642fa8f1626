"""The one way that ops run: their inputs are prepared, and handed to the innermost context."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autodiff.core.contexts import AttrValues, Inputs, Values, state
from autodiff.core.placeholders import Placeholder
from autodiff.core.tensor import Tensor
from autodiff.interop.indices import split_index
from autodiff.interop.operands import NUMBERS, READY, as_operand

if TYPE_CHECKING:
    from autodiff.core.op import OpDef

__all__ = ["NUMBERS", "OPS", "Tensor", "apply", "split_index", "values_of"]

OPS: dict[str, OpDef] = {}
"""Every op, by name."""

_ndarray = np.ndarray


def apply(op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
    """Run an op in this thread's innermost context. Gives a tensor, or a tuple of several."""
    if op.as_of_now:
        op = op.as_of_now()
    values: Any = []
    for x in inputs:
        if type(x) is Tensor:
            values.append(x._value)
        elif type(x) in NUMBERS:
            values.append(x)
        elif type(x) not in READY:
            return _apply_to_others(op, inputs, attrs)
    values = tuple(values) if len(values) == len(inputs) else None
    return state.context.execute(op, inputs, attrs, values)


def _apply_to_others(op: OpDef, given: Inputs, attrs: AttrValues) -> Any:
    """Convert lists and the like, and see that nothing keeps an array that its owner can change."""
    context = state.context
    operands, exposed = [], []
    for x in given:
        if type(x) is not Tensor:
            x = as_operand(x)
        if type(x) is _ndarray:
            secured = context.secure(x, op)
            if secured is x:
                exposed.append(x)
            x = secured
        operands.append(x)
    inputs = tuple(operands)
    values = values_of(inputs)
    if values is None:
        for x in operands:
            if isinstance(x, Placeholder):
                inputs = x._prepare(op, inputs)
    output = context.execute(op, inputs, attrs, values)
    for x in exposed:
        for y in output if type(output) is tuple else (output,):
            if type(y) is Tensor and _is_view(y._value, x):
                y._value = y._value.copy()
    return output


def values_of(inputs: Inputs) -> Values:
    values = []
    for x in inputs:
        if type(x) is Tensor:
            x = x._value
        elif type(x) is not _ndarray and isinstance(x, Placeholder):
            return None
        values.append(x)
    return tuple(values)


def _is_view(result: Any, array: np.ndarray) -> bool:
    return (result is array or result.base is not None) and np.may_share_memory(result, array)
