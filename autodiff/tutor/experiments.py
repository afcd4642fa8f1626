"""Experiments on a tape: running it again with a change, or its backward pass on other numbers."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.analysis.arrays import is_number, plain, twin, value_of
from autodiff.analysis.graph import Graph
from autodiff.analysis.records import input_of, with_input
from autodiff.core.backward import sweep
from autodiff.core.errors import RuleError
from autodiff.core.record import Record, Step, as_tuple, first_serial
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor, as_tensor
from autodiff.provenance.names import key_of
from autodiff.transforms.custom import custom_op
from autodiff.tutor.elements import Index, bisect, is_finite, is_inexact, operand_index
from autodiff.tutor.findings import Change

Gradients = dict[int, Array]


class Replay:
    """The recorded ops, run again on a new tape. Call it with a value to get its counterpart."""

    def __init__(self, records: Iterable[Record], change: Change, registry: Any = None) -> None:
        self.change, self.values = change, dict[int, Array]()
        with Tape(registry=registry) as self.tape:
            for record in records:
                for old, new in zip(record.outputs, as_tuple(self._run(record)), strict=True):
                    self.values[old.serial] = as_tensor(new)

    def __call__(self, x: Array) -> Array:
        if is_number(x):
            return x
        if (key := key_of(x)) not in self.values:
            value = np.asarray(self.change.get(key, value_of(x)))
            self.values[key] = Tensor.wrap(value[()]) if isinstance(x, Tensor) else value
        return self.values[key]

    def _run(self, record: Record) -> Any:
        if (changed := self.change.get(first_serial(record))) is not None:
            return changed(self) if callable(changed) else changed
        pairs = ((value_of(x), value_of(self(x))) for x in record.inputs)
        if record.op is custom_op and not all(np.array_equal(*pair) for pair in pairs):
            raise RuleError("A custom gradient remembers the values of its own run.")
        return run(record, *map(self, record.inputs))


def run(record: Record, *inputs: Array) -> Any:
    return record.op(*inputs, **record.attr_values)


def instead(records: Iterable[Record], f: Callable[..., Array]) -> dict[int, Any]:
    """The change that computes each record's result as `f(record, *inputs)`."""
    return {first_serial(r): lambda replay, r=r: f(r, *map(replay, r.inputs)) for r in records}


def on_operand(records: Iterable[Record], position: int, f: Callable[..., Array]) -> Change:
    """The change that puts one input of each record through `f` first."""
    return instead(records, lambda r, *x: run(r, *x[:position], f(x[position]), *x[position + 1 :]))


def run_with(record: Record, position: int, value: Array) -> Record:
    """The record as it would be with another value for one input."""
    x = record.inputs[position]
    record = with_input(record, position, twin(x, value) if isinstance(x, Tensor) else value)
    output = run(record, *map(plain, record.inputs))
    if record.op.outputs == 1:
        return record._replace(output=twin(record.output, output))
    return record._replace(output=tuple(map(twin, record.outputs, output)))


def moved(x: Array, mask: Array, step: float) -> np.ndarray:
    """A value with its masked elements moved, by uneven amounts that keep no symmetry."""
    value = value_of(x)
    uneven = np.random.default_rng(0).uniform(0.5, 1.5, value.shape)
    return np.where(mask, value + step * uneven * (1 + abs(value)), value).astype(value.dtype)


def masks_of(steps: Iterable[Step]) -> Gradients:
    """What a sweep needs in order to skip the elements that these steps skipped."""
    return {first_serial(step.record): step.selected for step in steps if step.selected is not None}


def vjp(graph: Graph, step: Step, change: Callable[[Array], Array] = lambda g: g) -> np.ndarray:
    """The vector-Jacobian product of a step, after `change` is made to its upstream gradient."""
    record, x = step.record, input_of(step)
    alone = tuple(x if i == step.position else plain(a) for i, a in enumerate(record.inputs))
    arriving = zip(record.outputs, as_tuple(step.upstream), strict=True)
    totals = {y.serial: change(plain(g)) for y, g in arriving if g is not None}
    records = [record._replace(inputs=alone)]
    sweep(records, totals, {x.serial}, (), graph.overrides, masks=masks_of([step]))
    return np.asarray(totals.get(x.serial, np.zeros(x.shape)))


def uneven_vjp(graph: Graph, step: Step) -> np.ndarray:
    """A step's contribution with its terms weighted at random, so that they do not cancel."""
    random = np.random.default_rng(0)
    return vjp(graph, step, lambda g: (g * random.uniform(1, 2, g.shape)).astype(g.dtype))


