"""The symptom of each gradient on a tape, and the findings for the troubled ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from autodiff.analysis.arrays import norm, value_of
from autodiff.core.errors import InputError
from autodiff.core.record import ancestors
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree, leaves
from autodiff.tutor.elements import is_inexact, largest, only, peak_of, precision, subscript
from autodiff.tutor.experiments import Gradients, rounding_noise
from autodiff.tutor.explain.healthy import largest_paths, notes_on
from autodiff.tutor.explain.missing import why_missing, why_no_target
from autodiff.tutor.explain.nonfinite import why_bad_gradient, why_bad_value
from autodiff.tutor.explain.question import SYMPTOMS, Question
from autodiff.tutor.explain.report import Explanation, Parameter
from autodiff.tutor.explain.scale import main_route, why_scaled
from autodiff.tutor.explain.zeros import why_zero
from autodiff.tutor.findings import Finding
from autodiff.tutor.inquiry import Inquiry

_MOST_DIAGNOSED = 8  # Troubled parameters mostly share their causes.
_MOST_EXPLAINED = 3


def diagnose(
    tape: Tape, target: Tree, source: Tree, index: Any, known: Mapping[int, str]
) -> Explanation:
    """`known` has the caller's names for tensors, by serial number."""
    if not all(isinstance(y, (Tensor, str)) for y in leaves(target)) and isinstance(tape, Tape):
        return Explanation("the target", "the source", "missing", findings=[why_no_target(tape)])
    graph = Inquiry(tape, target)
    inputs = [value.data for value in graph.values.values() if value.kind in ("input", "outside")]
    sources = [graph.named(x) for x in leaves(source) or leaves(tape.sources)]
    sources = [x for x in sources or filter(is_inexact, inputs) if getattr(x, "size", 1)]
    if not sources:
        raise InputError(
            "There is no gradient to explain. Give a target, and a float source that is not "
            "empty: ad.explain(tape, target, source)."
        )
    if len(sources) > 1 and index is not None:
        raise InputError("index= picks an element of one source, so name that source.")
    return _Doctor(graph, sources, known).explain(index)


class _Doctor:
    def __init__(self, graph: Inquiry, sources: list[Any], known: Mapping[int, str]) -> None:
        self.graph = graph
        depth = {key: position for position, key in enumerate(graph.values)}
        self.sources = sorted(sources, key=lambda x: depth.get(getattr(x, "serial", -1), -1))
        self.known = known
        behind = ancestors(graph.records, [y.data for y in graph.targets])
        self.gaps = [why_missing(graph, behind, x, self._name(x)) for x in self.sources]

        # The values behind flat ops get gradients too, to show what those ops hold back.
        reached = {x.serial: x for x, gap in zip(self.sources, self.gaps, strict=True) if not gap}
        for record in graph.records:
            has_rule = graph.tape.registry.gradient_of(record.op) is not None
            if has_rule and any(getattr(x, "serial", None) in reached for x in record.inputs):
                reached.update({y.serial: y for y in record.outputs})
        graph.differentiate(reached.values())
        self._noise: Gradients | None = None

    def explain(self, index: Any) -> Explanation:
        graph = self.graph
        target = ", ".join(graph.name(y.data) for y in graph.targets[:3])
        reports, questions = [], {}
        for x, gap in zip(self.sources, self.gaps, strict=True):
            report = Explanation(target, self._name(x), "missing", graph=graph)
            if gap:
                reports.append(replace(report, findings=[gap]))
                continue
            question = questions[len(reports)] = Question(graph, x, _mask(index, x))
            if index is not None and np.count_nonzero(question.asked) == 1:
                report = replace(report, source=report.source + subscript(peak_of(question.asked)))
            shown = np.array(question.gradient[... if index is None else index])
            reports.append(replace(report, symptom=question.symptom, gradient=shown))

        order = sorted(range(len(reports)), key=lambda i: SYMPTOMS.index(reports[i].symptom))
        explained: dict[object, Explanation] = {}
        for i in [i for i in order if not reports[i].ok][:_MOST_DIAGNOSED]:
            report = reports[i] = (
                self._troubled(reports[i], questions[i]) if i in questions else reports[i]
            )
            causes = tuple((finding.cause, finding.quote) for finding in report.findings)
            if causes in explained:
                explained[causes].alike.append(report.source)
            elif len(explained) < _MOST_EXPLAINED:
                if i in questions:
                    tested = list(map(questions[i].with_tested_repair, report.findings))
                    report = replace(report, findings=tested)
                explained[causes] = report
        if len(reports) == 1:
            return next(iter(explained.values()), None) or _healthy(reports[0], questions[0], index)
        first, *others = list(explained.values()) or [_healthy(reports[0], questions[0], None)]
        parameters = list(map(_parameter, self.sources, reports))
        return replace(first, others=others, parameters=parameters)

    def _name(self, x: Any) -> str:
        if not isinstance(x, Tensor):
            return "the source"
        return self.graph.names.variable(x) or self.known.get(x.serial) or self.graph.name(x)

    def _troubled(self, report: Explanation, question: Question) -> Explanation:
        graph, x, symptom = self.graph, question.source, report.symptom
        gradient = np.where(question.asked, question.gradient, 0)
        element = peak_of(gradient)
        if symptom in ("nan", "infinite"):
            return replace(report, findings=[why_bad_gradient(graph, x, element)], element=element)
        if symptom == "undefined":
            y = next(y.data for y in graph.targets if not np.isfinite(value_of(y.data)).all())
            return replace(report, findings=[why_bad_value(graph, y, peak_of(value_of(y)))])
        if symptom == "tiny" and self._noise is None:
            self._noise = rounding_noise(graph, precision(graph.gradients.values()), trials=2)
        noise = self._noise if self._noise and symptom == "tiny" else {}
        if largest(gradient) <= largest(noise.get(x.serial, 0.0) * question.asked):
            findings = why_zero(question, noise)
            if symptom == "zero" or {"cancellation", "stationary"} & {f.cause for f in findings}:
                unclear = Finding("unclear", "The tape does not show what stops it.")
                return replace(report, symptom="zero", findings=findings or [unclear])
        route = main_route(graph, x, element)
        sizes = [route[0].size - route[0].gain, *[link.size for link in route]] if route else []
        return replace(report, findings=[why_scaled(question, route)], element=element, sizes=sizes)


def _healthy(report: Explanation, question: Question, index: Any) -> Explanation:
    paths, count = largest_paths(question.graph, question.source)
    if index is not None:
        paths = [path._replace(contribution=path.contribution[index]) for path in paths]
    return replace(report, paths=paths, path_count=count, notes=notes_on(question))


def _parameter(x: Any, report: Explanation) -> Parameter:
    g = report.gradient
    if g is None:
        return Parameter(report.source, np.shape(value_of(x)), report.symptom)
    ratio = norm(g) / norm(x) if norm(x) else None
    zeros, bad = np.count_nonzero(g == 0), np.count_nonzero(~np.isfinite(g))
    return Parameter(report.source, x.shape, report.symptom, norm(g), ratio, int(zeros), int(bad))


def _mask(index: Any, x: Tensor) -> np.ndarray:
    try:
        mask = only(() if index is None else index, x.shape)
    except IndexError as error:
        raise InputError(
            f"index={index!r} does not fit the source's shape {x.shape}: {error}"
        ) from None
    if not mask.any():
        raise InputError(f"index={index!r} picks no element of the source.")
    return mask
