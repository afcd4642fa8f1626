"""What a tape holds: a record of each op going forward, and a step for each edge going back.

    y = np.sin(x) * 2

leaves two records, Sin(x) = v and Mul(v, 2) = y. They form a graph, since the output of one is
an input of the next. The backward pass crosses its edges in two steps: y to v, and v to x.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autodiff.core.rules import FLAT, Array, Gradient
from autodiff.provenance.sites import Call, Site

if TYPE_CHECKING:
    from autodiff.builder.attributes import Attrs
    from autodiff.core.op import OpDef
    from autodiff.core.tensor import Tensor

NUMBER, PLAIN_ARRAY = 0, -1
"""Among `serials`, these stand for the inputs that are not tensors."""


class Record:
    """One run of an op. The dispatch starts it, `Eager` adds the output, and tapes keep it."""

    __slots__ = ("attr_values", "call", "inputs", "offset", "op", "output", "serials", "values")

    op: OpDef
    inputs: tuple[Array, ...]  # Tensors, Python numbers and plain arrays.
    attr_values: dict[str, Any]  # What the kernel and the rules are given.
    output: Any  # A tensor, or a tuple of them.
    call: Call | None  # With `offset`, the place in the source.
    offset: int
    # These two repeat what `inputs` holds, in the forms that tapes and kernels ask for.
    serials: Sequence[int]  # One for each input.
    values: tuple[Any, ...] | None  # The inputs with arrays in place of tensors, if at hand.

    @staticmethod
    def of(
        op: OpDef,
        inputs: tuple[Array, ...],
        attr_values: dict[str, Any],
        output: Any = None,
        call: Call | None = None,
        offset: int = 0,
    ) -> Record:
        record = Record()
        record.op, record.inputs, record.attr_values = op, inputs, attr_values
        record.output, record.call, record.offset = output, call, offset
        record.values = None
        record.serials = serials_of(inputs)
        return record

    def _replace(self, **changes: Any) -> Record:
        """A copy with some fields changed, as for a named tuple."""
        names = ("op", "inputs", "attr_values", "output", "call", "offset")
        return Record.of(**{name: getattr(self, name) for name in names} | changes)

    def swap_array(self, position: int, copy: np.ndarray) -> None:
        """Use a copy in place of the plain array that is the input at `position`."""
        inputs = [*self.inputs]
        inputs[position] = copy
        self.inputs = tuple(inputs)
        if self.values:
            values = [*self.values]
            values[position] = copy
            self.values = tuple(values)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return as_tuple(self.output)

    @property
    def attrs(self) -> Attrs:
        """The attributes with typed getters, and with those that the inputs decide."""
        builder = importlib.import_module("autodiff.builder.attributes")  # It rests on the core.
        return builder.attrs_of(self.op, self.inputs, self.attr_values)  # type: ignore[no-any-return]

    @property
    def site(self) -> Site | None:
        return None if self.call is None else Site(self.call, self.offset)

    def __repr__(self) -> str:
        return f"<Record {self.op.name}({', '.join(map(repr, self.inputs))}) = {self.output!r}>"


class Step(NamedTuple):
    """One edge of the backward pass: from a record's output to its input at `position`."""

    record: Record
    position: int
    upstream: Any  # The output's gradient; a tuple if the op has several outputs.
    contribution: Any  # What this edge adds: in the input's shape, or `Scattered`.
    total: Array  # The input's gradient so far.
    serials: range  # Those of the tensors that this step made, if it was recorded.
    selected: Array = None  # If elements were skipped, a mask that is true of the others.


def serials_of(inputs: Iterable[Array]) -> list[int]:
    return [PLAIN_ARRAY if type(x) is np.ndarray else getattr(x, "serial", NUMBER) for x in inputs]


def as_tuple(output: Any) -> tuple[Any, ...]:
    return output if type(output) is tuple else (output,)


def first_serial(record: Record) -> int:
    return record.outputs[0].serial


def descendants(
    records: Iterable[Record], sources: Iterable[int], overrides: Mapping[str, Gradient]
) -> set[int]:
    """The serial numbers of the sources and of all that depends on them, except by a flat op."""
    found = set(sources)
    for record in records:
        if not found.isdisjoint(record.serials):
            op = record.op
            if op.is_ordinary and not overrides:
                found.add(record.output.serial)
            elif overrides.get(op.name, op.gradient) is not FLAT:
                found.update([y.serial for y in record.outputs])
    return found


def ancestors(
    records: Sequence[Record], targets: Iterable[Tensor], through_flat: bool = True
) -> set[int]:
    """The serial numbers of the targets and of all that they were computed from."""
    found = {y.serial for y in targets}
    for record in reversed(records):
        is_open = through_flat or record.op.gradient is not FLAT
        if is_open and any(y.serial in found for y in record.outputs):
            found.update(record.serials)
    return found - {NUMBER, PLAIN_ARRAY}
