"""The places outside a function in which it could find a value that can change.

    lambda g: g * layer.cache[key]

leads to the variables `layer` and `key`, the layer's attributes, the items of its cache, and the
elements of the arrays there. The search follows references. Of a function's code it reads only
the table of the names that it uses.
"""

import array
import gc
import inspect
import mmap
import os
import sys
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from operator import is_
from types import (
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    TracebackType,
)
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from autodiff.core.errors import RuleError
from autodiff.core.op import OpDef
from autodiff.core.tensor import Tensor, Variable

Contents = dict[Any, Any]
"""What a place holds, by key or name. A list or an array is one value, under the key None."""

ABSENT = object()
LONG = 100  # Items.
_BLOCK = 16_384  # Bytes.
_ATOMS = frozenset(
    {Tensor, type(None), bool, int, float, complex, str, bytes, np.float64, np.ufunc}
)
_COMPUTES_NAMES = frozenset({"getattr", "vars", "__dict__", "attrgetter", "methodcaller", "eval"})


class Items(list[Any]):
    """The items of a list. Two are equal if they hold the very same objects."""

    def __eq__(self, other: Any) -> bool:
        return len(self) == len(other) and all(map(is_, self, other))


class Blocks(list[Any]):
    """An array's shape and then its bytes, in blocks that it shares with earlier copies."""


def same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (Items, Blocks) and a == b)


def changes(old: Contents, new: Contents) -> list[Any]:
    """The keys at which they differ."""
    changed = [key for key, x in old.items() if not same(x, new.get(key, ABSENT))]
    if changed or len(new) != len(old):
        changed += [key for key in new if key not in old]
    return changed


class Place:
    """Something that can change. Its contents can be read, and written back later."""

    __slots__ = ("names", "owner")

    def __init__(self, owner: Any, names: Collection[Any] = ()) -> None:
        self.owner, self.names = owner, names

    def read(self) -> Contents:
        raise NotImplementedError

    def write(self, contents: Contents) -> None:
        raise NotImplementedError

    def holds(self, contents: Contents) -> bool:
        return same(contents[None], self.read()[None])


class _Attribute(Place):
    """One attribute: a slot, the contents of a closure's cell, or a tensor's current version."""

    def read(self) -> Contents:
        with suppress(AttributeError, ValueError):  # It has been deleted.
            return {name: getattr(self.owner, name) for name in self.names}
        return {}

    def write(self, contents: Contents) -> None:
        for name in self.names:
            if name in contents:
                object.__setattr__(self.owner, name, contents[name])
            else:
                object.__delattr__(self.owner, name)

    def holds(self, contents: Contents) -> bool:
        try:
            ((name, value),) = contents.items()
            return getattr(self.owner, name) is value
        except (AttributeError, ValueError):
            return not contents and not self.read()


class _Namespace(Place):
    """Some variables of a module or a class."""

    def read(self) -> Contents:
        scope = self.owner if isinstance(self.owner, dict) else vars(self.owner)
        return {name: scope[name] for name in self.names if name in scope}

    def write(self, contents: Contents) -> None:
        is_class = isinstance(self.owner, type)
        for name in self.read().keys() - contents.keys():
            (delattr if is_class else dict.pop)(self.owner, name)
        for name, value in contents.items():
            (setattr if is_class else dict.__setitem__)(self.owner, name, value)

    def holds(self, contents: Contents) -> bool:
        return not changes(contents, self.read())


class _Dict(Place):
    def read(self) -> Contents:
        return dict(self.owner)

    def write(self, contents: Contents) -> None:
        if list(contents) != list(self.owner):
            self.owner.clear()
        for key, value in contents.items():
            self.owner[key] = value

    def holds(self, contents: Contents) -> bool:
        has_same_values = all(map(is_, self.owner.values(), contents.values()))
        return has_same_values and list(self.owner) == list(contents)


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

    def holds(self, contents: Contents) -> bool:
        x, saved = self.owner, contents[None]
        if type(x) is np.ndarray and type(saved) is Blocks and x.nbytes <= _BLOCK:
            return len(saved) == 2 and saved[1] == x.tobytes("A")
        return super().holds(contents)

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
        f"It has access to a {what}, which has changed since the forward pass and cannot be "
        "restored. Pass the values that it needs as arguments, or let it read a copy."
    )


