"""Changes that might cure a gradient. None is offered until a replay has shown that it does.

A formula such as `1 / (1 + np.exp(-z))` is recognised by what it does, however it is written:
run its ops on harmless numbers, and compare the results with the functions that we know.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import is_number, value_of
from autodiff.core.record import Record
from autodiff.core.tensor import Array, Tensor
from autodiff.ops.elementwise.activations import sigmoid, softplus
from autodiff.ops.elementwise.arithmetic import neg
from autodiff.ops.elementwise.transcendental import log
from autodiff.ops.reductions.softmax import log_softmax, logsumexp, softmax
from autodiff.provenance.names import key_of
from autodiff.tutor.elements import is_inexact, largest_finite
from autodiff.tutor.experiments import Change, Replay, instead, on_operand
from autodiff.tutor.findings import Repair, place_of
from autodiff.tutor.inquiry import Inquiry

_REACH = 16  # A formula is looked for within this many ops of the suspect.


class Formula(NamedTuple):
    code: str  # With {} for its argument.
    compute: Callable[[Array], Array]
    logarithm: "Formula | None" = None

    def on(self, name: str) -> str:
        code = self.code.replace("({}))", "{})") if name.isidentifier() else self.code
        return code.format(name)


def same_place(graph: Inquiry, record: Record) -> list[Record]:
    """A change to one expression changes every run of it."""
    place = place_of(record)
    return [other for other in graph.records if other.op is record.op and place_of(other) == place]


def recognise(
    graph: Inquiry, near: Record, z: Tensor, formulas: list[Formula]
) -> list[tuple[Tensor, Formula]]:
    """The results around a record that are one of these formulas of `z`, oldest first."""
    middle = graph.position(near)
    window = graph.records[max(middle - _REACH, 0) : middle + _REACH]
    # An argument may be written out twice, as in np.exp(x / t) / np.exp(x / t).sum().
    repeats = [r.inputs[0] for r in window if r.op is near.op and near.op.saturates]
    same = {z.serial, *[key_of(x) for x in repeats if np.array_equal(value_of(x), value_of(z))]}
    reached, records = set(same), []
    for record in window:
        if record.outputs[0].serial not in same and reached & set(map(key_of, record.inputs)):
            reached.update(y.serial for y in record.outputs)
            records.append(record)
    found = [(record.outputs[0], formula) for record in records for formula in formulas]
    for probe in _harmless(z), -_harmless(z):
        try:
            replay = Replay(records, dict.fromkeys(same, probe))
        except Exception:  # The ops do not work on other numbers.
            return []
        results = {formula: formula.compute(probe) for formula in formulas}
        found = [(y, formula) for y, formula in found if _is_close(replay(y), results[formula])]
    return found


def stable_formulas(z: Tensor) -> list[Formula]:
    """Functions of `ad.nn` that are often written with `np.exp`, but that cannot overflow."""
    formulas = [
        Formula("ad.nn.sigmoid({})", sigmoid),
        Formula("ad.nn.sigmoid(-({}))", lambda z: sigmoid(-z)),
        Formula("ad.nn.softplus({})", softplus),
        Formula("ad.nn.softplus(-({}))", lambda z: softplus(-z)),
        Formula("-ad.nn.softplus({})", lambda z: -softplus(z)),
        Formula("-ad.nn.softplus(-({}))", lambda z: -softplus(-z)),
        Formula("np.tanh({})", np.tanh),
        Formula("np.tanh(0.5 * ({}))", lambda z: np.tanh(z / 2)),
    ]
    for axis in _axes(z):
        call = f"({{}}, axis={axis})"
        logarithm = Formula(f"ad.nn.log_softmax{call}", partial(log_softmax, axis=axis))
        formulas.append(Formula(f"ad.nn.softmax{call}", partial(softmax, axis=axis), logarithm))
        formulas += [logarithm, Formula(f"ad.nn.logsumexp{call}", partial(logsumexp, axis=axis))]
    return formulas


def argument_of(graph: Inquiry, record: Record) -> Array:
    """The `z` of `np.exp(z)`, and also of `np.exp(-z)`."""
    earlier = graph.producer(record.inputs[0])
    return earlier.inputs[0] if earlier and earlier.op is neg else record.inputs[0]


def stable_rewrites(graph: Inquiry, record: Record, pole: Record | None) -> Iterator[Repair]:
    """The same function, written so that a saturating op neither overflows nor rounds to 0."""
    runs, z = same_place(graph, record), argument_of(graph, record)
    if not isinstance(z, Tensor) or graph.is_internal(z):
        return
    name = graph.name(z)
    for axis in _axes(z) if record.op.family == "elementwise" else ():
        peak = partial(np.max, axis=axis, keepdims=True)
        change = on_operand(runs, 0, lambda x, peak=peak: x - peak(x))  # type: ignore[misc]
        if _keeps_the_value(graph, runs, change):
            x = graph.name(record.inputs[0])
            code = (
                f"{x} - np.max({x}, axis={axis}, keepdims=True)"
                if z.ndim > 1
                else f"{x} - np.max({x})"
            )
            yield Repair(f"Subtract the maximum first, which keeps the value: `{code}`.", change)

    matches, formulas = [], stable_formulas(z)
    for run in runs:
        argument = argument_of(graph, run)
        if isinstance(argument, Tensor) and argument.shape == z.shape:
            matches += [(y, argument, f) for y, f in recognise(graph, run, argument, formulas)]
    matches = [
        match for match in matches if graph.producer(match[0]) not in runs or match[2].logarithm
    ]
    if not matches:
        return
    mine = {y.serial: (y, formula) for y, argument, formula in matches if argument is z}
    used = {key_of(x) for y, _ in mine.values() for x in getattr(graph.producer(y), "inputs", ())}
    parts = [
        f"`{f.on(name)}` for {graph.element(y)}" for y, f in mine.values() if y.serial not in used
    ]
    change = {y.serial: partial(_apply, formula, x, y.shape) for y, x, formula in matches}
    yield Repair(f"Write {' and '.join(parts)}. That is the same function.", change)

    # The log of a softmax is often taken only after some of its elements have been picked out.
    logs = {
        y.serial: partial(_apply, f.logarithm, x, y.shape) for y, x, f in matches if f.logarithm
    }
    if logs and pole and pole.op is log:
        change = logs | instead(same_place(graph, pole), lambda record, x: x)
        code = next(f.logarithm.on(name) for _, _, f in matches if f.logarithm)
        if _keeps_the_value(graph, runs, change):
            yield Repair(f"In place of the log of a softmax, use `{code}`.", change)


def away_from_pole(graph: Inquiry, record: Record) -> Iterator[Repair]:
    """Keep an op's argument a little way inside its domain."""
    if record.op.singularity is None:
        return
    points, (low, high), position = record.op.singularity
    x = record.inputs[position]
    if graph.is_internal(x) or is_number(x):
        return
    for margin in ("1e-12", "1e-7", "1e-4"):
        name, eps = graph.name(x), float(margin)
        if math.isfinite(high):
            code = f"np.clip({name}, {low} + {margin}, {high} - {margin})"
            guard = partial(np.clip, a_min=low + eps, a_max=high - eps)
        elif np.any(value_of(x) < low):
            code = f"np.maximum({name}, {f'{low} + ' if low else ''}{margin})"
            guard = partial(np.maximum, low + eps)
        else:
            code, guard = f"{name} + {margin}", partial(np.add, eps)
        words = f"Keep the argument away from {' and '.join(map(str, points))}: write `{code}`."
        yield Repair(words, on_operand(same_place(graph, record), position, guard))


