"""The graph of a tape, with the places that a report speaks of marked on it."""

from collections.abc import Mapping

from autodiff.core.tape import Tape
from autodiff.core.tree import Tree
from autodiff.display.draw.drawing import draw
from autodiff.tutor.reports.report import Block, Figure

_MOST_NODES = 24  # Beyond this the picture folds, so that it stays readable beside the words.


def marked_graph(tape: Tape, target: Tree, marks: Mapping[int, str]) -> list[Block]:
    if not marks or not len(tape):
        return []
    drawing = draw(tape, "both", target, mark=marks, max_nodes=_MOST_NODES)
    return [Figure(drawing.svg, drawing.description)]
