"""The values that a function can reach from outside itself, found without running it.

The search starts at the function's outer variables, and goes on into the user's helper functions,
objects and containers. It follows only the attributes and keys that some code on the way mentions.
"""

import os
import types
from collections import deque
from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np

from autodiff.core.op import OpDef
from autodiff.core.tensor import Tensor
from autodiff.guards.mentions import mentions

DATA = (np.ndarray, np.generic, Tensor, float, int, str)
VALUES = (*DATA, types.FunctionType, np.ufunc)

_NUMBERS = frozenset({float, np.float64, np.float32})
_LONG = 100

Parts = Iterator[tuple[str, Any]]  # Each part of a thing, with a path such as "self.layers[0].W".

# The standard library, installed packages and this one keep state that is meant to change.
_LIBRARIES = (
    "<frozen ",
    os.path.dirname(os.__file__) + os.sep,
    os.path.dirname(os.path.dirname(np.__file__)) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
)


def outer_variables(function: types.FunctionType) -> dict[str, Any]:
    """The globals and closed-over variables that a function reads, and does not write."""
    code, scope = function.__code__, function.__globals__
    names = mentions(code)
    found = {name: scope[name] for name in names.globals if name in scope}
    for position, cell in enumerate(function.__closure__ or ()):
        try:
            found[code.co_freevars[position]] = cell.cell_contents
        except ValueError:  # An empty cell.
            continue
    for name in names.written:
        found.pop(name, None)
    return found


def reachable(rule: Any) -> dict[str, Any]:
    """The values that the rule may read, by their paths."""
    if type(rule) is types.FunctionType and not (rule.__defaults__ or rule.__kwdefaults__):
        near = {name: x for name, x in outer_variables(rule).items() if not _is_opaque(x)}
        if all(isinstance(x, DATA) for x in near.values()):
            return near  # Most rules lead no further, and this runs at every call of their op.
    search = _Search()
    while True:
        found = search.run(rule)
        if not search.missed_something():
            return found


class _Search:
    """Goes breadth first, so that an error names the shortest path."""

    def __init__(self) -> None:
        self.members: set[Hashable] = {"__call__", "__getitem__", "__wrapped__"}
        self.own: set[str] = set()  # What the rule writes, such as a log, is meant to change.
        self.first_used: int | None = None  # How many members were known at the first object.

    def run(self, rule: Any) -> dict[str, Any]:
        found: dict[str, Any] = {}
        opened: dict[int, Any] = {}
        self.first_used = None
        waiting = deque(self._parts("", rule))
        while waiting:
            path, x = waiting.popleft()
            if isinstance(x, DATA):
                found[path] = x
                if isinstance(x, (str, int)):  # It may be the key in `params[name]`.
                    self.members.add(x)
                continue
            if isinstance(x, VALUES) or id(x) in opened:  # A second path must keep leading there.
                found[path] = x
            if id(x) not in opened and not _is_opaque(x):
                opened[id(x)] = x
                waiting.extend(self._parts(path, x))
        return found

    def missed_something(self) -> bool:
        """A helper that was found late may name a part of an object that was opened early."""
        return self.first_used not in (None, len(self.members))

    def _parts(self, path: str, x: Any) -> Parts:
        """The rule itself has an empty path."""
        if isinstance(x, types.FunctionType):
            yield from self._parts_of_function(path, x)
        elif isinstance(x, types.MethodType):
            yield path, x.__func__
            yield _inside(path, "self"), x.__self__
        elif isinstance(x, partial):
            yield path, x.func
            for key, argument in [*enumerate(x.args), *x.keywords.items()]:
                yield _inside(path, f"bound argument {key}"), argument
        elif isinstance(x, property):
            yield path, x.fget
        elif isinstance(x, (staticmethod, classmethod)):
            yield path, x.__func__
        elif isinstance(x, OpDef):
            yield path, x.kernel
        elif not path:  # The rule is an object.
            if isinstance(type(x).__call__, types.FunctionType):
                yield path, type(x).__call__
            yield from self._parts_of_object("self", x)
        else:
            yield from self._parts_of_object(path, x)

    def _parts_of_function(self, path: str, function: types.FunctionType) -> Parts:
        if path and function.__code__.co_filename.startswith(_LIBRARIES):
            if hasattr(function, "__wrapped__"):  # A decorator around a function of the user's.
                yield f"{path}.__wrapped__", function.__wrapped__
            return
        names = mentions(function.__code__)
        if not path:
            self.own = names.written
        self.members |= names.members - names.written - self.own
        for name, x in outer_variables(function).items():
            if name not in self.own:
                yield _inside(path, name), x
        keyword_defaults = function.__kwdefaults__ or {}
        for key, x in [*enumerate(function.__defaults__ or ()), *keyword_defaults.items()]:
            yield _inside(path, f"default argument {key}"), x

    def _parts_of_object(self, path: str, x: Any) -> Parts:
        if self.first_used is None:
            self.first_used = len(self.members)
        if type(x) in (list, tuple) and len(x) > _LONG and _NUMBERS.issuperset(map(type, x)):
            yield path, np.array(x, float)  # A table of numbers is one value, and not thousands.
        elif isinstance(x, (list, tuple, deque)):
            for position, item in enumerate(x):
                yield f"{path}[{position}]", item
        elif isinstance(x, dict):
            reads_all = "values" in self.members or "items" in self.members
            for key in x if reads_all else filter(x.__contains__, self.members):
                yield f"{path}[{key!r}]", x[key]
        for name, attribute in _attributes(x, self.members).items():
            if (path, name) != ("self", "__call__"):  # That is the layer's forward pass.
                yield f"{path}.{name}", attribute


def _attributes(x: Any, names: set[Hashable]) -> dict[str, Any]:
    """Those of the names that `x` or its classes have. Unlike `getattr`, this runs no property."""
    classes = x.__mro__ if isinstance(x, type) else type(x).__mro__
    found = {}
    for owner in [*reversed(classes), x]:
        scope = getattr(owner, "__dict__", {})
        for name in sorted(scope.keys() & names):
            found[name] = scope[name]
    for name, attribute in found.items():
        if isinstance(attribute, types.MemberDescriptorType):  # One of its __slots__.
            found[name] = getattr(x, name, None)
    return found


def _is_opaque(x: Any) -> bool:
    """Whether there can be nothing of the user's inside."""
    if isinstance(x, types.ModuleType):
        return str(vars(x).get("__file__")).startswith(_LIBRARIES)
    return x is None or isinstance(x, (types.MethodDescriptorType, types.WrapperDescriptorType))


def _inside(path: str, name: str) -> str:
    return f"{path} → {name}" if path else name
