"""Changes that might cure a gradient. None is offered until a replay has shown that it does.

A formula such as `1 / (1 + np.exp(-z))` is recognised by what it does, however it is written:
run its ops on harmless numbers, and compare the results with the functions that we know.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from autodiff.analysis.arrays import is_number, value_of
from autodiff.analysis.words import number
from autodiff.core.record import Record, first_serial
from autodiff.core.tensor import Array, Tensor
from autodiff.interop.operands import conjugate
from autodiff.ops.elementwise.activations import sigmoid, softplus
from autodiff.ops.elementwise.arithmetic import neg
from autodiff.ops.elementwise.transcendental import log
from autodiff.ops.reductions.softmax import log_softmax, logsumexp, softmax
from autodiff.provenance.names import key_of
from autodiff.tutor.elements import brief, is_finite, is_inexact, largest, precision
from autodiff.tutor.experiments import Replay, instead, on_operand
from autodiff.tutor.findings import Change, Finding, Repairs, place_of
from autodiff.tutor.inquiry import Inquiry

NOT_FINITE = ("nan", "infinite", "undefined")
_TINY, _HUGE = 1e-6, 1e6  # The bounds on a gradient's largest element, relative to the seed.
_REACH = 16  # A formula is looked for within this many ops of the suspect.


@dataclass(frozen=True)
class Question:
    """Some elements of one gradient, which are to be explained."""

    graph: Inquiry
    source: Tensor
    asked: np.ndarray  # A mask.

    @property
    def gradient(self) -> np.ndarray:
        return self.graph.gradient_of(self.source)

    @property
    def symptom(self) -> str:
        return self._symptom_of(self.gradient, self.graph.target_tensors)

    def replayed(self, change: Change) -> tuple[np.ndarray, list[Tensor]] | None:
        """The gradient and the targets of the changed program, if it can take the change."""
        graph, seeds = self.graph, list(map(conjugate, self.graph.seeds.values()))
        try:
            replay = Replay(graph.records, change, graph.tape.registry)
            targets = [replay(graph.values[serial].data) for serial in graph.seeds]
            gradient = value_of(replay.tape.gradient(targets, replay(self.source), seeds))
        except Exception:
            return None
        return gradient, targets

    def cured_by(self, change: Change) -> np.ndarray | None:
        """The gradient of the changed program, if the symptom is gone there."""
        if (replayed := self.replayed(change)) is None:
            return None
        after = self._symptom_of(*replayed)
        is_cured = after not in NOT_FINITE if self.symptom in NOT_FINITE else after == "healthy"
        return replayed[0] if is_cured else None

    def with_tested_repair(self, finding: Finding) -> Finding:
        """Try the finding's repairs in turn, and keep the first that works."""
        for words, change in finding.untried:
            if (gradient := self.cured_by(change)) is not None:
                g = gradient if self.asked.all() else gradient[self.asked].squeeze()
                state = f" is {brief(g)}" if g.size <= 4 else f" reaches {number(largest(g))}"
                evidence = f"With this change the gradient{state}."
                return replace(finding, repair=words, evidence=evidence, untried=())
        return replace(finding, untried=())

    def _symptom_of(self, gradient: Array, targets: list[Tensor]) -> str:
        size = largest(gradient[self.asked])
        seed = max(map(largest, self.graph.seeds.values()), default=1.0)
        if not math.isfinite(size):
            return "nan" if math.isnan(size) else "infinite"
        if not all(map(is_finite, targets)):
            return "undefined"
        if size < _TINY * seed or size == 0:
            return "tiny" if size else "zero"
        return "huge" if size > _HUGE * seed else "healthy"


class Match(NamedTuple):
    """A result that is a known function of an argument."""

    result: Tensor
    argument: Tensor
    code: str  # With {} for the argument.
    compute: Callable[..., Array]

    def __call__(self, replay: Replay) -> Array:
        return self.compute(replay(self.argument)).reshape(self.result.shape)


