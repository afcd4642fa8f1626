"""`ad.wrong_sweep`: the real backward pass, with one of its ideas broken on purpose."""

from collections import deque
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from autodiff.analysis.records import arrival, dense_contribution, input_of
from autodiff.analysis.words import count_of
from autodiff.core.backward import sweep
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError, suggest
from autodiff.core.record import Record, Step
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree
from autodiff.interop.operands import conjugate
from autodiff.provenance.names import key_of
from autodiff.tutor.elements import brief, largest, precision
from autodiff.tutor.experiments import masks_of, rounding_noise
from autodiff.tutor.inquiry import Inquiry
from autodiff.tutor.reports import Page, Report, Row
from autodiff.tutor.reports.charts import mark_graph

_MOST_MOVES = 24
_MISTAKES = {
    "overwrite": "Each contribution replaces the gradient (=) where it should accumulate (+=).",
    "depth_first": "It visits each op once, following one branch to its end before the next.",
    "breadth_first": "It visits each op once, the nearest to the target first.",
    "forward_order": "It visits the ops in the order in which they ran.",
    "multiply_zeros": "An element that is never selected gets a gradient of 0, and is not skipped.",
}
_TRAPS = {"overwrite": "a + a", "multiply_zeros": "np.where(x > 0, np.sqrt(x), x)"}


class Outcome(NamedTuple):
    name: str
    right: np.ndarray
    wrong: np.ndarray
    differs: bool
    serial: int


class Move(NamedTuple):
    """One edge crossed, and the gradient at its lower end afterwards, in a few characters."""

    above: str
    below: str
    total: str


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

    def write(self, page: Page) -> None:
        wrong, count = sum(row.differs for row in self.rows.values()), len(self.rows)
        outcome = f"{wrong} of {count} gradients wrong, starting with `{self.first_wrong}`"
        outcome, tone = (outcome, "bad") if wrong else ("the same gradients, by luck", "warn")
        page.heading(f"{self.mistake.replace('_', ' ').capitalize()}: {outcome}", tone)
        page.paragraph(_MISTAKES[self.mistake], "The mistake")
        page.paragraph(self.reason)
        rows = [
            Row([f"`{name}`", brief(right), brief(wrong)], "bad" if differs else "good")
            for name, right, wrong, differs, _ in self.rows.values()
        ]
        page.table(["Gradient of", "Right sweep", "Wrong sweep"], rows)
        if len(self.right_moves) <= _MOST_MOVES:
            moves = enumerate(zip_longest(self.right_moves, self.wrong_moves), start=1)
            rows = [Row([str(i), *_cells(a), *_cells(b)]) for i, (a, b) in moves]
            page.table(["Step", "Right sweep", "So far", "Wrong sweep", "So far"], rows)

    def illustrate(self, page: Page) -> None:
        wrong = [row for row in self.rows.values() if row.differs]
        mark_graph(page, self.graph, {r.serial: f"wrong sweep: {brief(r.wrong)}" for r in wrong})


def wrong_sweep(tape: Tape, mistake: str = "overwrite", target: Tree = None) -> WrongSweep:
    """Run a backward pass that is wrong on purpose, beside the right one.

    `mistake` is "overwrite", a bad order ("depth_first", "breadth_first" or "forward_order"), or
    "multiply_zeros", which treats the elements that are never selected as other engines do.
    """
    if mistake not in _MISTAKES:
        hint = f"{suggest(mistake, _MISTAKES)} Choose from {', '.join(_MISTAKES)}."
        raise InputError(f"{mistake!r} is not a mistake that we can make.{hint}")
    with unobserved(), np.errstate(all="ignore"):
        graph = Inquiry(tape, target)
        graph.differentiate()
        totals, needed, steps, moves = dict(graph.seeds), graph.gradients.keys(), [], []

        def move(step: Step, total: np.ndarray) -> Move:
            above, below = map(graph.names.describe, (arrival(step)[0], input_of(step)))
            return Move(above, below, brief(conjugate(total)))

        def on_step(step: Step) -> None:
            if mistake == "overwrite":
                totals[input_of(step).serial] = np.array(dense_contribution(step))[()]
            steps.append(step._replace(total=None))
            moves.append(move(step, totals[input_of(step).serial]))

        masks = {} if mistake == "multiply_zeros" else masks_of(graph.steps)
        sweep(_order(graph, mistake), totals, needed, needed, graph.overrides, on_step, masks)
        noise = rounding_noise(graph, precision(graph.gradients.values()), trials=2)
        rows: dict[str, Outcome] = {}
        for x in graph.backward_order():
            right, name = graph.gradient_of(x), graph.unique_name(x, rows)
            wrong = np.array(conjugate(totals.get(x.serial, np.zeros_like(right))))
            differs = not np.allclose(wrong, right, 1e-9, largest(noise[x.serial]), equal_nan=True)
            rows[name] = Outcome(name, right, wrong, differs, x.serial)
        first = next((graph.values[r.serial].data for r in rows.values() if r.differs), None)
        right_moves = [move(step, graph.total_after(step)) for step in graph.steps]
        reason = _reason(graph, mistake, first, steps)
        return WrongSweep(mistake, rows, right_moves, moves, reason, graph)


def _order(graph: Inquiry, mistake: str) -> list[Record]:
    if not mistake.endswith("_first"):
        return graph.records if mistake == "forward_order" else graph.records[::-1]
    visited: dict[int, Record] = {}
    waiting = deque(graph.target_tensors)
    while waiting:
        record = graph.producer(waiting.popleft())
        if record and id(record) not in visited:
            visited[id(record)] = record
            inputs = [x for x in record.inputs if key_of(x) in graph.gradients]
            if mistake == "depth_first":
                waiting.extendleft(reversed(inputs))
            else:
                waiting.extend(inputs)
    return list(visited.values())


def _reason(graph: Inquiry, mistake: str, x: Tensor | None, steps: list[Step]) -> str:
    if x is None:
        trap = _TRAPS.get(mistake, "h = 2 * x; y = h + np.sin(np.sin(h))")
        return f"It gets away with it here, which is how such a bug survives a test. Try `{trap}`."
    name, due = graph.code(x), graph.steps_into(x)
    if mistake == "multiply_zeros":
        return f"On the way to {name} that 0 meets a slope that is not finite, and 0 * inf is NaN."
    if mistake == "overwrite":
        return f"{name} should get the sum of {len(due)} contributions, but keeps only the last."
    for y, _ in map(arrival, due):
        visit = next((i for i, s in enumerate(steps) if any(z is y for z in s.record.outputs)), 0)
        early, count = sum(input_of(s) is y for s in steps[:visit]), len(graph.steps_into(y))
        if early < count:
            return (
                f"{graph.code(y)} was visited with {early} of its "
                f"{count_of(count, 'contribution')}, so the rest never reached {name}. "
                "A tensor must wait for every op that uses it, and reverse order guarantees that."
            )
    return f"{name} is computed from a gradient that was not yet complete."


def _cells(move: Move | None) -> list[str]:
    return ["", ""] if move is None else [f"`{move.above}` → `{move.below}`", move.total]
