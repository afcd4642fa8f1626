"""Reverse mode: walk the records backwards, and apply the chain rule along each edge.

For `y = x * sin(x)` the records are Sin(x) = v and Mul(x, v) = y. The gradient of y is 1.

    Mul   x gets 1 * v, and v gets 1 * x
    Sin   x gets x * cos(x), which is added to the v that it has

No tensor needs to know the graph: the order of the records is enough.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

from autodiff.core.accumulate import Gradients
from autodiff.core.contexts import is_eager
from autodiff.core.errors import no_gradient
from autodiff.core.placeholders import Restorer
from autodiff.core.record import Record, Step
from autodiff.core.rules import Edges, Gradient, Joint, Scattered, edges_of
from autodiff.core.tensor import Array, Tensor, next_serial
from autodiff.guards.outer_values import rule_writes
from autodiff.guards.registry import as_recorded
from autodiff.guards.unselected import masks_for, skipping
from autodiff.interop.operands import PLAIN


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
    rule_writes.set({})
    raw = is_eager()
    gradients = Gradients(totals, kept, raw, is_watched=on_step is not None)
    take, accumulate = gradients.take, gradients.accumulate
    restorer = Restorer(everything=bool(overrides))
    report = on_step and _Reporter(on_step, gradients, masks)

    for record in newest_first:
        op, inputs, attrs, output, _, _ = record
        g = take(output)
        if g is None:
            continue
        arguments = [g]  # A rule takes the output's gradient, the output, and the inputs.
        for x in (output, *inputs):
            if type(x) is Tensor:
                x = x._value if raw else x
            elif type(x) not in PLAIN:
                x = restorer.operand(x, record, raw)
            arguments.append(x)
        edges = op.edges
        if edges is None or overrides or masks:
            edges = _special_edges(record, arguments, needed, overrides or {}, masks)
        for position, rule in edges:
            if getattr(inputs[position], "serial", None) in needed:
                contribution = rule(*arguments, **attrs) if attrs else rule(*arguments)
                contribution = accumulate(contribution, record, position)
                if report and contribution is not None:
                    report(record, position, g, contribution)


def _special_edges(
    record: Record,
    arguments: list[Any],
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
        self, on_step: Callable[[Step], None], gradients: Gradients, masks: Mapping[int, Array]
    ) -> None:
        self.on_step, self.gradients, self.masks = on_step, gradients, masks
        self.serial = next_serial()

    def __call__(self, record: Record, position: int, g: Any, contribution: Any) -> None:
        made = range(self.serial, next_serial())
        self.serial = made.stop
        serial = record.inputs[position].serial
        if type(contribution) is not Scattered:  # The step keeps this total, so it must not change.
            self.gradients.buffers.discard(serial)
        total, mask = self.gradients.totals[serial], self.masks.get(record.outputs[0].serial)
        self.on_step(Step(record, position, g, contribution, total, made, mask))
