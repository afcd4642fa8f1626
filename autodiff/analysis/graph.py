"""A tape as a graph of named values, together with its backward pass.

Every picture and every diagnosis reads a tape through this one index.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from autodiff.analysis.arrays import as_shown, is_number, quietly, value_of
from autodiff.analysis.records import input_of
from autodiff.analysis.tidying import default_target, restored_records, without_noise
from autodiff.core.backward import sweep
from autodiff.core.errors import InputError
from autodiff.core.op import OpDef
from autodiff.core.record import Record, Step, descendants, first_serial
from autodiff.core.rules import Scattered
from autodiff.core.tensor import Array, Tensor, as_version
from autodiff.core.tree import Tree, leaves
from autodiff.guards.questions import seeds
from autodiff.guards.registry import as_recorded
from autodiff.interop.buffers import Buffered
from autodiff.kernels import add_at
from autodiff.provenance.names import Names, key_of
from autodiff.transforms.custom import custom_op

Kind = Literal["input", "outside", "constant", "result"]

MOST_OPS = 200_000

_MOST_UNASKED_ELEMENTS = 4_000_000  # As when a function closes over a pretrained model's weights.
_ONLY_SOURCES = "Gradients are shown only on the way to the tape's sources."


@dataclass(eq=False, slots=True)
class Value:
    """A tensor or a plain array that the tape's ops made or used."""

    key: int
    data: Array
    kind: Kind
    producer: int | None = None  # The position of the record that made it.
    name: str = ""  # No two values of a graph share one.
    is_named: bool = False  # Whether the learner chose the name.


