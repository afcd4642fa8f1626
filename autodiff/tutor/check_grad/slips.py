"""Naming the slip in a gradient function or in a rule, which can be tried at several points.

The function is recorded, so that the mistakes that `check_backward` knows can be made on its ops.
"""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from autodiff.analysis.arrays import plain, value_of
from autodiff.analysis.records import dense_contribution, input_of
from autodiff.core.op import OpDef
from autodiff.core.record import Step
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor, as_tensor, tensor
from autodiff.core.tree import leaves
from autodiff.interop.operands import conjugate
from autodiff.transforms.custom import custom_op
from autodiff.tutor.check_backward.answers import is_same
from autodiff.tutor.check_backward.slips import Derivation, Slip, confirmed
from autodiff.tutor.check_grad.blame import Perturbation
from autodiff.tutor.check_grad.differences import Differences, dot
from autodiff.tutor.check_grad.problem import Point, Problem, random_like
from autodiff.tutor.elements import largest, only
from autodiff.tutor.inquiry import Inquiry, with_arrays

_MOST_DIFFERENCES = 2000

Truth = tuple[Inquiry, Tensor]
"""A differentiated graph of a function, and the argument whose gradient is in question."""


def at_every_point(points: list[Point], slips_at: Callable[[Point], list[Slip]]) -> list[Slip]:
    found = []
    for point in points:
        with suppress(Exception):  # The point may lie outside the function's domain.
            found.append(slips_at(point))
    return confirmed(found) if len(found) >= min(len(points), 2) else []


def in_gradient(
    problem: Problem, i: int, by_hand: Callable[[Point], Point], one_point: bool, point: Point
) -> list[Slip]:
    given = [conjugate(g * problem.unit) for g in by_hand(point)]
    graph, x = truth = _truth_of_function(problem, point, i)
    found, expected = _slips(truth, given[i], one_point), graph.gradients[x.serial]
    for name, g in zip(problem.names, given, strict=True):
        if g is not given[i] and g.any() and is_same(g, expected, 1e-4, 0, one_point):
            found.append(Slip("swapped", f"The right numbers are given for `{name}`."))
    return found


def in_rule(problem: Problem, i: int, place: int, point: Point) -> list[Slip]:
    """`place` is the position on the tape of the op whose rule is wrong."""
    direction = random_like(np.random.default_rng(0), point[i])
    perturbation, found = Perturbation(problem, point, i, 1e-6 * direction), []
    for step in perturbation.graph.steps_of(perturbation.graph.records[place]):
        given = np.asarray(dense_contribution(step))
        found += _slips(_truth_of_op(perturbation, step), given, one_point=False)
    return found


def _slips(truth: Truth, given: np.ndarray, one_point: bool) -> list[Slip]:
    graph, x = truth
    given, expected = np.asarray_chkfinite(given), np.asarray_chkfinite(graph.gradients[x.serial])
    agrees = partial(is_same, given, rtol=1e-4, noise=1e-7 * largest(expected), rounded=one_point)
    derivation = Derivation(graph, list(map(with_arrays, graph.steps)), x)
    return [] if agrees(expected) else derivation.slips(given, expected, agrees, one_point)


def _truth_of_function(problem: Problem, point: Point, i: int) -> Truth:
    """Plain NumPy code usually runs on tensors too. Otherwise finite differences must do."""
    differences, x = Differences(problem, point, 1e-5, 0), point[i]
    with suppress(Exception):  # Any code at all is allowed here, and much of it refuses a tensor.
        graph, source = _differentiated(Inquiry(tape := problem.record(point)), tape.sources[i])
        g, slope = graph.gradient_of(source) / problem.unit, differences.at_random(i, 1e-6)
        allowed = 1e-3 * largest(g) + slope.gap + 16 * slope.error
        if abs(dot(g, differences.directions[i]) - slope.value) <= allowed:
            return graph, source
    if x.size > _MOST_DIFFERENCES or np.iscomplexobj(x):
        raise NotImplementedError("It would take too long to find every element of this gradient.")
    slopes = [differences.along(i, only(at, x.shape), 1e-6).value for at in np.ndindex(x.shape)]
    y, g = leaves(problem.result(point))[0], leaves(problem.seed)[0]
    return _opaque(problem.names[i], x, y, g, problem.unit * np.reshape(slopes, x.shape))


def _truth_of_op(perturbation: Perturbation, step: Step) -> Truth:
    """An op's own body, without the rule under suspicion, has the true gradient."""
    record, op, x, tangents = step.record, step.record.op, input_of(step), perturbation.tangents
    (y,), (g,) = record.outputs, leaves(step.upstream)
    name = perturbation.graph.names.variable(x) or "x"
    with suppress(Exception):  # The body may be for plain arrays only, as when it calls SciPy.
        if op is custom_op:
            body = Inquiry(perturbation.graph.tape, record.inputs[0], as_tensor(conjugate(g)))
            return _differentiated(body, x)
        kernel = partial(op if op.builtin else inspect.unwrap(op.kernel), **record.attr_values)
        name = op.inputs[min(step.position, len(op.inputs) - 1)].lstrip("*")
        return _recorded(kernel, list(map(plain, record.inputs)), step.position, name, g)
    if x.shape == y.shape:  # If the op is not elementwise, these numbers fit no slip.
        return _opaque(name, x, y, g, g * tangents[y.serial] / tangents[x.serial])
    real, claimed = perturbation.slopes(record)  # The error is known in this direction only.
    return _opaque(name, x, y, g, dense_contribution(step) * real / claimed)


def _opaque(name: str, x: Array, y: Array, g: Array, gradient: Array) -> Truth:
    """A tape of one op, for a function of which we know only the numbers."""
    is_elementwise = np.shape(g) == x.shape
    rules = (lambda upstream, y, x: gradient * (upstream / g if is_elementwise else 1),)
    op = OpDef("f", (name,), {}, lambda x: value_of(y)[()], rules, label="f")
    return _recorded(op, [value_of(x)], 0, name, g)


def _recorded(f: Callable[..., Any], inputs: Sequence[Array], i: int, name: str, g: Array) -> Truth:
    x = tensor(inputs[i], name=name)
    with Tape() as tape:
        y = f(*inputs[:i], x, *inputs[i + 1 :])
    return _differentiated(Inquiry(tape, y, as_tensor(conjugate(g))), x)


def _differentiated(graph: Inquiry, x: Tensor) -> Truth:
    graph.differentiate([x := graph.named(x)])
    if x.serial not in graph.gradients:
        raise LookupError("The function was not recorded.")
    return graph, x
