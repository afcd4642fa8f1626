"""What `check_grad` found, and how it reads."""

import math
from dataclasses import dataclass, field

from autodiff.analysis.words import count_of, number
from autodiff.tutor.check_backward.mistakes import Slip
from autodiff.tutor.check_backward.report import slip_blocks
from autodiff.tutor.check_grad.comparison import Comparison, Probe, gravest
from autodiff.tutor.elements import told_apart
from autodiff.tutor.findings import Finding
from autodiff.tutor.reports.report import (
    Block,
    Heading,
    Paragraph,
    Report,
    Row,
    Table,
    Tone,
    finding_blocks,
)

_MODES = {"yours": "your gradient", "reverse": "reverse mode", "forward": "forward mode"}
_SUBJECTS = {"forward": "The forward-mode derivative", "second order": "The second derivative"}
_TITLES = {"mismatch": "", "shape": "", "value": "Another value"}
_MOST_ROWS = 12


@dataclass(frozen=True, repr=False)
class GradCheck(Report):
    ok: bool
    comparisons: list[Comparison] = field(default_factory=list)
    finding: Finding | None = None
    worst: Probe | None = None
    first_wrong: str | None = None  # The argument.
    slips: list[Slip] = field(default_factory=list)  # All that fit, the likeliest first.
    unchecked: list[str] = field(default_factory=list)
    is_weighted: bool = False
    skipped: str = ""  # Why forward mode could not run.
    reveal: bool = True

    @property
    def slip(self) -> str | None:
        return self.slips[0].kind if self.slips else None

    @property
    def cause(self) -> str | None:
        return self.finding.cause if self.finding else None

    @property
    def op(self) -> str | None:
        """The name of the op whose rule is at fault, or that sits on a kink."""
        return self.finding.op if self.finding else None

    def __bool__(self) -> bool:
        return self.ok

    def blocks(self) -> list[Block]:
        if self.finding and self.cause == "unanswered":
            return [Heading(self.finding.message.rstrip("."), "quiet")]
        blocks: list[Block] = [self._heading(), *self._explanation()]
        if self.reveal and not self.ok and self.comparisons:
            probes = gravest(self.comparisons).probes[:6]
            if self.worst and self.worst not in probes:
                probes.append(self.worst)
            rows = list(map(_probe_row, probes))
            blocks += [Table(["Element", "Gradient", "Finite differences"], rows)] if rows else []
        listed = self.comparisons
        if len(listed) > _MOST_ROWS:
            listed = [c for c in listed if c.status != "agrees"]
            names = {c.name for c in self.comparisons} - {c.name for c in listed}
            blocks.append(Paragraph(f"It agrees for {count_of(len(names), 'array')}."))
        if listed:
            header = [
                "Verdict",
                "With respect to",
                "Gradient from",
                "Checked along",
                "Relative error",
            ]
            blocks.append(Table(header[: 4 + self.reveal], [_row(c, self.reveal) for c in listed]))
        notes = []
        if self.is_weighted and self.finding:
            notes.append("The result is an array, so it was given a random upstream gradient.")
        if self.skipped:
            notes.append(f"Forward mode was not checked. {self.skipped}")
        if self.unchecked:
            notes.append(f"Passed as given, and not checked: `{'`, `'.join(self.unchecked)}`.")
        return blocks + ([Paragraph(" ".join(notes), tone="quiet")] if notes else [])

    def _explanation(self) -> list[Block]:
        if self.finding is None:
            return []
        blocks = finding_blocks(self.finding, _TITLES.get(self.finding.cause))
        if not self.slips:
            return blocks
        if self.cause == "rule":
            return blocks + slip_blocks(self.slips, "the rule", None, self.reveal)
        return slip_blocks(self.slips, f"`{self.first_wrong}`", self.finding.quote, self.reveal)

    def _heading(self) -> Heading:
        if self.ok and self.cause == "kink":
            return Heading("No bug found, but this point is on a kink", "warn")
        if self.ok:
            return Heading("The gradient agrees with finite differences", "good")
        if self.cause == "value":
            return Heading("The function's value is not the one that NumPy gives", "bad")
        failed = [c.mode for c in self.comparisons if _disagrees(c)]
        if self.cause in ("random", "unclear", "not_finite") and not failed:
            return Heading("The gradient cannot be checked at this point", "warn")
        subject = _SUBJECTS.get(failed[0] if failed else "", "The gradient")
        what = f"{subject} with respect to `{self.first_wrong}`"
        return Heading(f"{what} disagrees with finite differences", "bad")


def _disagrees(comparison: Comparison) -> bool:
    if comparison.status == "not finite" and comparison.worst:
        return math.isfinite(comparison.worst.numeric)  # A NaN, where there is a slope.
    return comparison.status in ("differs", "misshapen")


def _probe_row(probe: Probe) -> Row:
    if probe.status == "agrees":
        return Row([f"`{probe.name}`", number(probe.claimed), number(probe.numeric)], "good")
    return Row([f"`{probe.name}`", *told_apart(probe.claimed, probe.numeric)], "bad")


def _row(comparison: Comparison, reveal: bool) -> Row:
    tried, size, worst = (
        len({p.element for p in comparison.probes}),
        comparison.size,
        comparison.worst,
    )
    elements = count_of(size, "element") if tried == size else f"{tried} of {size:,} elements"
    cells = [
        "wrong shape" if comparison.status == "misshapen" else comparison.status,
        f"`{comparison.name}`",
        _MODES.get(comparison.mode, comparison.mode),
        "a random direction" if worst and worst.element is None else elements,
        number(worst.error, 2) if worst else "",
    ]
    tone: Tone = "good" if comparison.status == "agrees" else "warn"
    return Row(cells[: 4 + reveal], "bad" if _disagrees(comparison) else tone)
