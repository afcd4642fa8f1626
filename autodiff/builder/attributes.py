"""Typed attributes: `Attr` declares one and checks its values, and `Attrs` holds those of an op."""

from __future__ import annotations

import json
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autodiff.builder.attr_json import decode, encode
from autodiff.core.errors import (
    AttrKindError,
    AttrValueError,
    AutodiffError,
    OpDefinitionError,
    UnknownAttrError,
    suggest,
)
from autodiff.core.op import OpDef, op_def
from autodiff.core.tensor import Array, Tensor
from autodiff.guards.snapshots import read_only
from autodiff.interop.indices import Slot
from autodiff.interop.operands import numeric_array

REQUIRED: Any = ...
"""The default of an attribute that has none."""

MAX_RANK = 254
_SEQUENCES = (list, tuple, range, np.ndarray, Tensor)


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return str(value)


def _bool(value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError
    return bool(value)


def _int(value: Any) -> int:
    if type(value) is bool:
        raise TypeError
    number = operator.index(value)
    if not -(2**63) <= number < 2**63:
        raise ValueError("it does not fit in 64 bits")
    return number


def _float(value: Any) -> float:
    if np.ndim(value) or np.asarray(value).dtype.kind not in "fiu":
        raise TypeError
    return float(value)


def _type(value: Any) -> np.dtype:
    if value is None or not isinstance(value, (str, type, np.dtype)):
        raise TypeError
    dtype = np.dtype(value)
    if dtype.kind not in "fiubc":
        raise ValueError("tensors hold floats, complex numbers, integers or bools")
    return dtype


def _shape(value: Any) -> tuple[int, ...] | None:
    """None is an unknown rank, and -1 an unknown size."""
    if value is None:
        return None
    shape = tuple(map(_int, value))
    if len(shape) > MAX_RANK or (shape and min(shape) < -1):
        raise ValueError(f"a shape has at most {MAX_RANK} sizes, each of them -1 or more")
    return shape


def _tensor(value: Any) -> np.ndarray:
    return read_only(numeric_array(value, copy=True))


def _function(value: Any) -> Any:
    return BoundOp.of(value)


def _index(value: Any) -> tuple[Any, ...]:
    if type(value) is not tuple or not _INDEX_PARTS.issuperset(map(type, value)):
        raise TypeError
    return value


def _callback(value: Any) -> Any:
    if not callable(value):
        raise TypeError
    return value


def _list_of(convert: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    def convert_list(values: Any) -> tuple[Any, ...]:
        if not isinstance(values, _SEQUENCES):
            raise TypeError
        return tuple(map(convert, values))

    return convert_list


_INDEX_PARTS = frozenset({int, slice, type(None), type(...), Slot})
_SINGLE_KINDS: dict[str, Callable[[Any], Any]] = {
    "string": _string,
    "int": _int,
    "float": _float,
    "bool": _bool,
    "type": _type,
    "shape": _shape,
    "tensor": _tensor,
    "function": _function,
}
KINDS = {
    **_SINGLE_KINDS,
    **{f"{kind}_list": _list_of(convert) for kind, convert in _SINGLE_KINDS.items()},
    "index": _index,
    "callback": _callback,
}
"""For each kind, the function that turns a value into its immutable form, or raises."""


@dataclass(frozen=True, repr=False)
class Attr:
    """Declares an attribute: `Attr("string", "NHWC", allowed=("NHWC", "NCHW"))`.

    Alternatives are written "int|int_list". None is a valid value where it is the default.
    """

    kind: str
    default: Any = REQUIRED
    allowed: tuple[Any, ...] | None = None

    def __post_init__(self) -> None:
        for kind in self.kinds:
            if kind not in KINDS:
                raise OpDefinitionError(
                    f"{kind!r} is not a kind of attribute.{suggest(kind, KINDS)} "
                    f"The kinds: {', '.join(KINDS)}."
                )

    @cached_property
    def kinds(self) -> list[str]:
        return self.kind.split("|")

    def kind_of(self, value: Any) -> str:
        """Which of the alternatives a value belongs to."""
        is_list = isinstance(value, _SEQUENCES) and getattr(value, "ndim", 1) > 0
        return next(
            (kind for kind in self.kinds if kind.endswith("_list") == is_list), self.kinds[0]
        )

    def check(self, value: Any, op_name: str, name: str) -> Any:
        """The value in its immutable form."""
        if value is None and self.default is None:
            return None
        kind = self.kind
        if "|" in kind:
            kind = "int" if type(value) is int and "int" in self.kinds else self.kind_of(value)
        try:
            if isinstance(value, Tensor):
                value = value._leave(f"using it as the attribute {name!r} of {op_name}")[()]
            checked = KINDS[kind](value)
        except AutodiffError:
            raise
        except TypeError:
            raise AttrKindError(
                f"The attribute {name!r} of {op_name} is of kind {self.kind}, but got {value!r}."
            ) from None
        except ValueError as error:
            raise AttrValueError(
                f"The attribute {name!r} of {op_name} cannot be {value!r}: {error}."
            ) from None
        if self.allowed is not None:
            for item in checked if kind.endswith("_list") else (checked,):
                if item not in self.allowed:
                    raise AttrValueError(
                        f"The attribute {name!r} of {op_name} must be one of "
                        f"{', '.join(map(repr, self.allowed))}, not {item!r}."
                    )
        return checked

    def __repr__(self) -> str:
        return self.kind if self.default is REQUIRED else f"{self.kind} = {self.default!r}"


JSON_VERSION = 1

INFERRED = {"T": Attr("type"), "N": Attr("int")}
"""Attributes that the inputs decide: their common dtype, and the length of a list input."""


def declaration(op: OpDef, name: str) -> Attr:
    return INFERRED[name] if name in INFERRED and name not in op.attrs else op.attr(name)


def infer(op: OpDef, inputs: Sequence[Any]) -> dict[str, Any]:
    if not inputs:
        return {}
    fixed = len(op.inputs) - op.takes_list
    # Inputs without a rule, such as indices and conditions, do not decide the result's dtype.
    rules = op.gradient if isinstance(op.gradient, tuple) else ()
    deciding = [x for x, rule in zip(inputs, rules, strict=False) if rule is not None] or inputs
    inferred: dict[str, Any] = {"T": np.result_type(*[getattr(x, "dtype", x) for x in deciding])}
    if op.takes_list and len(inputs) >= fixed:
        inferred["N"] = len(inputs) - fixed
    return {name: value for name, value in inferred.items() if name not in op.attrs}


def attrs_of(op: OpDef, inputs: Sequence[Any], given: Mapping[str, Any]) -> Attrs:
    return Attrs(op, infer(op, inputs) | dict(given))


def _getter(kind: str) -> Callable[[Attrs, str], Any]:
    def get(self: Attrs, name: str) -> Any:
        attr, value = declaration(self.op, name), self[name]
        actual = attr.kind_of(value) if kind in attr.kinds else attr.kind
        if value is None and kind in attr.kinds:
            return None
        if kind == f"{actual}_list" and kind in attr.kinds:
            return [value]
        if actual != kind:
            raise AttrKindError(
                f"The attribute {name!r} of {self.op.name} is of kind {actual}, not {kind}. "
                f"Use get_{actual.partition('|')[0]}."
            )
        if kind.startswith("tensor"):
            return Tensor.wrap(value) if kind == "tensor" else [Tensor.wrap(item) for item in value]
        return list(value) if kind.endswith("_list") else value

    get.__doc__ = f"The value of an attribute of kind {kind}."
    return get


class Attrs(Mapping[str, Any]):
    """The attributes of one op, with defaults and inferred ones included."""

    def __init__(self, op: OpDef, values: Mapping[str, Any]) -> None:
        self.op = op
        self._values = op.defaults | dict(values)

    get_string, get_string_list = _getter("string"), _getter("string_list")
    get_int, get_int_list = _getter("int"), _getter("int_list")
    get_float, get_float_list = _getter("float"), _getter("float_list")
    get_bool, get_bool_list = _getter("bool"), _getter("bool_list")
    get_type, get_type_list = _getter("type"), _getter("type_list")
    get_shape, get_shape_list = _getter("shape"), _getter("shape_list")
    get_tensor, get_tensor_list = _getter("tensor"), _getter("tensor_list")
    get_function, get_function_list = _getter("function"), _getter("function_list")
    get_index = _getter("index")

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            declaration(self.op, name)
            raise UnknownAttrError(f"The attribute {name!r} of {self.op.name} has no value yet.")
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Attrs):
            return self.to_data() == other.to_data()  # Arrays and NaN compare by content there.
        return super().__eq__(other)

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in self.items())
        return f"{self.op.name}({values})"

    def to_json(self) -> str:
        return json.dumps({"version": JSON_VERSION, **self.to_data()})

    @classmethod
    def from_json(cls, text: str) -> Attrs:
        try:
            data = json.loads(text)
            if data["version"] != JSON_VERSION:
                raise AttrValueError(
                    f"These attributes were saved in format version {data['version']!r}, but this "
                    f"release reads version {JSON_VERSION}. Upgrade autodiff-lab."
                )
            return cls.from_data(data)
        except AutodiffError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise AttrValueError(f"This is not what Attrs.to_json writes: {error!r}.") from error

    def to_data(self) -> dict[str, Any]:
        """The op's name and attributes in JSON's types. Each value is filed under its kind."""
        attrs = {}
        for name, value in self.items():
            kind = declaration(self.op, name).kind_of(value)
            attrs[name] = {kind: encode(kind, value)}
        return {"op": self.op.name, "attrs": attrs}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Attrs:
        op = op_def(data["op"])
        values = {}
        for name, filed in data["attrs"].items():
            [(kind, value)] = filed.items()
            values[name] = declaration(op, name).check(
                decode(kind, value, cls.from_data), op.name, name
            )
        return cls(op, values)


@dataclass(frozen=True)
class BoundOp:
    """The value of a function attribute: an op together with its attributes."""

    attrs: Attrs

    @classmethod
    def of(cls, value: Any) -> BoundOp:
        """From an op's name or definition, an `Operation`, or a traced `Function`."""
        if isinstance(value, BoundOp):
            return value
        if callable(getattr(value, "as_function", None)):
            return value.as_function()  # type: ignore[no-any-return]
        if isinstance(value, Attrs):
            return cls(value)
        op = op_def(value) if isinstance(value, str) else getattr(value, "op", value)
        if not isinstance(op, OpDef):
            raise TypeError
        return cls(Attrs(op, {}))

    @property
    def name(self) -> str:
        return self.attrs.op.name

    def __call__(self, *inputs: Array) -> Any:
        op = self.attrs.op
        return op(*inputs, **{name: self.attrs[name] for name in op.attrs if name in self.attrs})
