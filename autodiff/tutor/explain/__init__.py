"""`ad.explain`: find the cause of a bad gradient, and test a repair by replaying the tape."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.words import number
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError, UnseenWorkError
from autodiff.core.record import ancestors, descendants, first_serial
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree, leaves, leaves_with_paths, path_name
from autodiff.guards.connections import find_gap, refuse_unseen_work
from autodiff.guards.questions import as_tree
from autodiff.provenance.names import variable_names
from autodiff.tutor import elements
from autodiff.tutor.elements import is_finite, is_inexact, largest, only, peak_of
from autodiff.tutor.experiments import rounding_noise
from autodiff.tutor.explain import healthy, nonfinite, scale, zeros
from autodiff.tutor.explain.repairs import NOT_FINITE, Question
from autodiff.tutor.explain.report import Explanation, Parameter
from autodiff.tutor.findings import KEEP_A_TENSOR, Finding, quote
from autodiff.tutor.inquiry import Inquiry

_MOST_SERIOUS_FIRST = (*NOT_FINITE, "missing", "zero", "huge", "tiny", "healthy")
_MOST_DIAGNOSED, _MOST_EXPLAINED = 8, 3  # Troubled parameters mostly share their causes.


def explain(
    tape: Tape, target: Tree = None, source: Tree = None, *, index: Any = None
) -> Explanation:
    """Say why a gradient is NaN, infinite, zero, tiny, huge or missing, or where it comes from.

    `target` and `source` are tensors or their names; by default, those last differentiated.
    Several sources get an overview, with the troubled ones explained first. `index` asks about
    one element of the source. A repair is offered only after a replay has shown that it works.
    """
    if isinstance(tape, Tape) and not all(isinstance(y, (Tensor, str)) for y in leaves(target)):
        finding = Finding("not_a_tensor", "The target is a plain value, which has no history.")
        if tape.exits:
            _, how, site = tape.exits[-1]
            finding = finding.adding(f"A tensor left the tape through {how}.", cause="left_tape")
            finding = replace(finding, repair=KEEP_A_TENSOR, quote=quote(site))
        return Explanation("the target", "the source", "missing", findings=[finding])
    # A tensor that the tape never saw has a name only among the caller's variables.
    source, variables = as_tree(source), sys._getframe(1).f_locals.items()
    known = {id(x): name for name, x in variables if not name.startswith("_")}
    keyed = [(p, x) for p, x in leaves_with_paths(source) if p and isinstance(p[0], str)]
    known |= {id(x): path_name("", path) for path, x in keyed}
    with unobserved(), np.errstate(all="ignore"):
        graph = Inquiry(tape, target)
        inputs = [v.data for v in graph.values.values() if v.kind in ("input", "outside")]
        sources = leaves(source) or leaves(tape.sources) or list(filter(is_inexact, inputs))
        sources = [x for x in sources if getattr(x, "size", 1)]
        if not sources or (len(sources) > 1 and index is not None):
            raise InputError(
                "Name a float source that is not empty, and just one if you give index=, as in "
                "ad.explain(tape, target, source)."
            )
        return _overview(graph, [_first_look(graph, x, known.get(id(x))) for x in sources], index)


def _overview(graph: Inquiry, cases: list[tuple[Any, Explanation]], index: Any) -> Explanation:
    """Measure the gradient of every source, and diagnose those with the most serious symptoms."""
    depth = {key: position for position, key in enumerate(graph.values)}
    cases.sort(key=lambda case: depth.get(getattr(case[0], "serial", -1), -1))
    zeros.differentiate_from(graph, [x for x, report in cases if not report.findings])
    reports = [
        report if report.findings else _measured(report, graph, x, index) for x, report in cases
    ]
    order = sorted(range(len(cases)), key=lambda i: _MOST_SERIOUS_FIRST.index(reports[i].symptom))

    explained: dict[object, Explanation] = {}
    for i in [i for i in order if not reports[i].ok][:_MOST_DIAGNOSED]:
        question = reports[i].question
        report = reports[i] = _diagnosed(reports[i], question) if question else reports[i]
        causes = tuple((finding.cause, finding.quote) for finding in report.findings)
        if causes in explained:
            explained[causes].alike.append(report.source)
        elif len(explained) < _MOST_EXPLAINED:
            tested = [question.with_tested_repair(f) if question else f for f in report.findings]
            explained[causes] = replace(report, findings=tested)
    first, *others = explained.values() or reports[:1]
    if first.ok and (question := first.question):
        paths, count = healthy.largest_paths(graph, question.source)
        paths = [healthy.Path(names, g if index is None else g[index]) for names, g in paths]
        first = replace(first, paths=paths, path_count=count, notes=healthy.notes_on(question))
    parameters = [Parameter.of(x, report) for (x, _), report in zip(cases, reports, strict=True)]
    return replace(first, others=others, parameters=parameters if len(cases) > 1 else [])


def _first_look(graph: Inquiry, given: Any, known_as: str | None) -> tuple[Any, Explanation]:
    """The source that is meant, and a report with a finding if it has no gradient at all."""
    x, gap = given, None
    try:
        x = graph.named(given)
    except InputError as error:
        if isinstance(given, str):
            raise
        gap = Finding("overwritten", str(error))
    name = "the source"
    if isinstance(x, Tensor):
        name = graph.names.variable(x) or known_as or graph.names.describe(x)
    target = ", ".join(map(graph.names.describe, graph.target_tensors[:3]))
    gap = gap or _why_missing(graph, x, name)
    return x, Explanation(target, name, "missing", findings=[gap] if gap else [], graph=graph)


def _why_missing(graph: Inquiry, x: Any, name: str) -> Finding | None:
    tape, targets = graph.tape, graph.target_tensors
    if not isinstance(x, Tensor):
        message = "The source is a plain number or array, and a tape records only tensors."
        return Finding("not_a_tensor", message, "Wrap it in `ad.tensor` before computing with it.")
    if not is_inexact(x):
        message = f"Its dtype is {x.dtype}, and only floats have a gradient."
        repair = "Make it a float: `ad.tensor(2.0)`, or `ad.tensor(data, dtype=float)`."
        return Finding("integer", message, repair, quote=quote(x._birth and x._birth[1]))
    after = descendants(graph.records, [x.serial] if tape.is_watching(x) else [], graph.overrides)
    try:
        refuse_unseen_work(tape, targets, after)
    except UnseenWorkError as error:
        return Finding("outside_tape" if tape.watch_all else "unwatched", str(error))
    behind = ancestors(graph.records, targets)
    if x.serial in behind and tape.is_watching(x):
        between = (after & behind) - {x.serial}
        for record in [r for r in graph.records if first_serial(r) in between]:
            if tape.registry.gradient_of(record.op) is None:
                message = f"The gradient has to pass {graph.label(record)}, which has no rule."
                return Finding("no_rule", message, "Give it one in `ad.define_op`.").at(record)
        return None
    gap = find_gap(tape, targets, x, {x.serial: name} | variable_names(tape, [x]))
    reason = gap.reason.removesuffix(gap.site.where) if gap.site else gap.reason
    message = f"No recorded path leads from it to the target: {reason}."
    if gap.cause == "rebound" and not (size := largest(value_of(x))) < 1e6:
        message += f" The largest element of the new one is {number(size)}. {scale.STEP_SIZE}"
    serial = (x if gap.tensor is None else gap.tensor).serial
    return Finding(gap.cause, message, gap.repair, quote=quote(gap.site), serial=serial)


def _measured(report: Explanation, graph: Inquiry, x: Tensor, index: Any) -> Explanation:
    picked = ... if index is None else index
    try:
        question = Question(graph, x, only(picked, x.shape))
    except IndexError as error:
        raise InputError(f"index={index!r} does not fit the shape {x.shape}: {error}") from None
    if not (count := np.count_nonzero(question.asked)):
        raise InputError(f"index={index!r} picks no element of the source.")
    name, g = report.source, np.array(question.gradient[picked])
    if count == 1 < x.size:
        name += elements.subscript(peak_of(question.asked))
    return replace(report, source=name, symptom=question.symptom, gradient=g, question=question)


def _diagnosed(report: Explanation, question: Question) -> Explanation:
    graph, x, symptom = question.graph, question.source, report.symptom
    element = peak_of(gradient := np.where(question.asked, question.gradient, 0))
    report = replace(report, element=element)
    if symptom in ("nan", "infinite"):
        return replace(report, findings=[nonfinite.why_bad_gradient(graph, x, element)])
    if symptom == "undefined":
        y = next(y for y in graph.target_tensors if not is_finite(y))
        return replace(report, findings=[nonfinite.why_bad_value(graph, y, peak_of(value_of(y)))])
    eps = elements.precision(graph.backward_order())
    noise = rounding_noise(graph, eps, 2, [x.serial]) if symptom == "tiny" else {}
    if largest(gradient) <= largest(noise.get(x.serial, 0.0) * question.asked):
        findings = zeros.why_zero(question, noise and rounding_noise(graph, eps, 2))
        if symptom == "zero" or {"cancellation", "stationary"} & {f.cause for f in findings}:
            unclear = Finding("unclear", "The tape does not show what stops it.")
            return replace(report, symptom="zero", findings=findings or [unclear])
    path = scale.main_path(graph, x, element)
    sizes = [path[0].size - path[0].gain, *[link.size for link in path]] if path else []
    return replace(report, findings=[scale.why_scaled(question, path)], sizes=sizes)
