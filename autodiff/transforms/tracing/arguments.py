"""Checking that a call's arguments are like the examples that a function was traced on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.errors import InputError, ShapeError
from autodiff.core.operands import as_operand
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves_with_paths, matching, path_name
from autodiff.transforms.tracing.graph import Signature, Variable

_ndarray = np.ndarray


def quick_check(expected: Tree) -> Callable[[Tree], bool]:
    """A test for plain arrays that need no conversion. Most calls need no other check."""
    if expected is None:
        return lambda given: given is None
    kind, count = type(expected), len(expected)
    parts = list(expected.items() if kind is dict else enumerate(expected))
    arrays = [(key, x.shape, x.dtype) for key, x in parts if type(x) is Variable]
    branches = [(key, quick_check(x)) for key, x in parts if type(x) is not Variable]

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


def checked(signature: Signature, parameters: list[Variable], args: Tree) -> list[Array]:
    """A tensor or an array for each parameter."""
    name, names = signature.name, signature.argument_names
    if len(args) != len(names):
        raise InputError(
            f"{name} was traced with the arguments ({', '.join(names)}), but got {len(args)}."
        )
    values = []
    remaining = iter(parameters)
    for argument, template, given in zip(names, signature.arguments, args, strict=True):
        _check_nothing_is_new(template, given, argument)
        found = matching(template, given, f"In {argument}, each part")
        for (path, _), x in zip(leaves_with_paths(template), found, strict=True):
            values.append(_like(next(remaining), x, name, path_name(argument, path)))
    return values


def _check_nothing_is_new(template: Tree, given: Tree, argument: str) -> None:
    """`matching` passes over what stands in the place of a None, which would be ignored."""
    if template is None and given is not None:
        raise InputError(f"{argument} held None when it was traced. Trace again with a value.")
    if isinstance(template, dict) and isinstance(given, dict):
        for key, child in template.items():
            _check_nothing_is_new(child, given.get(key), argument)
    elif isinstance(template, (list, tuple)) and isinstance(given, (list, tuple)):
        for child, given_child in zip(template, given, strict=False):
            _check_nothing_is_new(child, given_child, argument)


def _like(parameter: Variable, x: Any, function: str, name: str) -> Array:
    if type(x) in (float, int) and np.result_type(parameter.dtype, x) == parameter.dtype:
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
