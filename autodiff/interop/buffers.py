"""Versions of a large array share one buffer, so that a write costs only what it writes.

The newest version holds the buffer. A write hands it on, and leaves the old version a note of
how to undo that write. Hardly anything asks for an old version's value, but if a picture does,
the notes bring it back. So a version still never changes.

Whoever reads a version's whole value may keep it, so the next write then starts from a copy. That
copy costs no more than the op that read the value.
"""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from autodiff.core.errors import explained
from autodiff.core.op import OpDef
from autodiff.core.tensor import EAGER, OPS, AttrValues, Inputs, Tensor, next_serial, run
from autodiff.interop.indices import join_index
from autodiff.interop.placeholders import Placeholder
from autodiff.kernels import add_at, set_at

SMALL = 512  # Copying so few elements is quicker than sharing them.
_CHECKPOINT_EVERY = 64  # Undoing a run of writes keeps the value of one version in so many.
_handing_on = threading.RLock()


class Buffered(Tensor):
    """A version that a write made."""

    __slots__ = ("_array", "_budget", "_undo", "dtype", "ndim", "shape", "size")

    def __init__(self, array: np.ndarray, budget: int) -> None:
        self._array: Any = array  # None once the buffer has been handed on.
        self._undo: Any = None  # Then: the next version, the index, and what was there.
        # How many more elements may be overwritten in this buffer. The limit keeps the notes of
        # an old version, if someone holds one, from taking more room than a few copies would.
        self._budget = budget
        self.shape, self.dtype, self.ndim, self.size = (
            array.shape,
            array.dtype,
            array.ndim,
            array.size,
        )
        self.serial, self.is_constant = next_serial(), False
        self.overwrites = self._birth = self._variable = None

    @property
    def _value(self) -> np.ndarray:
        with _handing_on:
            if self._array is None:
                self._array, self._undo = self.copy_of_value(), None
            self._budget = 0
            return self._array  # type: ignore[no-any-return]

    def copy_of_value(self) -> np.ndarray:
        """Unlike `_value` this is not kept, so a picture can read one version after another."""
        with _handing_on:
            older, newer = [], self
            while newer._array is None:
                older.append(newer)
                newer = newer._undo[0]
            array: np.ndarray = newer._array.copy("K")
            for count, version in enumerate(reversed(older), start=1):
                _, index, previous = version._undo
                array[index] = previous
                if count % _CHECKPOINT_EVERY == 0:
                    version._array, version._undo, version._budget = array.copy("K"), None, 0
            return array

    def _layout(self) -> Any:
        return self._value if self._array is None else self._array

    def _is_array(self) -> bool:
        return True

    def _execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
        first, *others = inputs
        is_indexed = first is self and (op.writes or op is OPS["GetItem"])
        if is_indexed and not any(issubclass(type(x), Placeholder) for x in others):
            values = [x._value if isinstance(x, Tensor) else x for x in others]
            with _handing_on:
                if self._budget > 0 and (not op.writes or fits(values[0], self.dtype)):
                    return (self._write if op.writes else self._part)(op, values, attrs)
        whole = Tensor.wrap(self._value)
        return run(EAGER, op, tuple([whole if x is self else x for x in inputs]), attrs)

    def _part(self, op: OpDef, arrays: list[Any], attrs: AttrValues) -> Tensor:
        part = op.kernel(self._array, *arrays, **attrs)
        if type(part) is np.ndarray and part.base is not None:
            if 4 * part.size < self.size:
                part = part.copy()
            else:
                self._budget = 0
        return Tensor.wrap(part)

    def _write(self, op: OpDef, operands: list[Any], attrs: AttrValues) -> Buffered:
        values, *arrays = operands
        buffer, index = self._array, join_index(attrs["index"], [np.array(i) for i in arrays])
        previous = buffer[index].copy()
        newer = Buffered(buffer, self._budget - max(previous.size, 1))
        # The note comes first, so that an error or Ctrl-C in the write cannot change this version.
        self._undo = newer, index, previous
        self._array, self._budget = None, 0
        try:
            (set_at if op is OPS["SetAt"] else add_at)(buffer, index, values)
        except ValueError as error:
            raise explained(error, op, [buffer, *operands]) from None
        return newer


def fits(values: Any, dtype: np.dtype) -> bool:
    """Whether an array of this dtype can take the values. Otherwise `.at` widens it."""
    if dtype.kind == "f":
        return type(values) is not complex and getattr(values, "dtype", dtype).kind != "c"
    return dtype.kind == "c" or dtype == np.result_type(dtype, values)


def wrap_written(array: np.ndarray) -> Tensor:
    """The version for the new array that a write's kernel has made."""
    if array.size <= SMALL:
        return Tensor.wrap(array)
    return Buffered(array, budget=array.size)
