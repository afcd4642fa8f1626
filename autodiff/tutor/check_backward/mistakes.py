"""The usual mistakes on one edge of the backward pass, each with the term that it would give."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from autodiff.analysis.arrays import is_number, twin, value_of
from autodiff.analysis.records import arrival, input_of, with_input
from autodiff.analysis.words import number
from autodiff.core.record import Record, Step
from autodiff.core.rules import Scattered
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor, as_tensor
from autodiff.ops.arrays.shapes import broadcast
from autodiff.ops.elementwise.arithmetic import add, div, mul, power, reciprocal, sqrt, square, sub
from autodiff.ops.linalg.products import matmul
from autodiff.ops.networks.layers import bias_add
from autodiff.ops.reductions.basic import mean_op, spread, sum_op
from autodiff.ops.reductions.softmax import cross_entropy, softmax
from autodiff.tutor.experiments import Replay, instead, local_slope, plain, pull, run_kernel
from autodiff.tutor.inquiry import Inquiry

SLIPS = {
    "sign": "wrong sign",
    "transpose": "transposed",
    "diagonal": "cross terms left out",
    "missing_sum": "missing sum",
    "wrong_axis": "wrong axis",
    "shape": "wrong shape",
    "missing_inner": "missing inner derivative",
    "overwrite": "terms not added up",
    "factor": "constant factor",
    "missing_upstream": "missing upstream gradient",
    "wrong_operand": "wrong operand",
    "missing_local": "missing local derivative",
    "function_for_derivative": "the function for its derivative",
    "input_for_output": "input and output mixed up",
    "power": "wrong power",
    "wrong_mask": "wrong mask",
    "product_rule": "product rule",
}
"""Each slip and its title. Where several give the same numbers, the first listed is named."""


class Slip(NamedTuple):
    kind: str
    message: str
    record: Record | None = None
    factor: str = ""  # The answer's, or its term's, ratio to the truth.
    is_fitted: bool = False  # Nothing on the tape suggests it. It only fits the numbers.


Mistakes = Iterator[tuple[Slip, Array]]


def mistakes_on_edge(graph: Inquiry, step: Step, term: Array) -> Mistakes:
    record, x, (y, g) = step.record, input_of(step), arrival(step)
    through = f"The term through {graph.element(y)}"
    if not (record.op is mul and record.inputs[0] is record.inputs[1]):  # x * x has one term.
        yield Slip("sign", f"{through} has the wrong sign.", record), -term
    yield no_upstream(graph, record, y), local_slope(graph, step)
    for turned in transposes(np.asarray(term)):
        if turned.shape == x.shape:
            yield Slip("transpose", f"{through} is transposed.", record), turned
    for message, ratio in _constants(graph, step):
        yield Slip("factor", message, record, fraction(ratio)), ratio * term

    if isinstance(step.contribution, Scattered):
        written = np.zeros(x.shape, x.dtype)
        written[step.contribution.index] = step.contribution.values
        message = "An index is repeated, and its terms overwrite each other. Use np.add.at."
        yield Slip("overwrite", message, record), written
    if (uses := _before_summing(graph, step)) is not None:
        yield from _in_summing(graph, step, uses)
    if record.op.family == "elementwise":
        yield from _in_elementwise(graph, step, term)
    elif record.op.family == "reduction":
        message = f"{through} goes to every element alike, without the local derivative."
        yield Slip("missing_local", message, record), spread(g, x.shape, record.attr_values["axis"])
        if x.ndim == 2 and x.shape[0] == x.shape[1] == np.size(g):
            message = f"{through} is spread along the wrong axis. Keep the reduced axis."
            for along in (np.ravel(g)[:, None], np.ravel(g)):
                yield Slip("wrong_axis", message, record), local_slope(graph, step) * along
    elif record.op is matmul:
        yield from _in_matmul(graph, step)
    elif record.op is softmax:
        message = "This keeps only the diagonal, y * (1 - y). Each input moves every output."
        yield Slip("diagonal", message, record), g * y._value * (1 - y._value)


def mistakes_in_function(
    graph: Inquiry, x: Tensor, y: Tensor, g: Array, record: Record
) -> Mistakes:
    """For a `y` of the shape of `x`, whether it is one op away or several."""
    name, inner = graph.element(y), graph.element(x)
    outer = [step.record for step in graph.steps_into(y)]
    if any(r.op.family == "elementwise" and r.op not in (add, sub, mul) for r in outer):
        message = (
            f"The chain rule stops at {name}. Multiply by its derivative with respect to {inner}."
        )
        yield Slip("missing_inner", message, record), g
    else:
        message = (
            f"The gradient of {name} is passed on as it came. Multiply by the local derivative."
        )
        yield Slip("missing_local", message, record), g
    message = f"The upstream gradient is multiplied by {name} itself, and not by its derivative."
    is_linear = record.op in (add, sub, mul)  # There one number would fit only by chance.
    yield Slip("function_for_derivative", message, record, is_fitted=is_linear), g * y._value


def mistakes_in_rule(graph: Inquiry, step: Step) -> Mistakes:
    """Slips inside the formula for the derivative of a function of one argument."""
    record, x, (y, g) = step.record, input_of(step), arrival(step)
    label, name, result = record.op.label, graph.element(x), graph.element(y)
    on_output = with_input(record, step.position, twin(x, y._value))
    for changed, wrong, right in [
        (record._replace(output=twin(y, x._value)), f"input {name}", f"output {result}"),
        (on_output, f"output {result}", f"input {name}"),
        (
            on_output._replace(output=twin(y, run_kernel(on_output))),
            f"output {result}",
            f"input {name}",
        ),
    ]:
        message = f"The derivative of {label} is given the {wrong} where it needs the {right}."
        yield (
            Slip("input_for_output", message, record),
            pull(graph, step._replace(record=changed), g),
        )
    if record.op.kink:
        message = (
            f"The mask is the wrong way round. It must keep the elements where {label} has a slope."
        )
        yield Slip("wrong_mask", message, record), g - pull(graph, step, g)
        message = f"The mask is taken from the upstream gradient, but it depends on {name}."
        yield Slip("wrong_mask", message, record), g * (g > 0)
    if not record.op.builtin or not isinstance(record.op.gradient, tuple) or len(record.inputs) > 1:
        return

    # The rule is NumPy code, so we can record it and spoil one of its ops at a time.
    with Tape() as tape:
        term = record.op.gradient[0](as_tensor(g), y, x, **record.attr_values)  # type: ignore[misc]
    for part in tape:
        if part.op in (add, sub):
            slip = Slip("sign", f"A sign inside the derivative of {label} is wrong.", record)
            change = instead([part], lambda r, a, b: a - b if r.op is add else a + b)
        elif part.op is mul and np.array_equal(plain(part.inputs[0]), plain(part.inputs[1])):
            slip = Slip("power", f"A square inside the derivative of {label} is lost.", record)
            change = instead([part], lambda r, a, b: a)
        else:
            continue
        yield slip, value_of(Replay(tape, change)(term))


def wrong_powers(graph: Inquiry, x: Tensor, term: Array, record: Record) -> Mistakes:
    for k in (-1, 1, 2, -2):
        size = f"{abs(k)} too {'low' if k < 0 else 'high'}"
        through = graph.element(record.outputs[0])
        message = f"In the term through {through}, the power of {graph.element(x)} is {size}."
        yield Slip("power", message, record), term * x._value**k


def no_upstream(graph: Inquiry, record: Record, y: Tensor) -> Slip:
    message = (
        "The local derivative is there, but the chain rule also multiplies it by the upstream "
        f"gradient, that of {graph.element(y)}."
    )
    return Slip("missing_upstream", message, record)


def _constants(graph: Inquiry, step: Step) -> Iterator[tuple[str, float]]:
    """The constant factors that stand on the tape, and what becomes of a term that slips on one."""
    record, x, (y, _) = step.record, input_of(step), arrival(step)
    op, name, count = record.op, graph.element(y), x.size // max(y.size, 1)
    if op is cross_entropy:
        op, count = (
            mean_op if record.attr_values["reduction"] == "mean" else sum_op,
            count // x.shape[-1],
        )
    if op is mean_op and count > 1:
        yield f"The 1/N of the mean in {name} is missing.", count
        yield f"The 1/N of the mean in {name} is applied twice.", 1 / count
        for length in {length for length in x.shape if 1 < length < count}:
            yield (
                f"The mean in {name} divides by all its elements, not by one axis.",
                count / length,
            )
    if op is sum_op and count > 1:
        yield f"{name} is a sum and not a mean, so there is no 1/N.", 1 / count
    other: Array = record.inputs[1 - step.position] if len(record.inputs) == 2 else None
    is_constant = is_number(other) and bool(other) and abs(other) != 1
    if op is square:
        yield f"The 2 from the square in {name} is missing.", 0.5
    elif op is sqrt:
        yield f"The 1/2 from the square root in {name} is missing.", 2
    elif is_constant and op is power and step.position == 0:
        yield f"The exponent of {name} comes down as a factor, and that is missing.", 1 / other
    elif is_constant and (op is mul or (op is div and step.position == 0)):
        yield f"The constant in {name} is missing.", 1 / other if op is mul else other


def _in_elementwise(graph: Inquiry, step: Step, term: Array) -> Mistakes:
    record, x, (y, g) = step.record, input_of(step), arrival(step)
    op, name = record.op, graph.element(x)
    if (op in (power, square, sqrt, reciprocal) and step.position == 0) or (
        op is div and step.position
    ):
        yield from wrong_powers(graph, x, term, record)
    if x.shape != y.shape:
        return
    if op in (add, sub) and not is_number(other := record.inputs[1 - step.position]):
        message = (
            f"A sum copies its gradient to {name}. It does not swap operands as a product does."
        )
        yield Slip("wrong_operand", message, record), term * plain(other)
    if op is mul:
        message = f"The term through {graph.element(y)} needs the other factor, not {name} itself."
        yield Slip("wrong_operand", message, record), g * x._value
    if op is div and step.position == 0:
        message = (
            f"The gradient of {graph.element(y)} is multiplied by the denominator, not divided."
        )
        yield Slip("power", message, record), g * plain(record.inputs[1])
    yield from mistakes_in_function(graph, x, y, g, record)
    if op not in (add, sub, mul, div):
        yield from mistakes_in_rule(graph, step)


def _in_matmul(graph: Inquiry, step: Step) -> Mistakes:
    record, x, g = step.record, input_of(step), step.upstream
    other = value_of(record.inputs[1 - step.position])
    right = "`A.T @ g`" if step.position else "`g @ B.T`"
    rule = f"For {graph.element(x)} in `A @ B`, the rule is {right}."
    is_square = other.ndim > 1 and other.shape[-1] == other.shape[-2]
    if is_square:
        turned = step._replace(record=with_input(record, 1 - step.position, other.mT))
        yield Slip("transpose", f"A transpose is missing. {rule}", record), pull(graph, turned, g)
    if is_square and g.shape == other.shape == x.shape:
        message = f"The two factors are in the wrong order. {rule}"
        for factor in other, other.mT:
            yield Slip("transpose", message, record), g @ factor if step.position else factor @ g
        message = f"The upstream gradient is multiplied by {graph.element(x)} itself. {rule}"
        own = x._value.mT
        yield Slip("wrong_operand", message, record), own @ g if step.position else g @ own


def _before_summing(graph: Inquiry, step: Step) -> np.ndarray | None:
    """If the step's input was broadcast, its contribution with one term for each use."""
    record, x = step.record, input_of(step)
    shape = record.outputs[0].shape
    if record.op in (broadcast, bias_add):
        return None if shape == x.shape else np.asarray(step.upstream)
    if record.op is matmul and min(np.ndim(plain(a)) for a in record.inputs) >= 2:
        shape = shape[:-2] + x.shape[-2:]
    elif record.op.family != "elementwise":
        return None
    if shape == x.shape:
        return None
    stretched = with_input(record, step.position, twin(x, np.broadcast_to(x._value, shape)))
    return pull(graph, step._replace(record=stretched), step.upstream)


