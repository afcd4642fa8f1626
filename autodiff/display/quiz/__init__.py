"""`ad.quiz`: the stepper, asking for each number before it shows it."""

import hashlib
import json
from typing import Any

from autodiff.analysis.scene import ALL_OPS_UP_TO
from autodiff.analysis.shown import ShownGraph
from autodiff.core.errors import InputError
from autodiff.core.tree import Tree
from autodiff.display.draw.blanks import BlankPicture
from autodiff.display.draw.drawing import Drawing, drawing_of
from autodiff.display.geometry import stepper_folding
from autodiff.display.quiz.questions import MOST_ELEMENTS, questions_of
from autodiff.display.text import check_choice
from autodiff.display.view import Stepper
from autodiff.display.view.document import document_of


class Quiz(Stepper):
    """A stepper that asks first. The browser remembers the score."""

    _kind, _script = "Quiz", "quiz/quiz.js"
    _sandbox = "allow-scripts allow-same-origin"  # A frame with no origin has no storage.

    @property
    def still(self) -> Drawing:
        return drawing_of(BlankPicture(self._picture.graph, self._picture.scene, "both"))


def quiz(
    tape: Any,
    target: Tree = None,
    *,
    ask: str = "both",
    tolerance: float = 0.01,
    max_nodes: int = ALL_OPS_UP_TO,
    height: int | None = None,
) -> Quiz:
    """Ask for a tape's "values", its "gradients" or "both", with hints and a score.

    An answer is right if it is within `tolerance`, as a fraction, of the true number or of the one
    that the rounded numbers on screen give.
    """
    check_choice("ask", ask, ["both", "values", "gradients"])
    if not isinstance(tolerance, (int, float)) or not 0 <= tolerance < 1:
        raise InputError(
            f"tolerance must be a fraction from 0 up to 1, such as 0.01, not {tolerance!r}."
        )
    folding = stepper_folding(ShownGraph(tape, target), max_nodes)
    scene = folding.scene()
    questions = questions_of(folding.graph, scene, ask, tolerance)
    if not questions:
        raise InputError(
            f"This tape gives a quiz no questions. It asks for finite real scalars and arrays of "
            f"up to {MOST_ELEMENTS} elements, outside folds. Record a smaller example"
            + (", or raise max_nodes." if scene.folds else ".")
        )
    document = document_of(folding, with_tangents=False)
    identity = hashlib.sha256(json.dumps([questions, document["values"]]).encode()).hexdigest()
    contents = {"tape": document, "quiz": {"questions": questions, "id": identity[:16]}}
    return Quiz(folding.graph, scene, contents, height)
