"""Checking gradients that were derived by hand against those of a tape."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.core.dispatch import unobserved
from autodiff.core.errors import InputError
from autodiff.core.record import Step
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.insight.arrays import value_of
from autodiff.insight.backward import backward_pass, default_target
from autodiff.insight.tutor.graph import Graph, Quote, quote, steps_by_input
from autodiff.insight.tutor.names import Names
from autodiff.insight.tutor.numbers import Index, is_blank, largest, peak_of
from autodiff.insight.tutor.probes import one_sided, precision, rounding_noise, sweep_again
from autodiff.insight.tutor.slips import Slip, Stretch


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
    default_target(tape)
    if is_blank(answers):
        return BackwardCheck({})
    if not isinstance(answers, Mapping):
        raise InputError('Give the gradients in a dict, by variable name: {"x": dx, "W": dW}.')
    with unobserved(), np.errstate(all="ignore"):
        keys = [key for key in answers if isinstance(key, Tensor)]
        names = Names(tape, [*keys, *leaves(tape.sources)])
        tensors = {_label(names, key): _asked_for(names, key) for key in answers}
        if len({x.serial for x in tensors.values()}) < len(answers):
            raise InputError("Two of the answers are for the same tensor. Give each one once.")
        given = dict(zip(tensors, map(read_answer, tensors, answers.values()), strict=True))
        backward = backward_pass(tape, names.target(target), list(tensors.values()))
        return BackwardCheck(_Marker(Graph(backward, names), tensors, given, rtol).mark())


def read_answer(name: str, answer: Any) -> np.ndarray | None:
    """A copy of an answer as an array, or None while any of it is blank."""
    if is_blank(answer) or any(map(is_blank, _elements(answer))):
        return None
    try:
        array = np.array(tree_map(value_of, answer))
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "fiub":
        raise InputError(
            f"The gradient of {name} must be a number or an array of numbers, "
            f"not this {type(answer).__name__}."
        )
    return array if array.dtype.kind == "f" else array.astype(float)


def _elements(answer: Any) -> list[Any]:
    if isinstance(answer, np.ndarray) and answer.dtype == object:
        return list(answer.flat)
    if isinstance(answer, (list, tuple)):
        return [element for part in answer for element in _elements(part)]
    return [answer]


def _label(names: Names, key: Any) -> str:
    return key if isinstance(key, str) else names(key)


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


class _Marker:
    """Marks like a teacher: an error costs once, and is then carried forward."""

    def __init__(
        self,
        graph: Graph,
        tensors: dict[str, Tensor],
        given: dict[str, np.ndarray | None],
        rtol: float | None,
    ) -> None:
        self.graph, self.tensors, self.given = graph, tensors, given
        eps = precision([*given.values(), *graph.gradients.values()])
        self.rtol = max(1e-6, math.sqrt(eps)) if rtol is None else rtol
        self.accepts_rounding = rtol is None
        self.noise = rounding_noise(graph, eps, trials=3)
        # An exact zero has no digits to shake, yet another way of computing it may leave a crumb.
        sizes = {serial: largest(g) for serial, g in graph.gradients.items()}
        crumb = 16 * eps * max(filter(math.isfinite, sizes.values()), default=0.0)
        for serial in [serial for serial, size in sizes.items() if size == 0]:
            self.noise[serial] = max(self.noise[serial], crumb)
        self.references = [graph.gradients, *one_sided(graph)]
        self.answered = {x.serial: name for name, x in tensors.items() if given[name] is not None}

        # The sweep as the learner would have run it: right rules, applied to their own answers.
        steps: list[Step] = []
        self.implied: dict[int, Array] = {}
        self.implied = sweep_again(graph, None, self._their_gradient, steps.append) | self.implied
        self.into = steps_by_input(steps)

    def mark(self) -> dict[str, Verdict]:
        verdicts: dict[str, Verdict] = {}
        blamed: dict[int, str] = {}  # For a tensor, the wrong answer that reaches it.
        names = {x.serial: name for name, x in self.tensors.items()}
        reached = [x.serial for x in self.graph.backward_order()]
        for serial in dict.fromkeys([*reached, *names]):
            above = [
                y.serial for step in self.graph.into.get(serial, ()) for y in step.record.outputs
            ]
            if culprits := [blamed[y] for y in above if y in blamed]:
                blamed[serial] = max(culprits, key=self._is_misshapen)
            if serial in names:
                name = names[serial]
                verdicts[name] = verdict = self._verdict(name, blamed.get(serial))
                if verdict.status == "wrong":
                    blamed[serial] = name
                elif verdict.status == "correct":
                    blamed.pop(serial, None)
        return verdicts

    def _their_gradient(self, x: Tensor, implied: Array) -> Array:
        if x.serial not in self.answered:
            return implied
        self.implied[x.serial] = implied
        given = self.given[self.answered[x.serial]]
        assert given is not None
        if self._agrees(x, given, self.graph.gradients[x.serial]):
            return self.graph.gradients[x.serial]
        return given[()] if given.shape == x.shape else implied

    def _is_misshapen(self, name: str) -> bool:
        given = self.given[name]
        return given is not None and given.shape != self.tensors[name].shape

    def _agrees(self, x: Tensor, given: np.ndarray, expected: Array) -> bool:
        if given.shape != np.shape(expected):
            return False
        noise = self.noise.get(x.serial, 0.0)
        if np.allclose(given, expected, self.rtol, noise, equal_nan=True):
            return True
        # A number that was worked out on paper comes rounded, as 1.716 for 1.71634.
        is_near = largest(given - expected) <= 0.03 * largest(expected)
        return (
            self.accepts_rounding
            and is_near
            and any(
                np.allclose(given, np.round(expected, decimals), 1e-12, 0)
                for decimals in range(2, 9)
            )
        )

    def _verdict(self, name: str, culprit: str | None) -> Verdict:
        x, given = self.tensors[name], self.given[name]
        zeros = np.zeros(x.shape)
        expected, *others = [np.array(found.get(x.serial, zeros)) for found in self.references]
        implied = np.asarray(self.implied.get(x.serial, zeros))
        if given is None:
            return Verdict(name, "unanswered", x, given, expected)
        if self._agrees(x, given, expected):
            return Verdict(name, "correct", x, given, expected)
        if any(self._agrees(x, given, other) for other in others):
            return Verdict(name, "correct", x, given, expected, "It takes one side of a kink.")
        if self._agrees(x, given, implied):
            if culprit is None:
                return Verdict(name, "correct", x, given, expected)
            message = f"This step is right, but it starts from the wrong `{culprit}`."
            return Verdict(name, "inherited", x, given, expected, message)
        if culprit is not None and self._is_misshapen(culprit):
            message = f"It cannot be judged until `{culprit}` has the right shape."
            return Verdict(name, "unclear", x, given, expected, message)

        stretch = Stretch(self.graph, self.into, x, self.answered)
        slips = stretch.slips(given, implied, lambda guess: self._agrees(x, given, guess))
        records = [slip.record for slip in slips[:1] if slip.record]
        records = records or [step.record for step in self.into.get(x.serial, ())]
        return Verdict(
            name,
            "wrong",
            x,
            given,
            expected,
            slips[0].message if slips else self._without_a_slip(x, given, expected),
            tuple(slips),
            peak_of(given - expected) if given.shape == x.shape else None,
            quote(records[0].site) if len(records) == 1 else None,
        )

    def _without_a_slip(self, x: Tensor, given: np.ndarray, expected: np.ndarray) -> str:
        if given.shape != x.shape:
            return f"A gradient has the shape of its tensor, {x.shape}, but this has {given.shape}."
        if not np.isfinite(expected).all():
            return "The tape's own gradient is not finite here. Ask ad.explain why."
        if x.serial not in self.graph.gradients:
            return "No gradient reaches this tensor from the target, so its gradient is zero."
        steps = self.graph.into.get(x.serial, [])
        uses = dict.fromkeys(f"`{self.graph.names(step.record.outputs[0])}`" for step in steps[:4])
        advice = f"Derive it again from {', '.join(uses)}." if uses else "It is the seed."
        return f"None of the usual slips gives these numbers. {advice}"
