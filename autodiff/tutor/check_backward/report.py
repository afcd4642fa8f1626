"""The verdicts on a derivation, and how they read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autodiff.core.tensor import Tensor
from autodiff.tutor.check_backward.mistakes import SLIPS, Slip
from autodiff.tutor.elements import Index, brief, subscript, told_apart
from autodiff.tutor.findings import Quote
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

NO_SLIP = "None of the usual slips gives these numbers."
_STATUSES: dict[str, tuple[str, Tone]] = {
    "correct": ("correct", "good"),
    "wrong": ("wrong", "bad"),
    "inherited": ("inherited", "warn"),
    "unclear": ("not judged", "warn"),
    "unanswered": ("not answered yet", "quiet"),
}
_MOST_EXPLAINED = 3


@dataclass(frozen=True)
class Verdict:
    """What became of one answer."""

    name: str
    status: str  # "correct", "wrong", "inherited", "unclear" or "unanswered".
    tensor: Tensor
    given: np.ndarray | None
    expected: np.ndarray
    message: str = ""
    slips: tuple[Slip, ...] = ()  # All that fit the answer, the likeliest first.
    element: Index | None = None  # The worst one.
    quote: Quote | None = None

    @property
    def slip(self) -> str | None:
        return self.slips[0].kind if self.slips else None


@dataclass(frozen=True, repr=False)
class BackwardCheck(Report):
    verdicts: dict[str, Verdict]  # In backward order.
    reveal: bool = True

    @property
    def ok(self) -> bool:
        """Whether everything is answered, and correctly."""
        return bool(self.verdicts) and len(self.named("correct")) == len(self.verdicts)

    @property
    def first_wrong(self) -> str | None:
        return next(iter(self.named("wrong")), None)

    @property
    def slip(self) -> str | None:
        """The likely slip behind the first wrong answer, if one fits."""
        return None if self.first_wrong is None else self.verdicts[self.first_wrong].slip

    def named(self, status: str) -> list[str]:
        return [name for name, verdict in self.verdicts.items() if verdict.status == status]

    def __bool__(self) -> bool:
        return self.ok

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


def slip_blocks(
    slips: Sequence[Slip], name: str, quoted: Quote | None, reveal: bool
) -> list[Block]:
    """The likeliest slip, and any other that gives the same numbers."""

    def words(slip: Slip) -> str:
        ratio = f" That is {slip.factor} times what it should be." if slip.factor and reveal else ""
        return slip.message + ratio

    first, *others = slips
    blocks: list[Block] = [Paragraph(words(first), f"Likely slip in {name} ({SLIPS[first.kind]})")]
    blocks += [Source(quoted)] if quoted else []
    for slip in others[:3]:
        label = f"The numbers cannot tell that from this slip ({SLIPS[slip.kind]})"
        blocks.append(Paragraph(words(slip), label, "quiet"))
    return blocks


def _verdict_blocks(verdict: Verdict, reveal: bool) -> list[Block]:
    given, expected, index = verdict.given, verdict.expected, verdict.element
    blocks: list[Block] = [Paragraph(verdict.message, f"In `{verdict.name}`")]
    if verdict.slips:
        blocks = slip_blocks(verdict.slips, f"`{verdict.name}`", verdict.quote, reveal)
    if reveal and given is not None and (given.ndim or index is None) and not verdict.slips:
        rows = [Row(["yours", brief(given, 8)]), Row(["the tape's", brief(expected, 8)])]
        blocks.append(Table(["Gradient", "Elements"], rows))
    if reveal and given is not None and index is not None:
        yours, right = told_apart(given[index], expected[index])
        place = f"At {subscript(index)} you" if index else "You"
        blocks.append(Paragraph(f"{place} have {yours}, and the tape has {right}.", tone="quiet"))
    return blocks


def _verdict_row(verdict: Verdict) -> Row:
    status, tone = _STATUSES[verdict.status]
    note = verdict.message
    if verdict.status == "wrong":
        note = SLIPS[verdict.slip].capitalize() + "." if verdict.slip else ""
    given = "" if verdict.given is None else brief(verdict.given)
    if verdict.given is not None and verdict.given.size > 4:
        given = f"shape {verdict.given.shape}"
    return Row([status, f"`{verdict.name}`", given, note], tone)
