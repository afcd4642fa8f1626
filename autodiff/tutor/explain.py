"""Why a gradient is NaN, infinite, zero, tiny, huge or missing, from the evidence on a tape."""

import copy
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.tidying import default_target
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError, NoGradientError
from autodiff.core.paths import ancestors
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves
from autodiff.guards.registry import GradientRegistry
from autodiff.provenance.names import key_of
from autodiff.tutor import nonfinite
from autodiff.tutor.elements import Index, first_true, largest, only, peak_of
from autodiff.tutor.finding import Finding
from autodiff.tutor.graph import BackwardGraph
from autodiff.tutor.missing import op_without_rule, why_missing
from autodiff.tutor.names import Names
from autodiff.tutor.notes import notes_on
from autodiff.tutor.paths import Path, largest_paths
from autodiff.tutor.probes import precision, rounding_noise
from autodiff.tutor.scale import main_route, why_scaled
from autodiff.tutor.zeros import why_zero

TINY, HUGE = 1e-6, 1e6
"""The bounds on a gradient's largest element, relative to the seed."""

SYMPTOMS = ("nan", "infinite", "undefined", "missing", "zero", "huge", "tiny", "healthy")
"""The gravest first."""


@dataclass(frozen=True, repr=False)
class Explanation:
    target: str
    source: str
    symptom: str
    gradient: np.ndarray | None = None
    findings: list[Finding] = field(default_factory=list)
    element: Index | None = None  # Of the source: the one that the findings are about.
    notes: list[Finding] = field(default_factory=list)  # On a healthy gradient.
    paths: list[Path] = field(default_factory=list)
    path_count: int = 0
    sizes: list[float] = field(default_factory=list)  # Powers of ten, along a chain.
    recorded_target: Tree = None  # The target, if the tape has it to draw.

    @property
    def ok(self) -> bool:
        return self.symptom == "healthy"

    @property
    def cause(self) -> str | None:
        """None for a healthy gradient, and "several" where no one cause accounts for it."""
        if len(self.findings) > 1:
            return "several"
        return self.findings[0].cause if self.findings else None


def explain(tape: Tape, target: Tree = None, source: Tree = None, index: Any = None) -> Explanation:
    if target is None or not isinstance(tape, Tape):
        target = default_target(tape)
    with unobserved(), np.errstate(all="ignore"):
        given = [x for x in leaves((target, source, tape.sources)) if isinstance(x, Tensor)]
        tape = _without_checks(tape)
        names = Names(tape, given)
        target = names.target(target)
        sources = [names.find(x) for x in leaves(source)] or _default_sources(names)
        sources = [x for x in sources if getattr(x, "size", 1)]
        if not leaves(target) or not sources:
            raise InputError(
                "There is no gradient to explain. Give a target, and a float source that is not "
                "empty: ad.explain(tape, target, source)."
            )
        doctor = _Doctor(tape, target, names)
        if len(sources) > 1:
            if index is not None:
                raise InputError("index= picks an element of one source, so name that source.")
            sources = [doctor.most_troubled(sources)]
        return doctor.explain(sources[0], index)


def _without_checks(tape: Tape) -> Tape:
    """`check_numerics` would end the sweep at the very NaN that is to be explained."""
    lenient = copy.copy(tape)
    lenient.registry = GradientRegistry()
    lenient.registry.overrides.update(tape.registry.overrides)
    if any(entry[0].name == "CheckNumerics" for entry in tape.entries):
        lenient.registry.register("CheckNumerics", lambda g, y, x, message: g, replace=True)
    return lenient


def _default_sources(names: Names) -> list[Tensor]:
    if asked := leaves(names.tape.sources):
        return asked
    inputs = [value.data for value in names.values.values() if value.kind in ("input", "outside")]
    return [x for x in inputs if x.dtype.kind == "f" and names.tape.is_watching(x)]


