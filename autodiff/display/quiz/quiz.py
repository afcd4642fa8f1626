"""`ad.quiz`: the stepper, asking for each number before it shows it."""

from typing import Any

from autodiff.analysis.graph import Graph
from autodiff.analysis.scene import MAX_NODES
from autodiff.core.errors import InputError
from autodiff.core.tree import Tree
from autodiff.display.view.document import document_of
from autodiff.display.view.stepper import Stepper

_ASKS = ("both", "values", "gradients")


def quiz(
    tape: Any,
    target: Tree = None,
    *,
    ask: str = "both",
    tolerance: float = 0.01,
    max_nodes: int = MAX_NODES,
    height: int | None = None,
) -> Stepper:
    """Ask for a tape's "values", its "gradients" or "both", with hints and a score.

    An answer is right if it is within `tolerance` of the true number, as a fraction of it.
    """
    if ask not in _ASKS:
        raise InputError(f"ask must be one of {_ASKS}, not {ask!r}.")
    if not isinstance(tolerance, (int, float)) or not 0 <= tolerance < 1:
        raise InputError(
            f"tolerance must be a fraction from 0 up to 1, such as 0.01, not {tolerance!r}."
        )
    graph = Graph(tape, target)
    contents = {
        "tape": document_of(graph, max_nodes, with_tangents=False),
        "quiz": {"ask": ask, "tolerance": tolerance},
    }
    return Stepper(graph, contents, height)
