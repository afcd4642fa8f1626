"""Where a backward sweep starts: the gradients given to its targets."""

import numpy as np

from autodiff.core.contexts import is_eager
from autodiff.core.errors import InputError, ShapeError
from autodiff.core.placeholders import in_form_of
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves, matching, rebuild
from autodiff.interop.operands import as_tensor


def checked_seed(target: Tree, seed: Tree) -> Tree:
    """A user's seed as tensors of our own, in the target's structure. None stays None."""
    if seed is None:
        return None
    _targets(target)
    return rebuild(target, fitted(target, seed, "seed", "target"))


def seeds(target: Tree, seed: Tree) -> dict[int, Array]:
    """The gradients that a sweep starts from, by serial number. `seed` has been checked."""
    targets = _targets(target)
    given = [None] * len(targets) if seed is None else leaves(seed)
    gradients: dict[int, Array] = {}
    raw = is_eager()
    for y, g in zip(targets, given, strict=True):
        if y.dtype.kind == "f":
            g = in_form_of(y, _ones_like(y) if g is None else g)
            g = g._value if raw and type(g) is Tensor else g
            gradients[y.serial] = gradients[y.serial] + g if y.serial in gradients else g
    return gradients


def _ones_like(y: Tensor) -> Array:
    return np.ones(y.shape, y.dtype) if y.shape else y.dtype.type(1)


def _targets(target: Tree) -> list[Tensor]:
    targets = leaves(target)
    for y in targets or [target]:
        if not isinstance(y, Tensor):
            raise InputError(
                f"The target must be a tensor, not {type(y).__name__}. A value that went through "
                ".item() or .numpy(), or was computed from plain arrays alone, is not on the tape."
            )
    return targets


def fitted(tensors: Tree, given: Tree, what: str, owner: str) -> list[Tensor]:
    """A user's seeds or tangents, one for each of `tensors`, in its shape and dtype."""
    found = []
    for y, g in zip(leaves(tensors), matching(tensors, given, f"The {what}"), strict=True):
        g = as_tensor(g)
        if g.shape != y.shape:
            raise ShapeError(
                f"The {what} has shape {g.shape}, but the {owner} has shape {y.shape}. "
                f"Give one number for each element of the {owner}."
            )
        found.append(g if g.dtype == y.dtype or y.dtype.kind != "f" else g.astype(y.dtype))
    return found
