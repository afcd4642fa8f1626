"""Checking that a call's arguments are like the examples that a function was traced on."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from autodiff.core.errors import InputError, ShapeError
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, children, is_leaf, paired_children, path_name
from autodiff.interop.operands import as_operand
from autodiff.tracing.graph import Signature, Value

_ndarray = np.ndarray


def quick_check(expected: Tree) -> Callable[[Tree], bool]:
    """A test for plain arrays that need no conversion. Most calls need no other check."""
    if expected is None:
        return lambda given: given is None
    kind, count = type(expected), len(expected)
    parts = list(expected.items() if kind is dict else enumerate(expected))
    arrays = [(key, x.shape, x.dtype) for key, x in parts if type(x) is Value]
    branches = [(key, quick_check(x)) for key, x in parts if type(x) is not Value]

    def are_ready(given: Tree) -> bool:
        if type(given) is not kind or len(given) != count:
            return False
        try:
            for key, shape, dtype in arrays:
                x = given[key]
                is_plain = type(x) is _ndarray or type(x) is dtype.type
                if not is_plain or x.shape != shape or x.dtype is not dtype:
                    return False
            for key, is_ready in branches:
                if not is_ready(given[key]):
                    return False
        except KeyError:
            return False
        return True

    return are_ready


def checked(signature: Signature, parameters: list[Value], args: Tree) -> list[Array]:
    """A tensor or an array for each parameter."""
    name, names = signature.name, signature.argument_names
    if len(args) != len(names):
        raise InputError(
            f"{name} was traced with the arguments ({', '.join(names)}), but got {len(args)}."
        )
    found: list[tuple[str, Any]] = []
    for argument, template, given in zip(names, signature.arguments, args, strict=True):
        found += _named_leaves(template, given, argument)
    return [_like(x, leaf, name, path) for x, (path, leaf) in zip(parameters, found, strict=True)]


def _named_leaves(template: Tree, given: Tree, path: str) -> Iterator[tuple[str, Any]]:
    """What `given` holds at each leaf of `template`, with a name such as `layers[0].b`."""
    if is_leaf(template):
        yield path, given
    elif template is not None:
        pairs = paired_children(template, given, path)
        for key, pair in zip(children(template), pairs, strict=True):
            yield from _named_leaves(*pair, path_name(path, (key,)))
        if is_dataclass(template) and not isinstance(given, dict):
            _check_settings(template, given, path)
    elif given is not None:
        raise InputError(f"{path} held None when it was traced. Trace again with a value.")


def _check_settings(traced: Any, given: Any, path: str) -> None:
    """What a dataclass holds besides numbers and arrays, such as an activation, was frozen."""
    names = {field.name for field in fields(traced)} | getattr(traced, "__dict__", {}).keys()
    for name in names - children(traced).keys():
        if (old := getattr(traced, name, None)) != (new := getattr(given, name, None)):
            raise InputError(
                f"{path}.{name} was {old!r} when it was traced, but is {new!r}. "
                "Trace again for each setting."
            )


def _like(parameter: Value, x: Any, function: str, name: str) -> Array:
    if type(x) in (float, int, complex) and np.result_type(parameter.dtype, x) == parameter.dtype:
        x = parameter.dtype.type(x)
    elif not isinstance(x, Tensor):
        x = as_operand(x)
        x = x if isinstance(x, Tensor) else np.asarray(x)
    if x.shape != parameter.shape:
        raise ShapeError(
            f"{function} was traced with {name} of shape {parameter.shape}, but got {x.shape}. "
            "Trace it again for each shape."
        )
    if x.dtype != parameter.dtype:
        raise InputError(
            f"{function} was traced with {name} of dtype {parameter.dtype}, but got {x.dtype}. "
            "Convert it with .astype, or trace again."
        )
    return x
