"""The places outside a function in which it could find a value that can change.

    lambda g: g * layer.cache[key]

leads to the variables `layer` and `key`, the layer's attributes, the items of its cache, and the
elements of the arrays there. The search follows references, and runs none of the user's code.
"""

import array
import gc
import mmap
import os
import sys
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from operator import is_
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from autodiff.core.errors import RuleError
from autodiff.core.op import OpDef
from autodiff.core.tensor import Tensor, Variable

Contents = dict[Any, Any]
"""What a place holds, by key or name. A list or an array is one value, under the key None."""

LONG = 100  # Items.
_BLOCK = 16_384  # Bytes.
_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, np.float64, np.ufunc})
_COMPUTES_NAMES = frozenset({"getattr", "vars", "__dict__", "attrgetter", "methodcaller", "eval"})


class Items(list[Any]):
    """The items of a list. Two are equal if they hold the very same objects."""

    def __eq__(self, other: Any) -> bool:
        return len(self) == len(other) and all(map(is_, self, other))


class Blocks(list[Any]):
    """An array's shape and then its bytes, in blocks that it shares with earlier copies."""


class Place:
    """Some attributes of an object. The subclasses are the other kinds of place."""

    __slots__ = ("names", "owner")

    def __init__(self, owner: Any, names: Collection[str] = ()) -> None:
        self.owner, self.names = owner, names

    def read(self) -> Contents:
        contents = {}
        for name in self.names:
            try:
                contents[name] = getattr(self.owner, name)
            except (AttributeError, ValueError):  # It has no value yet.
                continue
        return contents

    def write(self, contents: Contents) -> None:
        for name, value in contents.items():
            object.__setattr__(self.owner, name, value)


class _Namespace(Place):
    """Some variables of a module or a class."""

    def read(self) -> Contents:
        scope = self.owner if isinstance(self.owner, dict) else vars(self.owner)
        return {name: scope[name] for name in self.names if name in scope}

    def write(self, contents: Contents) -> None:
        assign: Any = dict.__setitem__ if isinstance(self.owner, dict) else type.__setattr__
        for name, value in contents.items():
            assign(self.owner, name, value)


class _Dict(Place):
    def read(self) -> Contents:
        return dict(self.owner)

    def write(self, contents: Contents) -> None:
        if list(contents) != list(self.owner):
            self.owner.clear()
        for key, value in contents.items():
            self.owner[key] = value


class _Collection(Place):
    def read(self) -> Contents:
        return {None: Items(self.owner)}

    def write(self, contents: Contents) -> None:
        self.owner.clear()
        (self.owner.update if isinstance(self.owner, set) else self.owner.extend)(contents[None])


_latest_copies: WeakValueDictionary[int, Blocks] = WeakValueDictionary()  # By address.


class _Array(Place):
    def _elements(self) -> np.ndarray:
        elements = np.asarray(self.owner)
        return elements.T if elements.flags.fnc else elements

    def read(self) -> Contents:
        x = self._elements()
        if x.dtype.hasobject:
            return {None: Items(x.flat)}
        if x.nbytes <= _BLOCK:
            return {None: Blocks([x.shape, x.tobytes()])}
        data, address = np.ascontiguousarray(x).reshape(-1).view(np.uint8).data, x.ctypes.data
        blocks, earlier = Blocks([x.shape]), _latest_copies.get(address)
        olds = iter(earlier[1:] if earlier else ())
        for start in range(0, len(data), _BLOCK):
            new, old = data[start : start + _BLOCK], next(olds, b"")
            blocks.append(old if len(old) == len(new) and old.startswith(new) else bytes(new))
        if earlier is None or blocks != earlier:
            earlier = _latest_copies[address] = blocks
        return {None: earlier}

    def write(self, contents: Contents) -> None:
        x, saved = self._elements().view(), contents[None]
        try:
            x.setflags(write=True)
            if type(saved) is Items:
                x.flat[:] = np.fromiter(saved, object)
            else:
                x[...] = np.frombuffer(b"".join(saved[1:]), x.dtype).reshape(saved[0])
        except ValueError:
            raise _cannot_restore("array that was resized or made read-only") from None


class _Compiled(Place):
    """The objects that an extension's object refers to. They can be read but not written."""

    def read(self) -> Contents:
        return {None: Items([x for x in self.names if id(x) in self._ids()])}

    def _ids(self) -> set[int]:
        return set(map(id, gc.get_referents(self.owner)))

    def write(self, contents: Contents) -> None:
        if contents != self.read():
            raise _cannot_restore(type(self.owner).__name__)


