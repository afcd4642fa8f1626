"""Reverse mode for functions: `grad`, `value_and_grad`, `vjp` and `record`."""

import inspect
from functools import wraps
from typing import Any

import numpy as np
from numpy import ndarray

from autodiff.core.errors import InputError, ShapeError
from autodiff.core.op import OpDef
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor, as_tensor, as_version, version_of
from autodiff.core.tree import (
    Tree,
    flatten,
    leaves_with_paths,
    path_name,
    rebuild,
    tree_map,
)
from autodiff.guards.connections import refuse_unseen_work
from autodiff.guards.questions import answers, seeds
from autodiff.transforms.arguments import (
    Argnums,
    Transformed,
    call_with,
    check_still_a_tensor,
    finish,
    is_plain,
    new_input,
    select,
    split_aux,
)


def value_and_grad(f: Transformed, argnums: Argnums = 0, has_aux: bool = False) -> Transformed:
    """A function that gives `f`'s scalar value and its gradient with respect to `argnums`.

    With `has_aux`, `f` returns `(value, extras)` and the result is `((value, extras), gradient)`.
    """

    @wraps(f)
    def value_and_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Tree]:
        value, aux, gradients, plain = _differentiate(f, argnums, has_aux, args, kwargs)
        return finish((value, aux) if has_aux else value, plain), gradients

    return value_and_gradient


def grad(f: Transformed, argnums: Argnums = 0, has_aux: bool = False) -> Transformed:
    """A function that gives the gradient of the scalar function `f` with respect to `argnums`.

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
    given, unflatten = flatten(select(args, argnums))
    plain = is_plain((args, kwargs) if kwargs else args)
    inputs = [new_input(x) for x in given]
    sources = [version_of(x) for x in inputs]
    call = call_with(f, args, kwargs, argnums, unflatten(inputs), plain)
    with Tape.for_one_pass(sources, is_secret=plain) as tape:
        value, aux = split_aux(call(), has_aux)
        if tape.exits:
            check_still_a_tensor(value, tape.exits)
        value = _scalar(value)
    if tape.inputs or tape.escapes or value.serial not in tape.watched:
        refuse_unseen_work(tape, value, tape.watched)
    totals = tape.backward(seeds(value, None), tape.watched)
    if plain:
        return value, aux, unflatten(_own_arrays(totals, sources)), plain
    gradients = answers([totals.get(x.serial) for x in sources], sources, [value])
    return value, aux, unflatten(gradients), plain


def _own_arrays(totals: dict[int, Array], sources: list[Tensor]) -> list[ndarray]:
    arrays: dict[int, ndarray] = {}
    for x in sources:
        g = totals.get(x.serial)
        # An array that a rule has just made is nobody else's. Views and repeats are copied.
        if type(g) is not ndarray or g.base is not None or id(g) in arrays:
            g = np.zeros(x.shape, x.dtype) if g is None else np.array(g)
        if g.dtype.kind == "c":
            g = np.asarray(g.conj())
        arrays[id(g)] = g
    return list(arrays.values())


def vjp(f: Transformed, *primals: Tree, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and a pullback from a gradient of that result to a tuple of theirs."""
    plain = is_plain(primals)
    inputs = tree_map(new_input, primals)
    sources = tree_map(as_version, inputs)
    with Tape(watch_all=False) as tape:
        tape.watch(sources)
        result, aux = split_aux(f(*inputs), has_aux)
        check_still_a_tensor(result, tape.exits)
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
    chosen, sources = [], []
    for position in positions:
        inputs = []
        for path, x in leaves_with_paths(args[position]):
            if argnums is not None or _is_continuous(x):
                x = new_input(x)
                by_key = bool(path) and isinstance(path[0], str)
                sources.append(as_version(x))
                sources[-1]._birth = (path_name("" if by_key else names[position], path), None)
            inputs.append(x)
        chosen.append(rebuild(args[position], inputs))
    if args and not sources:
        raise InputError(
            "None of the arguments is a number or a float array, so there is nothing to record. "
            "Keep parameters in dicts, lists, tuples or dataclasses, or name them with argnums."
        )
    with Tape() as tape:
        result = tree_map(as_tensor, call_with(f, args, {}, positions, chosen, plain=False)())
    tape.target, tape.sources = result, sources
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
    if type(x) in (int, float, complex):
        return True
    return (
        hasattr(x, "dtype") and (x if isinstance(x, Tensor) else np.asarray(x)).dtype.kind in "fc"
    )


def _scalar(value: Any) -> Tensor:
    if type(value) is Tensor and type(value._value) in (np.float64, np.float32):
        return value
    if value is None or isinstance(value, (tuple, list, dict)):
        extras = "To return other values too, return (loss, others) and pass has_aux=True."
        raise InputError(
            f"grad needs a function that returns one number, not a {type(value).__name__}. "
            + ("Is a `return` missing?" if value is None else extras)
        )
    result = as_tensor(value)
    if result.shape:
        raise ShapeError(
            f"grad needs a function that returns one number, not an array of shape {result.shape}. "
            "Sum it, or use ad.jacobian or ad.vjp."
        )
    if result.dtype.kind == "c":
        raise InputError(
            "grad needs a function that returns a real number, but this one is complex. "
            "Return np.real or np.abs of it, or use ad.vjp."
        )
    return result
