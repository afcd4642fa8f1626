"""Reverse mode for functions: `grad`, `value_and_grad`, `vjp` and `record`."""

import inspect
from collections.abc import Iterator
from functools import partial, wraps
from itertools import repeat
from typing import Any

import numpy as np

from autodiff.core.dispatch import AttrValues, Inputs
from autodiff.core.errors import InputError, ShapeError
from autodiff.core.op import OpDef
from autodiff.core.operands import as_tensor
from autodiff.core.record import Entry, Recorder
from autodiff.core.rules import FLAT, saved_for_backward
from autodiff.core.standin import Dropped, in_form_of
from autodiff.core.sweep import sweep
from autodiff.core.tape import Tape, seeds
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves, leaves_with_paths, path_name, rebuild, tree_map
from autodiff.transforms.arguments import (
    Argnums,
    Transformed,
    finish,
    is_plain,
    new_input,
    select,
    split_aux,
    substitute,
    to_arrays,
)

_LARGE = 8192  # Elements. Holding a smaller array costs less than working out whether to.
_TINY = 128  # Copying so few again costs less than looking for an earlier copy.
_ndarray = np.ndarray


class OneShotTape(Recorder):
    """A tape that nobody will look at: it keeps only what one backward sweep will read."""

    def __init__(self) -> None:
        super().__init__()
        self.followed: set[int] = set()
        self.has_large = False

    def execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues) -> Any:
        output = self.parent.execute(op, inputs, attrs)
        for x in inputs:
            if getattr(x, "serial", None) in self.followed and op.gradient is not FLAT:
                break
        else:
            return output
        if type(output) is tuple:
            self.followed.update([y.serial for y in output])
        else:
            self.followed.add(output.serial)
            if self.has_large or output._value.size > _LARGE:
                self.has_large = True
                self.entries.append(self._only_what_is_read(op, inputs, attrs, output))
                return output
        self.entries.append((op, inputs, attrs, output, None, 0))
        return output

    def follows(self, tensor: Tensor) -> bool:
        return self.owns(tensor) or self.parent.follows(tensor)

    def owns(self, tensor: Tensor) -> bool:
        return tensor.serial in self.followed

    def secure(self, array: np.ndarray, op: OpDef) -> np.ndarray:
        if array.size <= _TINY:
            return array.copy("K")
        if array.size > _LARGE:
            self.has_large = True
            is_read = (
                self.recomputing
                or op.takes_list
                or any(saved_for_backward(op.gradient, (True,) * len(op.inputs))[1:])
            )
            if not is_read:
                return self.parent.secure(array, op)  # As in a sum: no rule will read it.
        return super().secure(array, op)

    def drain(self) -> Iterator[Entry]:
        """The entries, newest first, each freed once the sweep has passed it."""
        return map(list.pop, repeat(self.entries, len(self.entries)))

    def _only_what_is_read(self, op: OpDef, inputs: Inputs, attrs: AttrValues, y: Tensor) -> Entry:
        needed = tuple([getattr(x, "serial", None) in self.followed for x in inputs])
        values = [y, *inputs]
        saved = saved_for_backward(op.gradient, needed)
        if self.recomputing:  # A replay starts from what came from outside, and remakes the rest.
            saved = [not op.builtin] + [
                not is_followed or x.serial < self.recomputing
                for x, is_followed in zip(inputs, needed, strict=True)
            ]
        for position, is_saved in enumerate(saved):
            if not is_saved and getattr(values[position], "size", 0) > _LARGE:
                values[position] = Dropped(values[position])
        return op, tuple(values[1:]), attrs, values[0], None, 0


def value_and_grad(f: Transformed, argnums: Argnums = 0, has_aux: bool = False) -> Transformed:
    """A function that gives `f`'s scalar value and its gradient by the arguments in `argnums`.

    With `has_aux`, `f` returns `(value, extras)` and the result is `((value, extras), gradient)`.
    """

    @wraps(f)
    def value_and_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Tree]:
        plain = is_plain((args, kwargs) if kwargs else args)
        chosen = tree_map(new_input, select(args, argnums))
        serials = {x.serial for x in leaves(chosen)}
        with OneShotTape() as tape:
            tape.followed |= serials
            value, aux = split_aux(f(*substitute(args, argnums, chosen), **kwargs), has_aux)
        value = _scalar(value)
        found = seeds(value, None)
        sweep(tape.drain(), found, tape.followed, serials)

        result = (value, aux) if has_aux else value
        if plain:
            return to_arrays(result), tree_map(partial(_own_array, found, set()), chosen)
        return result, tree_map(lambda x: in_form_of(x, found.get(x.serial)), chosen)

    return value_and_gradient


def grad(f: Transformed, argnums: Argnums = 0, has_aux: bool = False) -> Transformed:
    """A function that gives the gradient of the scalar function `f` by the arguments in `argnums`.

    With `has_aux`, `f` returns `(value, extras)` and the result is `(gradient, extras)`.
    """
    value_and_gradient = value_and_grad(f, argnums, has_aux)

    @wraps(f)
    def gradient(*args: Any, **kwargs: Any) -> Tree:
        result, gradients = value_and_gradient(*args, **kwargs)
        return (gradients, result[1]) if has_aux else gradients

    return gradient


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


def _own_array(gradients: dict[int, Array], handed_out: set[int], x: Tensor) -> np.ndarray:
    """An array that a rule has just made is nobody else's. Views and repeats are copied."""
    g = gradients.get(x.serial)
    if type(g) is not _ndarray or g.base is not None or id(g) in handed_out:
        return np.zeros(x.shape, x.dtype) if g is None else np.array(g)
    handed_out.add(id(g))
    return g
