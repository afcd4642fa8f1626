"""The question that is put to a tape: its target, sources and seed, and the answer's form."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from autodiff.core.contexts import is_eager
from autodiff.core.errors import InputError, ShapeError
from autodiff.core.tensor import Array, Tensor, as_tensor, for_user, version_of
from autodiff.core.tree import Tree, is_leaf, leaves, matching, rebuild, tree_map
from autodiff.guards import unseen
from autodiff.guards.connections import computed_from
from autodiff.interop.operands import conjugate
from autodiff.interop.placeholders import in_form_of
from autodiff.provenance.names import Names, variable_names

if TYPE_CHECKING:
    from autodiff.core.tape import Tape

_SCALARS = (np.float64, np.float32)


def checked_target(tape: Tape, target: Tree) -> Tree:
    """The target's current versions."""
    for y in leaves(target) or [target]:
        if isinstance(y, str):
            raise InputError(
                f"The target must be a tensor, not the name {y!r}. Pass the tensor itself: only "
                "sources can be given by name."
            )
        if not isinstance(y, Tensor):
            raise InputError(
                f"The target must be a tensor, not {type(y).__name__}. A value that went through "
                ".item() or .numpy(), or was computed from plain arrays alone, is not on the tape."
            )
        if y.base is not None and y.is_stale and tape.thread is None:  # type: ignore[attr-defined]
            with tape:  # A view must read what was written since, and the tape must see that.
                version_of(y)
    return tree_map(version_of, target)


def checked_sources(tape: Tape, sources: Tree, target: Tree) -> Tree:
    """The versions that are meant by tensors, by variables' names, or by any iterable of them."""

    def resolve(x: Any) -> Any:
        if isinstance(x, str):
            x = Names(tape, tape.entries, target, {}).find(x)
        return _version_on(tape, float_tensor(x, "differentiate with respect to"))

    return tree_map(resolve, as_tree(sources))


def as_tree(tensors: Any) -> Tree:
    """A list for a generator, such as `model.parameters()`, or for `params.values()`."""
    is_array = isinstance(tensors, str) or hasattr(tensors, "shape")
    is_collection = is_leaf(tensors) and isinstance(tensors, Iterable) and not is_array
    return list(tensors) if is_collection else tensors


def float_tensor(x: Any, verb: str) -> Tensor:
    if not isinstance(x, Tensor):
        raise InputError(
            f"A tape can only {verb} tensors, not a plain {type(x).__name__}. "
            "Wrap it in ad.tensor before computing with it."
        )
    if x.dtype.kind not in "fc":
        raise InputError(
            f"A tape cannot {verb} a tensor of dtype {x.dtype}: integers and bools have no "
            "gradient. Make it a float, as in ad.tensor(2.0) or ad.tensor(data, dtype=float)."
        )
    return x


def _first_version(x: Tensor) -> int:
    return x.overwrites.first if x.overwrites else x.serial


def _version_on(tape: Tape, source: Tensor) -> Tensor:
    """The version of a variable that the tape knows, even if it has been updated since."""
    if source.base is not None:  # A view as the tape saw it, and not read again from its base.
        return source.last_read  # type: ignore[attr-defined, no-any-return]
    version: Tensor = version_of(source)
    if version is source or not version.overwrites or version.serial in tape.inputs:
        return version
    first = version.overwrites.first
    inputs = [use.tensor for use in tape.inputs.values() if _first_version(use.tensor) == first]
    writes = [r for r in tape.entries if _first_version(r.outputs[0]) == first]
    for record in writes:
        overwrites = record.outputs[0].overwrites
        if overwrites and overwrites.previous in tape.inputs:
            name = variable_names(tape).get(overwrites.previous, "The source")
            where = record.site.learner.where if record.site else ""
            raise InputError(
                f"{name} is an input that was overwritten{where}, so its gradient could be with "
                "respect to the old value or the new one. Write into a copy, as in `u = x.copy()`, "
                "or update it after the tape's `with` block."
            )
    if len(inputs) > 1:
        raise InputError(
            "The tape used this source both before and after an update, so its gradient is "
            "ambiguous. Use a new tape for each step."
        )
    return writes[-1].outputs[0] if writes else inputs[0] if inputs else version


def checked_seed(target: Tree, seed: Tree) -> Tree:
    """A user's seed as tensors of our own, in the target's structure. None stays None."""
    return None if seed is None else rebuild(target, fitted(target, seed, "seed", "target"))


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
        if g.dtype.kind == "c" and y.dtype.kind != "c":
            raise InputError(
                f"The {what} is complex, but the {owner} is real. Pass its real part, np.real(...)."
            )
        is_ready = g.dtype == y.dtype or y.dtype.kind not in "fc"
        found.append(g if is_ready else as_tensor(g.astype(y.dtype)))
    return found


def seeds(target: Tree, seed: Tree) -> dict[int, Array]:
    """The gradients that a sweep starts from, by serial number. `seed` has been checked."""
    raw = is_eager()
    if seed is None and raw and type(target) is Tensor and type(target._value) in _SCALARS:
        return {target.serial: type(target._value)(1)}
    targets = leaves(target)
    given = [None] * len(targets) if seed is None else leaves(seed)
    totals: dict[int, Array] = {}
    for y, g in zip(targets, given, strict=True):
        if y.dtype.kind in "fc":
            g = in_form_of(y, np.ones(y.shape, y.dtype)[()] if g is None else conjugate(g))
            g = g._value if raw and type(g) is Tensor else g
            totals[y.serial] = version_of(totals[y.serial] + g) if y.serial in totals else g
    return totals


def answers(totals: list[Array], sources: list[Tensor], used: list[Tensor]) -> list[Tensor]:
    """The gradients as users get them. None stands for zeros, and `used` is what they came from."""
    line = unseen.this_line() if is_eager() else None
    gradients = []
    for total, source in zip(totals, sources, strict=True):
        gradient = in_form_of(source, conjugate(total))
        gradients.append(
            for_user(computed_from(gradient, used, line, source) if line else gradient)
        )
    return gradients