def recognise(graph: Inquiry, near: Record, z: Array, known: dict[str, Any]) -> list[Match]:
    """The results around a record that are one of the known functions of `z`, oldest first."""
    if not isinstance(z, Tensor) or z.dtype.kind != "f":
        return []
    middle = graph.position(near)
    window = graph.records[max(middle - _REACH, 0) : middle + _REACH]
    # An argument may be written out twice, as in np.exp(x / t) / np.exp(x / t).sum().
    repeats = [r.inputs[0] for r in window if r.op is near.op and near.op.saturates]
    same = {z.serial, *[key_of(x) for x in repeats if np.array_equal(value_of(x), value_of(z))]}
    reached, records = set(same), []
    for record in window:
        if first_serial(record) not in same and reached & set(map(key_of, record.inputs)):
            reached.update(y.serial for y in record.outputs)
            records.append(record)
    found = [Match(r.outputs[0], z, code, f) for r in records for code, f in known.items()]
    for probe in _harmless(z), -_harmless(z):
        results = {code: f(probe) for code, f in known.items()}
        try:
            replay = Replay(records, dict.fromkeys(same, probe))
        except Exception:  # The ops do not work on other numbers.
            return []
        found = [match for match in found if _is_close(replay(match.result), results[match.code])]
    return found


def stable_forms(graph: Inquiry, record: Record) -> list[Match]:
    """The functions of `ad.nn`, none of which overflows, that a saturating op is a part of."""
    z = argument_of(graph, record)
    known: dict[str, Any] = {
        "ad.nn.sigmoid({})": sigmoid,
        "ad.nn.sigmoid(-{})": lambda z: sigmoid(-z),
        "ad.nn.softplus({})": softplus,
        "ad.nn.softplus(-{})": lambda z: softplus(-z),
        "-ad.nn.softplus({})": lambda z: -softplus(z),
        "-ad.nn.softplus(-{})": lambda z: -softplus(-z),
        "np.tanh({})": np.tanh,
        "np.tanh({} / 2)": lambda z: np.tanh(z / 2),
    }
    for axis in _axes(z):
        for op in softmax, log_softmax, logsumexp:
            known[f"ad.nn.{op.label}({{}}, axis={axis})"] = partial(op, axis=axis)
    return recognise(graph, record, z, known)


def same_place(graph: Inquiry, record: Record) -> list[Record]:
    """A change to one expression changes every run of it."""
    place = place_of(record)
    return [r for r in graph.records if r.op.name == record.op.name and place_of(r) == place]


def argument_of(graph: Inquiry, record: Record) -> Array:
    """The `z` of `np.exp(z)`, and also of `np.exp(-z)`."""
    earlier = graph.producer(record.inputs[0])
    return earlier.inputs[0] if earlier and earlier.op is neg else record.inputs[0]