def _cannot_restore(what: str) -> RuleError:
    return RuleError(
        f"It can reach a {what}, which has changed since the forward pass and cannot be put back. "
        "Pass the values that it needs as arguments, or let it read a copy."
    )


class Search:
    """Finds each place that can be reached from `roots`, and reads what it holds now.

    Of a module, a class or an object of the user's, only the names that some reachable code uses
    are followed, so that a rule does not pay for a whole notebook.
    """

    __slots__ = ("_scopes", "_waiting", "logs", "names", "reached", "saved")

    def __init__(self, *roots: Any) -> None:
        self.saved: list[tuple[Place, Contents]] = []
        self.reached: dict[int, Any] = {}
        self.names: set[str] = set()
        self.logs: list[list[Any]] = []
        self._waiting = waiting = list(roots)
        self._scopes: list[tuple[Any, set[str]]] = []  # Each with the names still to follow.
        while waiting:
            x = waiting.pop()
            if id(x) not in self.reached:
                self.reached[id(x)] = x
                if type(x) not in _ATOMS:
                    self._open(x, is_root=id(x) in map(id, roots))
            if not waiting and self._scopes:
                self._follow_names()

    def _save(self, place: Place) -> Contents:
        contents = place.read()
        if len(contents) < len(place.names) and None not in contents:
            place.names = list(contents)  # A variable that has no value yet cannot be put back.
        self.saved.append((place, contents))
        return contents

    def _follow(self, values: Collection[Any]) -> None:
        if len(values) > LONG:  # Of a table of numbers, one of each type is enough.
            samples = dict(zip(map(type, values), values, strict=True))
            values = samples.values() if samples.keys() <= _ATOMS else values
        self._waiting += values

    def _open(self, x: Any, is_root: bool) -> None:
        kind: Any = type(x)
        if kind is FunctionType:
            self._open_function(x, is_root)
        elif kind is CellType:
            self._waiting += self._save(Place(x, ("cell_contents",))).values()
        elif isinstance(x, Tensor):
            if type(x) is Variable:
                self._waiting += self._save(Place(x, ("version",))).values()
            elif isinstance(x, Variable):
                self._waiting.append(x.base)
        elif isinstance(x, OpDef):
            self._waiting += () if x.builtin else (x.kernel,)
        elif isinstance(x, (ModuleType, type)):
            for scope in x.__mro__ if isinstance(x, type) else (x,):
                if not _is_installed(x.__name__ if type(x) is ModuleType else scope.__module__):
                    self._scopes.append((scope, set(vars(scope))))
        elif _holds_data(kind):
            self._open_object(x)

    def _open_function(self, function: FunctionType, is_root: bool) -> None:
        self._waiting += function.__closure__ or ()
        if function.__defaults__ or function.__kwdefaults__:
            self._waiting += (function.__defaults__, function.__kwdefaults__)
        if function.__dict__:
            self._waiting.append(function.__dict__)
        scope = function.__globals__
        if is_root or not _is_installed(scope.get("__name__")):
            names = _names_in(function.__code__)
            self.names |= names
            used = scope.keys() & names if names.isdisjoint(("globals", "eval")) else scope
            variables = [name for name in used if not _is_library(scope[name])]
            if variables:
                self._waiting += self._save(_Namespace(scope, variables)).values()

    def _open_object(self, x: Any) -> None:
        kind: Any = type(x)
        if isinstance(x, dict):
            self._follow(self._save(_Dict(x)).values())
        elif is_log(x):
            self.logs.append(x)
        elif isinstance(x, (list, set, deque)):
            self._follow(self._save(_Collection(x))[None])
        elif isinstance(x, (tuple, frozenset)):
            self._follow(x)
        elif isinstance(x, (np.ndarray, bytearray, array.array)):
            if not _is_immutable(x) and type(found := self._save(_Array(x))[None]) is Items:
                self._follow(found)
        elif not _is_users(kind):  # As for a method, a partial or the inside of a data frame.
            parts = [part for part in gc.get_referents(x) if not isinstance(part, type)]
            if hasattr(x, "__dict__") and not hasattr(kind, "__pyx_vtable__"):
                parts = parts if _package(kind) in sys.stdlib_module_names else []
            elif _package(kind) not in sys.stdlib_module_names:
                self._save(_Compiled(x, [part for part in parts if type(part) not in _ATOMS]))
            self._waiting += parts
        if kind in (dict, list, tuple, np.ndarray):
            return
        self._waiting.append(kind)
        if slots := _slots_of(kind):
            self._waiting += self._save(Place(x, slots)).values()
        if type(attributes := getattr(x, "__dict__", None)) is dict:
            if _is_users(kind):
                self._scopes.append((attributes, set(self._save(_Dict(attributes)))))
            else:
                self._waiting.append(attributes)

    def _follow_names(self) -> None:
        follows_all = not self.names.isdisjoint(_COMPUTES_NAMES)
        for scope, left in self._scopes:
            is_module = isinstance(scope, ModuleType)
            found = left & self.names if is_module or not follows_all else set(left)
            if isinstance(scope, type):  # Python calls the special methods without naming them.
                found |= {name for name in left if name.startswith("__") and name != "__init__"}
                found -= {name for name in found if not _can_be_set(scope, name)}
            elif is_module and follows_all:
                found = {name for name in left if not name.startswith("__")}
            left -= found
            if isinstance(scope, dict):
                self._waiting += [scope[name] for name in found]
            elif found:
                place = _Namespace(vars(scope) if is_module else scope, found)
                self._waiting += self._save(place).values()