def _in_summing(graph: Inquiry, step: Step, uses: np.ndarray) -> Mistakes:
    """The gradient of an input that was broadcast may be summed too little, or the wrong way."""
    x, record = input_of(step), step.record
    padded = (0,) * (uses.ndim - x.ndim) + x.shape
    right = tuple(axis for axis, size in enumerate(uses.shape) if padded[axis] != size)
    why = f"{graph.element(x)} was broadcast from {x.shape} to {uses.shape}, so its gradient"
    missing = Slip("missing_sum", f"{why} must be summed over {axes_text(right)}.", record)
    yield missing, uses
    if uses.size > x.size:
        mean = Slip("factor", f"{why} is a sum, not a mean.", record, fraction(x.size / uses.size))
        yield mean, uses.mean(axis=right).reshape(x.shape)
        first_use = tuple(slice(1 if i in right else None) for i in range(uses.ndim))
        yield missing, uses[first_use].reshape(x.shape)
    for axes in axis_sets(uses.ndim):
        if axes == right:
            continue
        message = f"{why} is a sum over {axes_text(right)}. This is a sum over {axes_text(axes)}."
        slip = missing if set(axes) < set(right) else Slip("wrong_axis", message, record)
        summed = uses.sum(axis=axes)
        yield slip, summed
        yield slip, np.expand_dims(summed, axes)
        if summed.size == x.size:
            yield slip, summed.reshape(x.shape)


def fraction(ratio: float) -> str:
    inverse = 1 / ratio
    is_simple = abs(ratio) < 1 and abs(inverse - round(inverse)) < 1e-4 * abs(inverse) < 0.1
    return f"{'-' * (ratio < 0)}1/{abs(round(inverse))}" if is_simple else number(ratio)


def transposes(array: np.ndarray) -> Iterator[np.ndarray]:
    orders = itertools.permutations(range(array.ndim))
    return (array.transpose(order) for order in itertools.islice(orders, 1, 24))


def axis_sets(ndim: int) -> Iterator[tuple[int, ...]]:
    for count in range(1, min(ndim, 4) + 1):
        yield from itertools.combinations(range(ndim), count)


def axes_text(axes: tuple[int, ...]) -> str:
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
