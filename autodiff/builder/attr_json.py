"""Each kind of attribute value in JSON's types, and back."""

import base64
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.errors import AttrKindError
from autodiff.interop.indices import Slot

_INDEX_WORDS = {"...": ..., "array": Slot.ARRAY}


def encode(kind: str, value: Any) -> Any:
    if value is None:
        return None
    if kind.endswith("_list"):
        return [encode(kind.removesuffix("_list"), item) for item in value]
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


def decode(kind: str, value: Any, read_attrs: Callable[[Any], Any]) -> Any:
    if value is None:
        return None
    if kind.endswith("_list"):
        return [decode(kind.removesuffix("_list"), item, read_attrs) for item in value]
    match kind:
        case "float":
            return float(value)
        case "tensor":
            data = base64.b64decode(value["data"], validate=True)
            return np.frombuffer(data, value["dtype"]).reshape(value["shape"])
        case "function":
            return read_attrs(value)
        case "index":
            return tuple(_decode_index_part(part) for part in value)
    return value


def _decode_index_part(part: Any) -> Any:
    if isinstance(part, list):
        return slice(*[None if bound is None else int(bound) for bound in part])
    return _INDEX_WORDS[part] if isinstance(part, str) else part
