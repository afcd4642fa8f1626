"""What `explain` found, and how it reads."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from autodiff.analysis.arrays import norm
from autodiff.analysis.words import count_of, number
from autodiff.tutor.elements import Index, brief, largest, subscript
from autodiff.tutor.explain.healthy import Path
from autodiff.tutor.explain.repairs import Question
from autodiff.tutor.findings import Finding
from autodiff.tutor.inquiry import Inquiry
from autodiff.tutor.reports import Page, Report, Row, charts, title_of

_TONES = {"healthy": "good", "zero": "warn", "tiny": "warn", "huge": "warn"}
_STATES = {"nan": "NaN", "undefined": "finite, but the target itself is not"}


class Parameter(NamedTuple):
    """One source in the overview."""

    name: str
    shape: tuple[int, ...]
    symptom: str
    norm: float | None = None  # Of its gradient.
    ratio: float | None = None  # Of that to its own norm.
    zeros: int = 0
    non_finite: int = 0

    @classmethod
    def of(cls, x: Any, report: "Explanation") -> Self:
        if (g := report.gradient) is None:
            return cls(report.source, getattr(x, "shape", ()), report.symptom)
        counts = int(np.sum(g == 0)), int(np.sum(~np.isfinite(g)))
        ratio = norm(g) / norm(x) if norm(x) else None
        return cls(report.source, x.shape, report.symptom, norm(g), ratio, *counts)

    def row(self) -> Row:
        norms = ["" if value is None else number(value, 3) for value in (self.norm, self.ratio)]
        size = math.prod(self.shape)
        shares = [f"{n:,} of {size:,}" if n else "" for n in (self.zeros, self.non_finite)]
        cells = [self.symptom.replace("nan", "NaN"), _code(self.name), str(self.shape)]
        return Row(cells + norms + shares, _TONES.get(self.symptom, "bad"))


@dataclass(frozen=True, repr=False)
class Explanation(Report):
    """The report on one gradient. Of several sources, that is the most troubled one's."""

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
    parameters: list[Parameter] = field(default_factory=list)  # In order of depth.
    alike: list[str] = field(default_factory=list)  # Other sources with the same findings.
    others: list["Explanation"] = field(default_factory=list)  # Those with other findings.
    graph: Inquiry | None = None
    question: Question | None = None

    @property
    def ok(self) -> bool:
        return self.symptom == "healthy"

    @property
    def cause(self) -> str | None:
        """None for a healthy gradient, and "several" where no one cause accounts for it."""
        causes = [finding.cause for finding in self.findings]
        return "several" if len(causes) > 1 else next(iter(causes), None)

    def write(self, page: Page) -> None:
        page.heading(self._headline(), _TONES.get(self.symptom, "bad"))
        if len(self.findings) > 1:
            page.paragraph("No single cause accounts for it. Each of these stops a part.")
        for finding in self.findings:
            page.finding(finding)
        if self.alike:
            page.paragraph(f"The same cause was found for {', '.join(map(_code, self.alike))}.")
        for other in self.others:
            other.write(page)
        if self.parameters:
            header = ["Gradient", "Of", "Shape", "Norm", "Norm / weight", "Zeros", "Not finite"]
            page.table(header, [parameter.row() for parameter in self.parameters])
        elif self.paths:
            page.paragraph(f"It comes along {count_of(self.path_count, 'path')}.")
            rows = [Row([_arrows(names), brief(value)]) for names, value in self.paths]
            page.table(["Largest paths" if self.path_count > 3 else "Path", "Contribution"], rows)
        if self.ok and (g := self.gradient) is not None and (zeros := np.sum(g == 0)):
            page.paragraph(f"{zeros:,} of its {g.size:,} elements are zero.", _code(self.source))
        for note in self.notes:
            page.finding(note)

    def illustrate(self, page: Page) -> None:
        if self.cause in ("decay", "growth") and self.sizes:
            svg = charts.size_chart(self.sizes, self.target, self.source)
            page.figure(svg, "The size of the gradient along the backward pass")
        if len(self.parameters) > 2:
            bars = [(p.name, p.norm or 0, p.symptom) for p in self.parameters]
            page.figure(charts.norm_chart(bars), "The norm of each gradient, in order of depth")
        found = self.findings + self.notes
        marks = {f.serial: title_of(f).lower() for f in found if f.serial is not None}
        charts.mark_graph(page, self.graph, marks if len(self.parameters) < 8 else {})

    def _headline(self) -> str:
        if self.ok and self.parameters:
            return f"All {len(self.parameters)} gradients of {_code(self.target)} are healthy"
        g = np.zeros(()) if self.gradient is None else self.gradient
        state = _STATES.get(self.symptom, self.symptom)
        if self.symptom in ("nan", "infinite") and g.size > 1:
            count = np.sum(np.isnan(g) if self.symptom == "nan" else np.isinf(g))
            state += f" in {count:,} of {g.size:,} elements"
            state += f", such as {subscript(self.element or ())}" if count < g.size else ""
        elif self.symptom == "zero" and g.any():
            state += f", up to rounding ({number(largest(g), 2)})"
        elif self.symptom in ("healthy", "tiny", "huge"):
            state += f": {brief(g)}" if g.size <= 4 else f": it reaches {number(largest(g))}"
        target, source = _code(self.target), _code(self.source)
        return f"The gradient of {target} with respect to {source} is {state}"


def _arrows(names: tuple[str, ...]) -> str:
    return " → ".join(map(_code, (*names[:4], "...", *names[-4:]) if len(names) > 9 else names))


def _code(name: str) -> str:
    return name if name.startswith(("the ", "...")) else f"`{name}`"
