"""The graph of a tape as a report sees it: in terms of what the learner wrote."""

import copy
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.graph import Graph
from autodiff.analysis.records import arrival, op_label
from autodiff.analysis.tidying import default_target
from autodiff.analysis.words import number
from autodiff.core.errors import InputError
from autodiff.core.placeholders import Placeholder, Recomputable
from autodiff.core.record import Record, Step
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.guards.registry import GradientRegistry
from autodiff.notation import write_op
from autodiff.ops.elementwise.identity import check
from autodiff.provenance.names import key_of
from autodiff.tutor.elements import Index, operand_index, subscript


class Inquiry(Graph):
    """A graph that is not yet differentiated. `target` may hold names in place of tensors."""

    def __init__(self, tape: Tape, target: Tree = None, seed: Tree = None) -> None:
        if target is None or not isinstance(tape, Tape):
            target = default_target(tape)
        require_values(tape)
        if any(isinstance(y, str) for y in leaves(target)):
            target = tree_map(Inquiry(tape).named, target)
        tape = copy.copy(tape)
        is_last = list(map(key_of, leaves(target))) == list(map(key_of, leaves(tape.target)))
        if seed is not None or not is_last:  # The last target keeps the seed that it was given.
            tape.target, tape.seed = target, seed
        if any(record.op is check for record in tape):
            # `check_numerics` would end the backward pass at the very NaN that is to be explained.
            overrides, tape.registry = tape.registry.overrides, GradientRegistry()
            tape.registry.overrides.update(overrides)
            tape.registry.register(check.name, lambda g, y, x, message: g, replace=True)
        super().__init__(tape, differentiate=False)

    def named(self, key: Any) -> Any:
        """The value on this graph that a name or a tensor stands for."""
        value = self.find(key.serial) if isinstance(key, Tensor) else None
        return self.names.find(key) if isinstance(key, str) else value.data if value else key

    def name(self, x: Array) -> str:
        return self.names.describe(x)

    def unique_name(self, x: Array, taken: Collection[str]) -> str:
        """A name for one more row of a table. In a loop, one expression makes many tensors."""
        name = self.name(x)
        return f"{name} ({len(taken) + 1})" if name in taken else name

    def name_above(self, step: Step) -> str:
        """The name of the tensor from which a step brings its gradient."""
        return self.name(arrival(step)[0])

    def element(self, x: Array, index: Index = ()) -> str:
        """A value or one of its elements as code, ready to stand in a sentence."""
        if self.is_internal(x) and (record := self.producer(x)):
            return f"a value inside {self.label(record)}"
        if isinstance(x, np.ndarray) and not self.names.variable(x):
            return f"element {subscript(index)} of a plain array" if index else "a plain array"
        return f"`{self.names.element(x, index)}`"

    def label(self, record: Record) -> str:
        """What the learner called: an op, or a function of ours that is made of ops."""
        call = record.site.library_call if record.site else None
        if call and record.op.builtin and _is_function(call.code):
            return call.code.co_name
        return op_label(record)

    def is_internal(self, x: Array) -> bool:
        """Whether a value never leaves a function of ours, such as `var`, that made it."""
        value = self.values.get(key_of(x))
        if value is None or value.producer is None or value not in self.last_use:
            return False
        made, used = self.records[value.producer].site, self.records[self.last_use[value]].site
        call = made.library_call if made else None
        return bool(call and used and used.library_call is call and _is_function(call.code))

    def position(self, record: Record) -> int:
        return self._position_of(record)

    def arithmetic(self, record: Record, index: Index, y: Tensor | None = None) -> str:
        """One element of an op's result with its numbers, as in "`log(0) = -inf` (from `p`)"."""
        y = record.outputs[0] if y is None else y
        value = value_of(y)[index]
        result = str(value) if y.dtype == bool else number(value)
        is_inside = any(map(self.is_internal, (y, *record.inputs)))
        if record.op.family != "elementwise":
            return f"{self.element(y, index)} = {result}"
        formula = write_op(
            record.op, list(map(number, operands_at(record, index))), record.attr_values
        )
        if y.dtype == bool and record.op.symbol:
            formula = f"({formula})"
        if is_inside:
            return f"`{formula} = {result}` (inside {self.label(record)})"
        origins = dict.fromkeys(
            self.element(x, operand_index(index, x.shape))
            for x in record.inputs
            if isinstance(x, Tensor) and x.dtype != bool
        )
        return f"`{formula} = {result}`" + (f" (from {' and '.join(origins)})" if origins else "")


def operands_at(record: Record, index: Index) -> list[Any]:
    """The numbers from which an elementwise op made one element of its result."""
    return [value[operand_index(index, value.shape)] for value in map(value_of, record.inputs)]


def require_values(tape: Tape) -> None:
    for record in tape:
        y = record.outputs[0]
        if isinstance(y, Placeholder) and not isinstance(y, Recomputable):
            raise InputError(
                "This tape holds parallel or batched tensors, which have no single value to "
                "examine. Record the work of one replica, or of one example, by itself."
            )


def _is_function(code: Any) -> bool:
    """Whether library code stands for a function of NumPy, SciPy or `ad.nn`."""
    is_public = code.co_qualname.isidentifier() and not code.co_name.startswith("_")
    return is_public and bool(re.search(r"autodiff.(ops|scipy|nn)\b", code.co_filename))
