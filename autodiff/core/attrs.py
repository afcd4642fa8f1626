"""An op's attribute values: a read-only snapshot with typed getters, and its JSON form."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autodiff.core.attributes import Attr
from autodiff.core.errors import AttrKindError, AttrValueError, AutodiffError, UnknownAttrError
from autodiff.core.op import OpDef, op_def
from autodiff.core.operands import Slot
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
            attrs[name] = {kind: _encode(kind, value)}
        return {"op": self.op.name, "attrs": attrs}

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Attrs:
        op = op_def(data["op"])
        values = {}
        for name, filed in data["attrs"].items():
            [(kind, value)] = filed.items()
            values[name] = declaration(op, name).check(_decode(kind, value), op.name, name)
        return cls(op, values)


_INDEX_WORDS = {"...": ..., "array": Slot.ARRAY}


def _encode(kind: str, value: Any) -> Any:
    if value is None:
        return None
    if kind.endswith("_list"):
        return [_encode(kind.removesuffix("_list"), item) for item in value]
    match kind:
        case "float":
            return value if math.isfinite(value) else repr(value)  # JSON has no NaN or infinity.
        case "type":
            return value.name
        case "tensor":
            data = base64.b64encode(value.tobytes()).decode()
            return {"dtype": value.dtype.str, "shape": list(value.shape), "data": data}
        case "function":
            return value.attrs.to_data()
        case "index":
            return [_encode_index_part(part) for part in value]
        case "callback":
            raise AttrKindError(f"The Python function {value!r} cannot be written as JSON.")
    return value


def _encode_index_part(part: Any) -> Any:
    if isinstance(part, slice):
        return [part.start, part.stop, part.step]
    return next((word for word, meaning in _INDEX_WORDS.items() if part is meaning), part)


def _decode(kind: str, value: Any) -> Any:
    if value is None:
        return None
    if kind.endswith("_list"):
        return [_decode(kind.removesuffix("_list"), item) for item in value]
    match kind:
        case "float":
            return float(value)
        case "tensor":
            data = base64.b64decode(value["data"], validate=True)
            return np.frombuffer(data, value["dtype"]).reshape(value["shape"])
        case "function":
            return Attrs.from_data(value)
        case "index":
            return tuple(_decode_index_part(part) for part in value)
    return value


def _decode_index_part(part: Any) -> Any:
    if isinstance(part, list):
        return slice(*[None if bound is None else int(bound) for bound in part])
    return _INDEX_WORDS[part] if isinstance(part, str) else part
