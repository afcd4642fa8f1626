"""Naming the slip in a gradient function or in a rule, which can be tried at several points.

The function is recorded, so that the mistakes that `check_backward` knows can be made on its ops.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from autodiff.analysis.arrays import value_of
from autodiff.analysis.records import dense_contribution, input_of
from autodiff.core.op import OpDef
from autodiff.core.record import Step
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor, as_tensor, tensor
from autodiff.core.tree import leaves
from autodiff.transforms.custom import custom_op
from autodiff.tutor.check_backward.answers import is_same
from autodiff.tutor.check_backward.mistakes import Slip
from autodiff.tutor.check_backward.slips import Derivation, confirmed
from autodiff.tutor.check_grad.blame import Motion, Nudge
from autodiff.tutor.check_grad.comparison import Comparison
from autodiff.tutor.check_grad.differences import Differences
from autodiff.tutor.check_grad.problem import Point, Problem, dot, random_like
from autodiff.tutor.elements import largest, only
from autodiff.tutor.experiments import plain, steps_by_input
from autodiff.tutor.inquiry import Inquiry

_MOST_DIFFERENCES = 2000

Truth = tuple[Inquiry, Tensor]
"""A differentiated graph of a function, and the argument whose gradient is in question."""


def slips_in_gradient(
    problem: Problem, points: list[Point], worst: Comparison, theirs: Callable[[Point], Point]
) -> list[Slip]:
    def slips_at(point: Point) -> list[Slip]:
        given = theirs(point)[worst.variable] * problem.unit
        return _slips(_truth_of_function(problem, point, worst.variable), given, len(points) == 1)

    return _at_all(points, slips_at)


def slips_in_rule(problem: Problem, points: list[Point], variable: int, place: int) -> list[Slip]:
    """`place` is the position on the tape of the op whose rule is wrong."""
    direction = random_like(np.random.default_rng(0), points[0][variable])

    def slips_at(point: Point) -> list[Slip]:
        motion = Motion(problem, point, Nudge(variable, direction, 1e-6))
        slips = []
        for step in motion.graph.steps_at[place]:
            slips += _slips(_truth_of_op(motion, step), np.asarray(dense_contribution(step)), False)
        return slips

    return _at_all(points, slips_at)


def _at_all(points: list[Point], slips_at: Callable[[Point], list[Slip]]) -> list[Slip]:
    found: list[list[Slip]] = []
    for point in points:
        try:
            found.append(slips_at(point))
        except Exception:  # The point may lie outside the function's domain.
            continue
    return confirmed(found) if len(found) >= min(len(points), 2) else []


def _slips(truth: Truth, given: np.ndarray, alone: bool) -> list[Slip]:
    graph, x = truth
    expected = np.asarray(graph.gradients.get(x.serial, np.zeros(x.shape)))
    if not (np.isfinite(given).all() and np.isfinite(expected).all()):
        raise FloatingPointError("This point is outside the domain.")
    agrees = partial(is_same, given, rtol=1e-4, noise=1e-7 * largest(expected), rounded=alone)
    if agrees(expected):
        return []
    return Derivation(graph, steps_by_input(graph.steps), x, ()).slips(
        given, expected, agrees, alone
    )


def _truth_of_function(problem: Problem, point: Point, variable: int) -> Truth:
    """Plain NumPy code usually runs on tensors too. Otherwise finite differences must do."""
    differences = Differences(problem, point, 1e-5, np.random.default_rng(0))
    x, direction = point[variable], differences.directions[variable]
    try:
        tape = problem.record(point)
        graph, source = _differentiated(Inquiry(tape), tape.sources[variable])
        g, slope = (
            graph.gradients[source.serial] / problem.unit,
            differences.at_random(variable, 1e-6),
        )
        if abs(dot(g, direction) - slope.value) <= 1e-3 * largest(g) + slope.gap + 16 * slope.error:
            return graph, source
    except Exception:  # Any code at all is allowed here, and much of it refuses a tensor.
        pass
    if x.size > _MOST_DIFFERENCES or np.iscomplexobj(x):
        raise NotImplementedError("There is no way to know every element of this gradient.")
    slopes = [
        differences.along(variable, only(i, x.shape), 1e-6).value for i in np.ndindex(x.shape)
    ]
    y, g = leaves(problem.function(point))[0], leaves(problem.seed)[0]
    return _opaque(problem.names[variable], x, y, g, problem.unit * np.reshape(slopes, x.shape))


def _truth_of_op(motion: Motion, step: Step) -> Truth:
    """An op's own body, without the rule under suspicion, has the true gradient."""
    graph, record, x = motion.graph, step.record, input_of(step)
    (y,), (g,) = record.outputs, leaves(step.upstream)
    name = graph.names.variable(x) or "x"
    try:
        if record.op is custom_op:
            body = _differentiated(Inquiry(graph.tape, record.inputs[0], as_tensor(g)), x)
        else:
            kernel = record.op if record.op.builtin else inspect.unwrap(record.op.kernel)
            inputs = list(map(plain, record.inputs))
            name = record.op.inputs[min(step.position, len(record.op.inputs) - 1)].lstrip("*")
            body = _recorded(partial(kernel, **record.attr_values), inputs, step.position, name, g)
        if body[1].serial in body[0].gradients:
            return body
    except Exception:  # The body is for plain arrays only, as when it calls SciPy.
        pass
    if x.shape == y.shape:  # If the op is not elementwise, these numbers fit no slip.
        return _opaque(
            name, x._value, y._value, g, g * motion.rates[y.serial] / motion.rates[x.serial]
        )
    # All that is known is how far off the rule is along the nudge.
    _, real, claimed = next(s for s in motion.shortfalls() if s.record is record)
    return _opaque(name, x._value, y._value, g, dense_contribution(step) * real / claimed)


def _opaque(name: str, x: Array, y: Array, g: Array, gradient: Array) -> Truth:
    """A tape of one op, for a function of which we know only the numbers."""

    def rule(upstream: Array, *values: Array) -> Array:
        return gradient * (upstream / g if np.shape(g) == np.shape(x) else 1)

    op = OpDef("f", (name,), {}, lambda x: value_of(y)[()], (rule,), label="f")
    return _recorded(op, [x], 0, name, g)


def _recorded(f: Callable[..., Any], inputs: Sequence[Array], i: int, name: str, g: Array) -> Truth:
    x = tensor(inputs[i], name=name)
    with Tape() as tape:
        y = f(*inputs[:i], x, *inputs[i + 1 :])
    return _differentiated(Inquiry(tape, y, as_tensor(g)), x)


def _differentiated(graph: Inquiry, x: Tensor) -> Truth:
    graph.differentiate([x])
    return graph, graph.named(x)
