"""Whole Jacobians and Hessians: one derivative for each unit vector, all in one batch."""

from functools import wraps
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from autodiff.core.errors import InputError
from autodiff.core.placeholders import in_form_of
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves, rebuild, tree_map
from autodiff.interop.operands import as_tensor
from autodiff.transforms.arguments import (
    Argnums,
    Transformed,
    finish,
    is_plain,
    new_input,
    select,
    substitute,
)
from autodiff.transforms.batching import vmap
from autodiff.transforms.forward import jvp
from autodiff.transforms.oneshot import OneShotTape


def jacobian(
    f: Transformed, argnums: Argnums = 0, mode: Literal["reverse", "forward"] = "reverse"
) -> Transformed:
    """A function that gives every partial derivative of `f`, of shape `output + input`.

    Reverse mode costs a pass for each output element, and forward mode one for each input
    element. For nested values, each output leaf holds a tree like the input.
    """
    if mode not in ("reverse", "forward"):
        raise InputError(f'mode must be "reverse" or "forward", not {mode!r}.')

    @wraps(f)
    def all_partials(*args: Any, **kwargs: Any) -> Tree:
        plain = is_plain((args, kwargs))
        x = tree_map(new_input, select(args, argnums))

        def of_chosen(chosen: Tree) -> Tree:
            return f(*substitute(args, argnums, chosen), **kwargs)

        by_mode = _by_rows if mode == "reverse" else _by_columns
        return finish(by_mode(of_chosen, x), plain)

    return all_partials


def hessian(f: Transformed, argnums: Argnums = 0) -> Transformed:
    """A function that gives every second derivative of `f`: the Jacobian of its Jacobian."""
    return jacobian(jacobian(f, argnums), argnums)


def _by_rows(f: Transformed, x: Tree) -> Tree:
    with OneShotTape(x) as tape:
        y = tree_map(as_tensor, f(x))

    def pullback(seed: Tree) -> Tree:
        found = tape.sweep_from(y, seed)
        return tree_map(lambda source: in_form_of(source, found.get(source.serial)), x)

    if isinstance(y, Tensor) and not y.shape:
        return pullback(None)
    rows = vmap(pullback)(_unit_vectors(y))
    blocks = [
        tree_map(lambda row: row[part].reshape(output.shape + row.shape[1:]), rows)  # noqa: B023
        for output, part in _parts(y)
    ]
    return rebuild(y, blocks)


def _by_columns(f: Transformed, x: Tree) -> Tree:
    columns = vmap(lambda dx: jvp(f, (x,), (dx,))[1], out_axes=-1)(_unit_vectors(x))

    def blocks_of(column: Array) -> Tree:
        return rebuild(
            x,
            [
                column[..., part].reshape(column.shape[:-1] + source.shape).astype(source.dtype)
                for source, part in _parts(x)
            ],
        )

    return tree_map(blocks_of, columns)


def _parts(tree: Tree) -> list[tuple[Tensor, slice]]:
    """Each leaf, with the place of its elements when those of all leaves are laid end to end."""
    edges = pairwise(accumulate([leaf.size for leaf in leaves(tree)], initial=0))
    return [(leaf, slice(*edge)) for leaf, edge in zip(leaves(tree), edges, strict=True)]


def _unit_vectors(tree: Tree) -> Tree:
    """The rows of an identity matrix, each cut up into the shapes of the leaves."""
    total = sum(leaf.size for leaf in leaves(tree))
    units = [
        np.eye(total, leaf.size, -part.start, leaf.dtype).reshape(total, *leaf.shape)
        for leaf, part in _parts(tree)
    ]
    return rebuild(tree, map(Tensor.wrap, units))
