"""What a tape holds: a record of each op going forward, and a step for each edge going back."""

from typing import Any, NamedTuple

import numpy as np

from autodiff.builder.attrs import Attrs, infer
from autodiff.core.contexts import Context, Values
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array, Tensor
from autodiff.provenance.sites import Call, Site

Entry = tuple[OpDef, tuple[Any, ...], dict[str, Any], Any, Call | None, int, Values]
"""A `Record` as a bare tuple, which is quicker to make, and then its inputs' values if at hand."""


class Record(NamedTuple):
    """One executed op."""

    op: OpDef
    inputs: tuple[Array, ...]  # Tensors, Python numbers, and copies of plain arrays.
    attr_values: dict[str, Any]  # What the kernel and the rules are given.
    output: Any  # A tensor, or a tuple of them.
    call: Call | None
    offset: int

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return as_tuple(self.output)

    @property
    def attrs(self) -> Attrs:
        return Attrs(self.op, infer(self.op, self.inputs) | self.attr_values)

    @property
    def site(self) -> Site | None:
        return None if self.call is None else Site(self.call, self.offset)


class Step(NamedTuple):
    """One edge of the backward sweep: from a record's output to its input at `position`."""

    record: Record
    position: int
    upstream: Any  # The output's gradient; a tuple if the op has several outputs.
    contribution: Any  # What this edge adds: in the input's shape, or `Scattered`.
    total: Array  # The input's gradient so far.
    serials: range  # Those of the tensors that this step made, if it was recorded.


class Recorder(Context):
    """A context that keeps entries for a backward sweep."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.recomputing = 0  # During `recompute`: the serial number at which its call began.
        self._copies: dict[Any, tuple[bytes, np.ndarray]] = {}

    def secure(self, array: np.ndarray, op: OpDef) -> np.ndarray:
        """A copy that its owner cannot change, shared between uses while the array is the same."""
        owner: Any = array if array.base is None else array.base
        if type(owner) is bytes:  # Nobody can write to it, which a read-only flag does not promise.
            return array
        data = array.tobytes("A")
        key = (id(owner), array.shape, array.strides, array.dtype, data[:64])
        earlier = self._copies.get(key)
        if earlier is not None and earlier[0] == data:
            return earlier[1]
        copy = np.ndarray(array.shape, array.dtype, data, order="F" if array.flags.fnc else "C")
        self._copies[key] = (data, copy)
        return copy

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._copies.clear()


def as_record(entry: Entry) -> Record:
    return Record._make(entry[:-1])


def as_tuple(output: Any) -> tuple[Any, ...]:
    return output if type(output) is tuple else (output,)


def first_serial(entry: Entry | Record) -> int:
    return int(as_tuple(entry[3])[0].serial)
