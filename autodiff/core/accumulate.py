"""Accumulating gradients: where a tensor was used more than once, the contributions add up.

In `y = x * x` both inputs are x, so x gets `g * x` twice. In `y = X + b`, NumPy uses b once for
each row of X, so b gets the sum of the rows of g. This is the one place where either happens.
"""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np

from autodiff.core.errors import RuleError
from autodiff.core.record import Record
from autodiff.core.rules import Cleared, Scattered
from autodiff.core.tensor import Array, Tensor, version_of
from autodiff.interop.indices import added_at, cleared_at
from autodiff.interop.operands import as_operand
from autodiff.kernels import add_at

Shape = tuple[int, ...]
_ndarray = np.ndarray


class Gradients:
    """The running totals of one sweep. Each has the shape and dtype of its tensor."""

    __slots__ = ("buffers", "is_watched", "kept", "raw", "totals")

    def __init__(
        self, totals: dict[int, Array], kept: Collection[int], raw: bool, is_watched: bool
    ) -> None:
        self.totals, self.kept, self.raw, self.is_watched = totals, kept, raw, is_watched
        self.buffers: set[int] = set()  # Totals that nothing else refers to, and may be updated.

    def take(self, output: Any) -> Any:
        """An output's gradient, or a tuple for several outputs. None if none has arrived."""
        if type(output) is tuple:
            parts = tuple(map(self.take, output))
            return None if all(part is None for part in parts) else parts
        serial = output.serial
        return self.totals.get(serial) if serial in self.kept else self.totals.pop(serial, None)

    def accumulate(self, g: Any, record: Record, position: int) -> Any:
        """Add a rule's result to the gradient of the input at `position`. Gives what was added."""
        x, totals = record.inputs[position], self.totals
        like = x._value if type(x) is Tensor else x
        # For a NumPy scalar, the type tells the shape and the dtype.
        if type(g) is not type(like) or (
            not isinstance(g, np.generic) and (g.shape != like.shape or g.dtype is not like.dtype)
        ):
            if type(g) is Scattered:
                return self._scatter(g, x)
            if g is None or like.dtype.kind not in "fc":
                return None
            g = self._clear(g, x, record) if type(g) is Cleared else self._fit(g, record, position)
        if x.serial in totals:
            g, total = g, totals.pop(x.serial) + g  # Popped, a large array's memory is reused.
            totals[x.serial] = total if type(total) is _ndarray else version_of(total)
        else:
            totals[x.serial] = g
        return g

    def _fit(self, g: Any, record: Record, position: int) -> Array:
        """`g` in the shape and dtype of the input."""
        x = record.inputs[position]
        shape, dtype = x.shape, x.dtype
        if type(g) is not _ndarray:
            g = version_of(g if isinstance(g, Tensor) else as_operand(g))
            if not isinstance(g, Tensor):
                g = np.asarray(g)[()]
            elif self.raw and g._plain_value() is not None:
                g = g._value[...]  # Return a view, so that `grad` knows to copy it for its caller.
        if g.shape != shape:
            _check_broadcast(g.shape, record, position)
            g = unbroadcast(g, shape)
        if g.dtype != dtype:
            g = (g if dtype.kind == "c" else np.real(g)).astype(dtype)
        return g if type(g) is _ndarray else version_of(g)

    # Reading or writing a few elements of an array must take time for those few, going back too.

    def _scatter(self, part: Scattered, x: Tensor) -> Scattered:
        total: Any = self.totals.get(x.serial)
        if x.serial in self.buffers:
            add_at(total, part.index, part.values)
        elif self.raw and x.ndim and Tensor not in (*type(total).mro(), *type(part.values).mro()):
            total = np.zeros(x.shape, x.dtype) if total is None else np.array(total, order="C")
            add_at(total, part.index, part.values)
            self.totals[x.serial] = total
            self.buffers.add(x.serial)
        else:
            total = np.zeros(x.shape, x.dtype) if total is None else total
            self.totals[x.serial] = version_of(added_at(total, part.index, part.values))
        return part

    def _clear(self, part: Cleared, x: Tensor, record: Record) -> Array:
        g, serial = part.gradient, record.output.serial
        is_spare = serial in self.buffers and serial not in self.kept and not self.is_watched
        if not is_spare:
            g = cleared_at(g, part.index)
        elif part.index is not None:
            g[part.index] = 0
        if type(g) is _ndarray and g.ndim and self.raw and not self.is_watched:
            self.buffers.add(x.serial)
        return version_of(g)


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


def _check_broadcast(found: Shape, record: Record, position: int) -> None:
    """A gradient may differ in shape from its input only if the op broadcast that input."""
    op, shape = record.op, record.inputs[position].shape
    if op.family == "elementwise":
        if found == record.outputs[0].shape:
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
