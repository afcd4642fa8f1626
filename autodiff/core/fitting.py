"""Fitting a rule's result to its input, so that it can be added to that input's gradient.

In `y = X + b`, NumPy uses b once for each row of X. The rule of Add gives g for both inputs, and
b's share is the sum of the rows of g. This is the one place where a broadcast is undone.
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


class Fitter:
    """Gives a rule's result the shape and dtype of its input, so that it can be added."""

    __slots__ = ("buffers", "has_observer", "kept", "raw", "totals")

    def __init__(
        self, totals: dict[int, Array], kept: Collection[int], raw: bool, has_observer: bool
    ) -> None:
        self.totals, self.kept, self.raw, self.has_observer = totals, kept, raw, has_observer
        self.buffers: set[int] = set()  # Totals that nothing else refers to, and may be updated.

    def fit(self, g: Any, record: Record, position: int) -> Any:
        """What to add to the input's gradient. A `Scattered` result has been added already."""
        x = record.inputs[position]
        if type(g) is Scattered:
            return self._scatter(g, x)
        like = x._value if type(x) is Tensor else x
        shape, dtype = like.shape, like.dtype
        if g is None or dtype.kind not in "fc":
            return None
        if type(g) is not _ndarray:
            if type(g) is Cleared:
                return self._clear(g, x, record)
            g = version_of(g if isinstance(g, Tensor) else as_operand(g))
            if not isinstance(g, Tensor):
                g = np.asarray(g)[()]
            elif self.raw and type(g) is Tensor:
                g = g._value[...]  # Return a view, so that `grad` knows to copy it for its caller.
        if g.shape != shape:
            _check_broadcast(g.shape, shape, record, position)
            g = unbroadcast(g, shape)
        if g.dtype != dtype:
            g = (g if dtype.kind == "c" else np.real(g)).astype(dtype)
        return g

    # Reading or writing a few elements of an array must take time for those few, going back too.

    def _scatter(self, part: Scattered, x: Tensor) -> Scattered:
        total: Any = self.totals.get(x.serial)
        if x.serial in self.buffers:
            add_at(total, part.index, part.values)
        elif (
            self.raw
            and x.ndim
            and not isinstance(total, Tensor)
            and not isinstance(part.values, Tensor)
        ):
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
        is_spare = serial in self.buffers and serial not in self.kept and not self.has_observer
        if not is_spare:
            g = cleared_at(g, part.index)
        elif part.index is not None:
            g[part.index] = 0
        if type(g) is _ndarray and g.ndim and self.raw and not self.has_observer:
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


def _check_broadcast(found: Shape, shape: Shape, record: Record, position: int) -> None:
    """A gradient may differ in shape from its input only if the op broadcast that input."""
    op = record.op
    if op.family == "elementwise":
        if found == (record.output if op.outputs == 1 else record.output[0]).shape:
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
