"""Dataclasses in checkpoints. A file holds a class's name and an instance's fields, never code.

Loading imports no module of the file's choosing and calls no method: it finds a class that exists,
makes a blank instance, and puts the values in. A function in a field, such as an
activation, is saved by its name too. The model will go on to call it, so a file may choose only
among our own and NumPy's mathematical functions, and those that the user lists.
"""

import dataclasses
import importlib
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from autodiff.checkpoint.errors import CheckpointError

_saved_classes: weakref.WeakValueDictionary[tuple[str, str], type] = weakref.WeakValueDictionary()
"""A class that is defined inside a function can be found only here."""


def take_apart(instance: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """An instance's fields, and its other attributes, such as those that `__post_init__` adds."""
    kind = type(instance)
    _saved_classes[kind.__module__, kind.__qualname__] = kind
    declared = {field.name: field for field in dataclasses.fields(instance)}
    fields = {}
    for name, field in declared.items():
        value = getattr(instance, name, dataclasses.MISSING)
        # A function that is the field's default will come back by itself.
        if value is not dataclasses.MISSING and not (callable(value) and value is field.default):
            fields[name] = value
    attributes = getattr(instance, "__dict__", {})
    others = [name for name in attributes if name not in declared and not name.startswith("__")]
    return fields, {name: attributes[name] for name in others}


def put_together(
    module: str,
    name: str,
    fields: dict[str, Any],
    attributes: dict[str, Any],
    classes: Sequence[type] | None,
) -> Any:
    """An instance, or just the dict of its fields if the class is not to be found."""
    short_name = name.rpartition(".")[2]
    if classes is None:
        kind = _find(module, name)
    else:
        kind = next((each for each in classes if each.__name__ == short_name), None)
    if kind is None:
        return fields
    declared = {field.name: field for field in dataclasses.fields(kind)}
    values = dict(fields)
    for field in declared.values():
        if field.name not in values and field.default is not dataclasses.MISSING:
            values[field.name] = field.default
        elif field.name not in values and field.default_factory is not dataclasses.MISSING:
            values[field.name] = field.default_factory()
    lacks_one = any(field.init and field.name not in values for field in declared.values())
    if lacks_one or not values.keys() <= declared.keys():
        raise CheckpointError(
            f"{short_name} was saved with the fields {list(fields)}, but now has "
            f"{list(declared)}. Load it with classes=[] to get its fields as a dict."
        )
    instance: Any = object.__new__(kind)
    for key, value in {**attributes, **values}.items():
        slot = next((vars(base)[key] for base in kind.__mro__ if key in vars(base)), None)
        if isinstance(slot, MemberDescriptorType):
            slot.__set__(instance, value)
        elif kind.__dictoffset__:
            object.__getattribute__(instance, "__dict__")[key] = value
    return instance


def name_function(function: Any) -> list[str] | None:
    """Where a function comes from and its name, or None if it has no name to be found by."""
    name = getattr(function, "__name__", "")
    if not name.isidentifier() or isinstance(function, MethodType):
        return None
    for home in ("numpy", "autodiff.numpy", "autodiff.nn"):
        if _safe_function(home, name) is function:
            return [home, name]
    return ["user", name]


def find_function(home: str, name: str, functions: Sequence[Callable[..., Any]]) -> Any:
    listed = [each for each in functions if getattr(each, "__name__", None) == name]
    found = _safe_function(home, name) or (listed[0] if listed else None)
    if found is None:
        raise CheckpointError(
            f"The checkpoint names the function {name!r}, and a file may not choose the code that "
            "runs. Pass it yourself, as in load(path, functions=[...])."
        )
    return found


def _safe_function(home: str, name: str) -> Any:
    if home == "autodiff.nn":
        nn = importlib.import_module(home)
        return vars(nn)[name] if name in nn.__all__ else None
    found = vars(np).get(name)
    is_number_type = isinstance(found, type) and issubclass(found, np.number)
    if home in ("numpy", "autodiff.numpy") and (isinstance(found, np.ufunc) or is_number_type):
        return getattr(importlib.import_module(home), name)
    return None


def _find(module: str, name: str) -> type | None:
    """The user's own dataclass of this name. A file may not pick one out of a library."""
    for where in (module, "__main__"):
        found: Any = sys.modules.get(where)
        for part in name.split("."):
            found = _namespace(found).get(part)
        if isinstance(found, type) and dataclasses.is_dataclass(found) and _is_the_users(found):
            return found
    return _saved_classes.get((module, name))


def _namespace(holder: object) -> Mapping[str, Any]:
    """Unlike `getattr`, this cannot make a module import something."""
    return vars(holder) if type(holder) is type(sys) or isinstance(holder, type) else {}


def _is_the_users(kind: type) -> bool:
    package = kind.__module__.partition(".")[0]
    path = str(_namespace(sys.modules.get(kind.__module__)).get("__file__"))
    is_library = package in (*sys.stdlib_module_names, "autodiff", "cache") or "-packages" in path
    has_finalizer = any("__del__" in vars(base) for base in kind.__mro__)
    return (package == "__main__" or not is_library) and not has_finalizer
