"""Reverse mode: walk the records backwards, and apply the chain rule along each edge.

For `y = x * sin(x)` the records are Sin(x) = v and Mul(x, v) = y. The gradient of y starts at 1.

    Mul   x gets 1 * v, and v gets 1 * x
    Sin   x gets x * cos(x), which is added to the v that it has

No tensor needs to know the graph: the order of the records is enough.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from autodiff.core.contexts import is_eager
from autodiff.core.errors import no_gradient
from autodiff.core.fitting import Fitter
from autodiff.core.placeholders import Restorer
from autodiff.core.record import Record, Step
from autodiff.core.rules import Edges, Gradient, Joint, Scattered, edges_of
from autodiff.core.tensor import Array, Tensor, next_serial, version_of
from autodiff.guards.outer_values import rule_writes
from autodiff.guards.registry import as_recorded
from autodiff.guards.unselected import masks_for, skipping

_float = np.float64


def sweep(
    newest_first: Iterable[Record],
    totals: dict[int, Array],
    needed: Collection[int],
    kept: Collection[int] = (),
    overrides: Mapping[str, Gradient] | None = None,
    on_step: Callable[[Step], None] | None = None,
    masks: Mapping[int, Array] | None = None,
) -> None:
    """Carry `totals`, which starts with the seeds, back to the `needed` tensors.

    Tensors are known by serial number. An op ran after all that it used, so by the time the
    sweep reaches it, its gradient is complete. That gradient is then freed, unless `kept`.

    With no context open the rules get raw arrays. Otherwise they get tensors, so that the
    backward pass is recorded like any other code: this is all that higher derivatives need.

    `overrides` replaces rules by op name. `masks` tells which elements to skip because the result
    never selected them. By default they are worked out here, and `{}` skips none.
    """
    if masks is None:
        newest_first = list(newest_first)
        masks = masks_for(newest_first, dict.fromkeys(totals), needed, overrides)
    rule_writes.set({})  # What users' rules assign in one pass must not leak into the next.
    raw, is_special = is_eager(), bool(overrides or masks)
    take = partial(_take_unless_kept, totals, kept) if kept else totals.pop
    fitter = Fitter(totals, kept, raw, on_step is not None)
    restorer = Restorer(bool(overrides))  # It brings back values that the tape let go of.
    report = _Reporter(on_step, fitter, masks) if on_step else None

    for record in newest_first:
        output = record.output
        g = _take_each(take, output) if type(output) is tuple else take(output.serial, None)
        if g is None:
            continue
        # A rule takes the output's gradient, the output, and the inputs.
        if raw and record.values and type(output) is Tensor:
            arguments = (g, output._value) + record.values  # noqa: RUF005  (Quicker than a star.)
        else:
            arguments = (version_of(g), *restorer.operands(record, raw))
        edges, attrs = record.op.edges, record.attr_values  # An edge is a position and a rule.
        if edges is None or is_special:
            edges = _special_edges(record, arguments, needed, overrides or {}, masks)

        for position, rule in edges:
            serial = getattr(record.inputs[position], "serial", -1)  # A constant has none.
            if serial not in needed:
                continue
            contribution = rule(*arguments, **attrs) if attrs else rule(*arguments)
            x = arguments[position + 2]
            # A contribution of the wrong shape, as after broadcasting, is summed back to fit.
            if type(contribution) is not type(x) or (
                type(x) is not _float  # For a NumPy scalar, the type tells shape and dtype.
                and (contribution.shape != x.shape or contribution.dtype is not x.dtype)
            ):
                contribution = fitter.fit(contribution, record, position)
                if contribution is None:
                    continue
            # The chain rule: where a tensor was used more than once, the contributions add up.
            if serial not in totals:
                totals[serial] = contribution
            elif type(contribution) is not Scattered:
                totals[serial] = totals.pop(serial) + contribution
            if report:
                report(record, position, g, contribution)


def _take_unless_kept(totals: dict[int, Array], kept: Collection[int], serial: int, _: Any) -> Any:
    return totals.get(serial) if serial in kept else totals.pop(serial, None)


def _take_each(take: Callable[..., Any], outputs: tuple[Tensor, ...]) -> Any:
    parts = tuple([version_of(take(y.serial, None)) for y in outputs])
    return None if all(part is None for part in parts) else parts


def _special_edges(
    record: Record,
    arguments: tuple[Any, ...],
    needed: Collection[int],
    overrides: Mapping[str, Gradient],
    masks: Mapping[int, Array],
) -> Edges:
    """One rule for each input, even if the op's rule is overridden, joint or to skip elements."""
    op = record.op
    gradient = as_recorded(overrides[op.name], record) if op.name in overrides else op.gradient
    edges = op.edges if gradient is op.gradient else edges_of(gradient)
    if edges is None:
        wanted = [
            getattr(x, "serial", None) in needed and x.dtype.kind in "fc" for x in record.inputs
        ]
        if not any(wanted):
            return ()
        if not isinstance(gradient, Joint):
            raise no_gradient(op.name)
        results = gradient.rule(wanted, *arguments, **record.attr_values)
        edges = tuple([(position, partial(_given, g)) for position, g in enumerate(results)])
    mask = masks.get(record.outputs[0].serial) if masks else None
    if mask is None:
        return edges
    return tuple([(position, partial(skipping, mask, rule)) for position, rule in edges])


def _given(gradient: Array, /, *arguments: Any, **attrs: Any) -> Array:
    return gradient


class _Reporter:
    """Hands each step to whoever is watching the sweep."""

    def __init__(
        self, on_step: Callable[[Step], None], fitter: Fitter, masks: Mapping[int, Array]
    ) -> None:
        self.on_step, self.fitter, self.masks = on_step, fitter, masks
        self.serial = next_serial()

    def __call__(self, record: Record, position: int, g: Any, contribution: Any) -> None:
        made = range(self.serial, next_serial())
        self.serial = made.stop
        serial = record.inputs[position].serial
        if type(contribution) is not Scattered:  # The step keeps this total, so it must not change.
            self.fitter.buffers.discard(serial)
        g, contribution, total = map(version_of, (g, contribution, self.fitter.totals[serial]))
        mask = self.masks.get(record.outputs[0].serial)
        self.on_step(Step(record, position, g, contribution, total, made, mask))
