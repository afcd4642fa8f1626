"""A function as `check_grad` sees it: from a list of arrays of doubles to one number."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor, as_tensor
from autodiff.core.tree import (
    Tree,
    leaves,
    leaves_with_paths,
    matching,
    path_name,
    rebuild,
    tree_map,
)
from autodiff.guards.questions import checked_seed
from autodiff.transforms.arguments import Argnums, new_input, select
from autodiff.transforms.forward import jvp
from autodiff.transforms.reverse import argument_names
from autodiff.tutor.check_backward.answers import is_blank, read_answer
from autodiff.tutor.elements import precision

Point = list[np.ndarray]
_NUMBERS = (int, float, complex)


class Unanswered(Exception):
    """A function or a gradient is still a placeholder."""


class Arguments:
    """Tells the numbers being differentiated from the options, and puts them together again."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Any], argnums: Argnums | None) -> None:
        names, positions = argument_names(f, len(args)), list(range(len(args)))
        if argnums is not None:
            select(args, argnums)
            positions = [position % len(args) for position in np.atleast_1d(argnums).tolist()]
        # An integer beside arrays is a stride or a label. Among plain numbers it is a number.
        takes_integers = argnums is not None or all(type(x) in _NUMBERS for x in leaves(args))
        self.args, self.names, self.point = args, list[str](), Point()
        self.places: list[tuple[int, int]] = []  # Of each variable's argument, and its leaf there.
        for position in positions:
            found = list(leaves_with_paths(args[position]))
            is_options = isinstance(args[position], dict) and str in [type(x) for _, x in found]
            if is_options:
                continue
            for leaf, (path, x) in enumerate(found):
                is_number = isinstance(x, (*_NUMBERS, np.ndarray, np.generic, Tensor))
                if is_number and value_of(x).dtype.kind in ("fciu" if takes_integers else "fc"):
                    self.names.append(path_name(names[position], path))
                    self.places.append((position, leaf))
                    self.point.append(value_of(x).astype(np.result_type(value_of(x), float)))
        self.positions = list(dict(self.places))
        self.unchecked = [name for i, name in enumerate(names) if i not in self.positions]
        if not any(x.size for x in self.point):
            raise InputError(
                "check_grad needs a float argument, as in ad.check_grad(f, 2.0). "
                "Integer arrays count as labels unless argnums= names them."
            )

    def at(self, values: Sequence[Array]) -> list[Any]:
        """The arguments with these values. All are copies, since a function may write to them."""
        parts = list(map(leaves, self.args))
        for (position, leaf), x in zip(self.places, values, strict=True):
            parts[position][leaf] = x
        own = {id(x) for x in values if isinstance(x, Tensor)}
        copies = [[x if id(x) in own else fresh(x) for x in part] for part in parts]
        return list(map(rebuild, self.args, copies))

    def per_variable(self, returned: Any) -> Point:
        """A learner's gradients, lined up with the variables."""
        by_argument, gradients = self._by_argument(returned), []
        for name, (position, leaf) in zip(self.names, self.places, strict=True):
            argument, given = self.args[position], by_argument[position]
            if isinstance(argument, (list, tuple)) and isinstance(given, (np.ndarray, Tensor)):
                given = value_of(given).tolist()
            given = None if is_blank(given) else matching(argument, given, "The gradient")[leaf]
            if (answer := read_answer(name, given)) is None:
                raise Unanswered(f"there is no gradient for `{name}` yet")
            gradients.append(answer)
        return gradients

    def _by_argument(self, returned: Any) -> dict[int, Any]:
        args, positions, lone = self.args, self.positions, self.args[self.positions[0]]
        is_sequence, count = isinstance(returned, (tuple, list)), len(leaves(returned))
        if isinstance(lone, (tuple, list)):
            is_its_own = not is_sequence or (len(returned), count) == (len(lone), len(leaves(lone)))
        else:  # A list may be the gradient of an array, written out.
            is_written_out = type(returned) is list and np.ndim(lone) and count == np.size(lone)
            is_its_own = not is_sequence or bool(is_written_out)
        if is_blank(returned) or (len(positions) == 1 and is_its_own):
            return dict.fromkeys(positions, returned)
        count = len(returned) if is_sequence or np.ndim(returned) else 1
        if count in (len(positions), len(args)):
            keys = positions if count == len(positions) else range(count)
            return dict(zip(keys, returned, strict=True))
        raise InputError(
            f"Expected a gradient for each of {', '.join(self.names)}, but got {count}. Return "
            "them as a tuple in that order, or say with argnums= which arguments they are for."
        )