def stable_rewrites(graph: Inquiry, record: Record, singular: Record | None) -> Repairs:
    """The same function, written so that a saturating op neither overflows nor rounds to 0.

    `singular` is the later op, if any, that the bad value brings to a singular point.
    """
    runs, z = same_place(graph, record), argument_of(graph, record)
    if not record.op.saturates or graph.is_internal(z):
        return
    for axis in _axes(z) if record.op.family == "elementwise" else ():
        change = on_operand(runs, 0, lambda x, axis=axis: x - np.max(x, axis, keepdims=True))
        if _keeps_the_value(graph, runs, change):
            x, along = graph.names.describe(record.inputs[0]), f", axis={axis}, keepdims=True"
            code = f"{x} - np.max({x}{along if z.ndim > 1 else ''})"
            yield f"Subtract the maximum first, which keeps the value: `{code}`.", change

    matches = [match for run in runs for match in stable_forms(graph, run)]
    name = graph.names.describe(z)
    name = name if name.isidentifier() else f"({name})"
    mine = {m.result.serial: m for m in matches if m.argument is z}
    inner = {key_of(x) for r in graph.records if first_serial(r) in mine for x in r.inputs}
    outer = [m for serial, m in mine.items() if serial not in inner]
    parts = " and ".join(f"`{m.code.format(name)}` for {graph.code(m.result)}" for m in outer)
    if outer:
        yield f"Write {parts}, which is the same function.", {m.result.serial: m for m in matches}

    # The log of a softmax is often taken only after some of its elements have been picked out.
    if singular is None or singular.op is not log:
        return
    for axis in _axes(z):
        softmaxes = [m for m in matches if m.code == f"ad.nn.softmax({{}}, axis={axis})"]
        logarithm = partial(log_softmax, axis=axis)
        logs = {m.result.serial: m._replace(compute=logarithm) for m in softmaxes}
        change = logs | instead(same_place(graph, singular), lambda record, x: x)
        if logs and _keeps_the_value(graph, runs, change):
            yield f"For the log of a softmax, use `ad.nn.log_softmax({name}, axis={axis})`.", change


def away_from_singularity(graph: Inquiry, record: Record) -> Repairs:
    """Keep an op's argument a little way inside its domain."""
    if record.op.singularity is None or any(map(graph.is_internal, record.inputs)):
        return
    points, (low, high), position = record.op.singularity
    if not points or is_number(x := record.inputs[position]):
        return
    name = graph.names.describe(x) if isinstance(x, Tensor) else graph.names.variable(x) or "array"
    for margin in ("1e-12", "1e-7", "1e-4"):
        eps = float(margin)
        code, guard = f"{name} + {margin}", partial(np.add, eps)
        if math.isfinite(high):
            code = f"np.clip({name}, {low} + {margin}, {high} - {margin})"
            guard = partial(np.clip, a_min=low + eps, a_max=high - eps)
        elif np.any(value_of(x) < low):
            code = f"np.maximum({name}, {f'{low} + ' if low else ''}{margin})"
            guard = partial(np.maximum, low + eps)
        words = f"Keep the argument away from {' and '.join(map(str, points))}, as in `{code}`."
        yield words, on_operand(same_place(graph, record), position, guard)


def wider_dtype(graph: Inquiry, y: Tensor) -> Repairs:
    inputs = [v for v in graph.values.values() if v.producer is None and v.data.dtype == y.dtype]
    if wider := {"float16": "float32", "float32": "float64"}.get(y.dtype.name):
        yield f"Compute in {wider}.", {v.key: value_of(v.data).astype(wider) for v in inputs}


def _axes(z: Array) -> Iterable[int | tuple[int, ...]]:
    axes = [i for i, length in enumerate(value_of(z).shape) if length > 1][::-1]
    return [*axes, tuple(axes)] if len(axes) > 1 else axes


def _harmless(z: Tensor) -> np.ndarray:
    """An array like `z`, of moderate numbers on which no op overflows or saturates."""
    random = np.random.default_rng(0)
    return np.asarray(random.uniform(1.2, 2.5, z.shape) * random.choice([-1, 1], z.shape), z.dtype)


def _is_close(a: Array, b: Array) -> bool:
    a, b = value_of(a).squeeze(), value_of(b).squeeze()
    noise = max(1e-10, 30 * precision([a]))
    return a.shape == b.shape and is_inexact(a) and np.allclose(a, b, noise, noise)


def _keeps_the_value(graph: Inquiry, runs: list[Record], change: Change) -> bool:
    """Whether a change leaves the targets as they are, where nothing overflows."""
    mild = {key_of(run.inputs[0]): _harmless(run.inputs[0]) for run in runs}
    try:
        before, after = (Replay(graph.records, mild), Replay(graph.records, {**mild, **change}))
    except Exception:  # The ops do not work on other numbers.
        return False
    return all(_is_close(before(y), after(y)) for y in graph.target_tensors)
