"""How the two checks read."""

import math
from dataclasses import dataclass

from autodiff.analysis.words import number
from autodiff.tutor.backward_check import BackwardCheck
from autodiff.tutor.comparison import Comparison
from autodiff.tutor.elements import subscript
from autodiff.tutor.grad_check import GradCheck
from autodiff.tutor.marking import Verdict
from autodiff.tutor.reports.amounts import brief, pair
from autodiff.tutor.reports.explanation import finding_blocks
from autodiff.tutor.reports.report import (
    Block,
    Heading,
    Paragraph,
    Report,
    Row,
    Source,
    Table,
    Tone,
)

_SLIPS = {
    "sign": "wrong sign",
    "transpose": "transposed",
    "missing_sum": "missing sum",
    "wrong_axis": "wrong axis",
    "shape": "wrong shape",
    "overwrite": "terms not added up",
    "factor": "constant factor",
    "missing_upstream": "missing upstream gradient",
    "wrong_operand": "wrong factor of a product",
    "missing_local": "missing local derivative",
}
_STATUSES: dict[str, tuple[str, Tone]] = {
    "correct": ("correct", "good"),
    "wrong": ("wrong", "bad"),
    "inherited": ("inherited", "warn"),
    "unclear": ("not judged", "warn"),
    "unanswered": ("not answered yet", "quiet"),
}
_MODES = {"yours": "your gradient", "reverse": "reverse mode", "forward": "forward mode"}
_SUBJECTS = {"forward": "The forward-mode derivative", "second order": "The second derivative"}
_LABELS = {"rule": "Faulty rule", "mismatch": "", "shape": ""}
_MOST_EXPLAINED = 3


@dataclass(frozen=True, repr=False)
class BackwardReport(Report, BackwardCheck):
    reveal: bool = True

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [self._heading()]
        for name in self.named("wrong")[:_MOST_EXPLAINED]:
            blocks += _verdict_blocks(self.verdicts[name], self.reveal)
        if len(self.verdicts) > 1 and len(self.named("unanswered")) < len(self.verdicts):
            rows = list(map(_verdict_row, self.verdicts.values()))
            blocks.append(Table(["Verdict", "Gradient of", "Yours", ""], rows))
        return blocks

    def _heading(self) -> Heading:
        count, correct = len(self.verdicts), len(self.named("correct"))
        blank = self.named("unanswered")
        if len(blank) == count:
            names = ", ".join(f"`{name}`" for name in blank[:8]) + (", …" if count > 8 else "")
            return Heading("Not answered yet" + (f": {names}" if names else ""), "quiet")
        if self.ok and count == 1:
            return Heading(f"The gradient of `{next(iter(self.verdicts))}` is correct", "good")
        if self.ok:
            every = "Both" if count == 2 else f"All {count}"
            return Heading(f"{every} gradients are correct", "good")
        if self.first_wrong is None:
            return Heading(f"{correct} of {count} correct so far. Next: `{blank[0]}`", "quiet")
        if count == 1:
            return Heading(f"The gradient of `{self.first_wrong}` is wrong", "bad")
        first = f"The first wrong gradient, going backward, is that of `{self.first_wrong}`"
        return Heading(f"{first} ({correct} of {count} correct)", "bad")


def _verdict_blocks(verdict: Verdict, reveal: bool) -> list[Block]:
    label = f"In `{verdict.name}`"
    if verdict.slip:
        label = f"Likely slip in `{verdict.name}` ({_SLIPS[verdict.slip]})"
    blocks: list[Block] = [Paragraph(verdict.message, label)]
    if verdict.quote:
        blocks.append(Source(verdict.quote))
    details = []
    if reveal and verdict.element is not None and verdict.given is not None:
        yours, right = pair(verdict.given[verdict.element], verdict.expected[verdict.element])
        place = f"At {subscript(verdict.element)} you" if verdict.element else "You"
        details.append(f"{place} have {yours}, and the tape has {right}.")
    if others := [_SLIPS[slip.kind] for slip in verdict.slips[1:]]:
        details.append(f"The numbers cannot tell this slip from: {', '.join(others)}.")
    return blocks + ([Paragraph(" ".join(details), tone="quiet")] if details else [])


def _verdict_row(verdict: Verdict) -> Row:
    status, tone = _STATUSES[verdict.status]
    note = verdict.message
    if verdict.status == "wrong":
        note = _SLIPS[verdict.slip].capitalize() + "." if verdict.slip else ""
    given = "" if verdict.given is None else brief(verdict.given)
    if verdict.given is not None and verdict.given.size > 4:
        given = f"shape {verdict.given.shape}"
    return Row([status, f"`{verdict.name}`", given, note], tone)


class GradReport(Report, GradCheck):
    def blocks(self) -> list[Block]:
        if self.finding and self.cause == "unanswered":
            return [Heading(self.finding.message.rstrip("."), "quiet")]
        blocks: list[Block] = [self._heading()]
        if self.worst and not self.ok:
            claimed, numeric = pair(self.worst.claimed, self.worst.numeric)
            words = (
                f"By `{self.worst.name}` it is {claimed}, and finite differences give {numeric}."
            )
            blocks.append(Paragraph(words))
        if self.finding:
            label = _LABELS.get(self.finding.cause)
            if self.slip:
                label = f"Likely slip ({_SLIPS[self.slip]})"
            blocks += finding_blocks(self.finding, label)
        if self.comparisons:
            header = ["Verdict", "By", "Gradient from", "Elements", "Worst", "Relative error"]
            blocks.append(Table(header, list(map(_comparison_row, self.comparisons))))
        notes = []
        if self.is_weighted and self.finding:
            notes.append("The result is an array, so it was given a random upstream gradient.")
        if self.skipped:
            notes.append(f"Forward mode was not checked. {self.skipped}")
        if self.unchecked:
            notes.append(f"Passed as given, and not checked: `{'`, `'.join(self.unchecked)}`.")
        return blocks + ([Paragraph(" ".join(notes), tone="quiet")] if notes else [])

    def _heading(self) -> Heading:
        if self.ok and self.cause == "kink":
            return Heading("No bug found, but this point is on a kink", "warn")
        if self.ok:
            return Heading("The gradient agrees with finite differences", "good")
        failed = [c.mode for c in self.comparisons if _disagrees(c)]
        if self.cause in ("random", "unclear", "not_finite") and not failed:
            return Heading("The gradient cannot be checked at this point", "warn")
        subject = _SUBJECTS.get(failed[0] if failed else "", "The gradient")
        what = f"{subject} by `{self.first_wrong}`"
        return Heading(f"{what} disagrees with finite differences", "bad")


def _disagrees(comparison: Comparison) -> bool:
    if comparison.status == "not finite" and comparison.worst:
        return math.isfinite(comparison.worst.numeric)  # A NaN, where there is a slope.
    return comparison.status in ("differs", "misshapen")


def _comparison_row(comparison: Comparison) -> Row:
    tried, size, worst = len(comparison.probes), comparison.size, comparison.worst
    cells = [
        "wrong shape" if comparison.status == "misshapen" else comparison.status,
        f"`{comparison.name}`",
        _MODES.get(comparison.mode, comparison.mode),
        f"{size:,}" if tried == size else f"{tried} of {size:,}",
        f"`{worst.name}`" if worst else "",
        number(worst.error, 2) if worst else "",
    ]
    tone: Tone = "good" if comparison.status == "agrees" else "warn"
    return Row(cells, "bad" if _disagrees(comparison) else tone)