def vjp_with(graph: Graph, step: Step, inputs: dict[int, Array]) -> np.ndarray:
    """A step's contribution with other values for the inputs at these positions, or else zeros."""
    record = step.record
    try:
        for position, value in inputs.items():
            record = run_with(record, position, value)
        return vjp(graph, step._replace(record=record))
    except Exception:  # The op refuses these numbers, so they show no slope.
        return np.zeros(input_of(step).shape)


def skipped_nans(graph: Graph) -> list[Step]:
    """The steps that are finite only because they skip the elements that are never selected."""
    steps = [step for step in graph.steps if step.selected is not None]
    return [s for s in steps if not is_finite(vjp(graph, s._replace(selected=None)))]


def for_each_use(step: Step, shape: tuple[int, ...]) -> Step:
    """The step with its input broadcast already, so that its terms are not summed."""
    wide = twin(input_of(step), np.broadcast_to(input_of(step)._value, shape))
    return step._replace(record=with_input(step.record, step.position, wide))


def dependents(record: Record, position: int, mask: Array, output: Tensor) -> Array:
    """The elements of an output that may depend on the masked elements of an input."""
    op = record.op
    if op.family == "elementwise":
        return np.broadcast_to(mask, output.shape)
    spreads_nan = op.builtin and op.outputs == 1 and (op.family != "general" or op.saturates)
    if spreads_nan and is_inexact(record.inputs[position]) and is_inexact(output):
        # A NaN spreads to every result that depends on it, and so marks those results.
        clean = [np.ones_like(plain(x)) if is_inexact(x) else plain(x) for x in record.inputs]
        clean[position] = np.where(mask, np.nan, 1.0)
        return np.isnan(run(record, *clean))
    return np.ones(output.shape, bool)


def dependency(record: Record, position: int, mask: Array, index: Index) -> Index | None:
    """One of an input's masked elements that goes into this element of the result, if any does."""
    if record.op.family == "elementwise":
        return at if mask[at := operand_index(index, mask.shape)] else None

    def reaches(part: Array, rest: Array = None) -> bool:
        y, *others = record.outputs
        return bool(others) or dependents(record, position, part, y)[index]

    return bisect(mask, reaches) if mask.any() and reaches(mask) else None


def sweep_again(
    graph: Graph,
    records: Sequence[Record],
    revise: Callable[[Tensor, Array], Array] = lambda y, g: g,
    on_step: Callable[[Step], None] | None = None,
    kept: Collection[int] = (),
) -> Gradients:
    """The graph's backward pass, but `revise` may replace each gradient before it is passed on.

    `kept` holds the serial numbers of the gradients that are wanted; by default, all of them.
    """
    totals, needed = dict(graph.seeds), set(graph.gradients)

    def newest_first() -> Iterator[Record]:
        for record in reversed(records):
            for y in [y for y in record.outputs if y.serial in totals]:
                totals[y.serial] = revise(y, totals[y.serial])
            yield record

    masks = masks_of(skipped_nans(graph))  # A revised gradient may reach the other elements.
    sweep(newest_first(), totals, needed, kept or needed, graph.overrides, on_step, masks)
    return totals


def rounding_noise(graph: Graph, eps: float, trials: int, kept: Collection[int] = ()) -> Gradients:
    """How far rounding alone could move each element of each gradient.

    A gradient that is zero on paper comes out as 1e-17 or 1e-9, depending on what cancelled. So
    we measure: sweep again with the last digits perturbed, and see how much each result moves.
    """
    random, noise = np.random.default_rng(0), Gradients()

    def perturbed(y: Tensor, value: Array) -> Array:
        return value + value * (random.uniform(-8 * eps, 8 * eps, y.shape or None))

    def with_perturbed_output(record: Record) -> Record:
        y = record.output  # A rule such as 1 - y * y loses the digits of the output.
        return record._replace(output=twin(y, perturbed(y, y._value)))

    for _ in range(trials):
        records = [with_perturbed_output(r) if r.op.saturates else r for r in graph.records]
        for serial, g in sweep_again(graph, records, perturbed, kept=kept).items():
            moved = 16 * np.abs(g - graph.gradients[serial])
            noise[serial] = np.maximum(noise.get(serial, 0), np.where(np.isfinite(moved), moved, 0))
    return noise
