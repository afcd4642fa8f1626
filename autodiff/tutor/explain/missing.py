"""Why a source has no gradient at all."""

from typing import Any

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.words import number
from autodiff.core.record import descendants
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.guards.connections import find_gap
from autodiff.provenance.names import variable_names
from autodiff.tutor.elements import is_inexact, largest
from autodiff.tutor.explain.scale import STEP_SIZE
from autodiff.tutor.findings import KEEP_A_TENSOR, Finding, finding_at, quote
from autodiff.tutor.inquiry import Inquiry


def why_no_target(tape: Tape) -> Finding:
    message = "The target is a plain number or array, which has no history."
    if not tape.exits:
        return Finding("not_a_tensor", message, "Give the tensor that the tape computed.")
    tensor, how, site = tape.exits[-1]
    message += f" A value left the tape through {how}."
    return Finding("left_tape", message, KEEP_A_TENSOR, quote(site), serial=tensor.serial)


def why_missing(graph: Inquiry, behind: set[int], x: Any, name: str) -> Finding | None:
    """`behind` holds the serial numbers of all that the targets were computed from."""
    tape, targets = graph.tape, [y.data for y in graph.targets]
    source = name if name == "the source" else f"`{name}`"
    if not isinstance(x, Tensor):
        message = "The source is a plain number or array, and a tape records only tensors."
        return Finding("not_a_tensor", message, "Wrap it in `ad.tensor` before computing with it.")
    if not is_inexact(x):
        message = f"The dtype of {source} is {x.dtype}, and only floats have a gradient."
        repair = "Make it a float: `ad.tensor(2.0)`, or `ad.tensor(data, dtype=float)`."
        _, site = getattr(x, "_birth", None) or (None, None)
        return Finding("integer", message, repair, quote(site), serial=x.serial)
    if x.serial in behind and tape.is_watching(x):
        return _op_without_rule(graph, behind, x)

    names = variable_names(tape, [x])
    gap = find_gap(tape, targets, x, {x.serial: name, **names})
    reason = gap.reason.removesuffix(gap.site.where) if gap.site else gap.reason
    message = f"No recorded path leads from {source} to the target: {reason}."
    serial = (x if gap.tensor is None else gap.tensor).serial
    finding = Finding(gap.cause, message, gap.repair, quote(gap.site), serial=serial)
    size = largest(value_of(x))
    if gap.cause == "rebound" and not size < 1e6:
        state = f"has grown to {number(size)}" if np.isfinite(size) else f"is {number(size)}"
        return Finding("rebound", f"{message} The new {source} {state}. {STEP_SIZE}", gap.repair)
    return finding


def _op_without_rule(graph: Inquiry, behind: set[int], x: Tensor) -> Finding | None:
    lacking = [r for r in graph.records if graph.tape.registry.gradient_of(r.op) is None]
    between = behind & descendants(graph.records, [x.serial], graph.overrides) if lacking else set()
    for record in reversed(lacking):
        if record.outputs[0].serial in between - {x.serial}:
            message = f"The gradient has to pass through {graph.label(record)}, which has no rule."
            repair = "Give it one in `ad.define_op` or `GradientRegistry.register`."
            return finding_at(record, "no_rule", message, repair)
    return None
