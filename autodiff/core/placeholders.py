"""Tensors that have a shape and a dtype but no single value of their own."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from autodiff.core.errors import ContextError
from autodiff.core.tensor import Tensor, as_node

if TYPE_CHECKING:
    from autodiff.core.op import OpDef


class Outline:
    """What is known of an array without its elements."""

    __slots__ = ("dtype", "ndim", "shape", "size")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape = shape
        self.dtype = dtype
        self.ndim = len(shape)
        self.size = math.prod(shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


outline_of = lru_cache(maxsize=1024)(Outline)


class Placeholder(Tensor):
    """The base of batched, parallel and dropped tensors. Its `_value` is an `Outline`."""

    __slots__ = ()

    def _prepare(self, op: "OpDef", inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """A chance to change an op's inputs before any context sees them."""
        return inputs

    def _lift(self, x: Tensor) -> Tensor:
        """An ordinary tensor in the form that a gradient or tangent of this one has."""
        return x

    def _execute(self, op: "OpDef", inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        """Called in place of the kernel when no context has taken this input apart."""
        return self._read(op.name)

    def _read(self, how: str) -> Any:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} tensor of shape {self.shape}, {self.dtype}>"

    def __format__(self, spec: str) -> str:
        return repr(self)


def in_form_of(like: Tensor, value: Any) -> Tensor:
    """A gradient or tangent for `like`, as a tensor. None stands for zeros."""
    if value is None:
        value = np.zeros(like.shape, like.dtype)[()]
    tensor = as_node(value)
    return like._lift(tensor) if isinstance(like, Placeholder) else tensor


class Dropped(Placeholder):
    """Keeps the place of a tensor on a tape after its value has been let go."""

    __slots__ = ()

    def __init__(self, original: Any) -> None:
        self._value = outline_of(original.shape, original.dtype)
        self.serial = original.serial if isinstance(original, Tensor) else -1

    def _read(self, how: str) -> Any:
        raise ContextError(f"{how} needs a value that the tape did not keep.")


class Recomputable(Dropped):
    """A dropped tensor whose `segment.replay` gives its value again, by serial number."""

    __slots__ = ("segment",)

    def __init__(self, original: Tensor, segment: Any) -> None:
        super().__init__(original)
        self.segment = segment


class Restorer:
    """Brings recomputable tensors back, holding the values of one segment at a time."""

    def __init__(self, everything: bool = True) -> None:
        self._everything = everything  # Otherwise only what the ops' own rules read.
        self._segment = None
        self._tensors: dict[int, Tensor] = {}

    def __call__(self, x: Any) -> Any:
        if type(x) is not Recomputable:
            return x
        if x.segment is not self._segment:
            self._tensors.clear()
            self._tensors = x.segment.replay(self._everything)
            self._segment = x.segment
        return self._tensors.get(x.serial, x)
