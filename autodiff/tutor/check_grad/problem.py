"""A function and a point, as `check_grad` sees them: a list of named arrays of doubles."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.core.errors import InputError
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor, as_tensor, tensor
from autodiff.core.tree import Tree, leaves, leaves_with_paths, path_name, rebuild, tree_map
from autodiff.guards.questions import checked_seed
from autodiff.guards.registry import GradientRegistry
from autodiff.transforms.arguments import Argnums, select
from autodiff.transforms.reverse import argument_names
from autodiff.tutor.check_backward.answers import is_blank
from autodiff.tutor.elements import precision

Point = list[np.ndarray]


class Unanswered(Exception):
    """A function or a gradient is still a placeholder."""


class Variable(NamedTuple):
    name: str
    argument: int
    leaf: int  # Its place among that argument's leaves.


class Arguments:
    """Tells the numbers being differentiated from the options, and puts them together again."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Any], argnums: Argnums | None) -> None:
        self.args = args
        names = argument_names(f, len(args))
        positions: Sequence[int] = range(len(args))
        if argnums is not None:
            select(args, argnums)
            positions = [position % len(args) for position in np.atleast_1d(argnums).tolist()]
        # An integer beside arrays is a stride or a label. Among plain numbers it is a number.
        takes_integers = argnums is not None or all(
            type(x) in (int, float, complex) for x in leaves(args)
        )
        self.variables: list[Variable] = []
        self.point: Point = []
        for position in positions:
            found = list(leaves_with_paths(args[position]))
            if any(isinstance(x, str) for _, x in found):
                continue  # A dict of options.
            for leaf, (path, x) in enumerate(found):
                is_number = isinstance(x, (int, float, complex, np.ndarray, np.generic, Tensor))
                if is_number and value_of(x).dtype.kind in ("fciu" if takes_integers else "fc"):
                    self.variables.append(
                        Variable(path_name(names[position], path), position, leaf)
                    )
                    self.point.append(value_of(x).astype(np.result_type(value_of(x), float)))
        self.positions = list(dict.fromkeys(variable.argument for variable in self.variables))
        self.unchecked = [name for i, name in enumerate(names) if i not in self.positions]
        if not any(x.size for x in self.point):
            raise InputError(
                "check_grad needs a float argument, as in ad.check_grad(f, 2.0). "
                "Integer arrays count as labels unless argnums= names them."
            )

    def at(self, values: Sequence[Array]) -> list[Any]:
        """The arguments with these values. All are copies, since a function may write to them."""
        parts = [list(map(fresh, leaves(arg))) for arg in self.args]
        for variable, x in zip(self.variables, values, strict=True):
            parts[variable.argument][variable.leaf] = x if isinstance(x, Tensor) else fresh(x)
        return list(map(rebuild, self.args, parts))


def random_like(random: np.random.Generator, x: np.ndarray) -> Array:
    """Of either sign, and never near 0, so that every element counts."""
    real, imaginary = random.uniform(0.5, 1.5, (2, *x.shape)) * random.choice(
        [-1, 1], (2, *x.shape)
    )
    return real + 1j * imaginary if x.dtype.kind == "c" else real


def dot(a: Array, b: Array) -> float:
    """The product of a gradient and a direction. A complex number counts as two real ones."""
    return float(np.sum(np.real(np.conj(a) * b), where=np.asarray(b) != 0))


def fresh(x: Any) -> Any:
    """A copy that a function may write to."""
    if isinstance(x, (np.ndarray, Tensor)):
        return x.copy()[()] if isinstance(x, np.ndarray) else x.copy()
    try:
        return copy.deepcopy(x)
    except (TypeError, copy.Error):  # An open file or a module holds no array of the caller's.
        return x


class Problem:
    """Checks the one number sum(weights * f(x)). Random weights let no error hide in a sum."""

    def __init__(
        self,
        function: Callable[[Sequence[Array]], Tree],
        names: list[str],
        point: Point,
        on_tensors: bool,
        registry: GradientRegistry | None,
        random: np.random.Generator | None,
    ) -> None:
        self.function, self.names, self.point = function, names, point
        self.on_tensors, self.registry = on_tensors, registry
        result = self._result(point)
        values = [value_of(y) for y in leaves(result)]
        self.eps = precision(values)
        is_one_number = len(values) == 1 and values[0].size == 1 and np.isrealobj(values[0])
        self.is_weighted = random is not None and not is_one_number
        self.weights = [np.ones(y.shape) for y in values]
        if random is not None and self.is_weighted:
            self.weights = [random_like(random, y) for y in values]
        # A rule that ignores its upstream gradient would pass with a seed of 1. So a lone number
        # gets another seed, which is divided out again to leave the plain derivative.
        self.unit = random.uniform(1.3, 1.45) if random is not None and is_one_number else 1.0
        self.seed = rebuild(result, [self.unit * weights for weights in self.weights])

    def terms(self, point: Point) -> np.ndarray:
        """The terms of the sum, kept apart so that those which do not move cancel exactly."""
        return self.weighted(self._result(point))

    def weighted(self, result: Tree) -> np.ndarray:
        pairs = zip(leaves(result), self.weights, strict=True)
        return np.concatenate([np.real(value_of(y) * np.conj(w)).ravel() for y, w in pairs])

    def record(self, point: Point) -> Tape:
        sources = [tensor(x, name=name) for x, name in zip(point, self.names, strict=True)]
        with Tape(registry=self.registry) as tape:
            result = self.function(sources)
        tape.target, tape.sources = tree_map(as_tensor, result), sources
        tape.seed = checked_seed(tape.target, self.seed)
        return tape

    def _result(self, point: Point) -> Tree:
        result = self.function([Tensor.wrap(fresh(x)) for x in point] if self.on_tensors else point)
        if is_blank(result) or any(map(is_blank, leaves(result))):
            raise Unanswered("the function returns nothing yet")
        if not leaves(result) or any(value_of(y).dtype.kind not in "fciub" for y in leaves(result)):
            raise InputError("check_grad needs a function that returns numbers or arrays.")
        return result


def moved(point: Point, variable: int, direction: Array) -> Point:
    return [np.asarray(x + direction) if i == variable else x for i, x in enumerate(point)]


def nearby(point: Point, random: np.random.Generator, distance: float) -> Point:
    return [
        np.asarray(x + distance * (np.abs(x) + 0.1) * random.uniform(0.3, 1, x.shape))
        for x in point
    ]