def wider_dtype(graph: Inquiry, y: Tensor) -> Iterator[Repair]:
    inputs = [v for v in graph.values.values() if v.producer is None and v.data.dtype == y.dtype]
    wider = {"float16": "float32", "float32": "float64"}.get(y.dtype.name)
    if wider and inputs:
        change = {v.key: value_of(v.data).astype(wider) for v in inputs}
        yield Repair(f"Compute in {wider}.", change)


def shrunk_inputs(records: list[Record]) -> Change:
    """Bring the first input of each record down to a size of about 1."""
    sizes = {r.outputs[0].serial: max(largest_finite(r.inputs[0]), 1) for r in records}
    return instead(
        records,
        lambda r, x, *others: r.op(x / sizes[r.outputs[0].serial], *others, **r.attr_values),
    )


def _apply(formula: Formula, z: Tensor, shape: tuple[int, ...], replay: Replay) -> Array:
    return formula.compute(replay(z)).reshape(shape)


def _axes(z: Tensor) -> list[int | tuple[int, ...]]:
    axes: list[int | tuple[int, ...]] = [i for i in reversed(range(z.ndim)) if z.shape[i] > 1]
    return [*axes, tuple(range(z.ndim))] if len(axes) > 1 else axes


def _harmless(z: Tensor) -> np.ndarray:
    random = np.random.default_rng(0)
    return np.asarray(random.uniform(1.2, 2.5, z.shape) * random.choice([-1, 1], z.shape), z.dtype)


def _is_close(a: Array, b: Array) -> bool:
    a, b = value_of(a).squeeze(), value_of(b).squeeze()
    if a.shape != b.shape or not is_inexact(a):
        return False
    return bool(
        np.allclose(
            a, b, rtol=max(1e-9, 30 * np.finfo(a.dtype).eps), atol=30 * np.finfo(a.dtype).eps
        )
    )


def _keeps_the_value(graph: Inquiry, runs: list[Record], change: Change) -> bool:
    """Whether a change leaves the targets as they are, where nothing overflows."""
    tame = {key_of(run.inputs[0]): _harmless(run.inputs[0]) for run in runs}
    try:
        before, after = Replay(graph.records, tame), Replay(graph.records, {**tame, **change})
    except Exception:  # The ops do not work on other numbers.
        return False
    return all(_is_close(before(y.data), after(y.data)) for y in graph.targets)
