"""Formulas, found by running an op's own rule on a scratch tape. So they cannot be out of date."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autodiff.analysis.arrays import is_number, quietly, replicas, separate
from autodiff.analysis.graph import Graph
from autodiff.analysis.records import input_of
from autodiff.core.backward import sweep
from autodiff.core.op import OpDef
from autodiff.core.record import Record, Step, as_tuple
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.interop.protocols import UFUNCS
from autodiff.ops.arrays.shapes import broadcast, reshape_op
from autodiff.ops.elementwise.arithmetic import add, div, mul, neg, sub
from autodiff.ops.elementwise.identity import cast, identity
from autodiff.ops.reductions.basic import sum_op
from autodiff.transforms.forward import push
from autodiff.transforms.parallel import replicate_op

_MOST_TERMS = 48  # A longer formula explains nothing.
_ARITHMETIC = (add, sub, mul, div, neg)
_PASS_THROUGH = (identity, cast, replicate_op)  # Formulas leave these out.


@dataclass(frozen=True, slots=True)
class Symbol:
    """An op's "input", "output", "upstream" gradient or input "tangent", by position.

    A "value" is one that the rule closes over, by its key in the graph.
    """

    role: str
    index: int


@dataclass(frozen=True, eq=False, slots=True)
class Constant:
    value: Array


@dataclass(frozen=True, eq=False, slots=True)
class Apply:
    op: OpDef
    operands: tuple[Formula, ...]
    attrs: dict[str, Any]
    output: int | None = None  # Which one, of several.


Formula = Symbol | Constant | Apply
_ONE = Constant(1)


class Formulas:
    """The formulas of a graph's ops. One is None if its rule is too long or needs plain arrays."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._known: dict[Any, Formula | None] = {}

    def forward(self, record: Record) -> Formula | None:
        def derive() -> Formula:
            operands = [
                Constant(x) if is_number(x) else Symbol("input", i)
                for i, x in enumerate(record.inputs)
            ]
            return Apply(record.op, tuple(operands), record.attr_values)

        return self._cached(record, "forward", derive)

    def backward(self, step: Step) -> Formula | None:
        """What the step adds to its input's gradient."""
        arrived = tuple(g is not None for g in as_tuple(step.upstream))
        return self._cached(step.record, (step.position, arrived), lambda: self._backward(step))

    def local(self, step: Step) -> Formula | None:
        """The factor that multiplies the upstream gradient, for an op that has just one."""

        def derive() -> Formula | None:
            formula = self.backward(step)
            if input_of(step).shape != step.record.outputs[0].shape:
                while isinstance(formula, Apply) and formula.op is sum_op:
                    formula = formula.operands[0]  # The sweep's undoing of a broadcast.
            return formula and _without_upstream(formula)

        return self._cached(step.record, ("local", step.position), derive)

    def tangent(self, record: Record) -> Formula | None:
        """The tangent of an op's first output, given those of all the inputs that can have one."""
        moving = tuple(
            bool(value and value.kind != "constant" and value.data.dtype.kind in "fc")
            for value in self.graph.operands[self.graph.positions[record]]
        )
        return self._cached(record, ("tangent", moving), lambda: self._tangent(record, moving))

    def _cached(self, record: Record, what: Any, derive: Callable[[], Any]) -> Formula | None:
        # A rule may branch on attributes, shapes, dtypes and bare numbers, and on nothing else.
        outline = tuple([x if is_number(x) else (x.shape, x.dtype) for x in record.inputs])
        attrs = [id(x) if _is_opaque(x) else repr(x) for x in record.attr_values.values()]
        key = (record.op, what, outline, *attrs)
        if key not in self._known:
            try:
                with quietly():
                    formula = derive()
            except Exception:  # A learner's rule may work on arrays and yet refuse tensors.
                formula = None
            is_short = formula and all(i < _MOST_TERMS for i, _ in enumerate(terms(formula)))
            self._known[key] = formula if is_short else None
        return self._known[key]

    def _backward(self, step: Step) -> Formula | None:
        record, symbols = _symbolic(step.record)
        gradients = {}
        for i, (y, g) in enumerate(zip(record.outputs, as_tuple(step.upstream), strict=True)):
            if g is not None:
                gradients[y.serial] = separate(g)
                # A rule works with the conjugates of the gradients that are shown: see `as_shown`.
                bar = Symbol("upstream", i)
                is_complex = y.dtype.kind == "c"
                symbols[gradients[y.serial].serial] = _conjugate_of(bar) if is_complex else bar
        x = record.inputs[step.position]
        with Tape() as scratch:
            sweep([record], gradients, {x.serial}, (), self.graph.overrides)
        formula = self._read(scratch, symbols, gradients[x.serial])
        return _conjugate_of(formula) if formula and x.dtype.kind == "c" else formula

    def _tangent(self, record: Record, moving: tuple[bool, ...]) -> Formula | None:
        if self.graph.op_in_force(record).tangent is None or not any(moving):
            return None
        record, symbols = _symbolic(record)
        tangents = [
            separate(x) if moves else None for x, moves in zip(record.inputs, moving, strict=True)
        ]
        symbols |= {t.serial: Symbol("tangent", i) for i, t in enumerate(tangents) if t is not None}
        with Tape() as scratch:
            pushed = push(record, tangents)
        return self._read(scratch, symbols, pushed[0]) if isinstance(pushed[0], Tensor) else None

    def _read(self, scratch: Tape, symbols: dict[int, Formula], result: Array) -> Formula | None:
        if scratch.exits:  # The rule took numbers off the tape, and the formula would hide that.
            return None

        def formula_of(x: Array) -> Formula:
            if not isinstance(x, Tensor):
                return _constant(x)
            if x.serial in symbols:
                return symbols[x.serial]
            value = self.graph.find(x.serial)
            return Symbol("value", value.key) if value else Constant(replicas(x)[0])

        for record in scratch.entries:
            operands = tuple(map(formula_of, record.inputs))
            is_idle = record.op in (broadcast, reshape_op) and (
                record.output.shape == np.shape(record.inputs[0])
            )
            for i, y in enumerate(record.outputs):
                which = i if len(record.outputs) > 1 else None
                applied = Apply(record.op, operands, record.attr_values, which)
                symbols[y.serial] = (
                    operands[0] if is_idle or record.op in _PASS_THROUGH else applied
                )
        return formula_of(result)


