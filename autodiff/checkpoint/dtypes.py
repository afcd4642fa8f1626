"""The dtypes of tensors: their safetensors codes, and the narrow floats that NumPy lacks."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autodiff.checkpoint.errors import UnsupportedFormatError

Dtype = np.dtype[Any]

NAMES = {
    "BOOL": "bool",
    "U8": "uint8",
    "U16": "uint16",
    "U32": "uint32",
    "U64": "uint64",
    "I8": "int8",
    "I16": "int16",
    "I32": "int32",
    "I64": "int64",
    "F16": "float16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
CODES = {name: code for code, name in NAMES.items()}

PACKED_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}
"""These types put several elements in a byte."""

NARROW_BYTES = {"bfloat16": 2, "complex32": 4} | {name: 1 for name in CODES if "float8" in name}
"""These types come from ml_dtypes, which is slow to import. They are read as unsigned integers,
and get their real dtype last."""


def stored_as(name: str, order: str = "<") -> Dtype:
    """The dtype that the bytes of a tensor are read into."""
    plain = np.dtype(f"u{NARROW_BYTES[name]}" if name in NARROW_BYTES else name)
    return with_byte_order(plain, order)


def resolve(dtype: DTypeLike) -> Dtype:
    """This is `np.dtype`, but it also knows names such as "bfloat16"."""
    try:
        return np.dtype(dtype)
    except TypeError:
        pass
    try:
        import ml_dtypes  # noqa: F401  (Importing it teaches NumPy the names.)
    except ImportError:
        raise UnsupportedFormatError(
            f"NumPy has no dtype {dtype!r}. For bfloat16 and float8, run `pip install ml_dtypes`; "
            "bfloat16 can also be read without it, with dtype=np.float32."
        ) from None
    return np.dtype(dtype)


def is_floating(dtype: Dtype) -> bool:
    return dtype.name.startswith(("float", "bfloat"))


def with_byte_order(dtype: Dtype, order: Any) -> Dtype:
    converted = dtype.newbyteorder(order)
    return dtype if converted == dtype else converted