class Graph:
    """The values, records and backward steps of a tape. Records are known by position."""

    is_forward_only = False  # Whether derivatives are left out, as they would take too much room.

    def __init__(self, tape: Any, target: Tree = None, *, differentiate: bool = True) -> None:
        tape = getattr(tape, "tape", tape)  # A traced function or an explorer stands for its tape.
        last_target = default_target(tape)
        if len(tape) > MOST_OPS:
            raise InputError(
                f"This tape has {len(tape):,} ops, and pictures take at most {MOST_OPS:,}. "
                "Record fewer iterations of the loop, or work on arrays in place of single numbers."
            )
        self.target = last_target if target is None else target
        self.tape, self.aliases = without_noise(tape, _target_tensors(self.target))
        self.notes: list[str] = []
        self.overrides = self.tape.registry.overrides
        self.records = restored_records(self.tape)  # Oldest first.
        self.positions = {record: i for i, record in enumerate(self.records)}

        self.values: dict[int, Value] = {}
        self.operands: list[list[Value | None]] = []  # For each record; None for a bare number.
        self.results: list[list[Value]] = []
        self.last_use: dict[Value, int] = {}
        for position, record in enumerate(self.records):
            self._add(position, record)
        self.targets = [self._target(y) for y in leaves(self.target)]
        self.origins = self._origins()
        self.names = Names(self.tape, self.records, self.target, self.aliases)
        for value in self.values.values():
            value.name = self.names.label(value.data)
            value.is_named = self.names.variable(value.data) is not None
            value.kind = "constant" if value.key in self.names.seeds else value.kind

        self._index_steps({}, {}, [])
        if differentiate:
            self._differentiate_if_possible()

    def differentiate(self, sources: Iterable[Tensor] | None = None) -> None:
        """Run the real backward pass and keep each step. Any open tape is left as it is.

        `sources` defaults to every tensor that the tape watches.
        """
        if sources is None:
            sources = [value.data for value in self.values.values() if value.kind != "constant"]
        steps: list[Step] = []
        with quietly():
            watched = {x.serial for x in sources if self.tape.is_watching(x)}
            needed = descendants(self.records, watched, self.overrides)
            start = seeds(self.target, self.tape.seed if self.target is self.tape.target else None)
            gradients = dict(start)

            def keep(step: Step) -> None:
                steps.append(self._compact(step, gradients))

            sweep(reversed(self.records), gradients, needed, needed, self.overrides, keep)
        self._index_steps(start, gradients, steps)

    @property
    def sources(self) -> list[Value]:
        """Those of the last gradient, or else every float tensor that the tape starts from."""
        asked = [self.values.get(x.serial) for x in leaves(self.tape.sources)]
        floats = (value for value in self._starting_values() if value.data.dtype.kind in "fc")
        return [value for value in asked if value] or list(floats)

    def find(self, serial: int) -> Value | None:
        """The value that stands for the tensor with this serial number."""
        alias = self.aliases.get(serial)
        return self.values.get(serial if alias is None else alias.serial)

    def producer(self, x: Array) -> Record | None:
        """The record of the op that made a tensor, if that op is on the tape."""
        value = self.values.get(key_of(x))
        return None if value is None or value.producer is None else self.records[value.producer]

    def steps_into(self, x: Tensor) -> list[Step]:
        """The steps that add to a tensor's gradient, in the order of the backward pass."""
        value = self.values.get(x.serial)
        return self.arrivals.get(value, []) if value else []

    def steps_between(self, start: int, stop: int) -> list[Step]:
        """The steps through the ops from `start` up to `stop`, in the backward pass's order."""
        return self.steps[self.count_from(stop, self.steps) : self.count_from(start, self.steps)]

    def count_from(self, position: int, steps: list[Step]) -> int:
        """How many of these steps are done once the backward pass has crossed the op here."""
        return bisect_right(steps, -position, key=lambda step: -self.positions[step.record])

    def receiver(self, step: Step) -> Value:
        """The value to whose gradient a step adds."""
        return self.values[step.record.inputs[step.position].serial]

    def shown_gradient(self, value: Value) -> Array | None:
        """A value's finished gradient, if it has one, as `tape.gradient` would give it."""
        return as_shown(self.gradients.get(value.key))

    def total_after(self, step: Step) -> Array:
        """The gradient of a step's input once that step is done. Read this, not `step.total`."""
        if step.total is not None:
            return step.total
        x = input_of(step)
        arrivals, last = self.steps_into(x), self.arrival_numbers[id(step)]
        if last == len(arrivals) - 1:
            return self.gradients[x.serial]
        first = last
        while first and arrivals[first - 1].total is None:
            first -= 1
        total = np.zeros(x.shape, x.dtype)
        total += value_of(arrivals[first - 1].total if first else self.seeds.get(x.serial, 0))
        for sparse in arrivals[first : last + 1]:
            add_at(total, sparse.contribution.index, sparse.contribution.values)
        return total

    def backward_order(self) -> list[Tensor]:
        """The tensors that the backward pass reaches, in the order in which it completes them."""
        order = {y.key: y.data for y in self.targets if y.key in self.seeds}
        for x in map(input_of, self.steps):
            order.pop(x.serial, None)
            order[x.serial] = x
        return list(order.values())

    def op_in_force(self, record: Record) -> OpDef:
        """The op with the rule that the tape's registry gives it, which forward mode transposes."""
        op = record.op
        if op.name not in self.overrides:
            return op
        return replace(op, gradient=as_recorded(self.overrides[op.name], record), tangent=None)

    def has_learners_rule(self, record: Record) -> bool:
        op = record.op
        return op.name in self.overrides or not op.builtin or op is custom_op

    def _starting_values(self) -> list[Value]:
        return [value for value in self.values.values() if value.kind in ("input", "outside")]

    def _compact(self, step: Step, gradients: dict[int, Array]) -> Step:
        """A step that changes a few elements must not keep a copy of the whole gradient.

        Going back through a write changes only the written elements of the gradient. On a tensor
        that is itself a write, so the gradients of an array's versions share one buffer, as the
        versions do. After a look-up, `total_after` can rebuild the total.
        """
        if type(step.record.output) is Buffered and step.position == 0:
            x = input_of(step)
            maker = self.producer(x) if type(x) is Buffered else None
            # Only our own rules for writes are handed a tensor. Any other rule expects an array.
            is_written = maker and not self.has_learners_rule(maker)
            gradients[x.serial] = as_version(step.total) if is_written else value_of(step.total)
        is_sparse = isinstance(step.contribution, Scattered) and type(step.total) is np.ndarray
        return step._replace(total=None) if is_sparse else step

    def _differentiate_if_possible(self) -> None:
        """A rule that fails must not cost the learner the picture, which may explain why."""
        attempts: list[list[Tensor] | None] = [None]  # Every tensor, or else just the sources.
        if self.tape.sources is not None:
            asked = leaves(self.tape.sources)
            unasked = {x.key: x.data.size for x in self._starting_values()}
            for x in asked:
                unasked.pop(x.serial, None)
            attempts = [asked] if sum(unasked.values()) > _MOST_UNASKED_ELEMENTS else [None, asked]
        for sources in attempts:
            try:
                self.differentiate(sources)
            except Exception as error:
                self.notes = [f"The backward pass stops with {type(error).__name__}: {error}"]
            else:
                self.notes = [] if sources is None else [_ONLY_SOURCES]
                return

    def _index_steps(
        self, seeds: dict[int, Array], gradients: Mapping[int, Array], steps: list[Step]
    ) -> None:
        self.seeds, self.gradients = seeds, gradients  # Both go by serial number.
        self.steps = steps  # In the order of the backward pass.
        self.steps_at: dict[int, list[Step]] = defaultdict(list)
        self.arrivals: dict[Value, list[Step]] = defaultdict(list)
        self.arrival_numbers: dict[int, int] = {}  # Each step's place in that list, by its id.
        for step in steps:
            self.steps_at[self.positions[step.record]].append(step)
            arrivals = self.arrivals[self.receiver(step)]
            self.arrival_numbers[id(step)] = len(arrivals)
            arrivals.append(step)

    def _add(self, position: int, record: Record) -> None:
        operands = [None if is_number(x) else self._value_of(x) for x in record.inputs]
        self.operands.append(operands)
        for value in operands:
            if value:
                self.last_use[value] = position
        results = [Value(y.serial, y, "result", position) for y in record.outputs]
        self.results.append(results)
        for value in results:
            self.values[value.key] = value

    def _value_of(self, x: Array) -> Value:
        key = key_of(x)
        if key not in self.values:
            is_given = bool(getattr(x, "_birth", None)) or key > self.tape.opened_at
            kind: Kind = "input" if is_given else "outside"
            is_watched = isinstance(x, Tensor) and self.tape.is_watching(x)
            self.values[key] = Value(key, x, kind if is_watched else "constant")
        return self.values[key]

    def _target(self, y: Tensor) -> Value:
        if y.serial not in self.values and self.target is not self.tape.target:
            raise InputError("The target is not on this tape. Compute it inside the `with` block.")
        return self._value_of(y)

    def position(self, record: Record) -> int:
        position = self.values[first_serial(record)].producer
        assert position is not None
        return position

    def _origins(self) -> dict[int, int | None]:
        """For each op that a recorded backward pass ran, the forward op whose rule ran it."""
        origins = {}
        for step in self.tape.recorded_steps:
            forward = self.find(first_serial(step.record))
            for serial in step.serials:
                made = self.values.get(serial)
                if made and made.producer is not None:
                    origins[made.producer] = forward.producer if forward else None
        return origins


def _target_tensors(target: Tree) -> list[Tensor]:
    for y in leaves(target) or [target]:
        if not isinstance(y, Tensor):
            raise InputError(f"The target must be a tensor on the tape, not {type(y).__name__}.")
    return leaves(target)
