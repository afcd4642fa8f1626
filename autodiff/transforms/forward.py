"""Forward mode: each value carries a tangent, computed as the op runs. There is no tape."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from autodiff.core.backward import sweep
from autodiff.core.contexts import Context, is_eager
from autodiff.core.errors import InputError, NoGradientError, RuleError, no_gradient
from autodiff.core.op import OpDef
from autodiff.core.record import Record, as_tuple
from autodiff.core.rules import FLAT
from autodiff.core.tape import Tape
from autodiff.core.tensor import (
    EAGER,
    Array,
    Tensor,
    as_tensor,
    as_version,
    current,
    version_of,
)
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.guards import unseen
from autodiff.guards.connections import computed_from
from autodiff.guards.questions import fitted
from autodiff.guards.unselected import NO_MASKS
from autodiff.guards.user_rules import is_rehearsal
from autodiff.interop.operands import PLAIN, conjugate
from autodiff.interop.placeholders import in_form_of
from autodiff.ops.families import FAMILIES
from autodiff.provenance.sites import Site
from autodiff.transforms.arguments import (
    Transformed,
    check_still_a_tensor,
    finish,
    is_plain,
    new_input,
    split_aux,
)
from autodiff.transforms.linearity import check_linear


class Forward(Context):
    """Pushes tangents through each op. The ops of a tangent rule run in the parent context."""

    def __init__(self) -> None:
        # By serial number. An op with no rule leaves its error here, in case it is never needed.
        self.tangents: dict[int, tuple[Array | NoGradientError, weakref.ref[Tensor]]] = {}
        self.sources: list[Tensor] = []
        self.exits: list[tuple[Tensor, str, Site]] = []  # The last use of .item() or .numpy().

    def attach(self, tensor: Tensor, tangent: Array) -> None:
        """Give a tensor a tangent, which is freed when the tensor is."""
        # The callback is no Python function, so it cannot swallow a Ctrl-C.
        forget = partial(self.tangents.pop, tensor.serial)
        self.tangents[tensor.serial] = tangent, weakref.ref(tensor, forget)

    def tangent_of(self, tensor: Tensor) -> Tensor:
        if tensor.serial not in self.tangents:
            self._check_seen(tensor)
        tangent, _ = self.tangents.get(tensor.serial, (None, None))
        if isinstance(tangent, NoGradientError):
            raise tangent
        return in_form_of(tensor, tangent)

    def execute(self, record: Record) -> bool:
        is_remembered: bool = self.parent.execute(record)
        if record.op.gradient is FLAT:
            return is_remembered
        tangents, has_tangent = [], False
        for x in record.inputs:
            tangent = None
            if type(x) not in PLAIN:
                if x.serial in self.tangents:
                    tangent, has_tangent = self.tangents[x.serial][0], True
                elif x.serial > self.opened_at and not x.is_constant:
                    self._check_seen(x)
            tangents.append(tangent)
        if not has_tangent:
            return is_remembered
        innermost = current.get()
        try:
            current.set(self.parent)
            pushed = (checked_push if record.op.runs_user_code else push)(record, tangents)
        finally:
            current.set(innermost)
        output = record.output
        for position, tangent in enumerate(pushed):
            if tangent is not None:
                self.attach(output[position] if type(output) is tuple else output, tangent)
        if not is_remembered:
            unseen.remember_quickly(record)
        return True

    def _check_seen(self, x: Tensor) -> None:
        """A tensor that has no tangent must not come from a source by way of another thread."""
        if x.dtype.kind in "fc" and unseen.came_from_another_thread(x, self.sources):
            raise unseen.refuse_input(unseen.Use(x, Site.here()), self.opened_at)

    def on_read(self, tensor: Tensor, how: str) -> None:
        super().on_read(tensor, how)
        if how in (".item()", ".numpy()") and self.owns(tensor):
            self.exits = [(tensor, how, Site.here())]

    def owns(self, tensor: Tensor) -> bool:
        return tensor.serial in self.tangents


def push(record: Record, tangents: Sequence[Any]) -> list[Any]:
    """One step of forward mode: a tangent, or None, for each output of an op."""
    op, output = record.op, record.output
    if op.gradient is FLAT or op.gradient is None:
        return [None if op.gradient is FLAT else no_gradient(op.name)] * len(record.outputs)
    if op.tangent is None:
        return list(map(partial(_fit, op), _by_transposing(record, tangents), record.outputs))
    # If nobody is watching, the rule can have raw arrays. As a tensor, though, the tangent of a
    # write costs only what is written.
    raw = current.get() is EAGER and record.values and type(output) is Tensor and not op.writes
    given = []
    for tangent in tangents:
        if type(tangent) is NoGradientError:
            return [tangent] * len(record.outputs)
        if raw:
            given.append(tangent._value if type(tangent) is Tensor else tangent)
        else:
            given.append(tangent if tangent is None else as_version(tangent))
    operands = (output._value, *record.values) if raw else (output, *record.inputs)  # type: ignore[misc]
    pushed = op.tangent(op, given, *operands, **record.attr_values)
    if type(output) is tuple:
        return list(map(partial(_fit, op), pushed, output))
    return [_fit(op, pushed, output)]


def checked_push(record: Record, tangents: Sequence[Any]) -> list[Any]:
    """`push` for an op whose rules a user wrote. They must give the same derivative both ways."""
    op, was_rehearsal = record.op, is_rehearsal.get()
    try:
        is_rehearsal.set(True)
        pushed = push(record, tangents)
        if op.gradient and op.tangent in (None, FAMILIES[op.family].tangent):
            check_linear(record, tangents, pushed)
        return pushed
    finally:
        is_rehearsal.set(was_rehearsal)


def jvp(
    f: Transformed, primals: Sequence[Tree], tangents: Sequence[Tree], has_aux: bool = False
) -> tuple[Any, ...]:
    """`f(*primals)`, and its derivative in the direction `tangents`. Both are tuples."""
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise InputError("jvp takes tuples of arguments and tangents: ad.jvp(f, (x,), (dx,)).")
    plain = is_plain((primals, tangents))
    inputs = tree_map(new_input, primals)
    forward = Forward()
    forward.sources = list(map(as_version, leaves(inputs)))
    given = fitted(inputs, tangents, "tangent", "argument")
    for x, dx in zip(forward.sources, given, strict=True):
        forward.attach(x, in_form_of(x, dx))
    try:
        with forward:
            result, aux = split_aux(f(*inputs), has_aux)
            check_still_a_tensor(result, forward.exits)
            result = tree_map(as_tensor, result)
        unseen.check_escapes(forward, {x.serial for x in forward.sources} | forward.tangents.keys())
        derivative = tree_map(forward.tangent_of, result)
    finally:
        forward.tangents.clear()
    if is_eager() and not plain:
        sources = [*given, *forward.sources]
        derivative = tree_map(lambda dy: computed_from(dy, [*leaves(result), *sources]), derivative)
    return tuple(finish((result, derivative, aux)[: 2 + has_aux], plain))


def _by_transposing(record: Record, tangents: Sequence[Any]) -> Sequence[Any]:
    """A reverse rule is the linear map g -> g J. Its own reverse rule is the map t -> J t."""
    inputs, output = record.inputs, record.output
    outputs = [y for y in as_tuple(output) if y.dtype.kind in "fc"]
    moving = {x.serial: t for x, t in zip(inputs, tangents, strict=True) if t is not None}
    probes = {y.serial: in_form_of(y, None) for y in outputs}
    pulled: dict[int, Array] = dict(probes)
    with Tape(watch_all=False) as tape:
        tape.watch(probes)
        sweep([record], pulled, moving, masks=NO_MASKS)
    pulled = {serial: g for serial, g in pulled.items() if isinstance(g, Tensor)}
    failures = [moving[serial] for serial in pulled if type(moving[serial]) is NoGradientError]
    if failures or not pulled:
        return [failures[0] if failures else None] * len(as_tuple(output))
    seeds = {serial: conjugate(moving[serial]) for serial in pulled}
    pushed = tape.gradient(pulled, probes, seed=seeds, unconnected="zeros")
    return [conjugate(pushed.get(y.serial)) for y in as_tuple(output)]


def _fit(op: OpDef, tangent: Any, y: Tensor) -> Any:
    """A tangent has the shape and dtype of its tensor."""
    like = y._value if type(y) is Tensor else y
    if type(tangent) is type(like) and tangent.shape == like.shape and tangent.dtype is like.dtype:
        return tangent
    if tangent is None or like.dtype.kind not in "fc":
        return None
    if type(tangent) is NoGradientError:
        return tangent
    if not isinstance(tangent, Tensor):
        tangent = np.asarray(tangent)
    if tangent.shape != like.shape:
        try:
            tangent = np.broadcast_to(tangent, like.shape)
        except ValueError:
            raise RuleError(
                f"The rule of {op.name} gave a tangent of shape {tangent.shape} for an output of "
                f"shape {like.shape}. Is the op really of the family {op.family!r}?"
            ) from None
    if tangent.dtype != like.dtype:
        tangent = (tangent if like.dtype.kind == "c" else np.real(tangent)).astype(like.dtype)
    return version_of(tangent)
