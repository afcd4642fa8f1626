"""What `explain` found, and how it reads."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from autodiff.analysis.words import count_of, number
from autodiff.tutor.elements import Index, brief, largest, subscript
from autodiff.tutor.explain.healthy import Path
from autodiff.tutor.findings import Finding
from autodiff.tutor.inquiry import Inquiry
from autodiff.tutor.reports.charts import marked_graph, norm_chart, size_chart
from autodiff.tutor.reports.report import (
    Block,
    Figure,
    Heading,
    Paragraph,
    Report,
    Row,
    Table,
    Tone,
    finding_blocks,
    title_of,
)

_TONES: dict[str, Tone] = {"healthy": "good", "zero": "warn", "tiny": "warn", "huge": "warn"}


class Parameter(NamedTuple):
    """One source in the overview."""

    name: str
    shape: tuple[int, ...]
    symptom: str
    norm: float | None = None  # Of its gradient.
    ratio: float | None = None  # Of that to its own norm.
    zeros: int = 0
    non_finite: int = 0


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

    @property
    def ok(self) -> bool:
        return self.symptom == "healthy"

    @property
    def cause(self) -> str | None:
        """None for a healthy gradient, and "several" where no one cause accounts for it."""
        if len(self.findings) > 1:
            return "several"
        return self.findings[0].cause if self.findings else None

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [self._heading()]
        if len(self.findings) > 1:
            blocks.append(Paragraph("No single cause accounts for it. Each of these stops a part."))
        for finding in self.findings:
            blocks += finding_blocks(finding)
        if self.alike:
            blocks.append(
                Paragraph(f"The same cause was found for {', '.join(map(_code, self.alike))}.")
            )
        for other in self.others:
            blocks += other.blocks()
        if self.parameters:
            header = ["Gradient", "Of", "Shape", "Norm", "Norm / weight", "Zeros", "Not finite"]
            blocks.append(Table(header, list(map(_parameter_row, self.parameters))))
        elif self.paths:
            lead = f"It is the sum over {count_of(self.path_count, 'path')}."
            lead += " The largest:" if self.path_count > len(self.paths) else ""
            rows = [Row([_route(names), brief(value)]) for names, value in self.paths]
            blocks.append(Paragraph(lead if self.path_count > 1 else "It comes along one path."))
            blocks.append(Table(["Path", "Contribution"], rows))
        if self.ok and self.gradient is not None and self.notes and not self.gradient.all():
            zeros, size = np.count_nonzero(self.gradient == 0), self.gradient.size
            words = f"{zeros:,} of its {size:,} elements {'is' if zeros == 1 else 'are'} zero."
            blocks.append(Paragraph(words, _code(self.source) if self.parameters else ""))
        return blocks + [block for note in self.notes for block in finding_blocks(note)]

    def figures(self) -> list[Block]:
        charts: list[Block] = []
        if self.cause in ("decay", "growth") and self.sizes:
            svg = size_chart(self.sizes, self.target, self.source)
            charts.append(Figure(svg, "The size of the gradient along the backward pass"))
        if len(self.parameters) > 2:
            bars = [(p.name, p.norm, p.symptom) for p in self.parameters]
            charts.append(Figure(norm_chart(bars), "The norm of each gradient, in order of depth"))
        found = [*self.findings, *self.notes]
        marks = {f.serial: title_of(f).lower() for f in found if f.serial is not None}
        return charts + (marked_graph(self.graph, marks) if self.graph else [])

    def _heading(self) -> Heading:
        if self.ok and self.parameters:
            every = "Both" if len(self.parameters) == 2 else f"All {len(self.parameters)}"
            return Heading(f"{every} gradients of {_code(self.target)} are healthy", "good")
        g = np.zeros(()) if self.gradient is None else self.gradient
        state = {"nan": "NaN", "undefined": "finite, but the target itself is not"}.get(
            self.symptom, self.symptom
        )
        if self.symptom in ("nan", "infinite") and g.size > 1:
            count = np.count_nonzero(np.isnan(g) if self.symptom == "nan" else np.isinf(g))
            state += (
                f" in {count:,} of {g.size:,} elements, first at {subscript(self.element or ())}"
            )
        elif self.symptom == "zero" and g.any():
            state += f", up to rounding ({number(largest(g), 2)})"
        elif self.symptom in ("healthy", "tiny", "huge"):
            is_shown = g.size == 1 or self.ok
            state += (
                f": {brief(g)}" if is_shown else f": its largest element is {number(largest(g))}"
            )
        subject = f"The gradient of {_code(self.target)} with respect to {_code(self.source)}"
        return Heading(f"{subject} is {state}", _TONES.get(self.symptom, "bad"))


def _parameter_row(p: Parameter) -> Row:
    size = math.prod(p.shape)
    norms = ["" if value is None else number(value, 3) for value in (p.norm, p.ratio)]
    shares = [_share(count, size) for count in (p.zeros, p.non_finite)]
    cells = ["NaN" if p.symptom == "nan" else p.symptom, _code(p.name), str(p.shape)]
    return Row([*cells, *norms, *shares], _TONES.get(p.symptom, "bad"))


def _share(count: int, size: int) -> str:
    return "" if not count else "all" if count == size else f"{count:,} of {size:,}"


def _route(names: tuple[str, ...]) -> str:
    if len(names) > 9:
        names = (*names[:4], f"... {count_of(len(names) - 8, 'tensor')} ...", *names[-4:])
    return " → ".join(map(_code, names))


def _code(name: str) -> str:
    return name if name.startswith(("the ", "...")) else f"`{name}`"
