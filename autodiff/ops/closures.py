"""A user's rule runs late, yet must see its variables as the forward pass left them."""

import dis
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.errors import RuleError
from autodiff.core.interop import read_only
from autodiff.core.tensor import Tensor

_VALUES = (np.ndarray, np.generic, Tensor, float, int)


class Snapshot:
    """A function, with a copy of the numbers and arrays that it reads from outside itself."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.function, self.name = function, name
        self.variables = _outer_values(function)
        self._copies = _copied(self.variables)
        self._members = _copied(_members_read(function))

    @property
    def is_empty(self) -> bool:
        return not self._copies and not self._members

    def is_current(self) -> bool:
        now = _outer_values(self.function) | _members_read(self.function)
        then = self._copies | self._members
        return now.keys() == then.keys() and all(_same(now[name], then[name]) for name in now)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.restored({})(*args, **kwargs)

    def restored(self, replacements: Mapping[str, Any]) -> Callable[..., Any]:
        """The function as it was, except for the variables in `replacements`."""
        f: Any = self.function
        members = _members_read(f)
        for name, old in self._members.items():
            if not _same(members.get(name), old):  # We cannot put it back in someone's object.
                raise RuleError(
                    f"The backward function of {self.name} reads {name}, which has changed since "
                    "the forward pass. Give the value a local name in the forward function, and "
                    "let backward close over that."
                )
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


class _Names(NamedTuple):
    globals: set[str]
    members: set[str]  # Attributes that it reads, and strings that may be keys.
    assigned: set[str]
    writes_items: bool  # Then its lists and dicts may be logs, which are meant to change.


@lru_cache(maxsize=256)
def _names(code: CodeType) -> _Names:
    found: dict[str, set[str]] = defaultdict(set)
    for instruction in dis.get_instructions(code):
        found[instruction.opname].add(instruction.argval if type(instruction.argval) is str else "")
    assigned = found["STORE_GLOBAL"] | found["STORE_DEREF"] | found["STORE_ATTR"]
    members = found["LOAD_ATTR"] | found["LOAD_CONST"]
    writes_items = bool(found["STORE_SUBSCR"]) or "append" in code.co_names
    return _Names(found["LOAD_GLOBAL"], members, assigned, writes_items)


def _outer_variables(function: Any) -> dict[str, Any]:
    if not isinstance(function, FunctionType):
        return {}
    names = _names(function.__code__)
    found = {name: function.__globals__.get(name) for name in names.globals}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # An empty cell.
            found[name] = cell.cell_contents
    return {name: x for name, x in found.items() if name not in names.assigned}


def _outer_values(function: Any) -> dict[str, Any]:
    return {name: x for name, x in _outer_variables(function).items() if isinstance(x, _VALUES)}


def _members_read(function: Any) -> dict[str, Any]:
    """The values one level down: in `self`, in default arguments, and in outer containers."""
    if isinstance(function, partial):
        given = {
            f"its bound argument {k}": x
            for k, x in [*enumerate(function.args), *function.keywords.items()]
        }
        inner = _members_read(function.func) | _outer_values(function.func)
        return inner | {name: x for name, x in given.items() if isinstance(x, _VALUES)}
    plain = getattr(function, "__func__", function)
    if not isinstance(plain, FunctionType):
        return {}
    names = _names(plain.__code__)
    holders = _outer_variables(plain) | {"self": getattr(function, "__self__", None)}
    found = {f"its default argument {i}": x for i, x in enumerate(plain.__defaults__ or ())}
    for owner, holder in holders.items():
        if isinstance(holder, (list, tuple)) and not names.writes_items:
            found |= {f"{owner}[{i}]": x for i, x in enumerate(holder)}
        elif isinstance(holder, dict) and not names.writes_items:
            found |= {f"{owner}[{key!r}]": holder.get(key) for key in names.members}
        elif hasattr(holder, "__dict__") and not isinstance(holder, ModuleType):
            found |= {f"{owner}.{a}": vars(holder).get(a) for a in names.members - names.assigned}
    return {name: x for name, x in found.items() if isinstance(x, _VALUES)}


def _copied(values: Mapping[str, Any]) -> dict[str, Any]:
    return {k: read_only(x.copy()) if isinstance(x, np.ndarray) else x for k, x in values.items()}


def _same(now: Any, old: Any) -> bool:
    if isinstance(old, np.ndarray) and isinstance(now, np.ndarray):
        return (now.shape, now.dtype, now.tobytes()) == (old.shape, old.dtype, old.tobytes())
    return now is old
