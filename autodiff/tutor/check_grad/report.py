"""What `check_grad` found, and how it reads."""

import math
from dataclasses import dataclass, field

from autodiff.analysis.words import count_of, number
from autodiff.tutor.check_backward.report import write_slips
from autodiff.tutor.check_backward.slips import Slip
from autodiff.tutor.check_grad.differences import Comparison, Probe, most_serious
from autodiff.tutor.elements import distinguish
from autodiff.tutor.findings import Finding
from autodiff.tutor.reports import Page, Report, Row

_MODES = {"yours": "your gradient", "reverse": "reverse mode", "forward": "forward mode"}
_SUBJECTS = {"forward": "The forward-mode derivative", "second order": "The second derivative"}
_MOST_ROWS = 12


@dataclass(frozen=True, repr=False)
class GradCheck(Report):
    ok: bool
    finding: Finding | None = None
    comparisons: list[Comparison] = field(default_factory=list)
    worst: Probe | None = None
    first_wrong: str | None = None  # The argument.
    slips: list[Slip] = field(default_factory=list)  # All that fit, the likeliest first.
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reveal: bool = True

    @property
    def cause(self) -> str | None:
        return self.finding.cause if self.finding else None

    @property
    def op(self) -> str | None:
        """The name of the op whose rule is at fault, or that sits on a kink."""
        return self.finding.op if self.finding else None

    @property
    def slip(self) -> str | None:
        return self.slips[0].kind if self.slips else None

    def __bool__(self) -> bool:
        return self.ok

    def write(self, page: Page) -> None:
        page.heading(*self._headline())
        is_rule = self.cause == "rule"
        if self.finding and self.cause != "unanswered" and (is_rule or not self.slips):
            page.finding(self.finding)
        quoted = self.finding.quote if self.finding and not is_rule else None
        of = "the rule" if is_rule else f"`{self.first_wrong}`"
        write_slips(page, self.slips, of, quoted, self.reveal)
        if self.reveal and self.worst and not self.ok:
            probes = dict.fromkeys([*most_serious(self.comparisons).probes[:6], self.worst])
            page.table(["Element", "Gradient", "Finite differences"], list(map(_numbers, probes)))
        listed = self.comparisons
        if len(listed) > _MOST_ROWS:
            listed = [c for c in listed if c.status != "agrees"][:_MOST_ROWS]
            names = {c.name for c in self.comparisons}
            wrong = {c.name for c in self.comparisons if c.status != "agrees"}
            page.paragraph(f"It agrees for {len(names - wrong)} of {len(names)} arrays.")
        if listed:
            header = ["Verdict", "With respect to", "From", "Checked along", "Relative error"]
            page.table(header[: 4 + self.reveal], [_summary(c, self.reveal) for c in listed])
        unchecked = f"Passed as given, and not checked: `{'`, `'.join(self.unchecked)}`."
        for note in self.notes + [unchecked] * bool(self.unchecked):
            page.paragraph(note, tone="quiet")

    def _headline(self) -> tuple[str, str]:
        failed = [c.mode for c in self.comparisons if _disagrees(c)]
        if self.finding and self.cause == "unanswered":
            return self.finding.message, "quiet"
        if self.ok and self.cause == "kink":
            return "No bug found, but this point is on a kink", "warn"
        if self.ok:
            return "The gradient agrees with finite differences", "good"
        if not failed and self.cause == "rule":
            return "The second derivative cannot be computed", "bad"
        if not failed:
            return "The gradient cannot be checked at this point", "warn"
        subject = f"{_SUBJECTS.get(failed[0], 'The gradient')} with respect to `{self.first_wrong}`"
        return f"{subject} disagrees with finite differences", "bad"


def _disagrees(comparison: Comparison) -> bool:
    if comparison.status == "not finite" and comparison.worst:
        return math.isfinite(comparison.worst.numeric)  # A NaN, where there is a slope.
    return comparison.status in ("differs", "wrong shape")


def _numbers(probe: Probe) -> Row:
    if probe.status == "agrees":
        return Row([f"`{probe.name}`", number(probe.claimed), number(probe.numeric)], "good")
    return Row([f"`{probe.name}`", *distinguish(probe.claimed, probe.numeric)], "bad")


def _summary(c: Comparison, reveal: bool) -> Row:
    tried = {probe.element for probe in c.probes}
    along = f"{len(tried)} of " * (len(tried) < c.size) + count_of(c.size, "element")
    cells = [c.status, f"`{c.name}`", _MODES.get(c.mode, c.mode)]
    cells += ["a random direction" if None in tried else along]
    cells += [number(c.worst.error, 2) if c.worst else ""] * reveal
    return Row(cells, "bad" if _disagrees(c) else "good" if c.status == "agrees" else "warn")
