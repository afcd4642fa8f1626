"""Forward mode over a recorded graph: the tangent of every value, for one seed."""

from dataclasses import dataclass

import numpy as np

from autodiff.core.dispatch import unobserved
from autodiff.core.errors import InputError, NoGradientError, suggest
from autodiff.core.standin import in_form_of
from autodiff.core.tensor import Array, Tensor
from autodiff.insight.costs import Cost, OpCounter
from autodiff.insight.graph import Graph, Value
from autodiff.transforms.forward import push


@dataclass(frozen=True)
class Tangents:
    """How fast each value moves when every element of `source` moves at speed 1."""

    source: Value
    found: dict[int, Array]  # By key, for the values that depend on the source.
    unknown: set[int]  # The keys of those beyond an op that forward mode cannot cross.
    cost: Cost | None  # Of a pass like this for each element of the source.

    def of(self, value: Value) -> Array | None:
        """None if it cannot be known, or if the value is not a float."""
        if value.key in self.found:
            return self.found[value.key]
        if value.key in self.unknown or value.data.dtype.kind != "f":
            return None
        return np.broadcast_to(0.0, value.data.shape)


def tangents_by(graph: Graph, source: Value) -> Tangents:
    with unobserved():
        found = {source.key: in_form_of(source.data, None) + 1}
    unknown: set[int] = set()
    with unobserved(), np.errstate(all="ignore"), OpCounter() as counter:
        for record, operands, results in zip(
            graph.records, graph.operands, graph.results, strict=True
        ):
            if unknown and any(value and value.key in unknown for value in operands):
                unknown.update(value.key for value in results)
                continue
            tangents = [found.get(value.key) if value else None for value in operands]
            if all(tangent is None for tangent in tangents):
                continue
            try:
                pushed = push(record.op, tangents, record.output, record.inputs, record.attr_values)
            except Exception:  # A learner's rule may work in reverse mode only.
                unknown.update(value.key for value in results)
                continue
            for value, tangent in zip(results, pushed, strict=True):
                if isinstance(tangent, NoGradientError):
                    unknown.add(value.key)
                elif tangent is not None:
                    found[value.key] = tangent
    passes = source.data.size
    return Tangents(
        source, found, unknown, None if unknown else Cost(passes, passes * counter.count)
    )


def source_named(graph: Graph, wrt: Tensor | str) -> Value:
    """The value that `wrt=` means: a tensor on the tape, or its name in the picture."""
    if isinstance(wrt, str):
        by_name = {value.name: value for value in graph.values.values()}
        if wrt not in by_name:
            raise InputError(f"Nothing on this tape is named {wrt!r}.{suggest(wrt, by_name)}")
        value: Value | None = by_name[wrt]
    else:
        value = graph.find(wrt.serial) if isinstance(wrt, Tensor) else None
    if value is None or value.kind == "constant" or value.data.dtype.kind != "f":
        raise InputError("wrt must be a float tensor that is on this tape, or the name of one.")
    return value
