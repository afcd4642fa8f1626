"""Reverse mode for functions: `grad`, `value_and_grad`, `vjp` and `record`."""

import inspect
from functools import wraps
from typing import Any

import numpy as np

from autodiff.core.errors import InputError, ShapeError
from autodiff.core.op import OpDef
from autodiff.core.placeholders import in_form_of
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves, leaves_with_paths, path_name, rebuild, tree_map
from autodiff.interop.operands import as_tensor
from autodiff.transforms.arguments import (
    Argnums,
    Transformed,
    finish,
    is_plain,
    new_input,
    select,
    split_aux,
    substitute,
)
from autodiff.transforms.oneshot import OneShotTape


def value_and_grad(f: Transformed, argnums: Argnums = 0, has_aux: bool = False) -> Transformed:
    """A function that gives `f`'s scalar value and its gradient by the arguments in `argnums`.

    With `has_aux`, `f` returns `(value, extras)` and the result is `((value, extras), gradient)`.
    """

    @wraps(f)
    def value_and_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Tree]:
        value, aux, gradients, plain = _differentiate(f, argnums, has_aux, args, kwargs)
        return finish((value, aux) if has_aux else value, plain), gradients

    return value_and_gradient


def grad(f: Transformed, argnums: Argnums = 0, has_aux: bool = False) -> Transformed:
    """A function that gives the gradient of the scalar function `f` by the arguments in `argnums`.

    With `has_aux`, `f` returns `(value, extras)` and the result is `(gradient, extras)`.
    """

    @wraps(f)
    def gradient(*args: Any, **kwargs: Any) -> Tree:
        _, aux, gradients, plain = _differentiate(f, argnums, has_aux, args, kwargs)
        return (gradients, finish(aux, plain)) if has_aux else gradients

    return gradient


def _differentiate(
    f: Transformed, argnums: Argnums, has_aux: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Tensor, Any, Tree, bool]:
    """The value, the extras, the gradients, and whether the caller works in plain NumPy."""
    plain = is_plain((args, kwargs) if kwargs else args)
    chosen = tree_map(new_input, select(args, argnums))
    with OneShotTape(chosen) as tape:
        value, aux = split_aux(f(*substitute(args, argnums, chosen), **kwargs), has_aux)
    value = _scalar(value)
    found = tape.sweep_from(value)
    handed_out: set[int] = set()

    def gradient_of(x: Tensor) -> Array:
        g = found.get(x.serial)
        if not plain:
            return in_form_of(x, g)
        # An array that a rule has just made is nobody else's. Views and repeats are copied.
        if type(g) is not np.ndarray or g.base is not None or id(g) in handed_out:
            return np.zeros(x.shape, x.dtype) if g is None else np.array(g)
        handed_out.add(id(g))
        return g

    return value, aux, tree_map(gradient_of, chosen), plain


def vjp(f: Transformed, *primals: Tree, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and a pullback from a gradient of that result to a tuple of theirs."""
    plain = is_plain(primals)
    with Tape(watch_all=False) as tape:
        tape.watch([x for x in leaves(primals) if isinstance(x, Tensor) and x.dtype.kind == "f"])
        sources = tree_map(new_input, primals)
        tape.watch(sources)
        result, aux = split_aux(f(*sources), has_aux)
        result = tree_map(as_tensor, result)

    def pullback(cotangent: Tree) -> Tree:
        gradients = tape.gradient(result, sources, seed=cotangent, unconnected="zeros")
        return finish(gradients, plain and is_plain(cotangent))

    return (finish(result, plain), pullback, *([finish(aux, plain)] if has_aux else []))


def record(f: Transformed, *args: Tree, argnums: Argnums | None = None) -> Tape:
    """A tape of the call `f(*args)`, with the result as its target.

    The arguments in `argnums` are its sources, named after `f`'s parameters. By default those
    are all the numbers and float arrays; integer arrays, such as labels, are passed as they are.
    """
    positions = range(len(args)) if argnums is None else np.atleast_1d(argnums).tolist()
    select(args, positions)
    names = argument_names(f, len(args))
    passed, sources = list(args), []
    for position in positions:
        inputs = []
        for path, x in leaves_with_paths(args[position]):
            if argnums is not None or _is_continuous(x):
                x = new_input(x)
                by_key = bool(path) and isinstance(path[0], str)
                x._birth = (path_name("" if by_key else names[position], path), None)
                sources.append(x)
            inputs.append(x)
        passed[position] = rebuild(args[position], inputs)
    with Tape() as tape:
        result = f(*passed)
    tape.target, tape.sources = tree_map(as_tensor, result), sources
    return tape


def argument_names(f: Transformed, count: int) -> list[str]:
    """The names of `f`'s first parameters, made up where it has none."""
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except ValueError:
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if isinstance(f, OpDef):
        names = [name for name in f.inputs if not name.startswith("*")]
    return [*names, *[f"x{i + 1}" for i in range(len(names), count)]][:count]


def _is_continuous(x: Any) -> bool:
    return type(x) in (int, float) or (hasattr(x, "dtype") and x.dtype.kind in "fc")


def _scalar(value: Any) -> Tensor:
    if type(value) is Tensor and not value._value.shape:
        return value
    if value is None or isinstance(value, (tuple, list, dict)):
        raise InputError(
            f"grad needs a function that returns one number, not a {type(value).__name__}. "
            + ("Is a `return` missing?" if value is None else "For extras, pass has_aux=True.")
        )
    result = as_tensor(value)
    if result.shape:
        raise ShapeError(
            f"grad needs a function that returns one number, not an array of shape {result.shape}. "
            "Sum it, or use ad.jacobian or ad.vjp."
        )
    return result
