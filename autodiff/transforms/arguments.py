"""What all transforms do at their edges: arguments become new tensors, results become arrays."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from autodiff.core.contexts import AttrValues, Context, Inputs, Values, is_eager, state
from autodiff.core.errors import InputError, LeavesTapeError
from autodiff.core.op import OpDef
from autodiff.core.tensor import Tensor, next_serial
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.interop.operands import real_array

Argnums = int | Sequence[int]
Transformed = Callable[..., Any]


class NoFollowedOutsiders(Context):
    """Refuses a tensor from before its block that the caller's contexts follow."""

    def __init__(self, message: str) -> None:
        self.message = message
        self.caller = state.context
        self.first_serial = next_serial()

    def check(self, x: Any) -> None:
        is_older = isinstance(x, Tensor) and x.serial < self.first_serial
        if is_older and x.dtype.kind == "f" and self.caller.follows(x):
            raise LeavesTapeError(self.message)

    def execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues, values: Values) -> Any:
        for x in inputs:
            self.check(x)
        return self.parent.execute(op, inputs, attrs, values)


def new_input(x: Any) -> Tensor:
    """A float tensor of its own for an argument, so that f(x, x) has two separate inputs."""
    if type(x) is np.ndarray and x.ndim and x.dtype.kind == "f":
        return Tensor.wrap(x.copy("K"))
    if type(x) in (float, np.float64):
        return Tensor.wrap(np.float64(x))
    if isinstance(x, Tensor):
        return +x if x.dtype.kind == "f" else x.astype(float)
    value = real_array(x, copy=True)
    return Tensor.wrap((value if value.dtype.kind == "f" else value.astype(float))[()])


def select(args: Sequence[Any], argnums: Argnums) -> Tree:
    """The argument that `argnums` names, or a tuple of them."""
    positions = (argnums,) if isinstance(argnums, int) else argnums
    for position in positions:
        if not -len(args) <= position < len(args):
            raise InputError(
                f"argnums={argnums} names a missing argument: the call has {len(args)} by "
                "position. Arguments to differentiate by cannot be given by keyword."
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


def split_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise InputError("With has_aux=True the function must return a pair: (result, extras).")
    return result[0], result[1]


def is_plain(arguments: Tree) -> bool:
    """Whether a caller works in plain NumPy, and so should get arrays back."""
    return is_eager() and not any(map(isinstance, leaves(arguments), repeat(Tensor)))


def finish(tree: Tree, plain: bool) -> Tree:
    """For a plain caller, each tensor as a writable array that shares memory with nothing."""
    return tree_map(_own_array, tree) if plain else tree


def _own_array(x: Any) -> Any:
    return np.array(x._value) if type(x) is Tensor else x
