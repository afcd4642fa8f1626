"""Where a backward sweep starts: the gradients given to its targets."""

import numpy as np

from autodiff.core.dispatch import is_eager
from autodiff.core.errors import InputError, ShapeError
from autodiff.core.operands import as_tensor
from autodiff.core.standin import in_form_of
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves, matching


def seeds(target: Tree, seed: Tree) -> dict[int, Array]:
    """The gradients that a sweep starts from, by serial number."""
    targets = leaves(target)
    for y in targets or [target]:
        if not isinstance(y, Tensor):
            raise InputError(
                f"The target must be a tensor, not {type(y).__name__}. A value that went through "
                ".item() or .numpy(), or was computed from plain arrays alone, is not on the tape."
            )
    given = [None] * len(targets) if seed is None else given_seeds(target, seed)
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


def given_seeds(target: Tree, seed: Tree) -> list[Tensor]:
    given = []
    for y, g in zip(leaves(target), matching(target, seed, "The seed"), strict=True):
        g = as_tensor(g)
        if g.shape != y.shape:
            raise ShapeError(
                f"The seed has shape {g.shape}, but the target has shape {y.shape}. "
                "Give one number for each element of the target."
            )
        given.append(g if g.dtype == y.dtype or y.dtype.kind != "f" else g.astype(y.dtype))
    return given
