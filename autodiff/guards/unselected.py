"""An element that the result never selects has no gradient at all, so it cannot poison the rest.

    np.where(x > 0, np.sqrt(x), x)     # at x = -1

The rule of `where` gives the root a gradient of 0, and the rule of `sqrt` would turn that into
0 / NaN = NaN. But the root was never selected, so its step is skipped. A gradient that merely
happens to be 0 is not skipped: a true 0 * inf stays NaN.

A mask says which elements of a tensor were selected. Masks depend on conditions and indices but
never on gradients, so they are worked out in a backward pass of their own. An op's `selection`
says how a mask passes through it:

    "selects"       It leaves elements out, as indexing and `where` do. Its own rule takes masks.
    "moves"         It only moves elements, so again its own rule takes masks.
    "elementwise"   An input's element is selected if a result that uses it is.
    "reduction"     So are all the elements that go into a selected result.
    "axis"          So is a whole row of a softmax if any of it is.
    "rule"          Its rule takes `selected=`, a mask or None for each output.
    ""              All its inputs count as selected.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, compress
from operator import attrgetter
from types import MappingProxyType
from typing import Any

import numpy as np

from autodiff.core.accumulate import unbroadcast
from autodiff.core.contexts import is_frozen
from autodiff.core.record import Record, first_serial
from autodiff.core.rules import Cleared, Gradient, Joint, Rule, Scattered
from autodiff.core.tensor import Array, Tensor, version_of
from autodiff.interop.indices import added_at, cleared_at
from autodiff.interop.operands import NUMBERS
from autodiff.interop.placeholders import Restorer

_selection, _serials = attrgetter("op.selection"), attrgetter("serials")

Masks = dict[int, Array]
"""By serial number. None stands for all elements."""

NO_MASKS: Mapping[int, Array] = MappingProxyType({})


def may_skip(records: Sequence[Record]) -> bool:
    """Whether an op selects from a result. To select from a source leaves nothing to skip."""
    if "selects" not in map(_selection, records):
        return False
    oldest = min(first_serial(records[0]), first_serial(records[-1]))
    selecting = compress(records, map("selects".__eq__, map(_selection, records)))
    return max(chain(*map(_serials, selecting)), default=0) >= oldest


def all_finite(gradients: Iterable[Array]) -> bool:
    """It may also say no for huge finite values, which only costs time."""
    for g in gradients:
        g = version_of(g)
        g = g._value if type(g) is Tensor else g
        if isinstance(g, Tensor) or not math.isfinite(abs(np.vdot(g, g))):
            return False
    return True


def skipping(mask: Array, rule: Rule, /, *arguments: Any, **attrs: Any) -> Array:
    """Run a rule, and give zeros for the elements that were never selected."""
    if type(mask) is tuple:
        return rule(*arguments, selected=mask, **attrs)
    with np.errstate(all="ignore"):
        contribution = rule(*arguments, **attrs)
    return None if contribution is None else np.where(mask, contribution, 0)


def masks_for(
    newest_first: Sequence[Record],
    seeds: Masks,
    needed: Collection[int],
    overrides: Mapping[str, Gradient] | None = None,
) -> Masks:
    """For each record whose rule must skip elements, by its first output: the elements to keep."""
    if all(mask is None for mask in seeds.values()) and not may_skip(newest_first):
        return {}
    risky, exposed = _exposed(newest_first, needed, overrides or {})
    selected, found = dict(seeds), {}
    restorer = Restorer(everything=False)
    raw = not is_frozen()
    for record in newest_first if exposed else ():
        outputs = record.outputs
        if not any(y.serial in selected for y in outputs):
            continue
        absent = np.False_ if record.op.selection == "rule" else None
        masks = [_simplified(selected.pop(y.serial, absent)) for y in outputs]
        kind = record.op.selection if outputs[0].serial in exposed else ""
        parts: Sequence[Array] = [None] * len(record.inputs)
        is_partial = any(mask is not None for mask in masks)
        if kind == "selects" or (kind == "moves" and is_partial):
            parts = _by_own_rule(record, masks[0], exposed, restorer, raw)
        elif kind == "rule" and is_partial:
            found[outputs[0].serial] = tuple(masks)
        elif kind and is_partial:
            mask = _of_rules_result(record, masks[0])
            parts = [mask] * len(record.inputs)
            if outputs[0].serial in risky and _simplified(mask) is not None:
                found[outputs[0].serial] = mask
        for x, part in zip(record.inputs, parts, strict=True):
            if getattr(x, "serial", None) in needed and part is not _NOTHING:
                is_open = x.serial in exposed and selected.get(x.serial, _NOTHING) is not None
                selected[x.serial] = _union(selected.get(x.serial), part, x) if is_open else None
    return found


_NOTHING = object()  # An input that has no rule, such as a condition, gets no mask.


def _exposed(
    newest_first: Sequence[Record], needed: Collection[int], overrides: Mapping[str, Gradient]
) -> tuple[set[int], set[int]]:
    """The results whose own rules could make a NaN, and all whose masks can reach one of those."""
    risky: set[int] = set()
    exposed: set[int] = set()
    for record in reversed(newest_first):
        op, serial = record.op, record.outputs[0].serial
        if serial not in needed or not op.selection or op.name in overrides:
            continue
        if op.outputs != 1 and op.selection != "rule":
            continue
        wanted = tuple([getattr(x, "serial", None) in needed for x in record.inputs])
        if op.selection not in ("selects", "moves"):
            operands = zip(
                (record.output, *record.inputs), op.saved_for_backward(wanted), strict=True
            )
            if any(is_read and not _is_harmless(x) for x, is_read in operands):
                risky.add(serial)
        if serial in risky or any(getattr(x, "serial", None) in exposed for x in record.inputs):
            exposed.update(y.serial for y in record.outputs)
    return risky, exposed


def _is_harmless(x: Array) -> bool:
    return type(x) in NUMBERS and 0 < abs(x) < math.inf


def _simplified(mask: Array) -> Array:
    return None if isinstance(mask, (np.ndarray, np.generic)) and mask.all() else mask


def _of_rules_result(record: Record, mask: Array) -> Array:
    kind, axis = record.op.selection, record.attr_values.get("axis")
    if kind == "elementwise":
        return mask
    if kind == "axis":
        mask = np.any(mask, axis=axis, keepdims=True)
    elif axis is not None and record.inputs[0].ndim and not record.attr_values["keepdims"]:
        mask = np.expand_dims(mask, axis)
    return np.broadcast_to(mask, record.inputs[0].shape)


def _by_own_rule(
    record: Record, mask: Array, exposed: Collection[int], restorer: Restorer, raw: bool
) -> list[Any]:
    wanted = [getattr(x, "serial", None) in exposed for x in record.inputs]
    mask = np.ones(record.output.shape, bool)[()] if mask is None else mask
    operands = restorer.operands(record, raw)
    gradient: Any = record.op.gradient
    if isinstance(gradient, Joint):
        return list(gradient.rule(wanted, mask, *operands, **record.attr_values))
    parts: list[Any] = [_NOTHING] * len(wanted)
    for position, rule in record.op.edges or ():
        parts[position] = rule(mask, *operands, **record.attr_values) if wanted[position] else None
    return parts


def _union(mask: Array, part: Any, x: Tensor) -> Array:
    """Join what one use of `x` selects to what its other uses did, if there were any."""
    if part is None:
        return None
    if type(part) is Scattered:
        so_far = np.zeros(x.shape, bool) if mask is None else mask
        return version_of(added_at(so_far, part.index, part.values))
    if type(part) is Cleared:
        part = cleared_at(part.gradient, part.index)
    if part.shape != x.shape:
        part = unbroadcast(part.astype(np.float32), x.shape)
    part = part if part.dtype == bool else part != 0
    return version_of(part if mask is None else mask | part)
