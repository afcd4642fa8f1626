"""Forward mode: each value carries a tangent, computed as the op runs. There is no tape."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from autodiff.core.backward import sweep
from autodiff.core.contexts import AttrValues, Context, Inputs, Values, is_eager, state
from autodiff.core.errors import InputError, NoGradientError, RuleError
from autodiff.core.op import OpDef
from autodiff.core.placeholders import in_form_of
from autodiff.core.record import as_tuple
from autodiff.core.rules import FLAT
from autodiff.core.seeds import fitted
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.guards.registry import no_gradient
from autodiff.interop.operands import as_tensor
from autodiff.transforms.arguments import Transformed, finish, is_plain, new_input, split_aux


class Forward(Context):
    """Pushes tangents through each op. The ops of a tangent rule run in the parent context."""

    def __init__(self) -> None:
        # By serial number. An op with no rule leaves its error here, in case it is never needed.
        self.tangents: dict[int, Array | NoGradientError] = {}
        self._lifetimes: dict[weakref.ref[Tensor], int] = {}

    def attach(self, tensor: Tensor, tangent: Array) -> None:
        """Give a tensor a tangent, which is freed when the tensor is."""
        if tensor.serial not in self.tangents:
            self._lifetimes[weakref.ref(tensor, self._forget)] = tensor.serial
        self.tangents[tensor.serial] = tangent

    def _forget(self, dead: weakref.ref[Tensor]) -> None:
        del self.tangents[self._lifetimes.pop(dead)]

    def tangent_of(self, tensor: Tensor) -> Tensor:
        tangent = self.tangents.get(tensor.serial)
        if isinstance(tangent, NoGradientError):
            raise tangent
        return in_form_of(tensor, tangent)

    def execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues, values: Values) -> Any:
        output = self.parent.execute(op, inputs, attrs, values)
        tangents, is_moving = [], False
        for x in inputs:
            tangent = self.tangents.get(getattr(x, "serial", -1))
            tangents.append(tangent)
            if tangent is not None:
                is_moving = True
        if not is_moving:
            return output
        innermost, state.context = state.context, self.parent
        try:
            pushed = push(op, tangents, output, inputs, attrs, values)
        finally:
            state.context = innermost
        for position, tangent in enumerate(pushed):
            if tangent is not None:
                self.attach(output[position] if type(output) is tuple else output, tangent)
        return output

    def follows(self, tensor: Tensor) -> bool:
        return self.owns(tensor) or self.parent.follows(tensor)

    def owns(self, tensor: Tensor) -> bool:
        return tensor.serial in self.tangents

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._lifetimes.clear()


def push(
    op: OpDef,
    tangents: Sequence[Any],
    output: Any,
    inputs: Inputs,
    attrs: AttrValues,
    values: Values = None,
) -> list[Any]:
    """One step of forward mode: a tangent, or None, for each output of an op."""
    if op.gradient is FLAT or op.gradient is None:
        return [None if op.gradient is FLAT else no_gradient(op)] * len(as_tuple(output))
    if op.tangent is None:
        pushed = _by_transposing(op, tangents, output, inputs, attrs)
        return list(map(partial(_fit, op), pushed, as_tuple(output)))
    raw = is_eager()  # If nobody is watching, the rule can have raw arrays.
    given = []
    for tangent in tangents:
        if type(tangent) is NoGradientError:
            return [tangent] * len(as_tuple(output))
        given.append(tangent._value if type(tangent) is Tensor and raw else tangent)
    y = output
    if raw:
        y, inputs = _raw(output), values or _raw(inputs)
    pushed = op.tangent(op, given, y, *inputs, **attrs)
    if type(output) is tuple:
        return list(map(partial(_fit, op), pushed, output))
    return [_fit(op, pushed, output)]


def jvp(
    f: Transformed, primals: Sequence[Tree], tangents: Sequence[Tree], has_aux: bool = False
) -> tuple[Any, ...]:
    """`f(*primals)`, and its derivative in the direction `tangents`. Both are tuples."""
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise InputError("jvp takes tuples of arguments and tangents: ad.jvp(f, (x,), (dx,)).")
    plain = is_plain((primals, tangents))
    inputs = tree_map(new_input, primals)
    given = fitted(inputs, tangents, "tangent", "argument")
    directions = [in_form_of(x, dx) for x, dx in zip(leaves(inputs), given, strict=True)]
    with Forward() as forward:
        for x, dx in zip(leaves(inputs), directions, strict=True):
            forward.attach(x, dx)
        result, aux = split_aux(f(*inputs), has_aux)
        result = tree_map(as_tensor, result)
    derivative = tree_map(forward.tangent_of, result)
    return tuple(finish((result, derivative, aux)[: 2 + has_aux], plain))


def _by_transposing(
    op: OpDef, tangents: Sequence[Any], output: Any, inputs: Inputs, attrs: AttrValues
) -> Sequence[Any]:
    """A reverse rule is the linear map g -> g J. Its own reverse rule, by g, is t -> J t."""
    outputs = [y for y in as_tuple(output) if y.dtype.kind == "f"]
    moving = {x.serial: t for x, t in zip(inputs, tangents, strict=True) if t is not None}
    probes = {y.serial: in_form_of(y, None) for y in outputs}
    pulled: dict[int, Array] = dict(probes)
    with Tape(watch_all=False) as tape:
        tape.watch(probes)
        entry = op, inputs, attrs, output, None, 0, None
        sweep([entry], pulled, moving, (), on_step=lambda step: None)  # It is no tape's step.
    if tape.exits:
        raise RuleError(
            f"Forward mode needs the rule of {op.label} to keep its gradient a tensor, but it "
            f"calls {tape.exits[0][1]}{tape.exits[0][2].where}. Write it with NumPy functions."
        )
    pulled = {serial: g for serial, g in pulled.items() if isinstance(g, Tensor)}
    seeds = {serial: moving[serial] for serial in pulled}
    failures = [seed for seed in seeds.values() if type(seed) is NoGradientError]
    if failures or not pulled:
        return [failures[0] if failures else None] * len(as_tuple(output))
    pushed = tape.gradient(pulled, probes, seed=seeds, unconnected="zeros")
    return [pushed.get(y.serial) for y in as_tuple(output)]


def _raw(x: Any) -> Any:
    if type(x) is Tensor:
        return x._value
    return tuple(map(_raw, x)) if type(x) is tuple else x


def _fit(op: OpDef, tangent: Any, y: Tensor) -> Any:
    """A tangent has the shape and dtype of its tensor."""
    value = y._value
    if tangent is None or value.dtype.kind != "f":
        return None
    if type(tangent) is NoGradientError:
        return tangent
    if not hasattr(tangent, "dtype"):
        tangent = np.asarray(tangent)
    if tangent.shape != value.shape:
        try:
            tangent = np.broadcast_to(tangent, value.shape)
        except ValueError:
            raise RuleError(
                f"The rule of {op.name} gave a tangent of shape {tangent.shape} for an output of "
                f"shape {value.shape}. Is the op really of the family {op.family!r}?"
            ) from None
    return tangent if tangent.dtype == value.dtype else tangent.astype(value.dtype)
