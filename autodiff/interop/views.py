"""Views and writes. A write makes a new version, and a view reads that version when next used.

u = x.copy()
tail = u[1:]       # A view: it knows that it is GetItem of u.
tail *= 3          # Mul, and then SetAt makes u's next version.
np.sum(tail)       # u has changed, so GetItem runs again before Sum.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.tensor import (
    Array,
    AttrValues,
    Tensor,
    Variable,
    variable,
    version_of,
)
from autodiff.guards.snapshots import read_only


class Overwrite(NamedTuple):
    """Marks a version that a write made: u(2) has `number` 2, and replaced u(1)."""

    previous: int  # The serial number of the version that it replaced.
    first: int  # That of the variable's first version.
    number: int


class View(Variable):
    """The result of `op` on `parent`, which shares the elements of the variable `base`."""

    __slots__ = ("attrs", "base", "base_serial", "is_writable", "last_read", "op", "parent")

    base: Variable
    parent: Variable
    op: Callable[..., Array]
    attrs: AttrValues
    is_writable: bool
    last_read: Tensor
    base_serial: int  # Of the version that `last_read` came from.

    shape, dtype, ndim, size = (
        property(attrgetter(f"last_read.{name}")) for name in ("shape", "dtype", "ndim", "size")
    )

    @property
    def is_stale(self) -> bool:
        return self.base_serial != self.base.version.serial

    @property
    def version(self) -> Tensor:  # type: ignore[override]
        if self.base_serial != self.base.version.serial:
            self.last_read = version_of(self.op(self.parent.version, **self.attrs))
            self.base_serial = self.base.version.serial
        return self.last_read

    def stands_for(self, version: Tensor) -> bool:
        return self.last_read is version and not self.is_stale


def as_view(
    result: Array,
    x: Array,
    op: Callable[..., Array],
    attrs: AttrValues,
    is_writable: bool = True,
    kind: type[View] = View,
) -> Array:
    """Make `result`, which is `op(x, **attrs)` and only rearranges `x`, a view of `x`."""
    if not issubclass(type(x), Variable) or not issubclass(type(result), Variable):
        return result
    made = kind()
    made.parent, made.op, made.attrs, made.last_read = x, op, attrs, result.version
    if x.base is not None:
        made.base, made.is_writable = x.base, is_writable and x.is_writable
    else:
        made.base, made.is_writable = x, is_writable
    made.base_serial = made.base.version.serial
    if made.last_read._variable:
        made.last_read._variable = weakref.ref(made)
    return made


def view(op: Callable[..., Array], x: Array, is_writable: bool = True, **attrs: Any) -> Array:
    result = op(x, **attrs)
    if isinstance(x, Variable) and not x.ndim:  # A 0-d array holds its value as a scalar.
        result = variable(version_of(result))
    return as_view(result, x, op, attrs, is_writable)


def overwrite(target: Variable, result: Tensor) -> None:
    """Make a fresh result the next version of a variable that is no view."""
    old, new = target.version, version_of(result)
    first, number = old.overwrites[1:] if old.overwrites else (old.serial, 0)
    new.overwrites = Overwrite(old.serial, first, number + 1)
    new._birth, new._variable = old._birth, old._variable or new._variable
    target.version = new


def positions(x: Variable) -> np.ndarray:
    """For each element of a view, its position in the flattened base."""
    return _replayed(x, numbered((x.base if x.base is not None else x).shape))


def layout(x: Variable) -> np.ndarray:
    """An array that lies in memory as `x` would in NumPy, so that NumPy can say what is a view."""
    base = x.base if x.base is not None else x
    value = version_of(base)._layout()
    found = _replayed(x, value if type(value) is np.ndarray else np.empty(base.shape, np.uint8))
    return found if type(found) is np.ndarray else np.empty(x.shape, np.uint8)


def _replayed(x: Any, for_base: np.ndarray) -> np.ndarray:
    if x.base is None:
        return for_base
    return x.op(_replayed(x.parent, for_base), **x.attrs)  # type: ignore[no-any-return]


@lru_cache(maxsize=4)
def numbered(shape: tuple[int, ...]) -> Any:
    """Each element's position in the flattened array."""
    return read_only(np.arange(math.prod(shape)).reshape(shape))
