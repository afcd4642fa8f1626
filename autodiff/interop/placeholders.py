"""Placeholders: tensors that have a shape and a dtype but no single value of their own.

Under `vmap`, a placeholder of shape (3,) stands for a whole batch of such vectors. On a tape, it
keeps the place of a value that was dropped to save memory.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from autodiff.core.errors import ContextError
from autodiff.core.op import OpDef
from autodiff.core.record import Record
from autodiff.core.tensor import AttrValues, Inputs, Tensor, as_version, next_serial, version_of
from autodiff.interop.operands import PLAIN


class Outline:
    """What is known of an array without its elements."""

    __slots__ = ("dtype", "ndim", "shape", "size")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype
        self.ndim, self.size = len(shape), math.prod(shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


outline_of = lru_cache(maxsize=1024)(Outline)


class Placeholder(Tensor):
    """Its `_value` is an `Outline`, or at most an example."""

    __slots__ = ()

    def __init__(self, value: Any) -> None:
        self._value, self.serial, self.is_constant = value, next_serial(), False
        self.overwrites = self._birth = self._variable = None

    def _lift(self, x: Tensor) -> Tensor:
        """An ordinary tensor in the form that a gradient or tangent of this one has."""
        return x

    def _execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
        """Called in place of the kernel when no context has taken this input apart."""
        return self._read(op.name)

    def _read(self, how: str) -> Any:
        raise NotImplementedError

    def _is_array(self) -> bool:
        return bool(self._value.ndim)

    def _text(self, spec: str | None) -> str:
        return f"<{type(self).__name__.lower()} tensor of shape {self.shape}, {self.dtype}>"


def in_form_of(like: Tensor, value: Any) -> Tensor:
    """A gradient or tangent for `like`, as a tensor. None stands for zeros."""
    tensor = as_version(np.zeros(like.shape, like.dtype)[()] if value is None else value)
    like = version_of(like)
    return as_version(like._lift(tensor)) if issubclass(type(like), Placeholder) else tensor


class Dropped(Placeholder):
    """Keeps the place of a tensor on a tape after its value has been let go."""

    __slots__ = ()

    def __init__(self, original: Any) -> None:
        self._value = outline_of(original.shape, original.dtype)
        self.serial, self.is_constant = -1, False
        self.overwrites = self._birth = self._variable = None
        if isinstance(original, Tensor):
            self.serial, self.overwrites = original.serial, original.overwrites

    def _read(self, how: str) -> Any:
        raise ContextError(f"{how} needs a value that the tape did not keep.")


class Recomputable(Dropped):
    """A dropped tensor whose `segment.replay` gives its value again, by serial number."""

    __slots__ = ("segment",)

    def __init__(self, original: Tensor, segment: Any) -> None:
        super().__init__(original)
        self.segment = segment


_TO_RESTORE = frozenset({Recomputable, tuple})


class Restorer:
    """Brings recomputable tensors back, holding the values of one segment at a time."""

    _segment = None
    _tensors: Any = None

    def __init__(self, everything: bool = True) -> None:
        self._everything = everything  # Otherwise only what the ops' own rules read.

    def __call__(self, x: Any) -> Any:
        if type(x) is not Recomputable:
            return x
        if x.segment is not self._segment:
            self._tensors = None
            self._tensors = x.segment.replay(self._everything)
            self._segment = x.segment
        return self._tensors.get(x.serial, x)

    def operands(self, record: Record, raw: bool) -> Sequence[Any]:
        """The output and the inputs as the record's rule takes them: if `raw`, as arrays."""
        operands = (record.output, *record.inputs)
        if not raw and _TO_RESTORE.isdisjoint(map(type, operands)):
            return operands
        found, is_read = [], None
        for position, x in enumerate(operands):
            if type(x) is Tensor:
                x = x._value if raw else x
            elif type(x) is tuple:
                x = tuple([self._operand(y, raw) for y in x])
            elif (raw or type(x) is Recomputable) and type(x) not in PLAIN:
                # A value that may be costly to bring back is left alone unless it is read.
                is_read = is_read or record.op.saved_for_backward((True,) * len(record.inputs))
                if self._everything or is_read[position]:
                    x = self._operand(x, raw)
            found.append(x)
        return found

    def _operand(self, x: Any, raw: bool) -> Any:
        x = self(x)
        return x._value if raw and isinstance(x, Tensor) and not isinstance(x, Placeholder) else x
