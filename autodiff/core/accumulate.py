"""Accumulation: a tensor that was used several times gets the sum of what each use contributes.

In `y = X + b`, NumPy uses b once for each row of X. The rule of Add gives g for both inputs, and
b's share is the sum of the rows of g. This is the one place where a broadcast is undone.
"""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import float64, ndarray

from autodiff.core.errors import RuleError
from autodiff.core.record import Record, Step
from autodiff.core.rules import Cleared, Scattered
from autodiff.core.tensor import Array, Tensor, next_serial, version_of
from autodiff.interop.indices import added_at, cleared_at
from autodiff.interop.operands import as_operand
from autodiff.kernels import add_at

Shape = tuple[int, ...]


class Gradients:
    """The gradient so far of each tensor, by serial number."""

    __slots__ = ("buffers", "kept", "raw", "take", "totals")

    is_reported = False

    def __init__(self, totals: dict[int, Array], kept: Collection[int], raw: bool) -> None:
        self.totals, self.kept, self.raw = totals, kept, raw
        self.buffers: set[int] = set()  # Totals that nothing else refers to, and may be updated.
        self.take: Callable[[int, None], Array] = (
            (lambda serial, _: totals.get(serial) if serial in kept else totals.pop(serial, None))
            if kept
            else totals.pop
        )

    def take_each(self, outputs: tuple[Tensor, ...]) -> tuple[Array, ...] | None:
        parts = tuple([version_of(self.take(y.serial, None)) for y in outputs])
        return None if all(part is None for part in parts) else parts

    def accumulate(self, record: Record, position: int, contribution: Any, arguments: Any) -> Any:
        """Add what a rule made of `arguments` to its input's gradient. Gives what was added."""
        x = arguments[position + 2]  # The inputs follow g and y.
        # A contribution that differs from its input, as after broadcasting, is first made to fit.
        if type(contribution) is not type(x) or (
            type(x) is not float64  # For a NumPy scalar, the type tells shape and dtype.
            and (contribution.shape != x.shape or contribution.dtype is not x.dtype)
        ):
            if type(contribution) is Scattered:
                return self._scatter(contribution, record.inputs[position])
            contribution = self._fitted(contribution, x, record, position)
            if contribution is None:
                return None
        serial, totals = record.serials[position], self.totals
        totals[serial] = totals.pop(serial) + contribution if serial in totals else contribution
        return contribution

    def _fitted(self, g: Any, x: Array, record: Record, position: int) -> Array:
        """A contribution in the shape and dtype of the input `x`, if it can have a gradient."""
        shape, dtype = x.shape, x.dtype
        if g is None or dtype.kind not in "fc":
            return None
        if type(g) is Cleared:
            return self._clear(g, record.inputs[position], record)
        if type(g) is not ndarray:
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
        is_spare = serial in self.buffers and serial not in self.kept and not self.is_reported
        if not is_spare:
            g = cleared_at(g, part.index)
        elif part.index is not None:
            g[part.index] = 0
        if type(g) is ndarray and g.ndim and self.raw and not self.is_reported:
            self.buffers.add(x.serial)
        return version_of(g)


class ReportedGradients(Gradients):
    """Also hands each step to whoever is watching the sweep."""

    is_reported = True

    def __init__(
        self,
        totals: dict[int, Array],
        kept: Collection[int],
        raw: bool,
        on_step: Callable[[Step], None],
        masks: Mapping[int, Array],
    ) -> None:
        super().__init__(totals, kept, raw)
        self.on_step, self.masks, self.reported_at = on_step, masks, next_serial()

    def accumulate(self, record: Record, position: int, contribution: Any, arguments: Any) -> Any:
        added = super().accumulate(record, position, contribution, arguments)
        if added is not None:
            made = range(self.reported_at, next_serial())
            self.reported_at, serial = made.stop, record.serials[position]
            if type(added) is not Scattered:  # The step keeps this total, so it must not change.
                self.buffers.discard(serial)
            total, mask = version_of(self.totals[serial]), self.masks.get(record.outputs[0].serial)
            self.on_step(Step(record, position, arguments[0], version_of(added), total, made, mask))
        return added


def unbroadcast(g: Array, shape: Shape) -> Array:
    """Broadcasting uses an element many times, so its gradient is the sum over those uses."""
    if g.itemsize == 2:  # In float16 a running sum stalls at 2048.
        g = g.astype(np.float32)
    if type(g) is ndarray:  # Two usual cases have quicker forms than the sums below.
        if not shape:
            return np.add.reduce(g, None)
        if g.ndim == 2 and g.shape[1:] == shape:
            return _ones(len(g), g.dtype).dot(g)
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
