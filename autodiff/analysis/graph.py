"""A tape as a graph of named values, together with its backward pass."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Literal

from autodiff.analysis.arrays import is_number
from autodiff.analysis.backward import (
    BackwardPass,
    backward_pass,
    default_target,
    restored_records,
)
from autodiff.analysis.naming import name_values
from autodiff.analysis.records import input_of
from autodiff.analysis.tidying import tape_of, without_noise
from autodiff.core.errors import InputError
from autodiff.core.op import OpDef
from autodiff.core.record import Record, Step, as_tuple, first_serial
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves
from autodiff.provenance.names import key_of

Kind = Literal["input", "outside", "constant", "result"]

MOST_OPS = 200_000

_MOST_UNASKED_ELEMENTS = 4_000_000  # As when a function closes over a pretrained model's weights.
_ONLY_SOURCES = "Gradients are shown only on the way to the tensors that were differentiated by."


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

    def __init__(self, tape: Any, target: Tree = None, *, differentiate: bool = True) -> None:
        tape = tape_of(tape)
        last_target = default_target(tape)
        if len(tape) > MOST_OPS:
            raise InputError(
                f"This tape has {len(tape):,} ops, and pictures take at most {MOST_OPS:,}. "
                "Record fewer turns of the loop, or work on arrays in place of single numbers."
            )
        self.target = last_target if target is None else target
        self.tape, self.aliases = without_noise(tape, _target_tensors(self.target))
        self.notes: list[str] = []
        self._swapped: dict[OpDef, OpDef] = {}
        self.backward = self._backward_pass(differentiate)
        self.records = self.backward.records
        self.gradients = self.backward.gradients

        self.values: dict[int, Value] = {}
        self.operands: list[list[Value | None]] = []  # For each record; None for a bare number.
        self.results: list[list[Value]] = []
        self.last_use: dict[Value, int] = {}
        for position, record in enumerate(self.records):
            self._add(position, record)
        self.targets = [self._target(y) for y in self.backward.targets]

        self.steps_at: dict[int, list[Step]] = defaultdict(list)
        self.arrivals: dict[Value, list[Step]] = defaultdict(list)
        self.arrival_numbers: dict[int, int] = {}  # Each step's place in that list, by its id.
        for step in self.backward.steps:
            self.steps_at[self._position_of(step.record)].append(step)
            arrivals = self.arrivals[self.values[input_of(step).serial]]
            self.arrival_numbers[id(step)] = len(arrivals)
            arrivals.append(step)

        self.origins = self._origins()
        name_values(self)

    @property
    def sources(self) -> list[Value]:
        """What was last differentiated by, or else every float tensor that the tape starts from."""
        asked = [self.values.get(x.serial) for x in leaves(self.tape.sources)]
        return [value for value in asked if value] or [
            value
            for value in self.values.values()
            if value.kind in ("input", "outside") and value.data.dtype.kind == "f"
        ]

    def find(self, serial: int) -> Value | None:
        """The value that stands for the tensor with this serial number."""
        alias = self.aliases.get(serial)
        return self.values.get(serial if alias is None else alias.serial)

    def op_in_force(self, record: Record) -> OpDef:
        """The op with the rule that the tape's registry gives it, which forward mode transposes."""
        op, overrides = record.op, self.tape.registry.overrides
        if op.name in overrides and op not in self._swapped:
            self._swapped[op] = replace(op, gradient=overrides[op.name], tangent=None)
        return self._swapped.get(op, op)

    def has_learners_rule(self, record: Record) -> bool:
        op = record.op
        is_swapped = op.name in self.tape.registry.overrides
        return is_swapped or not op.builtin or op.name == "CustomGradient"

    def _backward_pass(self, differentiate: bool) -> BackwardPass:
        """A rule that fails must not cost the learner the picture, which may explain why."""
        attempts = [None]  # By every tensor, and failing that by just the sources.
        if self.tape.sources is not None:
            is_costly = _unasked_elements(self.tape) > _MOST_UNASKED_ELEMENTS
            attempts = [self.tape.sources] if is_costly else [None, self.tape.sources]
        for sources in attempts if differentiate else []:
            try:
                found = backward_pass(self.tape, self.target, sources)
            except Exception as error:
                self.notes = [f"The backward pass stops with {type(error).__name__}: {error}"]
            else:
                self.notes = [] if sources is None else [_ONLY_SOURCES]
                return found
        return BackwardPass(restored_records(self.tape), leaves(self.target), {}, [], {})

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
            is_given = hasattr(x, "_birth") or key > self.tape.opened_at
            kind: Kind = "input" if is_given else "outside"
            is_followed = isinstance(x, Tensor) and self.tape.is_watching(x)
            self.values[key] = Value(key, x, kind if is_followed else "constant")
        return self.values[key]

    def _target(self, y: Tensor) -> Value:
        if y.serial not in self.values and self.target is not self.tape.target:
            raise InputError("The target is not on this tape. Compute it inside the `with` block.")
        return self._value_of(y)

    def _position_of(self, record: Record) -> int:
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


def _unasked_elements(tape: Tape) -> int:
    """The size of the tensors that the tape starts from, other than its sources."""
    seen = {x.serial for x in leaves(tape.sources)}
    total = 0
    for _, inputs, _, output, *_ in tape.entries:
        for x in inputs:
            if isinstance(x, Tensor) and x.serial not in seen and tape.is_watching(x):
                seen.add(x.serial)
                total += x.size
        seen.update([y.serial for y in as_tuple(output)])
    return total


def _target_tensors(target: Tree) -> list[Tensor]:
    for y in leaves(target) or [target]:
        if not isinstance(y, Tensor):
            raise InputError(f"The target must be a tensor on the tape, not {type(y).__name__}.")
    return leaves(target)