class Search:
    """Finds each place that can be reached from `roots`, and reads what it holds now.

    Of a module, a class or an object of the user's, only the names that some reachable code uses
    are followed, so that a rule does not pay for a whole notebook.
    """

    def __init__(self, *roots: Any) -> None:
        self.saved: list[tuple[Place, Contents]] = []
        self.reached: dict[int, Any] = {}
        self.names: set[str] = set()
        self.logs: list[list[Any]] = []
        # The names that led nowhere, and whether every variable had a value yet.
        self.passed_over: list[tuple[Any, str, Any]] = []
        self.is_complete = True
        self._own_package, self._follows_all_methods = "", False
        self._scopes: list[tuple[Any, set[str]]] = []  # Each with the names still to follow.
        self._waiting = waiting = list(roots)
        reached = self.reached
        while waiting:
            x = waiting.pop()
            if id(x) not in reached:
                reached[id(x)] = x
                kind = type(x)
                if kind is FunctionType:
                    self._open_function(x, is_root=id(x) in map(id, roots))
                elif kind is Variable:
                    self._save_attribute(x, "version")
                elif kind is np.ndarray:
                    self._open_array(x)
                elif kind not in _ATOMS:
                    self._open(x, kind)
            if not waiting and self._scopes:
                self._follow_names()
        del self._waiting, self._scopes  # A tape may hold thousands of searches.

    def _save(self, place: Place) -> Contents:
        contents = place.read()
        self.saved.append((place, contents))
        return contents

    def _save_attribute(self, x: Any, name: str) -> None:
        try:
            value = getattr(x, name)
        except (AttributeError, ValueError):  # It has no value yet, so there is none to put back.
            self.is_complete = False
            return
        self.saved.append((_Attribute(x, (name,)), {name: value}))
        self._waiting.append(value)

    def _follow(self, values: Collection[Any]) -> None:
        if len(values) > LONG:  # Of a table of numbers, one of each type is enough.
            samples = dict(zip(map(type, values), values, strict=True))
            values = samples.values() if samples.keys() <= _ATOMS else values
        self._waiting += values

    def _open(self, x: Any, kind: Any) -> None:
        if isinstance(x, Tensor):  # A version never changes, and a view changes with its base.
            self._waiting += (x.base,) if isinstance(x, Variable) else ()
        elif kind is MethodType:
            self._waiting += (x.__self__, x.__func__)
        elif isinstance(x, OpDef):
            self._waiting += () if x.builtin else (inspect.unwrap(x.kernel),)
        elif isinstance(x, (ModuleType, type)):
            for scope in x.__mro__ if isinstance(x, type) else (x,):
                if not _is_installed(x.__name__ if type(x) is ModuleType else scope.__module__):
                    self._scopes.append((scope, set(vars(scope))))
        elif _holds_data(kind):
            self._open_object(x, kind)

    def _open_function(self, function: FunctionType, is_root: bool) -> None:
        for cell in function.__closure__ or ():
            if id(cell) not in self.reached:
                self.reached[id(cell)] = cell
                self._save_attribute(cell, "cell_contents")
        if function.__defaults__ or function.__kwdefaults__:
            self._waiting += (function.__defaults__, function.__kwdefaults__)
        if function.__dict__:
            self._waiting.append(function.__dict__)
        names, scope = _names_in(function.__code__), function.__globals__
        if not names:
            return
        module = str(scope.get("__name__"))
        if is_root and not module.startswith(("autodiff", "numpy", "scipy")):
            self._own_package = module.partition(".")[0]
        if _is_installed(module) and module.partition(".")[0] != self._own_package:
            self._note_library(module)
        else:
            self.names |= names
            variables = []
            for name in names if names.isdisjoint(("globals", "eval")) else list(scope):
                value = scope.get(name)
                if type(value) is ModuleType and _is_installed(value.__name__):
                    self._note_library(value.__name__)
                elif name in scope:
                    variables.append(name)
                    continue
                self.passed_over.append((scope, name, value))
            if variables:
                self._waiting += self._save(_Namespace(scope, variables)).values()

    def _note_library(self, module: str) -> None:
        """A solver may call a method, such as `matvec`, that the user's code never names."""
        package = module.partition(".")[0]
        if package not in ("numpy", "autodiff") and package not in sys.stdlib_module_names:
            self._follows_all_methods = True

    def _open_array(self, x: Any) -> None:
        if not _is_immutable(x) and type(found := self._save(_Array(x))[None]) is Items:
            self._follow(found)

    def _open_object(self, x: Any, kind: Any) -> None:
        if isinstance(x, dict):
            self._follow(self._save(_Dict(x)).values())
        elif is_log(x):
            self.logs.append(x)
        elif isinstance(x, (list, set, deque)):
            self._follow(self._save(_Collection(x))[None])
        elif isinstance(x, (tuple, frozenset)):
            self._follow(x)
        elif isinstance(x, (np.ndarray, bytearray, array.array)):
            self._open_array(x)
        elif not _is_users(kind):  # As for a partial or the inside of a data frame.
            parts = [part for part in gc.get_referents(x) if not isinstance(part, type)]
            if hasattr(x, "__dict__") and not hasattr(kind, "__pyx_vtable__"):
                parts = parts if _package(kind) in sys.stdlib_module_names else []
            elif _package(kind) not in sys.stdlib_module_names:
                self._save(_Compiled(x, [part for part in parts if type(part) not in _ATOMS]))
            self._waiting += parts
        if kind in (dict, list, tuple):
            return
        self._waiting.append(kind)
        self.names.add(kind.__name__)  # It may be an `attrgetter`.
        for name in _slots_of(kind):
            self._save_attribute(x, name)
        if type(attributes := getattr(x, "__dict__", None)) is dict:
            if _is_users(kind):
                self._scopes.append((attributes, set(self._save(_Dict(attributes)))))
            else:
                self._waiting.append(attributes)

    def _follow_names(self) -> None:
        follows_all = not self.names.isdisjoint(_COMPUTES_NAMES)
        for scope, left in self._scopes:
            found = set(left) if follows_all else left & self.names
            if isinstance(scope, type):
                found |= left & _unnamed_methods(scope, self._follows_all_methods)
            left -= found
            if isinstance(scope, dict):
                self._waiting += map(scope.get, found)
                continue
            found -= {"__builtins__", "__dict__", "__weakref__", "__spec__", "__loader__"}
            if found:
                place = _Namespace(scope if isinstance(scope, type) else vars(scope), found)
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


@lru_cache(maxsize=1024)
def _unnamed_methods(kind: Any, takes_all: bool) -> set[str]:
    """Python calls special methods without naming them. A constructor would name everything."""
    methods = {name for name, x in vars(kind).items() if isinstance(x, (FunctionType, property))}
    return {name for name in methods - {"__init__"} if takes_all or name.startswith("__")}


def _is_immutable(x: Any) -> bool:
    while isinstance(x, np.ndarray) and x.base is not None:
        x = x.base
    if isinstance(x, mmap.mmap) and x.closed:
        return True
    return isinstance(x, (bytes, memoryview, mmap.mmap)) and memoryview(x).readonly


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
    if kind in (GeneratorType, FrameType, TracebackType, CodeType):
        return False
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
