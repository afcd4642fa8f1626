"""Whole Jacobians and Hessians: one derivative for each unit vector, all in one batch."""

from functools import partial, wraps
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from autodiff.core.backward import sweep
from autodiff.core.contexts import innermost, is_eager
from autodiff.core.errors import InputError
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor, as_tensor, as_version
from autodiff.core.tree import Tree, leaves, rebuild, tree_map
from autodiff.guards import unselected
from autodiff.guards.connections import computed_from, refuse_unseen_work
from autodiff.guards.questions import seeds
from autodiff.interop.placeholders import in_form_of
from autodiff.transforms.arguments import (
    Argnums,
    Transformed,
    call_with,
    check_still_a_tensor,
    finish,
    is_plain,
    new_input,
    select,
)
from autodiff.transforms.batching import batched
from autodiff.transforms.forward import jvp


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
            y = call_with(f, args, kwargs, argnums, chosen, plain)()
            check_still_a_tensor(y, innermost().exits)
            y = tree_map(as_tensor, y)
            if any(leaf.dtype.kind == "c" for leaf in leaves((y, x))):
                raise InputError(
                    "A Jacobian of complex values is ambiguous. Take and return the "
                    "real and imaginary parts as real arrays, or use ad.jvp or ad.vjp."
                )
            return y

        return finish(
            _by_rows(of_chosen, x, plain) if mode == "reverse" else _by_columns(of_chosen, x), plain
        )

    return all_partials


def hessian(f: Transformed, argnums: Argnums = 0) -> Transformed:
    """A function that gives every second derivative of `f`: the Jacobian of its Jacobian."""
    return jacobian(jacobian(f, argnums), argnums)


def _by_rows(f: Transformed, inputs: Tree, plain: bool) -> Tree:
    x = tree_map(as_version, inputs)
    with Tape.for_one_pass(leaves(x), is_secret=plain) as tape:
        y = f(inputs)
    refuse_unseen_work(tape, y, tape.watched)

    def in_form_of_x(totals: dict[int, Array]) -> Tree:
        return tree_map(lambda source: in_form_of(source, totals.get(source.serial)), x)

    def row(unit: Tree, skips: bool) -> Tree:
        """A row selects one element of the result, so the others must not make it NaN."""
        totals = seeds(y, tree_map(as_version, unit))
        masks = unselected.NO_MASKS
        if skips:
            selected = {serial: seed != 0 for serial, seed in totals.items()}
            masks = unselected.masks_for(tape.entries[::-1], selected, tape.watched)
        sweep(reversed(tape.entries), totals, tape.watched, masks=masks)
        return in_form_of_x(totals)

    if isinstance(y, Tensor) and not y.shape:
        return _remembered(in_form_of_x(tape.backward(seeds(y, None), tape.watched)), y, plain)
    units, rows = _unit_vectors(y), None
    if is_eager() and not tape.runs_user_code:  # As in `Tape.backward`.
        with np.errstate(all="ignore"):
            rows = batched(partial(row, skips=False), is_secret=True)(units)
    if rows is None or not unselected.all_finite(leaves(rows)):
        rows = batched(partial(row, skips=True))(units)
    rows = _remembered(rows, y, plain)
    blocks = [
        tree_map(lambda row: row[part].reshape(output.shape + row.shape[1:]), rows)  # noqa: B023
        for output, part in _parts(y)
    ]
    return rebuild(y, blocks)


def _remembered(partials: Tree, y: Tree, plain: bool) -> Tree:
    if is_eager() and not plain:
        return tree_map(lambda p: computed_from(as_version(p), leaves(y)), partials)
    return partials


def _by_columns(f: Transformed, x: Tree) -> Tree:
    columns = batched(lambda dx: jvp(f, (x,), (dx,))[1], out_axes=-1)(_unit_vectors(x))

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