class Problem:
    """Checks the one number sum(weights * f(x)). Random weights let no error hide in a sum."""

    def __init__(
        self,
        function: Callable[[Sequence[Array]], Tree],
        arguments: Arguments,
        on_tensors: bool,
        registry: Any,
        random: np.random.Generator | None,
    ) -> None:
        self.function, self.names, self.point = function, arguments.names, arguments.point
        self.on_tensors, self.registry = on_tensors, registry
        values = list(map(value_of, leaves(result := self.result(self.point))))
        self.eps = precision(values)
        is_one_number = len(values) == 1 and values[0].size == 1 and np.isrealobj(values[0])
        self.is_weighted = random is not None and not is_one_number
        self.weights = [np.ones(y.shape) for y in values]
        if random and self.is_weighted:
            self.weights = [random_like(random, y) for y in values]
        # A rule that ignores its upstream gradient would pass with a seed of 1. So a lone number
        # gets another seed, which is divided out again to leave the plain derivative.
        self.unit = random.uniform(1.3, 1.45) if random and is_one_number else 1.0
        self.seed = rebuild(result, [self.unit * weights for weights in self.weights])

    def result(self, point: Point) -> Tree:
        result = self.function([new_input(x[()]) for x in point] if self.on_tensors else point)
        if is_blank(result) or any(map(is_blank, leaves(result))):
            raise Unanswered("the function returns nothing yet")
        if not leaves(result) or any(value_of(y).dtype.kind not in "fciub" for y in leaves(result)):
            raise InputError("check_grad needs a function that returns numbers or arrays.")
        return result

    def terms(self, result: Tree) -> np.ndarray:
        """The terms of the sum, kept apart so that those which do not move cancel exactly."""
        pairs = zip(leaves(result), self.weights, strict=True)
        return np.concatenate([np.real(value_of(y) * np.conj(w)).ravel() for y, w in pairs])

    def record(self, point: Sequence[Array]) -> Tape:
        inputs = [new_input(x if isinstance(x, Tensor) else x[()]) for x in point]
        sources = list(map(as_tensor, inputs))  # They stay as they are if the function writes.
        for source, x, name in zip(sources, point, self.names, strict=True):
            source._birth = None if isinstance(x, Tensor) else (name, None)
        with Tape(registry=self.registry) as tape:
            result = tree_map(as_tensor, self.function(inputs))
        tape.target, tape.sources, tape.seed = result, sources, checked_seed(result, self.seed)
        return tape

    def reverse_mode(self, point: Sequence[Array]) -> list[Array]:
        """As a function of tensors this is the gradient, whose own check is of second order."""
        tape = self.record(point)
        gradients = tape.gradient(tape.target, tape.sources, self.seed, unconnected="zeros")
        return [g / self.unit for g in gradients]

    def forward_mode(self, point: Point, variable: int, direction: Array) -> float:
        def of_one(x: Array) -> Tree:
            inputs = [x if i == variable else new_input(a) for i, a in enumerate(point)]
            return self.function(inputs)

        _, tangent = jvp(of_one, [point[variable][()]], [direction.astype(point[variable].dtype)])
        return float(self.terms(tangent).sum())


def random_like(random: np.random.Generator, x: np.ndarray) -> Array:
    """Of either sign, and never near 0, so that every element counts."""
    a, b = random.uniform(0.5, 1.5, (2, *x.shape)) * random.choice([-1, 1], (2, *x.shape))
    return a + 1j * b if x.dtype.kind == "c" else a


def fresh(x: Any) -> Any:
    """A copy that a function may write to."""
    try:
        with unobserved():
            return x.copy()[()] if isinstance(x, np.ndarray) else copy.deepcopy(x)
    except (TypeError, copy.Error):  # An open file or a module holds no array of the caller's.
        return x


def moved(point: Point, variable: int, direction: Array) -> Point:
    return [np.asarray(x + direction) if i == variable else x for i, x in enumerate(point)]
