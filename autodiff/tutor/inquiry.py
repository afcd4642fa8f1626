"""The graph of a tape as a report sees it: in terms of what the learner wrote."""

import copy
import re
from collections import UserDict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from autodiff.analysis.arrays import plain, value_of
from autodiff.analysis.graph import Graph
from autodiff.analysis.records import op_label
from autodiff.analysis.tidying import default_target
from autodiff.analysis.words import number
from autodiff.core.errors import InputError
from autodiff.core.record import Record, Step
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.guards.questions import checked_sources, checked_target
from autodiff.interop.operands import conjugate
from autodiff.interop.placeholders import Placeholder, Recomputable
from autodiff.notation import write_op
from autodiff.ops.elementwise.identity import check
from autodiff.provenance.sites import Call
from autodiff.tutor.elements import Index, brief, is_inexact, operand_index, operands_at, subscript


class _Arrays(UserDict[int, Array]):
    def __getitem__(self, serial: int) -> Array:
        return plain(self.data[serial])


class Inquiry(Graph):
    """A graph that is not yet differentiated. `target` may hold names in place of tensors.

    Gradients that share a buffer are read as plain arrays, which last only while they are in use.
    """

    def __init__(self, tape: Tape, target: Tree = None, seed: Tree = None) -> None:
        if target is None or not isinstance(tape, Tape):
            target = default_target(tape)
        results = [record.outputs[0] for record in tape.entries]
        if any(isinstance(y, Placeholder) and not isinstance(y, Recomputable) for y in results):
            raise InputError(
                "This tape holds parallel or batched tensors, which have no single value to "
                "examine. Record the work of one replica, or of one example, by itself."
            )
        if any(isinstance(y, str) for y in leaves(target)):
            target = tree_map(Inquiry(tape).named, target)
        target, tape = checked_target(tape, target), copy.copy(tape)
        new, last = ([y.serial for y in leaves(tree)] for tree in (target, tape.target))
        if seed is not None or new != last:  # The last target keeps the seed that it was given.
            tape.target, tape.seed = target, seed
        if any(record.op is check for record in tape.entries):
            # `check_numerics` would end the backward pass at the very NaN that is to be explained.
            tape.registry = copy.deepcopy(tape.registry)
            tape.registry.register(check.name, lambda g, y, x, message: g, replace=True)
        super().__init__(tape, differentiate=False)
        self.target_tensors: list[Tensor] = [y.data for y in self.targets]

    def differentiate(self, sources: Iterable[Tensor] | None = None) -> None:
        super().differentiate(sources)
        self.gradients = _Arrays(self.gradients)

    def named(self, key: Any) -> Any:
        """The value on this graph that a name or a tensor stands for."""
        if isinstance(key, Tensor) and is_inexact(key):
            version = checked_sources(self.tape, key, self.target)
            return value.data if (value := self.find(version.serial)) else version
        return self.names.find(key) if isinstance(key, str) else key

    def gradient_of(self, x: Tensor) -> np.ndarray:
        """The gradient with respect to `x`, as `tape.gradient` would return it."""
        return np.array(conjugate(self.gradients.get(x.serial, np.zeros(x.shape, x.dtype))))

    def unique_name(self, x: Array, taken: Collection[str]) -> str:
        """A name for one more row of a table. In a loop, one expression makes many tensors."""
        name = self.names.describe(x)
        return f"{name} ({len(taken) + 1})" if name in taken else name

    def code(self, x: Array, index: Index = ()) -> str:
        """A value or one of its elements, ready to stand in a sentence."""
        if self.is_internal(x) and (record := self.producer(x)):
            return f"an intermediate result of {self.label(record)}"
        if np.ndim(value_of(x)) and not (self.names.variable(x) or isinstance(x, Tensor)):
            array = f"the array {brief(x)}"
            return f"element {subscript(index)} of {array}" if index else array
        return f"`{self.names.element(x, index)}`"

    def label(self, record: Record) -> str:
        """What the learner called: an op, or a function of ours that is made of ops."""
        call = _function_of(record)
        return call.code.co_name if call and record.op.builtin else op_label(record)

    def is_internal(self, x: Array) -> bool:
        """Whether a value never leaves the function of ours, such as `var`, that made it."""
        record = self.producer(x)
        if record is None or (last := self.last_use.get(self.values[x.serial])) is None:
            return False
        return _function_of(record) is _function_of(self.records[last]) is not None

    def steps_of(self, record: Record) -> list[Step]:
        """The steps of the backward pass that this op's rules made."""
        return list(map(with_arrays, self.steps_at.get(self.position(record), [])))

    def steps_into(self, x: Tensor) -> list[Step]:
        return list(map(with_arrays, super().steps_into(x)))

    def arithmetic(self, record: Record, index: Index, y: Tensor | None = None) -> str:
        """One element of an op's result with its numbers, as in "`log(0) = -inf` (from `p`)"."""
        y = record.outputs[0] if y is None else y
        result = str(value_of(y)[index]) if y.dtype == bool else number(value_of(y)[index])
        if record.op.family != "elementwise":
            return f"{self.code(y, index)} = {result}"
        values = operands_at(record, index)
        # Operands that differ must not look alike, or `minimum(1.0001, 1)` would read as a tie.
        digits = next((d for d in range(4, 17) if _count_apart(values, d) == len(set(values))), 4)
        operands = [number(value, digits) for value in values]
        formula = write_op(record.op, operands, record.attr_values)
        formula = f"`({formula}) = {result}`" if y.dtype == bool else f"`{formula} = {result}`"
        if any(map(self.is_internal, (y, *record.inputs))):
            return f"{formula} (inside {self.label(record)})"
        tensors = [x for x in record.inputs if isinstance(x, Tensor) and x.dtype != bool]
        origins = dict.fromkeys(self.code(x, operand_index(index, x.shape)) for x in tensors)
        return f"{formula} (from {' and '.join(origins)})" if origins else formula


def with_arrays(step: Step) -> Step:
    """A step as reports read it. Only a write is handed a gradient that shares a buffer."""
    if not step.record.op.writes:
        return step
    return step._replace(upstream=plain(step.upstream), contribution=plain(step.contribution))


def _count_apart(values: list[Any], digits: int) -> int:
    return len({number(value, digits) for value in values})


def _function_of(record: Record) -> Call | None:
    """The call of a function of NumPy, SciPy or `ad.nn` in which an op ran, if there is one."""
    call = record.site.library_call if record.site else None
    if call is None or not re.fullmatch(r"[a-z]\w*", call.code.co_qualname):
        return None
    return call if re.search(r"autodiff.(ops|scipy|nn)\b", call.code.co_filename) else None