_logs: dict[int, tuple[int, Any]] = {}  # By a list's id: where a rule appended to it, and what.


def note_log(log: list[Any]) -> None:
    if len(_logs) > LONG:
        _logs.clear()
    _logs[id(log)] = len(log) - 1, log[-1]


def is_log(x: Any) -> bool:
    """Whether this is a long list that a rule appends to. Saving it would slow down every call."""
    if type(x) is not list or id(x) not in _logs:
        return False
    position, entry = _logs[id(x)]
    return LONG < position < len(x) and x[position] is entry


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> frozenset[str]:
    """The globals and attributes that a function names, with the functions inside it."""
    inner: Iterable[Any] = [_names_in(c) for c in code.co_consts if isinstance(c, CodeType)]
    return frozenset(code.co_names).union(*inner)


def _can_be_set(kind: type, name: str) -> bool:
    value = vars(kind).get(name)
    return not name.startswith("__") or isinstance(value, (FunctionType, classmethod, staticmethod))


def _is_immutable(x: Any) -> bool:
    while isinstance(x, np.ndarray) and x.base is not None:
        x = x.base
    with suppress(ValueError):  # The file has been closed.
        return isinstance(x, (bytes, memoryview, mmap.mmap)) and memoryview(x).readonly
    return True


def _is_library(x: Any) -> bool:
    return isinstance(x, ModuleType) and _is_installed(x.__name__)


_LIBRARIES = tuple(
    os.path.dirname(path) + os.sep
    for path in (os.__file__, os.path.dirname(np.__file__), os.path.dirname(__file__))
)


@cache
def _is_installed(module_name: Any) -> bool:
    package = str(module_name).partition(".")[0]
    if package in sys.builtin_module_names or package == "autodiff":
        return True
    path = str(getattr(sys.modules.get(package), "__file__", None))
    return package != "__main__" and path.startswith(_LIBRARIES)


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


@lru_cache(maxsize=1024)
def _is_users(kind: type) -> bool:
    """Whether only the user's own code reads the attributes of this class."""
    bases = [base for base in kind.__mro__ if _is_installed(base.__module__)]
    return all(base is object or _package(base) in ("abc", "typing") for base in bases)


# fmt: off
_CONTAINERS = {"builtins", "collections", "functools", "types", "argparse", "array", "operator"}
_DEVICES = {
    "autodiff", "matplotlib", "IPython", "ipykernel", "ipywidgets", "tqdm", "distributed",
    "_pytest",
}
# fmt: on


@lru_cache(maxsize=1024)
def _holds_data(kind: Any) -> bool:
    """Files, loggers, figures and random generators act on the world, and are never put back."""
    if issubclass(kind, (np.generic, np.dtype)) or kind.__module__.startswith("numpy.random"):
        return False
    if kind.__name__ in ("generator", "frame", "traceback", "code", "builtin_function_or_method"):
        return kind.__name__ == "builtin_function_or_method"
    package = _package(kind)
    if package in sys.stdlib_module_names and _is_installed(package):
        return package in _CONTAINERS
    return package not in _DEVICES


@lru_cache(maxsize=1024)
def _slots_of(kind: type) -> list[str]:
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    ]
