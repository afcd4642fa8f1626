"""A backward function runs late, yet must see its variables as the forward pass left them."""

import dis
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from autodiff.core.interop import read_only
from autodiff.core.tensor import Tensor

_VALUES = (np.ndarray, np.generic, Tensor, float, int)


class Snapshot:
    """A function, with a copy of the numbers and arrays that it reads from outside itself."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.variables = _outer_values(function)
        self._copies = {
            name: read_only(value.copy()) if isinstance(value, np.ndarray) else value
            for name, value in self.variables.items()
        }

    def restored(self, replacements: Mapping[str, Any]) -> Callable[..., Any]:
        """The function as it was, except for the variables in `replacements`."""
        f: Any = self.function
        now = _outer_values(f)
        changed = {name: old for name, old in self._copies.items() if not _same(now.get(name), old)}
        values = changed | dict(replacements)
        if not values:
            return self.function
        cells = zip(f.__code__.co_freevars, f.__closure__ or (), strict=True)
        closure = tuple(
            CellType(values.pop(name)) if name in values else cell for name, cell in cells
        )
        scope = f.__globals__ | values if values else f.__globals__
        twin = FunctionType(f.__code__, scope, f.__name__, f.__defaults__, closure)
        twin.__kwdefaults__ = f.__kwdefaults__
        return twin


def _outer_values(function: Any) -> dict[str, Any]:
    if not isinstance(function, FunctionType):
        return {}
    read_globals, assigned = _names(function.__code__)
    found = {name: function.__globals__.get(name) for name in read_globals}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # An empty cell.
            found[name] = cell.cell_contents
    return {name: x for name, x in found.items() if isinstance(x, _VALUES) and name not in assigned}


@lru_cache(maxsize=256)
def _names(code: CodeType) -> tuple[set[str], set[str]]:
    """The globals that the code reads, and the outer variables that it assigns to."""
    instructions = list(dis.get_instructions(code))
    return (
        {i.argval for i in instructions if i.opname == "LOAD_GLOBAL"},
        {i.argval for i in instructions if i.opname in ("STORE_GLOBAL", "STORE_DEREF")},
    )


def _same(now: Any, old: Any) -> bool:
    if isinstance(old, np.ndarray) and isinstance(now, np.ndarray):
        return (now.shape, now.dtype, now.tobytes()) == (old.shape, old.dtype, old.tobytes())
    return now is old
