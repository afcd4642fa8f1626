"""What a finite, sizeable gradient may still hide."""

from autodiff.analysis.records import input_of, kink_at, op_label
from autodiff.core.tensor import Array, Tensor
from autodiff.tutor.finding import Finding, finding_at, left_the_tape
from autodiff.tutor.graph import BackwardGraph
from autodiff.tutor.zeros import why_zero


def notes_on(graph: BackwardGraph, source: Tensor, zeros: Array) -> list[Finding]:
    notes = why_zero(graph, source, zeros, {}) if zeros.any() else []
    if not any(note.cause == "kink" for note in notes):
        notes += _first_kink(graph)
    reached = {input_of(step).serial for step in graph.steps}
    return notes + _first_stop(graph, reached) + _first_exit(graph, reached)


def _first_kink(graph: BackwardGraph) -> list[Finding]:
    for step in graph.steps:
        if convention := kink_at(step.record):
            message = f"{op_label(step.record)} sits on a kink: {convention}."
            return [finding_at(step.record, "kink", message, "")]
    return []


def _first_stop(graph: BackwardGraph, reached: set[int]) -> list[Finding]:
    for record in graph.records:
        if record.op.name == "StopGradient" and record.output.serial in reached:
            message = "The route through this stop_gradient is left out of the gradient."
            return [finding_at(record, "stop_gradient", message, "")]
    return []


def _first_exit(graph: BackwardGraph, reached: set[int]) -> list[Finding]:
    for tensor, how, site in graph.tape.exits:
        if tensor.serial in reached and tensor.serial not in graph.seeds:
            message = (
                f"`{graph.names(tensor)}` is read through {how}. If the target uses that "
                "number, this route is left out of the gradient."
            )
            return [left_the_tape(tensor, site, message, repair="")]
    return []
