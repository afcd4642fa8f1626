"""The gradients that `check_grad` puts to the test: the engine's, or a learner's own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.core.errors import InputError
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, as_tensor
from autodiff.core.tree import Tree, leaves, matching, rebuild, tree_map
from autodiff.transforms.forward import jvp
from autodiff.tutor.check_backward.answers import is_blank, read_answer
from autodiff.tutor.check_grad.problem import Arguments, Point, Problem, Unanswered, fresh


def by_reverse_mode(problem: Problem, point: Point) -> Point:
    tape = problem.record(point)
    gradients = tape.gradient(tape.target, tape.sources, problem.seed, unconnected="zeros")
    return [value_of(g) / problem.unit for g in gradients]


def by_forward_mode(problem: Problem, point: Point, variable: int, direction: Array) -> float:
    def of_one(x: Array) -> Tree:
        return problem.function([x if i == variable else as_tensor(a) for i, a in enumerate(point)])

    _, tangent = jvp(of_one, [point[variable]], [direction.astype(point[variable].dtype)])
    return float(problem.weighted(tangent).sum())


def gradient_function(problem: Problem) -> Callable[[Sequence[Array]], Tree]:
    """The gradient as a function of its own. Checking that checks the second derivatives."""

    def gradient(values: Sequence[Array]) -> Tree:
        with Tape(registry=problem.registry) as tape:
            result = tree_map(as_tensor, problem.function(values))
        seed = rebuild(problem.seed, problem.weights)
        return tape.gradient(result, list(values), seed, unconnected="zeros")

    return gradient


def split_cache(returned: Any) -> tuple[Any, tuple[Any, ...] | None]:
    """A layer's forward function returns `out` or `(out, cache)`."""
    if isinstance(returned, tuple) and len(returned) == 2:
        return returned[0], (returned[1],)
    return returned, None


def by_backward(
    forward: Callable[..., Any], backward: Any, arguments: Arguments, problem: Problem, point: Point
) -> Point:
    _, cache = split_cache(forward(*arguments.at(point)))
    returned = backward(tree_map(fresh, problem.seed), *(cache or arguments.at(point)))
    return [g / problem.unit for g in _one_each(returned, arguments)]


def by_gradient(gradient: Any, arguments: Arguments, point: Point) -> Point:
    return _one_each(gradient(*arguments.at(point)) if callable(gradient) else gradient, arguments)


def _one_each(returned: Any, arguments: Arguments) -> Point:
    """A learner's gradients, lined up with the variables."""
    if is_blank(returned):
        raise Unanswered("there is no gradient yet")
    by_argument = _by_argument(returned, arguments)
    gradients = []
    for variable in arguments.variables:
        argument, given = arguments.args[variable.argument], by_argument[variable.argument]
        if isinstance(argument, (list, tuple)) and hasattr(given, "shape"):
            given = value_of(given).tolist()
        if not is_blank(given):
            given = matching(argument, given, "The gradient")[variable.leaf]
        answer = read_answer(variable.name, given)
        if answer is None:
            raise Unanswered(f"there is no gradient for `{variable.name}` yet")
        gradients.append(answer)
    return gradients


def _is_gradient_of(returned: Any, argument: Any) -> bool:
    """Whether this is the gradient of a lone argument, and not a tuple with one for each."""
    if not isinstance(returned, (tuple, list)):
        return True
    if isinstance(argument, (tuple, list)):
        return len(returned) == len(argument) and len(leaves(returned)) == len(leaves(argument))
    is_written_out = isinstance(returned, list) and len(leaves(returned)) == np.size(argument)
    return is_written_out and np.ndim(argument) > 0


def _by_argument(returned: Any, arguments: Arguments) -> dict[int, Any]:
    args, positions = arguments.args, arguments.positions
    if len(positions) == 1 and _is_gradient_of(returned, args[positions[0]]):
        return {positions[0]: returned}
    is_sequence = isinstance(returned, (tuple, list))
    count = len(returned) if is_sequence or np.ndim(returned) else 1
    if count == len(positions):
        return dict(zip(positions, returned, strict=True))
    if count == len(args):
        return dict(enumerate(returned))
    names = ", ".join(dict.fromkeys(variable.name for variable in arguments.variables))
    raise InputError(
        f"Expected a gradient for each of {names}, but got {count}. Return them as a tuple in "
        "that order, or say with argnums= which arguments they are for."
    )
