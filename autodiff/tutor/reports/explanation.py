"""How an explanation reads."""

from dataclasses import dataclass

import numpy as np

from autodiff.analysis.words import count_of, number
from autodiff.core.tape import Tape
from autodiff.tutor.elements import largest, subscript
from autodiff.tutor.explain import Explanation
from autodiff.tutor.finding import Finding
from autodiff.tutor.reports.amounts import brief
from autodiff.tutor.reports.charts import size_chart
from autodiff.tutor.reports.marked import marked_graph
from autodiff.tutor.reports.report import (
    Block,
    Figure,
    Heading,
    Paragraph,
    Report,
    Row,
    Source,
    Table,
    Tone,
)

TITLES = {
    "singular": "Singular point",
    "domain": "Outside the domain",
    "where_leak": "Leak through where",
    "bad_input": "Bad input",
    "saturated": "Saturated unit",
    "flat": "Flat op",
    "stop_gradient": "Stopped gradient",
    "left_tape": "Off the tape",
    "branch": "Special case",
    "outside_tape": "Outside the tape",
    "times_zero": "Multiplied by zero",
    "stationary": "Stationary point",
    "scale": "One strong factor",
    "unclear": "No single cause",
}
"""Where a cause's own name would not do as a title."""


def title_of(finding: Finding) -> str:
    return TITLES.get(finding.cause, finding.cause.replace("_", " ").capitalize())


def finding_blocks(finding: Finding, label: str | None = None) -> list[Block]:
    blocks: list[Block] = [
        Paragraph(finding.message, title_of(finding) if label is None else label)
    ]
    if finding.quote:
        blocks.append(Source(finding.quote))
    if finding.repair:
        blocks.append(Paragraph(finding.repair, "What to do"))
    return blocks


@dataclass(frozen=True, repr=False, kw_only=True)
class ExplanationReport(Report, Explanation):
    tape: Tape

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [self._heading()]
        if len(self.findings) > 1:
            blocks.append(Paragraph("No single cause accounts for it. Each of these stops a part."))
        for finding in self.findings:
            blocks += finding_blocks(finding)
        if self.paths:
            blocks += self._paths()
        if self.ok and self.gradient is not None and not self.gradient.all():
            zeros, size = np.count_nonzero(self.gradient == 0), self.gradient.size
            verb = "is" if zeros == 1 else "are"
            blocks.append(Paragraph(f"{zeros:,} of its {size:,} elements {verb} zero."))
        for note in self.notes:
            blocks.append(Paragraph(note.message, title_of(note)))
            blocks += [Source(note.quote)] if note.quote else []
        return blocks

    def figures(self) -> list[Block]:
        chart: list[Block] = []
        if self.cause in ("decay", "growth") and self.sizes:
            svg = size_chart(self.sizes, self.target, self.source)
            chart.append(Figure(svg, "The size of the gradient along the backward pass"))
        found = [*self.findings, *self.notes]
        marks = {f.serial: title_of(f).lower() for f in found if f.serial is not None}
        return chart + marked_graph(self.tape, self.recorded_target, marks)

    def _heading(self) -> Heading:
        subject = f"The gradient of {_code(self.target)} by {_code(self.source)}"
        g = np.zeros(()) if self.gradient is None else self.gradient
        tone: Tone = "bad"
        if self.symptom in ("nan", "infinite"):
            count = np.count_nonzero(np.isnan(g) if self.symptom == "nan" else np.isinf(g))
            state = "is NaN" if self.symptom == "nan" else "is infinite"
            if g.size > 1:
                first = subscript(self.element or ())
                state += f" in {count:,} of {g.size:,} elements, first at {first}"
        elif self.symptom == "undefined":
            state = "is finite, but the target itself is not"
        elif self.symptom == "missing":
            state = "is missing"
        elif self.symptom == "zero":
            tone, state = "warn", "is zero"
            state += f", up to rounding ({number(largest(g), 2)})" if g.any() else ""
        elif self.symptom == "healthy":
            tone, state = "good", f"is healthy: {brief(g)}"
        else:
            size = brief(g) if g.size == 1 else f"its largest element is {number(largest(g))}"
            tone, state = "warn", f"is {self.symptom}: {size}"
        return Heading(f"{subject} {state}", tone)

    def _paths(self) -> list[Block]:
        if self.path_count == 1:
            lead = "It comes along one path."
        else:
            lead = f"It is the sum over {count_of(self.path_count, 'path')}."
            lead += " The largest:" if self.path_count > len(self.paths) else ""
        rows = [Row([" → ".join(map(_code, names)), brief(value)]) for names, value in self.paths]
        return [Paragraph(lead), Table(["Path", "Contribution"], rows)]


def _code(name: str) -> str:
    return name if name.startswith(("the ", "…")) else f"`{name}`"
