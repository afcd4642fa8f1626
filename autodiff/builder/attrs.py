"""An op's attribute values: a read-only snapshot with typed getters that can be saved."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autodiff.builder.attr_json import decode, encode
from autodiff.builder.attributes import Attr
from autodiff.core.errors import AttrKindError, AttrValueError, AutodiffError, UnknownAttrError
from autodiff.core.op import OpDef, op_def
from autodiff.core.tensor import Tensor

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
                    f"These attributes are in format {data['version']!r}. Upgrade autodiff-lab."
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
