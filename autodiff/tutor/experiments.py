"""Experiments on a tape: running it again with a change, or its backward pass on other numbers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autodiff.analysis.arrays import is_number, twin, value_of
from autodiff.analysis.graph import Graph
from autodiff.analysis.records import input_of
from autodiff.core.backward import sweep
from autodiff.core.errors import RuleError
from autodiff.core.record import Record, Step, as_tuple
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor, as_tensor
from autodiff.provenance.names import key_of
from autodiff.transforms.custom import custom_op
from autodiff.tutor.elements import Index, halve, is_inexact, operand_index

Gradients = dict[int, Array]

Change = Mapping[int, Any]
"""For the key of a value, an array to put in its place or a function of the `Replay` so far."""


class Replay:
    """The recorded ops, run again on a new tape. Call it with a value to get its counterpart."""

    def __init__(self, records: Iterable[Record], change: Change, registry: Any = None) -> None:
        self.change = change
        self.values: dict[int, Array] = {}
        with Tape(registry=registry) as self.tape:
            for record in records:
                self._run(record)

    def __call__(self, x: Array) -> Array:
        if is_number(x):
            return x
        if key_of(x) not in self.values:
            value = np.asarray(self.change.get(key_of(x), value_of(x)))
            self.values[key_of(x)] = Tensor.wrap(value[()]) if isinstance(x, Tensor) else value
        return self.values[key_of(x)]

    def _run(self, record: Record) -> None:
        changed = self.change.get(record.outputs[0].serial)
        if callable(changed):
            output = changed(self)
        elif changed is not None:
            output = changed
        else:
            inputs = list(map(self, record.inputs))
            if record.op is custom_op and not all(map(_is_same, inputs, record.inputs)):
                raise RuleError("A custom gradient remembers the values of its own run.")
            output = record.op(*inputs, **record.attr_values)
        for old, new in zip(record.outputs, as_tuple(output), strict=True):
            self.values[old.serial] = as_tensor(new)


def _is_same(a: Array, b: Array) -> bool:
    return np.array_equal(value_of(a), value_of(b), equal_nan=True)


def instead(records: Iterable[Record], f: Callable[..., Array]) -> dict[int, Any]:
    """The change that computes each record's result as `f(record, *inputs)`."""

    def computed(record: Record) -> Callable[[Replay], Array]:
        return lambda replay: f(record, *map(replay, record.inputs))

    return {record.outputs[0].serial: computed(record) for record in records}


def on_operand(
    records: Iterable[Record], position: int, f: Callable[[Array], Array]
) -> dict[int, Any]:
    """The change that puts one input of each record through `f` first."""

    def run(record: Record, *inputs: Array) -> Array:
        changed = [f(x) if i == position else x for i, x in enumerate(inputs)]
        return record.op(*changed, **record.attr_values)

    return instead(records, run)


def plain(x: Array) -> Array:
    """Unlike `value_of`, this leaves a Python number as it is, so it cannot widen a dtype."""
    return x._value if isinstance(x, Tensor) else x


def run_kernel(record: Record) -> Any:
    return record.op.kernel(*map(plain, record.inputs), **record.attr_values)


def pull(graph: Graph, step: Step, upstream: Any) -> np.ndarray:
    """What a step would contribute if its output had this gradient."""
    record, x = step.record, input_of(step)
    alone = tuple(x if i == step.position else plain(a) for i, a in enumerate(record.inputs))
    arriving = zip(record.outputs, as_tuple(upstream), strict=True)
    gradients = {y.serial: g for y, g in arriving if g is not None}
    sweep([record._replace(inputs=alone)], gradients, {x.serial}, (), graph.overrides)
    return np.asarray(gradients.get(x.serial, np.zeros(x.shape)))


def map_upstream(step: Step, change: Callable[[Array], Array]) -> Any:
    if isinstance(step.upstream, tuple):
        return tuple(None if g is None else change(g) for g in step.upstream)
    return change(step.upstream)


def local_slope(graph: Graph, step: Step) -> np.ndarray:
    """A step's contribution for an upstream gradient of ones."""
    return pull(graph, step, map_upstream(step, np.ones_like))


def fed_by(record: Record, position: int, mask: Array, output: Tensor) -> Array:
    """The elements of an output that may depend on the masked elements of an input."""
    op = record.op
    if op.family == "elementwise":
        return mask if mask.shape == output.shape else np.broadcast_to(mask, output.shape)
    spreads_nan = op.builtin and op.outputs == 1 and (op.family != "general" or op.saturates)
    if spreads_nan and is_inexact(record.inputs[position]) and is_inexact(output):
        # NaN works as a dye: it shows in every result that it touches.
        clean = [np.ones_like(plain(x)) if is_inexact(x) else x for x in record.inputs]
        clean[position] = np.where(mask, np.nan, 1.0)
        return np.isnan(run_kernel(record._replace(inputs=tuple(clean))))
    return np.ones(output.shape, bool)


def feeding(record: Record, position: int, mask: Array, index: Index) -> Index | None:
    """One of an input's masked elements that goes into this element of the result, if any does."""
    if record.op.family == "elementwise":
        at = operand_index(index, mask.shape)
        return at if mask[at] else None

    def feeds(part: Array) -> bool:
        return len(record.outputs) > 1 or fed_by(record, position, part, record.outputs[0])[index]

    return halve(mask, feeds) if mask.any() and feeds(mask) else None


def sweep_again(
    graph: Graph,
    records: Sequence[Record],
    revise: Callable[[Tensor, Array], Array] = lambda y, g: g,
    on_step: Callable[[Step], None] | None = None,
) -> Gradients:
    """The graph's backward pass, but `revise` may replace each gradient before it is passed on."""
    gradients = dict(graph.seeds)

    def newest_first() -> Iterator[Record]:
        for record in reversed(records):
            for y in record.outputs:
                if y.serial in gradients:
                    gradients[y.serial] = revise(y, gradients[y.serial])
            yield record

    needed = graph.gradients.keys()
    sweep(newest_first(), gradients, needed, needed, graph.overrides, on_step)
    return gradients


def steps_by_input(steps: Iterable[Step]) -> dict[int, list[Step]]:
    into = defaultdict(list)
    for step in steps:
        into[input_of(step).serial].append(step)
    return into


def rounding_noise(graph: Graph, eps: float, trials: int) -> Gradients:
    """How far rounding alone could move each element of each gradient.

    A gradient that is zero on paper comes out as 1e-17 or 1e-9, depending on what cancelled. So
    we measure: sweep again with the last digits shaken, and see how much each result moves.
    """
    random = np.random.default_rng(0)

    def shaken(y: Tensor, value: Array) -> Array:
        return value + value * (random.uniform(-8 * eps, 8 * eps, y.shape or None))

    def with_shaken_output(record: Record) -> Record:
        # Such a rule subtracts from the output, as in 1 - y * y, and so loses its digits.
        if not record.op.saturates:
            return record
        y = record.output
        return record._replace(output=twin(y, shaken(y, y._value)))

    noise: Gradients = dict.fromkeys(graph.gradients, 0.0)
    for _ in range(trials):
        records = [with_shaken_output(record) for record in graph.records]
        for serial, g in sweep_again(graph, records, shaken).items():
            moved = np.abs(g - graph.gradients[serial])
            noise[serial] = np.maximum(noise[serial], np.where(np.isfinite(moved), 16 * moved, 0))
    return noise
