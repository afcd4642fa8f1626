"""What a tape holds: a record of each op going forward, and a step for each edge going back.

    y = np.sin(x) * 2

leaves two records, Sin(x) = v and Mul(v, 2) = y. They form a graph, since the output of one is
an input of the next. The backward pass crosses its edges in two steps: y to v, and v to x.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from autodiff.builder.attributes import Attrs, infer
from autodiff.core.op import OpDef
from autodiff.core.rules import FLAT, Gradient
from autodiff.core.tensor import Array, Tensor
from autodiff.provenance.sites import Call, Site


class Record(NamedTuple):
    """One executed op."""

    op: OpDef
    inputs: tuple[Array, ...]  # Tensors, Python numbers, and copies of plain arrays.
    attr_values: dict[str, Any]  # What the kernel and the rules are given.
    output: Any  # A tensor, or a tuple of them.
    call: Call | None = None  # With `offset`, the place in the source.
    offset: int = 0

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
    """One edge of the backward pass: from a record's output to its input at `position`."""

    record: Record
    position: int
    upstream: Any  # The output's gradient; a tuple if the op has several outputs.
    contribution: Any  # What this edge adds: in the input's shape, or `Scattered`.
    total: Array  # The input's gradient so far.
    serials: range  # Those of the tensors that this step made, if it was recorded.
    selected: Array = None  # If elements were skipped, a mask that is true of the others.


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
        for x in record.inputs:
            if getattr(x, "serial", None) in found:
                op, output = record.op, record.output
                if (overrides.get(op.name, op.gradient) if overrides else op.gradient) is FLAT:
                    pass
                elif type(output) is tuple:
                    found.update([y.serial for y in output])
                else:
                    found.add(output.serial)
                break
    return found


def ancestors(
    records: Sequence[Record], targets: Iterable[Tensor], through_flat: bool = True
) -> set[int]:
    """The serial numbers of the targets and of all that they were computed from."""
    found = {y.serial for y in targets}
    for record in reversed(records):
        is_open = through_flat or record.op.gradient is not FLAT
        if is_open and any(y.serial in found for y in record.outputs):
            found.update(x.serial for x in record.inputs if isinstance(x, Tensor))
    return found
