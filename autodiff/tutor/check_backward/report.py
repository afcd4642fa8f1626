"""The verdicts on a derivation, and how they read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autodiff.core.tensor import Array, Tensor
from autodiff.tutor.check_backward.slips import SLIPS, Slip
from autodiff.tutor.elements import Index, brief, distinguish, subscript
from autodiff.tutor.findings import Quote
from autodiff.tutor.reports import Page, Report, Row

NO_SLIP = "None of the usual slips gives these numbers."
_TONES = {"correct": "good", "wrong": "bad", "unanswered": "quiet"}
_STATUSES = {"unclear": "not judged", "unanswered": "not answered yet"}


@dataclass(frozen=True)
class Verdict:
    """What became of one answer."""

    name: str
    status: str  # "correct", "wrong", "inherited", "unclear" or "unanswered".
    tensor: Tensor
    given: np.ndarray | None
    expected: Array = None
    message: str = ""
    slips: tuple[Slip, ...] = ()  # All that fit the answer, the likeliest first.
    element: Index | None = None  # The worst one, if the answer has the right shape.
    quote: Quote | None = None

    @property
    def slip(self) -> str | None:
        return self.slips[0].kind if self.slips else None

    def row(self) -> Row:
        given, note = self.given, self.message
        if self.status == "wrong":
            note = SLIPS[self.slip].capitalize() + "." if self.slip else ""
        shown = "" if given is None else f"shape {given.shape}" if given.size > 4 else brief(given)
        cells = [_STATUSES.get(self.status, self.status), f"`{self.name}`", shown, note]
        return Row(cells, _TONES.get(self.status, "warn"))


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

    def write(self, page: Page) -> None:
        tone = "good" if self.ok else "bad" if self.first_wrong else "quiet"
        page.heading(self._headline(), tone)
        for verdict in [self.verdicts[name] for name in self.named("wrong")[:3]]:
            given, expected, index = verdict.given, verdict.expected, verdict.element
            write_slips(page, verdict.slips, f"`{verdict.name}`", verdict.quote, self.reveal)
            if not verdict.slips:
                page.paragraph(verdict.message, f"In `{verdict.name}`")
                if self.reveal and index != ():
                    sides = {"yours": given, "the tape's": expected}
                    rows = [Row([whose, brief(g, 8)]) for whose, g in sides.items()]
                    page.table(["Gradient", "Elements"], rows)
            if self.reveal and given is not None and index is not None:
                yours, right = distinguish(given[index], expected[index])
                place = f"At {subscript(index)} you" if index else "You"
                page.paragraph(f"{place} have {yours}, and the tape has {right}.", tone="quiet")
        if len(self.verdicts) > max(1, len(self.named("unanswered"))):
            rows = [verdict.row() for verdict in self.verdicts.values()]
            page.table(["Verdict", "Gradient of", "Yours", ""], rows)

    def _headline(self) -> str:
        count, blank = len(self.verdicts), [f"`{name}`" for name in self.named("unanswered")]
        score = f"{len(self.named('correct'))} of {count} correct"
        if len(blank) == count:
            return f"Not answered yet: {', '.join(blank[:8])}".strip(": ") + ", ..." * (count > 8)
        if count == 1:
            return f"The gradient of `{min(self.verdicts)}` is {'correct' if self else 'wrong'}"
        if self.ok:
            return f"{'Both' if count == 2 else f'All {count}'} gradients are correct"
        if self.first_wrong is None:
            return f"{score} so far. Next: {blank[0]}"
        first = f"`{self.first_wrong}`"
        return f"The first wrong gradient, going backward, is that of {first} ({score})"


def write_slips(page: Page, slips: Sequence[Slip], of: str, at: Quote | None, reveal: bool) -> None:
    """The likeliest slip, and any others that give the same numbers."""
    for i, slip in enumerate(slips[:4]):
        ratio = f" That is {slip.factor} times what it should be." if slip.factor and reveal else ""
        label = "This slip gives the same numbers" if i else f"Likely slip in {of}"
        tone = "quiet" if i else "plain"
        page.paragraph(slip.message + ratio, f"{label} ({SLIPS[slip.kind]})", tone)
        page.source(None if i else at)
