"""What all transforms do at their edges: arguments become new tensors, results become arrays."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy import ndarray

from autodiff.core.contexts import Context, innermost, is_eager
from autodiff.core.errors import InputError, LeavesTapeError
from autodiff.core.record import Record
from autodiff.core.tensor import (
    Tensor,
    Variable,
    as_version,
    for_user,
    next_serial,
    variable,
    version_of,
)
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.guards import unseen
from autodiff.interop.operands import PLAIN, numeric_array
from autodiff.interop.placeholders import Placeholder
from autodiff.interop.protocols import imports_our_numpy

Argnums = int | Sequence[int]
Transformed = Callable[..., Any]


class NoOutsiders(Context):
    """Refuses a tensor from before its block that the caller's contexts differentiate."""

    def __init__(self, message: str) -> None:
        self.message = message
        self.caller = innermost()
        self.first_serial = next_serial()

    def check(self, x: Any) -> None:
        is_older = isinstance(x, Tensor) and x.serial < self.first_serial
        if is_older and x.dtype.kind in "fc" and self.caller.differentiates(as_version(x)):
            raise LeavesTapeError(self.message)

    def execute(self, record: Record) -> bool:
        for x in record.inputs:
            self.check(x)
        return super().execute(record)


def new_input(x: Any) -> Tensor:
    """A float tensor of its own for an argument, so that f(x, x) has two separate inputs.

    The function may write to an array without changing the caller's. A number stays a scalar.
    """
    if type(x) is ndarray and x.ndim and x.dtype.kind == "f":
        return variable(Tensor.wrap(x.copy("K")))
    if type(x) in (float, np.float64):
        return Tensor.wrap(np.float64(x))
    if isinstance(x, Tensor):
        version = as_version(+x if x.dtype.kind in "fc" else x.astype(float))
        version.is_constant = False
        return variable(version) if isinstance(x, Variable) or x.ndim else version
    value = numeric_array(x, copy=True)
    version = Tensor.wrap((value if value.dtype.kind in "fc" else value.astype(float))[()])
    return version if np.isscalar(x) else variable(version)


def own_arguments(f: Transformed, arguments: Tree, plain: bool) -> Tree:
    """The arguments that are not differentiated, such that `f` cannot change the caller's tensors.

    A function written with `autodiff.numpy` may write tensors into its arrays or their copies.
    """
    if "autodiff.numpy" in sys.modules and _uses_our_numpy(f):
        return tree_map(partial(_own_argument, converts=True), arguments)
    return arguments if plain else tree_map(_own_argument, arguments)


def _own_argument(x: Any, converts: bool = False) -> Any:
    if isinstance(x, Variable):
        return variable(x.version)
    if converts and type(x) is np.ndarray and x.dtype.kind in "fc":
        version = Tensor.wrap(x.copy("K"))
        version.is_constant = True
        return variable(version)
    return x


def _uses_our_numpy(f: Any) -> bool:
    while hasattr(f, "__wrapped__") or isinstance(f, partial):
        f = f.func if isinstance(f, partial) else f.__wrapped__
    scope = getattr(f, "__globals__", None) or getattr(type(f).__call__, "__globals__", {})
    return imports_our_numpy(scope)


def select(args: Sequence[Any], argnums: Argnums) -> Tree:
    """The argument that `argnums` names, or a tuple of them."""
    if type(argnums) is int and 0 <= argnums < len(args):
        return args[argnums]
    positions = (argnums,) if isinstance(argnums, int) else argnums
    for position in positions:
        if not -len(args) <= position < len(args):
            raise InputError(
                f"argnums={argnums} is out of range: the number of positional arguments is "
                f"{len(args)}. An argument that is differentiated cannot be given by keyword."
            )
    if isinstance(argnums, int):
        return args[argnums]
    if len({position % len(args) for position in positions}) < len(positions):
        raise InputError(f"argnums={argnums} names an argument twice.")
    return tuple(args[position] for position in positions)


def substitute(args: Sequence[Any], argnums: Argnums, chosen: Tree) -> list[Any]:
    """The inverse of `select`."""
    result = list(args)
    if isinstance(argnums, int):
        result[argnums] = chosen
    else:
        for position, argument in zip(argnums, chosen, strict=True):
            result[position] = argument
    return result


def call_with(
    f: Transformed, args: Sequence[Any], kwargs: Any, argnums: Argnums, chosen: Tree, plain: bool
) -> Callable[[], Any]:
    """The call `f(*args, **kwargs)`, with `chosen` in place of the arguments in `argnums`."""
    if (len(args) > 1 or kwargs) and (not plain or "autodiff.numpy" in sys.modules):
        blanks = None if isinstance(argnums, int) else [None] * len(argnums)
        args, kwargs = own_arguments(f, (substitute(args, argnums, blanks), kwargs), plain)
    return partial(f, *substitute(args, argnums, chosen), **kwargs)


def check_still_a_tensor(result: Tree, reads: list[Any]) -> None:
    """A plain result has a gradient of zero. After `.item()`, that is hardly what was meant."""
    if reads and not any(isinstance(y, Tensor) for y in leaves(result)):
        _, how, site = reads[-1]
        raise LeavesTapeError(
            f"The function returns a plain value, and {how} converted a tensor to one{site.where}. "
            "Keep the result a tensor: write np.sum(t) instead of t.item(). If a gradient of "
            "zero is what you mean, return ad.stop_gradient(t)."
        )


def split_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise InputError("With has_aux=True the function must return a pair: (result, extras).")
    return result[0], tree_map(lambda x: as_version(x) if isinstance(x, Tensor) else x, result[1])


def is_plain(arguments: Tree) -> bool:
    """Whether a caller works in plain NumPy, and so should get arrays back."""
    if not is_eager():
        return False
    found = leaves(arguments)
    return PLAIN.issuperset(map(type, found)) or not any(map(isinstance, found, repeat(Tensor)))


def finish(tree: Tree, plain: bool) -> Tree:
    """Each tensor as one that the caller can write to. A plain caller gets arrays of its own."""
    return tree_map(_own_array if plain else _own_tensor, tree)


def _own_tensor(x: Any) -> Any:
    return for_user(as_version(x)) if isinstance(x, Tensor) else x


def _own_array(x: Any) -> Any:
    if not isinstance(x, Tensor):
        return x
    if issubclass(type(version := version_of(x)), Placeholder):
        return for_user(version)
    unseen.note_escape(version, "a transform that returned plain arrays")
    return np.array(version._value)
