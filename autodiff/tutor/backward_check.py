"""Checking gradients that were derived by hand against those of a tape."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.analysis.tidying import default_target
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree, leaves
from autodiff.tutor.answers import is_blank, read_answer
from autodiff.tutor.graph import BackwardGraph
from autodiff.tutor.marking import Marker, Verdict
from autodiff.tutor.names import Names


@dataclass(frozen=True, repr=False)
class BackwardCheck:
    verdicts: dict[str, Verdict]  # In backward order.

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


def check_backward(
    tape: Tape, answers: Mapping[Any, Any], target: Tree = None, rtol: float | None = None
) -> BackwardCheck:
    default_target(tape)  # Refuses anything but a tape with ops on it.
    if is_blank(answers):
        return BackwardCheck({})
    if not isinstance(answers, Mapping):
        raise InputError('Give the gradients in a dict, by variable name: {"x": dx, "W": dW}.')
    with unobserved(), np.errstate(all="ignore"):
        keys = [key for key in answers if isinstance(key, Tensor)]
        names = Names(tape, [*keys, *leaves(tape.sources)])
        tensors: dict[str, Tensor] = {}
        for key in answers:
            label = key if isinstance(key, str) else names.unlike(tensors, key)
            tensors[label] = _asked_for(names, key)
        if len({x.serial for x in tensors.values()}) < len(answers):
            raise InputError("Two of the answers are for the same tensor. Give each one once.")
        given = dict(zip(tensors, map(read_answer, tensors, answers.values()), strict=True))
        graph = BackwardGraph(names, names.target(target), list(tensors.values()))
        return BackwardCheck(Marker(graph, tensors, given, rtol).mark())


def _asked_for(names: Names, key: Any) -> Tensor:
    x = names.find(key)
    if isinstance(x, np.ndarray):
        raise InputError(
            f"{key} is a plain array, so the tape has no gradient for it. "
            f"Write {key} = ad.tensor(...) before computing with it."
        )
    if not isinstance(x, Tensor):
        raise InputError(f"An answer's key must be a variable's name or a tensor, not {key!r}.")
    if x.dtype.kind != "f" or not names.tape.is_watching(x):
        why = "the tape does not watch it" if x.dtype.kind == "f" else f"its dtype is {x.dtype}"
        raise InputError(f"{names(x)} has no gradient to check: {why}.")
    return x
