"""What a quiz asks, and which answers it accepts.

A student works from the rounded numbers on screen, and 1 − 0.99999² keeps only one digit of those.
So each question is also worked out from the rounded numbers, and both results count as right.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from autodiff.analysis.arrays import is_number, is_parallel, quietly, twin, value_of
from autodiff.analysis.flows import Moment, timeline_of
from autodiff.analysis.graph import Graph
from autodiff.analysis.local import contribution_again
from autodiff.analysis.records import upstream_by_serial
from autodiff.analysis.scene import Scene
from autodiff.core.record import Record, Step
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import tree_map
from autodiff.display.view.summaries import ELEMENT_DIGITS, SCALAR_DIGITS

MOST_ELEMENTS = 6

_ROUNDING_ERROR = 1e-12  # What should be zero may come out as this much.


def questions_of(graph: Graph, scene: Scene, ask: str, tolerance: float) -> list[dict[str, Any]]:
    """Each has its step, its kind, its shape, and the accepted ranges for each element."""
    questions = []
    for at, moment in enumerate(timeline_of(graph, scene)):
        if moment.kind == "forward" and ask != "gradients":
            candidates = _of_a_value(moment)
        elif moment.kind == "backward" and ask != "values":
            candidates = _of_a_gradient(graph, moment)
        else:
            continue
        for kind, answer, worked in candidates:
            ranges = [_ranges(each, tolerance) for each in (answer, _rounded(answer), worked)]
            accepted = [list(filter(None, element)) for element in zip(*ranges, strict=True)]
            questions.append({"at": at, "kind": kind, "shape": answer.shape, "accepted": accepted})
    return questions


def _of_a_value(moment: Moment) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    assert moment.node
    record, (y, *others) = moment.node.record, moment.node.values
    if record is None or others or not _can_be_asked(y.data):
        return
    worked = answer = value_of(y.data)
    with quietly(), suppress(Exception):
        worked = value_of(record.op(*_on_screen(record).inputs, **record.attr_values))
    yield "value", answer, worked if worked.shape == answer.shape else answer


def _of_a_gradient(graph: Graph, moment: Moment) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    assert moment.edge
    flow, *others = moment.flows
    if others or flow.value.data.size > MOST_ELEMENTS or not _can_be_asked(flow.contribution):
        return
    worked = answer = value_of(flow.contribution)
    if moment.edge.position is not None and moment.edge.head.values[0].data.dtype.kind != "c":
        with suppress(Exception):
            worked = _contribution_on_screen(graph, flow.steps[0])
    yield "contribution", answer, worked
    is_last = flow.after.expected > 1 and flow.after.is_complete and flow.before.exists
    if is_last and _can_be_asked(total := flow.after.total):
        yield "sum", value_of(total), _rounded(value_of(flow.before.total)) + _rounded(answer)


def _contribution_on_screen(graph: Graph, step: Step) -> np.ndarray:
    upstream = {key: _rounded(value_of(g))[()] for key, g in upstream_by_serial(step).items()}
    return contribution_again(graph, _on_screen(step.record), step.position, upstream)


def _on_screen(record: Record) -> Record:
    def shown(x: Array) -> Array:
        rounded = _rounded(value_of(x))
        if isinstance(x, Tensor):
            return twin(x, rounded)
        return rounded.item() if is_number(x) else rounded

    return record._replace(
        inputs=tree_map(shown, record.inputs), output=tree_map(shown, record.output)
    )


def _rounded(array: np.ndarray) -> np.ndarray:
    """Floats as the stepper shows them, and in the precision of a calculator."""
    if array.dtype.kind != "f":
        return array
    digits = ELEMENT_DIGITS if array.ndim else SCALAR_DIGITS
    return np.reshape([float(f"{x:.{digits}g}") for x in array.ravel().tolist()], array.shape)


def _can_be_asked(x: Array) -> bool:
    if is_parallel(x) or x.dtype.kind == "c" or not 0 < x.size <= MOST_ELEMENTS:
        return False
    return bool(np.isfinite(value_of(x)).all())


def _ranges(answer: np.ndarray, tolerance: float) -> list[tuple[float, float] | None]:
    ranges = []
    for x in answer.astype(float).ravel().tolist():
        margin = max(tolerance, 1e-6) * abs(x) + _ROUNDING_ERROR
        ranges.append((x - margin, x + margin) if np.isfinite(abs(x) + margin) else None)
    return ranges
