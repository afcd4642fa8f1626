"""Forward mode over a recorded graph: the tangent of every value, for one seed."""

import math
from dataclasses import dataclass

import numpy as np

from autodiff.analysis.arrays import ones_like, quietly, replicas
from autodiff.analysis.costs import Cost, OpCounter
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.records import dense_contribution, input_of, op_label
from autodiff.core.errors import InputError, NoGradientError, suggest
from autodiff.core.tensor import Array, Tensor
from autodiff.transforms.forward import push

_ROUNDING = 1e-3  # Wide enough for float16.
_DISAGREEMENT = (
    "The two modes disagree across {}: no tangent matches what its rule does to this gradient. "
    "That happens when a rule is not linear in the gradient, as when it clips."
)


@dataclass(frozen=True)
class Tangents:
    """How fast each value moves when every element of `source` moves at speed 1."""

    source: Value
    found: dict[int, Array]  # By key, for the values that depend on the source.
    unknown: set[int]  # The keys of those beyond an op that forward mode cannot cross.
    cost: Cost | None  # Of a pass like this for each element of the source.
    notes: list[str]

    @property
    def meaning(self) -> str:
        name = self.source.name
        if not self.source.data.ndim:
            return f"the derivative with respect to {name}"
        return f"how fast a value moves when every element of {name} moves at speed 1"

    def of(self, value: Value) -> Array | None:
        """None if it cannot be known, or if the value is not a float."""
        if value.key in self.found:
            return self.found[value.key]
        if value.key in self.unknown or value.data.dtype.kind not in "fc":
            return None
        return np.broadcast_to(0.0, value.data.shape)


def tangents_along(graph: Graph, source: Value) -> Tangents:
    found = {source.key: ones_like(source.data)}
    unknown: set[int] = set()
    with quietly(), OpCounter() as counter:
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
                pushed = push(record._replace(op=graph.op_in_force(record)), tangents)
            except Exception:  # A learner's rule may work in reverse mode only.
                unknown.update(value.key for value in results)
                continue
            for value, tangent in zip(results, pushed, strict=True):
                if isinstance(tangent, NoGradientError):
                    unknown.add(value.key)
                elif tangent is not None:
                    found[value.key] = tangent
    passes = source.data.size
    cost = None if unknown else Cost(passes, passes * counter.count)
    with np.errstate(all="ignore"):
        labels = _nonlinear_rules(graph, found, unknown) if source.key in graph.gradients else []
    return Tangents(source, found, unknown, cost, list(map(_DISAGREEMENT.format, labels)))


def _nonlinear_rules(graph: Graph, found: dict[int, Array], unknown: set[int]) -> list[str]:
    """The learner's rules across which gradient · tangent, summed over the edges, is not kept."""
    labels = []
    for position, steps in graph.steps_at.items():
        record, results = graph.records[position], graph.results[position]
        if not graph.has_learners_rule(record) or results[0].key in unknown:
            continue
        before = [_products(dense_contribution(s), found.get(input_of(s).serial)) for s in steps]
        after = [_products(graph.gradients.get(y.key), found.get(y.key)) for y in results]
        terms = np.concatenate([*before, *after])
        gap = np.concatenate(before).sum() - np.concatenate(after).sum()
        if math.isfinite(gap) and abs(gap) > _ROUNDING * np.abs(terms).sum():
            labels.append(op_label(record))
    return list(dict.fromkeys(labels))


def _products(gradient: Array | None, tangent: Array | None) -> np.ndarray:
    if gradient is None or tangent is None:
        return np.zeros(0)
    return np.ravel(np.real(np.multiply(replicas(gradient), replicas(tangent))).astype(float))


def source_named(graph: Graph, wrt: Tensor | str) -> Value:
    """The value that `wrt=` means: a tensor on the tape, or its name in the picture."""
    if isinstance(wrt, str):
        by_name = {value.name: value for value in graph.values.values()}
        if wrt not in by_name:
            raise InputError(f"Nothing on this tape is named {wrt!r}.{suggest(wrt, by_name)}")
        value: Value | None = by_name[wrt]
    else:
        value = graph.find(wrt.serial) if isinstance(wrt, Tensor) else None
    if value is None or value.kind == "constant" or value.data.dtype.kind not in "fc":
        raise InputError("wrt must be a float tensor that is on this tape, or the name of one.")
    return value
