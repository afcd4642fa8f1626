"""How a wrong sweep and a memory plot read."""

import os
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from autodiff.analysis.words import count_of
from autodiff.core.tape import Tape
from autodiff.display.files import file_ending
from autodiff.tutor.memory import MemoryProfile
from autodiff.tutor.reports.amounts import brief, size_text
from autodiff.tutor.reports.charts import memory_chart
from autodiff.tutor.reports.marked import marked_graph
from autodiff.tutor.reports.report import Block, Figure, Heading, Paragraph, Report, Row, Table
from autodiff.tutor.wrong import MISTAKES, Move, WrongSweep

_MOST_MOVES = 24


@dataclass(frozen=True, repr=False, kw_only=True)
class WrongSweepReport(Report, WrongSweep):
    tape: Tape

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
        return marked_graph(self.tape, self.target, marks)


def _cells(move: Move | None) -> list[str]:
    return ["", ""] if move is None else [f"`{move.above}` → `{move.below}`", brief(move.total)]


class MemoryReport(Report, MemoryProfile):
    @property
    def svg(self) -> str:
        return memory_chart(self)

    def blocks(self) -> list[Block]:
        plain, recomputed = self.plain, self.recomputed
        peaks = f"{size_text(plain.peak)} without recompute, {size_text(recomputed.peak)} with it"
        rows = []
        for name, curve in ("without recompute", plain), ("with recompute", recomputed):
            replayed = f"{curve.replayed:,} of {self.ops:,}"
            rows.append(Row([name, size_text(curve.held), size_text(curve.peak), replayed]))
        pieces = count_of(self.segments, "segment")
        note = f"The function recomputes {pieces}."
        if self.is_what_if:
            note = f"This is a prediction for `ad.recompute` on {pieces} of equal length."
        note += " Counted are the arguments, the values that `ad.grad` keeps, and the gradients."
        return [
            Heading(f"Peak memory: {peaks}", "plain"),
            Figure(self.svg, "Memory held over the forward and the backward pass"),
            Table(["", "Held after the forward pass", "Peak", "Ops run twice"], rows),
            Paragraph(note, tone="quiet"),
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as HTML, or the chart alone as SVG."""
        if file_ending(path, (".html", ".svg")) == ".svg":
            Path(path).write_text(self.svg, encoding="utf-8")
        else:
            super().save(path)
