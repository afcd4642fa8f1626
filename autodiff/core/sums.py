"""Adding a contribution to a gradient. This is the one place where broadcasts are undone."""

from functools import lru_cache
from typing import Any

import numpy as np

from autodiff.core.errors import RuleError
from autodiff.core.op import OpDef
from autodiff.core.rules import Scattered
from autodiff.core.tensor import Array, At, Tensor
from autodiff.interop.operands import as_operand
from autodiff.kernels import add_at

Shape = tuple[int, ...]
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
        gradients, serial, like = self.gradients, x.serial, x._value
        if type(g) is Scattered:
            if serial in self.buffers:
                add_at(gradients[serial], g.index, g.values)
            else:
                gradients[serial] = self._first_scatter(g, x)
            return g
        if g is None or like.dtype.kind != "f":
            return None
        if type(g) is not _ndarray:
            g = self._as_array(g)
        if g.shape != like.shape:
            _check_broadcast(g.shape, like.shape, op, output, position)
            g = unbroadcast(g, like.shape)
        if g.dtype != like.dtype:
            g = g.astype(like.dtype)
        gradients[serial] = gradients.pop(serial) + g if serial in gradients else g
        return g

    def _as_array(self, g: Any) -> Array:
        if not isinstance(g, Tensor):
            g = as_operand(g)
            if not hasattr(g, "shape"):
                return np.asarray(g)[()]
        # A view marks the array as another's.
        return g._value[...] if self.raw and type(g) is Tensor else g

    def _first_scatter(self, part: Scattered, x: Tensor) -> Array:
        """Given a buffer of our own, each later one takes time for the indexed elements only."""
        total = self.gradients.get(x.serial)
        is_plain = not isinstance(total, Tensor) and not isinstance(part.values, Tensor)
        if not (self.in_place and is_plain and x.ndim):
            base = np.zeros(x.shape, x.dtype) if total is None else total
            return At(base, part.index).add(part.values)
        total = np.zeros(x.shape, x.dtype) if total is None else np.array(total, order="C")
        self.buffers.add(x.serial)
        add_at(total, part.index, part.values)
        return total


def unbroadcast(g: Array, shape: Shape) -> Array:
    """Broadcasting uses an element many times, so its gradient is the sum over those uses."""
    if type(g) is _ndarray and g.ndim == 2 and g.shape[1:] == shape and g.itemsize > 2:
        return _ones(len(g), g.dtype).dot(g)  # As for a bias. Several times quicker than a sum.
    if g.itemsize == 2:  # In float16 a running sum stalls at 2048.
        g = g.astype(np.float32)
    added = g.ndim - len(shape)
    if added:
        g = g.sum(axis=0 if added == 1 else tuple(range(added)))
    if g.shape != shape:
        stretched = tuple([axis for axis, size in enumerate(shape) if size != g.shape[axis]])
        g = g.sum(axis=stretched[0] if len(stretched) == 1 else stretched, keepdims=True)
    return g


_ones = lru_cache(maxsize=16)(np.ones)


def _check_broadcast(found: Shape, shape: Shape, op: OpDef, output: Any, position: int) -> None:
    """A gradient may differ in shape from its input only if the op broadcast that input."""
    if op.family == "elementwise":
        if found == (output[0] if type(output) is tuple else output)._value.shape:
            return
    elif op.broadcasts and len(found) >= len(shape):
        sizes = zip(shape[::-1], found[::-1], strict=False)
        if all(size in (1, other) for size, other in sizes):
            return
    name = op.inputs[min(position, len(op.inputs) - 1)].lstrip("*")
    raise RuleError(
        f"The rule of {op.name} returned a gradient of shape {found} for its input {position} "
        f"({name}), which has shape {shape}. The two must be equal: is a sum, a reshape or a "
        "transpose missing?"
    )
