"""Adding a contribution to a gradient. This is the one place where broadcasts are undone."""

from functools import lru_cache
from typing import Any

import numpy as np

from autodiff.core.errors import RuleError
from autodiff.core.op import OpDef
from autodiff.core.operands import as_operand
from autodiff.core.rules import Scattered
from autodiff.core.scatter import add_at
from autodiff.core.tensor import Array, At, Tensor

_ndarray = np.ndarray


class Sums:
    """The running gradients of one sweep. Each has the shape and dtype of its tensor."""

    def __init__(self, gradients: dict[int, Array], raw: bool, in_place: bool) -> None:
        self.gradients = gradients
        self.raw = raw
        self.in_place = in_place
        self.buffers: set[int] = set()  # Gradients that nothing else refers to, to scatter into.

    def add(self, g: Any, x: Tensor, op: OpDef, output: Any, position: int) -> Any:
        """Add what a rule of `op` gave for its input `x`, and return it as it was added."""
        value, serial = x._value, x.serial
        if type(g) is Scattered:
            self.gradients[serial] = self._scatter(g, x)
            return g
        if g is None or value.dtype.kind != "f":
            return None
        g = self._fit(g, value, op, output, position)
        self.gradients[serial] = self.gradients.pop(serial) + g if serial in self.gradients else g
        return g

    def _fit(self, g: Any, value: Any, op: OpDef, output: Any, position: int) -> Array:
        if type(g) is not _ndarray:
            g = as_operand(g)
            if not hasattr(g, "shape"):
                g = np.asarray(g)[()]
            elif self.raw and type(g) is Tensor:
                g = g._value[...]  # A view, which marks the array as another's.
        if g.shape != value.shape:
            if not _was_broadcast(value.shape, g.shape, op, output):
                name = op.inputs[min(position, len(op.inputs) - 1)].lstrip("*")
                raise RuleError(
                    f"The rule of {op.name} returned a gradient of shape {g.shape} for its input "
                    f"{position} ({name}), which has shape {value.shape}. The two must be equal: "
                    "is a sum, a reshape or a transpose missing?"
                )
            g = unbroadcast(g, value.shape)
        return g if g.dtype == value.dtype else g.astype(value.dtype)

    def _scatter(self, part: Scattered, x: Tensor) -> Array:
        """In place, this takes time for the indexed elements only."""
        total = self.gradients.get(x.serial)
        if x.serial not in self.buffers:
            is_plain = not isinstance(total, Tensor) and not isinstance(part.values, Tensor)
            if not (self.in_place and is_plain and x.ndim):
                base = np.zeros(x.shape, x.dtype) if total is None else total
                return At(base, part.index).add(part.values)
            total = np.zeros(x.shape, x.dtype) if total is None else np.array(total, order="C")
            self.buffers.add(x.serial)
        add_at(total, part.index, part.values)  # type: ignore[arg-type]
        return total


def unbroadcast(g: Array, shape: tuple[int, ...]) -> Array:
    """Broadcasting uses an element many times, so its gradient is the sum over those uses."""
    if g.itemsize == 2:  # In float16 a running sum stalls at 2048.
        g = g.astype(np.float32)
    added = g.ndim - len(shape)
    if added:
        g = _sum_leading_axes(g, added)
    if g.shape != shape:
        stretched = tuple([axis for axis, size in enumerate(shape) if size != g.shape[axis]])
        g = g.sum(axis=stretched[0] if len(stretched) == 1 else stretched, keepdims=True)
    return g


def _sum_leading_axes(g: Array, count: int) -> Array:
    if type(g) is _ndarray and g.ndim == 2 and count == 1 and g.dtype.char in "fd":
        return _ones(len(g), g.dtype).dot(g)  # As for a bias. Several times quicker than a sum.
    return g.sum(axis=0 if count == 1 else tuple(range(count)))


_ones = lru_cache(maxsize=16)(np.ones)


def _was_broadcast(shape: tuple[int, ...], to: tuple[int, ...], op: OpDef, output: Any) -> bool:
    if op.family == "elementwise":
        return bool(to == (output[0] if type(output) is tuple else output)._value.shape)
    if not op.broadcasts or len(to) < len(shape):
        return False
    return all(size in (1, other) for size, other in zip(shape[::-1], to[::-1], strict=False))