def terms(formula: Formula) -> Iterator[Formula]:
    """The formula and all its parts, from left to right."""
    pending = [formula]
    while pending:
        term = pending.pop()
        yield term
        if isinstance(term, Apply):
            pending += reversed(term.operands)


def symbols_in(formula: Formula) -> list[Symbol]:
    return [term for term in terms(formula) if isinstance(term, Symbol)]


def _constant(x: Array) -> Constant:
    if isinstance(x, np.ndarray) and not x.any():
        # The gradient of each look-up starts from zeros, which need not be kept one by one.
        return Constant(np.broadcast_to(x.dtype.type(0), x.shape))
    return Constant(0 if x is False else x)  # A rule writes False for a zero of any dtype.


def _is_opaque(value: Any) -> bool:
    return callable(value) or isinstance(value, (Tensor, np.ndarray))


def _symbolic(record: Record) -> tuple[Record, dict[int, Formula]]:
    """The record with a separate tensor for each input, even in x * x, and what each stands for."""
    inputs = tuple([x if is_number(x) else separate(x) for x in record.inputs])
    symbols: dict[int, Formula] = {
        x.serial: Symbol("input", i) for i, x in enumerate(inputs) if isinstance(x, Tensor)
    }
    symbols |= {y.serial: Symbol("output", i) for i, y in enumerate(record.outputs)}
    return record._replace(inputs=inputs), symbols


def _without_upstream(formula: Formula) -> Formula:
    """The formula with 1 for the upstream gradient, and no product by that 1."""
    if not isinstance(formula, Apply):
        return _ONE if _is_upstream(formula) else formula
    operands = tuple(map(_without_upstream, formula.operands))
    if formula.op is mul:
        for factor, other in (operands, operands[::-1]):
            if factor is _ONE:
                return other
            if isinstance(factor, Apply) and factor.op is neg and factor.operands[0] is _ONE:
                return Apply(neg, (other,), {})
    return replace(formula, operands=operands)


def _conjugate_of(formula: Formula) -> Formula:
    """Moved inwards through arithmetic, so that conj(conj(g) · d) is written g · conj(d)."""
    conj = UFUNCS[np.conjugate]
    if isinstance(formula, Constant):
        return Constant(np.conjugate(formula.value))
    if isinstance(formula, Apply):
        if formula.op is conj:
            return formula.operands[0]
        if formula.op in _ARITHMETIC and any(map(_is_upstream, terms(formula))):
            return replace(formula, operands=tuple(map(_conjugate_of, formula.operands)))
    return Apply(conj, (formula,), {})


def _is_upstream(formula: Formula) -> bool:
    return isinstance(formula, Symbol) and formula.role == "upstream"
