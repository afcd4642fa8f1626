"""Reverse mode: walk the records backwards, and apply the chain rule along each edge.

For `y = x * sin(x)` the records are Sin(x) = v and Mul(x, v) = y. The gradient of y starts at 1.

    Mul   x gets 1 * v, and v gets 1 * x
    Sin   x gets x * cos(x), which is added to the v that it has

No tensor needs to know the graph: the order of the records is enough.
"""

from collections.abc import Callable, Collection, Iterable, Mapping

from autodiff.core.accumulate import Gradients, ReportedGradients
from autodiff.core.contexts import is_eager
from autodiff.core.record import Record, Step
from autodiff.core.rules import Gradient
from autodiff.core.tensor import Array, Tensor
from autodiff.guards.outer_values import rule_writes
from autodiff.guards.rules_in_force import RulesInForce
from autodiff.guards.unselected import masks_for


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
    never selected them. By default they are worked out here, and `NO_MASKS` skips none.
    """
    if masks is None:
        newest_first = list(newest_first)
        masks = masks_for(newest_first, dict.fromkeys(totals), needed, overrides)
    rule_writes.set({})  # What users' rules assign in one pass must not leak into the next.
    raw = is_eager()
    gradients = (
        ReportedGradients(totals, kept, raw, on_step, masks)
        if on_step
        else Gradients(totals, kept, raw)
    )
    rules = RulesInForce(needed, overrides, masks, raw)
    as_declared = raw and not overrides and not masks  # Then most rules need no adapting.
    take = gradients.take

    for record in newest_first:
        y = record.output
        g = gradients.take_each(y) if type(y) is tuple else take(y.serial, None)
        if g is None:
            continue
        # An edge is an input's position and its rule. The rule takes g, y and the inputs.
        edges, attrs = record.op.edges, record.attr_values
        if as_declared and edges and record.values and type(y) is Tensor:
            arguments = (g, y._value) + record.values  # noqa: RUF005  (Quicker than a star.)
        else:
            edges, arguments = rules.edges_and_arguments(record, g)
        for position, rule in edges:
            if record.serials[position] in needed:
                contribution = rule(*arguments, **attrs) if attrs else rule(*arguments)
                gradients.accumulate(record, position, contribution, arguments)