class _Doctor:
    def __init__(self, tape: Tape, target: Tree, names: Names) -> None:
        self.tape, self.target, self.names = tape, target, names
        self.targets = leaves(target)
        self.behind = ancestors(tape.entries, [y for y in self.targets if isinstance(y, Tensor)])

    def most_troubled(self, sources: list[Any]) -> Any:
        for x in sources:
            if why_missing(self.names, self.targets, self.behind, x):
                return x
        try:
            backward = BackwardGraph(self.names, self.target, sources)
        except NoGradientError:
            return max(sources, key=lambda x: self.explain(x, None).cause == "no_rule")
        seed = _seed_size(backward.seeds)
        symptoms = [_symptom(backward.gradients.get(x.serial, 0.0), seed) for x in sources]
        return sources[symptoms.index(min(symptoms, key=SYMPTOMS.index))]

    def explain(self, x: Any, index: Any) -> Explanation:
        target = ", ".join(self._name(y, "the target") for y in self.targets[:3])
        report = Explanation(target, self._name(x, "the source"), "missing")
        on_tape = {y.serial for record in self.tape for y in record.outputs}
        if all(key_of(y) in on_tape for y in self.targets):
            report = replace(report, recorded_target=self.target)
        if missing := why_missing(self.names, self.targets, self.behind, x):
            return replace(report, findings=[missing])
        downstream = self._downstream(x)
        try:
            graph = BackwardGraph(self.names, self.target, downstream)
        except NoGradientError:
            between = self.behind & {y.serial for y in downstream[1:]}
            if finding := op_without_rule(self.tape, between):
                return replace(report, findings=[finding])
            raise
        return _diagnose(report, graph, x, index)

    def _name(self, x: Any, otherwise: str) -> str:
        is_behind = isinstance(x, Tensor) and x.serial in self.behind
        name = self.names(x) if is_behind else self.names.variable(x)
        return name if name and name != "the source" else otherwise

    def _downstream(self, source: Tensor) -> list[Tensor]:
        """The source and what follows from it, even through flat ops, to see what they block."""
        found = {source.serial: source}
        for record in self.tape:
            if any(isinstance(x, Tensor) and x.serial in found for x in record.inputs):
                found.update({y.serial: y for y in record.outputs})
        return list(found.values())


def _diagnose(report: Explanation, graph: BackwardGraph, x: Tensor, index: Any) -> Explanation:
    """Complete the report on a gradient that exists."""
    gradient = np.array(graph.gradients.get(x.serial, np.zeros(x.shape, x.dtype)))
    asked = np.ones(x.shape, bool) if index is None else _mask(index, x)
    if index is not None and np.count_nonzero(asked) == 1:
        report = replace(report, source=graph.names.element(x, first_true(asked)))
    symptom = _symptom(gradient[asked], _seed_size(graph.seeds))
    shown = gradient if index is None else np.array(gradient[index])
    report = replace(report, symptom=symptom, gradient=shown)
    if symptom in ("nan", "infinite"):
        is_bad = np.isnan(gradient) if symptom == "nan" else np.isinf(gradient)
        element = first_true(asked & is_bad)
        finding = nonfinite.trace_gradient(graph, x, element)
        return replace(report, findings=[finding], element=element)
    for y in leaves(graph.target):
        if not np.isfinite(value_of(y)).all():
            finding = nonfinite.trace_value(graph, y, first_true(~np.isfinite(value_of(y))))
            return replace(report, symptom="undefined", findings=[finding])
    if symptom == "healthy":
        paths, count = largest_paths(graph, x)
        if index is not None:
            paths = [path._replace(contribution=path.contribution[index]) for path in paths]
        notes = notes_on(graph, x, asked & (gradient == 0))
        return replace(report, paths=paths, path_count=count, notes=notes)

    noise = {}
    if symptom == "tiny":
        noise = rounding_noise(graph, precision(graph.gradients.values()), trials=1)
    if largest(gradient[asked]) <= noise.get(x.serial, 0.0):
        findings = why_zero(graph, x, asked, noise)
        if symptom == "zero" or any(finding.cause == "cancellation" for finding in findings):
            unclear = Finding("unclear", "The tape does not show what stops it.")
            return replace(report, symptom="zero", findings=findings or [unclear])
    route = main_route(graph, x)
    finding = why_scaled(graph, route, is_tiny=symptom == "tiny")
    sizes = [route[0].size - route[0].gain, *[link.size for link in route]] if route else []
    return replace(report, findings=[finding], element=peak_of(gradient * asked), sizes=sizes)


def _seed_size(seeds: dict[int, Array]) -> float:
    return max(map(largest, seeds.values()), default=1.0)


def _symptom(gradient: Array, seed: float) -> str:
    size = largest(gradient)
    if not math.isfinite(size):
        return "nan" if math.isnan(size) else "infinite"
    if size == 0:
        return "zero"
    if size < TINY * seed:
        return "tiny"
    return "huge" if size > HUGE * seed else "healthy"


def _mask(index: Any, x: Tensor) -> np.ndarray:
    try:
        mask = only(index, x.shape)
    except IndexError as error:
        raise InputError(
            f"index={index!r} does not fit the source's shape {x.shape}: {error}"
        ) from None
    if not mask.any():
        raise InputError(f"index={index!r} picks no element of the source.")
    return mask
