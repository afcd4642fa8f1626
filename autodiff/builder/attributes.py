"""The kinds of value that an op's attribute can hold, and the check of each."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autodiff.core.errors import (
    AttrKindError,
    AttrValueError,
    AutodiffError,
    OpDefinitionError,
    suggest,
)
from autodiff.core.tensor import Tensor
from autodiff.interop.indices import Slot
from autodiff.interop.operands import real_array
from autodiff.interop.protocols import leave, read_only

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
    if dtype.kind not in "fiub":
        raise ValueError("tensors hold floats, integers or bools")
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
    return read_only(real_array(value, copy=True))


def _function(value: Any) -> Any:
    from autodiff.builder.operation import BoundOp  # It is built on this module.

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
                value = leave(value, f"use as the attribute {name!r} of {op_name}")[()]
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
