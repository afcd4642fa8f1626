"""A wrong backward pass beside the right one."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from autodiff.analysis.words import count_of
from autodiff.tutor.elements import brief
from autodiff.tutor.inquiry import Inquiry
from autodiff.tutor.reports.charts import marked_graph
from autodiff.tutor.reports.report import Block, Heading, Paragraph, Report, Row, Table

_MOST_MOVES = 24
MISTAKES = {
    "overwrite": "Each contribution replaces the gradient (=) where it should add to it (+=).",
    "depth_first": "It visits each op once, following one branch to its end before the next.",
    "breadth_first": "It visits each op once, the nearest to the target first.",
    "forward_order": "It visits the ops in the order in which they ran.",
}


class Outcome(NamedTuple):
    name: str
    right: np.ndarray
    wrong: np.ndarray
    differs: bool
    serial: int


class Move(NamedTuple):
    """One edge crossed, and the gradient at its lower end afterwards."""

    above: str
    below: str
    total: np.ndarray


@dataclass(frozen=True, repr=False)
class WrongSweep(Report):
    mistake: str
    rows: dict[str, Outcome]  # In backward order.
    right_moves: list[Move]
    wrong_moves: list[Move]
    reason: str
    graph: Inquiry

    @property
    def differs(self) -> bool:
        return self.first_wrong is not None

    @property
    def first_wrong(self) -> str | None:
        return next((name for name, row in self.rows.items() if row.differs), None)

    def blocks(self) -> list[Block]:
        mistake = self.mistake.replace("_", " ").capitalize()
        wrong = sum(row.differs for row in self.rows.values())
        outcome = f"{wrong} of {count_of(len(self.rows), 'gradient')} wrong"
        heading = Heading(f"{mistake}: {outcome}, starting with `{self.first_wrong}`", "bad")
        if not self.differs:
            heading = Heading(f"{mistake}: the same gradients, by luck", "warn")
        rows = []
        for row in self.rows.values():
            cells = [f"`{row.name}`", brief(row.right), brief(row.wrong)]
            rows.append(Row(cells, "bad" if row.differs else "good"))
        blocks: list[Block] = [
            heading,
            Paragraph(MISTAKES[self.mistake], "The mistake"),
            Paragraph(self.reason),
            Table(["Gradient of", "Right sweep", "Wrong sweep"], rows),
        ]
        if len(self.right_moves) <= _MOST_MOVES:
            moves = zip_longest(self.right_moves, self.wrong_moves)
            rows = [
                Row([str(i), *_cells(a), *_cells(b)]) for i, (a, b) in enumerate(moves, start=1)
            ]
            blocks.append(Table(["Step", "Right sweep", "So far", "Wrong sweep", "So far"], rows))
        return blocks

    def figures(self) -> list[Block]:
        wrong = [row for row in self.rows.values() if row.differs]
        marks = {row.serial: f"wrong sweep: {brief(row.wrong)}" for row in wrong}
        return marked_graph(self.graph, marks)


def _cells(move: Move | None) -> list[str]:
    return ["", ""] if move is None else [f"`{move.above}` → `{move.below}`", brief(move.total)]
