"""A tape as a graph of named values, together with its backward pass."""

import copy
import os
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Literal

from autodiff import transforms
from autodiff.core.errors import InputError
from autodiff.core.names import key_of, variable_names
from autodiff.core.op import OpDef
from autodiff.core.record import Entry, Record, Step, as_tuple, first_serial
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves
from autodiff.insight.arrays import is_number
from autodiff.insight.backward import (
    BackwardPass,
    backward_pass,
    default_target,
    restored_records,
)
from autodiff.transforms.tracing.program import Program

Kind = Literal["input", "outside", "constant", "result"]

MOST_OPS = 200_000

_MOST_UNASKED_ELEMENTS = 4_000_000  # As when a function closes over a pretrained model's weights.
_ONLY_SOURCES = "Gradients are shown only on the way to the tensors that were differentiated by."
_TRANSFORMS = os.path.dirname(transforms.__file__)
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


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
        tape = _tape_of(tape) if isinstance(tape, Program) else getattr(tape, "tape", tape)
        last_target = default_target(tape)
        if len(tape) > MOST_OPS:
            raise InputError(
                f"This tape has {len(tape):,} ops, and pictures take at most {MOST_OPS:,}. "
                "Record fewer turns of the loop, or work on arrays in place of single numbers."
            )
        self.target = last_target if target is None else target
        self.tape, self.aliases = _without_noise(tape, _target_tensors(self.target))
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
            self.steps_at[self.position_of(step.record)].append(step)
            arrivals = self.arrivals[self.values[step.record.inputs[step.position].serial]]
            self.arrival_numbers[id(step)] = len(arrivals)
            arrivals.append(step)

        self.origins = self._origins()
        self._name_values()

    @property
    def sources(self) -> list[Value]:
        """What was last differentiated by, or else every float tensor that the tape starts from."""
        asked = [self.values.get(x.serial) for x in leaves(self.tape.sources)]
        return [value for value in asked if value] or [
            value
            for value in self.values.values()
            if value.kind in ("input", "outside") and value.data.dtype.kind == "f"
        ]

    def position_of(self, record: Record) -> int:
        position = self.values[first_serial(record)].producer
        assert position is not None
        return position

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

    def _name_values(self) -> None:
        names = variable_names(self.tape)
        for position in self.origins:  # The line that asked for a gradient names none of these.
            for value in self.results[position]:
                names.pop(value.key, None)
        named = [value for value in self.values.values() if value.key in names]
        _give_names(named, [names[value.key] for value in named])

        for value in named:
            value.is_named = True

        taken = set(names.values())
        result = self.targets[0]
        if len(self.targets) == 1 and not result.name and result.producer not in self.origins:
            free = [name for name in (self._function_name(), "y") if name and name not in taken]
            result.name = free[0] if free else ""
            taken.add(result.name)
        numbers = {letter: count(1) for letter in "vucxg"}

        def number(values: list[Value]) -> None:
            for value in values:
                if not value.name:
                    letter = self._letter(value)
                    candidates = (f"{letter}{n}" for n in numbers[letter])
                    value.name = next(name for name in candidates if name not in taken)

        number([value for value in self.values.values() if value.producer not in self.origins])
        self._name_recorded_gradients()
        number(list(self.values.values()))

    def _function_name(self) -> str | None:
        """The function that `ad.record` called, after which its result is named."""
        call = self.records[-1].call if self.records else None
        name = None
        while call and call.parent:
            name = name if call.in_library else call.code.co_name
            call = call.parent
        return name if call and call.in_library and name and name.isidentifier() else None

    def _letter(self, value: Value) -> str:
        if value.producer is None:
            return "c" if value.kind == "constant" else "x"
        if value.producer in self.origins:
            return "g"
        here, *following = [r.site for r in self.records[value.producer : value.producer + 2]]
        call = here and here.library_call
        goes_on = call and following and following[0] and following[0].library_call is call
        return "u" if goes_on else "v"  # The learner never sees a `u`, so `v` counts without gaps.

    def _name_recorded_gradients(self) -> None:
        """Call the finished gradient of x `∇x`, wherever a backward pass was itself recorded."""
        finished: dict[Value, Any] = {}
        for step in self.tape.recorded_steps:
            for y, g in zip(step.record.outputs, as_tuple(step.upstream), strict=False):
                if owner := self.find(y.serial):
                    finished.setdefault(owner, g)
            if owner := self.find(step.record.inputs[step.position].serial):
                finished[owner] = step.total
        owners: dict[Value, Value] = {}
        for owner, g in finished.items():
            value = self.values.get(g.serial) if isinstance(g, Tensor) else None
            if value and owner.name and not value.is_named:
                owners.setdefault(value, owner)
                value.kind = "constant" if value.producer is None else value.kind  # A seed.
        _give_names(list(owners), [f"∇{owner.name}" for owner in owners.values()])


def _tape_of(program: Program) -> Tape:
    """Only a traced function's parameters are inputs. All else that it starts from is constant."""
    tape = program.tape
    tape.watch_all = False
    tape.watch(tape.sources, [y for record in tape for y in record.outputs if y.dtype.kind == "f"])
    return tape


def _give_names(values: list[Value], names: list[str]) -> None:
    """A name that is used again, as in a loop, gets a count: h⁽⁰⁾ goes in, and h⁽¹⁾ comes out."""
    uses = Counter(names)
    latest: dict[str, int] = {}
    for value, name in zip(values, names, strict=True):
        value.name = name
        if uses[name] > 1:
            latest[name] = latest.get(name, -1 if value.producer is None else 0) + 1
            value.name += f"⁽{str(latest[name]).translate(_SUPERSCRIPTS)}⁾"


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


def _without_noise(tape: Tape, targets: list[Tensor]) -> tuple[Tape, dict[int, Tensor]]:
    """A copy of the tape without the ops that the learner did not write, and what replaces each.

    Those are the identities that transforms put on arguments, and a backward pass at the very end
    that was recorded only because the tape was still open.
    """
    kept = {x.serial for x in [*targets, *leaves(tape.sources)]}
    aliases: dict[int, Tensor] = {}
    entries: list[Entry] = []
    for op, inputs, attrs, output, call, offset, _ in tape.entries:
        if aliases:
            inputs = tuple([aliases.get(key_of(x), x) for x in inputs])
        by_transform = op.name == "Identity" and call and _TRANSFORMS in call.code.co_filename
        if by_transform and output.serial not in kept and not hasattr(output, "_birth"):
            aliases[output.serial] = inputs[0]
        else:
            entries.append((op, inputs, attrs, output, call, offset, None))

    backward = {serial for step in tape.recorded_steps for serial in step.serials}
    newest = max(kept)
    while entries and newest < first_serial(entries[-1]) in backward:
        entries.pop()
    quiet = copy.copy(tape)
    quiet.entries = entries
    return quiet, aliases
