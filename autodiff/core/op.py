"""What an op is: a name, inputs, typed attributes, a NumPy kernel and derivative rules."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from autodiff.builder.attributes import REQUIRED, Attr
from autodiff.core.dispatch import OPS, apply
from autodiff.core.errors import (
    AttrValueError,
    InputError,
    OpDefinitionError,
    UnknownAttrError,
    UnknownOpError,
    suggest,
)
from autodiff.core.rules import Edges, Gradient, edges_of
from autodiff.core.tensor import Array
from autodiff.interop.operands import NUMBERS, holds_tensor

_PLAIN = NUMBERS | {np.ndarray}


class Kink(NamedTuple):
    """Where an op has no true derivative, and what its rule gives there."""

    where: Callable[..., Array]  # where(y, *inputs, **attrs) is true at a kink or a tie.
    convention: str


class Singularity(NamedTuple):
    """Where an elementwise op's value or slope is infinite, and where the op is defined."""

    points: tuple[float, ...]
    domain: tuple[float, float] = (-np.inf, np.inf)
    position: int = 0  # The input that these are values of.


@dataclass(eq=False, repr=False, slots=True)
class OpDef:
    """The one declaration of an op. Call it on tensors or on plain arrays."""

    name: str
    inputs: tuple[str, ...]  # The last may be a list of any length, written "*values".
    attrs: Mapping[str, Attr]
    kernel: Callable[..., Any]  # kernel(*inputs, **attrs)
    gradient: Gradient | None  # None: there is no rule, which is not the same as being flat.
    tangent: Callable[..., Any] | None = None  # tangent(op, tangents, y, *inputs, **attrs)
    batch: Callable[..., Any] | None = None  # batch(op, mapped, *inputs, **attrs)
    outputs: int | None = 1  # None: as many as the kernel returns.
    family: str = "general"
    broadcasts: bool = False  # Its rules may leave it to the sweep to undo a broadcast.
    label: str = ""  # What a learner writes for it: "sin".
    symbol: str | None = None  # Its Python operator, if it has one: "*".
    notation: Callable[..., Any] | None = None  # How formulas write it: lambda x: x**2.
    kink: Kink | None = None
    singularity: Singularity | None = None
    saturates: bool = False  # It is smooth, and far from 0 its slope can vanish, as for tanh.
    doc: str = ""
    builtin: bool = False
    as_of_now: Callable[[], OpDef] | None = None  # The op, with what its rules close over fixed.
    defaults: dict[str, Any] = field(init=False)
    edges: Edges | None = field(init=False)
    takes_list: bool = field(init=False)

    def __post_init__(self) -> None:
        self.edges = edges_of(self.gradient)
        self.takes_list = bool(self.inputs) and self.inputs[-1].startswith("*")
        self.defaults = {
            name: attr.check(attr.default, self.name, name)
            for name, attr in self.attrs.items()
            if attr.default is not REQUIRED
        }

    def __call__(self, *inputs: Array, **attrs: Any) -> Any:
        if len(inputs) != len(self.inputs):
            self.check_input_count(len(inputs))
        for x in inputs:
            if type(x) not in _PLAIN and holds_tensor(x):
                return apply(self, inputs, self.complete(attrs) if self.attrs or attrs else attrs)
        if not self.builtin:  # Our rules pass attributes that have been checked before.
            attrs = self.complete(attrs)
        elif len(attrs) < len(self.attrs):
            attrs = self.defaults | attrs
        return self.kernel(*inputs, **attrs) if attrs else self.kernel(*inputs)

    def attr(self, name: str) -> Attr:
        if name not in self.attrs:
            known = ", ".join(self.attrs) or "none"
            raise UnknownAttrError(
                f"{self.name} has no attribute {name!r}.{suggest(name, self.attrs)} "
                f"Its attributes: {known}."
            )
        return self.attrs[name]

    def complete(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """The given attributes, checked, with the defaults filled in."""
        values = self.defaults.copy()
        for name, value in attrs.items():
            if name not in values or value is not values[name]:
                values[name] = self.attr(name).check(value, self.name, name)
        if len(values) < len(self.attrs):
            name = next(name for name in self.attrs if name not in values)
            raise AttrValueError(
                f"{self.name} needs a value for its {self.attrs[name].kind} attribute {name!r}."
            )
        return values

    def check_input_count(self, count: int) -> None:
        fixed = len(self.inputs) - self.takes_list
        if count < fixed or (count > fixed and not self.takes_list):
            raise InputError(
                f"{self.name} takes the inputs ({', '.join(self.inputs)}), but got {count}."
            )

    def __repr__(self) -> str:
        attrs = [f"{name}: {attr}" for name, attr in self.attrs.items()]
        return f"{self.name}({', '.join([*self.inputs, *attrs])})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Another process has the built-in ops already; a user's op has to travel whole."""
        return (op_def, (self.name,)) if self.builtin else object.__reduce_ex__(self, protocol)


def register_op(op: OpDef) -> OpDef:
    """Make an op known by name. Tapes keep the definitions that they recorded."""
    if op.name in OPS and OPS[op.name].builtin:
        raise OpDefinitionError(
            f"{op.name} is a built-in op. Choose another name, or swap its rule for one tape "
            "with ad.Tape(registry=...)."
        )
    OPS[op.name] = op
    return op


def op_def(name: str) -> OpDef:
    """The definition of the op with this name."""
    if name not in OPS:
        by_label = [op.name for op in OPS.values() if op.label == name]
        hint = f" Did you mean {by_label[0]!r}?" if by_label else suggest(name, OPS)
        raise UnknownOpError(f"There is no op named {name!r}.{hint} ad.op_defs() lists them all.")
    return OPS[name]


def op_defs() -> list[OpDef]:
    """The definitions of all ops, sorted by name."""
    return [OPS[name] for name in sorted(OPS)]
