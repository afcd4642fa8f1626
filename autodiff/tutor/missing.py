"""Why a source has no gradient at all."""

from typing import Any

from autodiff.analysis.records import op_label
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.guards.unconnected import find_gap
from autodiff.provenance.names import variable_names
from autodiff.tutor.finding import Finding, finding_at, left_the_tape, quote
from autodiff.tutor.names import Names


def why_missing(names: Names, targets: list[Any], behind: set[int], x: Any) -> Finding | None:
    """`behind` holds the serial numbers of all that the targets were computed from."""
    tape = names.tape
    if not isinstance(x, Tensor):
        message = "The source is a plain number or array, and a tape follows only tensors."
        return Finding("not_a_tensor", message, "Wrap it in `ad.tensor` before computing with it.")
    if x.dtype.kind != "f":
        message = f"`{names(x)}` has dtype {x.dtype}, and only floats have a gradient."
        repair = "Make it a float: `ad.tensor(2.0)`, or `ad.tensor(data, dtype=float)`."
        _, site = getattr(x, "_birth", (None, None))
        return Finding("integer", message, repair, quote(site), serial=x.serial)
    if not all(isinstance(y, Tensor) for y in targets):
        message = "The target is a plain number or array, which has no history."
        if not tape.exits:
            return Finding("not_a_tensor", message, "Give the tensor that the tape computed.")
        tensor, how, site = tape.exits[-1]
        message += f" `{names(tensor)}` left the tape through {how}."
        return left_the_tape(tensor, site, message)
    if x.serial in behind and tape.is_watching(x):
        return None

    gap = find_gap(tape, targets, x, variable_names(tape, [x]))
    reason = gap.reason.removesuffix(gap.site.where) if gap.site else gap.reason
    source = f"`{names(x)}`" if names.variable(x) else "the source"
    message = f"No recorded path leads from {source} to the target: {reason}."
    serial = (x if gap.tensor is None else gap.tensor).serial
    return Finding(gap.cause, message, gap.repair, quote(gap.site), serial=serial)


def op_without_rule(tape: Tape, between: set[int]) -> Finding | None:
    """The last op that has no rule, of those that made these tensors."""
    for record in reversed(tape.records):
        lacks_rule = tape.registry.gradient_of(record.op) is None
        if lacks_rule and any(y.serial in between for y in record.outputs):
            message = f"The gradient has to pass through {op_label(record)}, which has no rule."
            repair = "Give it one in `ad.define_op` or `GradientRegistry.register`."
            return finding_at(record, "no_rule", message, repair)
    return None
