"""What an op is: a name, inputs, typed attributes, a NumPy kernel and derivative rules.

    tanh = elementwise("Tanh", np.tanh, lambda g, y, x: g * (1 - y * y), reads="y")

That one line is all that the engine, the pictures and the tutor are told about tanh.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from autodiff.core.errors import (
    AttrValueError,
    InputError,
    OpDefinitionError,
    UnknownAttrError,
    UnknownOpError,
    suggest,
)
from autodiff.core.rules import FLAT, Edges, Gradient, edges_of
from autodiff.core.tensor import OPS, Array, Tensor, apply, as_version
from autodiff.interop.operands import PLAIN, holds_tensor

if TYPE_CHECKING:
    from autodiff.builder.attributes import Attr

Selection = Literal["", "elementwise", "reduction", "axis", "moves", "selects", "rule"]
"""How unselected elements pass back through an op. `guards/unselected.py` explains each."""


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
    reads: tuple[str, ...] | None = None  # For each rule, the values that it reads. None: all.
    selection: Selection = ""
    writes: bool = False  # Its result is its first input with some elements changed.
    label: str = ""  # What a learner writes for it: "sin".
    symbol: str | None = None  # Its Python operator, if it has one: "*".
    notation: Callable[..., Any] | None = None  # How formulas write it: lambda x: x**2.
    kink: Kink | None = None
    singularity: Singularity | None = None
    saturates: bool = False  # It is smooth, and far from 0 its slope can vanish, as for tanh.
    doc: str = ""
    builtin: bool = False
    bind_rules: Callable[[OpDef], OpDef] | None = None  # Saves the outer values of a user's rules.
    defaults: dict[str, Any] = field(init=False)
    edges: Edges | None = field(init=False)
    takes_list: bool = field(init=False)
    wrap: Callable[[Any], Any] = field(init=False)  # Turns the kernel's result into tensors.
    runs_user_code: bool = field(init=False)
    is_ordinary: bool = field(init=False)  # A tape has only to keep it and watch its one output.
    may_share: bool = field(init=False)  # Its result may be a view of an input.
    _saved: dict[tuple[bool, ...], tuple[bool, ...]] = field(init=False)

    def __post_init__(self) -> None:
        self.edges = edges_of(self.gradient)
        if self.writes and self.edges:  # The first input takes over the gradient, so it goes last.
            self.edges = self.edges[::-1]
        self.wrap = Tensor.wrap if self.outputs == 1 else _wrap_each
        kinds = {attr.kind for attr in self.attrs.values()}
        self.runs_user_code = not self.builtin or not kinds.isdisjoint({"function", "callback"})
        self.may_share = not (self.symbol or isinstance(self.kernel, np.ufunc))
        is_simple = self.outputs == 1 and self.gradient is not FLAT and self.selection != "selects"
        self.is_ordinary = is_simple and not self.runs_user_code
        self._saved = {}
        self.takes_list = bool(self.inputs) and self.inputs[-1].startswith("*")
        self.defaults = {
            name: attr.check(attr.default, self.name, name)
            for name, attr in self.attrs.items()
            if attr.default is not ...
        }

    def __call__(self, *inputs: Array, **attrs: Any) -> Any:
        if len(inputs) != len(self.inputs):
            self.check_input_count(len(inputs))
        for x in inputs:
            if type(x) not in PLAIN and (isinstance(x, Tensor) or holds_tensor(x)):
                return apply(self, inputs, self.complete(attrs) if self.attrs or attrs else attrs)
        if not self.builtin:  # Our rules pass attributes that have been checked before.
            attrs = self.complete(attrs)
        elif self.attrs and len(attrs) < len(self.attrs):
            attrs = self.defaults | attrs
        return self.kernel(*inputs, **attrs) if attrs else self.kernel(*inputs)

    def saved_for_backward(self, needed: tuple[bool, ...]) -> tuple[bool, ...]:
        """For the output and then each input, whether the rule of a needed input reads it."""
        if self.reads is None:
            return (True,) * (1 + len(needed))
        if needed not in self._saved:
            per_rule = self.reads * len(needed) if len(self.reads) == 1 else self.reads
            read = " ".join(compress(per_rule, needed)).split()
            names = ["y", *self.inputs, *self.inputs[-1:] * len(needed)][: 1 + len(needed)]
            self._saved[needed] = tuple([name.lstrip("*") in read for name in names])
        return self._saved[needed]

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


def _wrap_each(results: Any) -> tuple[Tensor, ...]:
    return tuple(map(as_version, results))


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
