"""The usual mistakes on one edge of the backward pass, each with the term that it would give."""

import itertools
from collections.abc import Iterator

import numpy as np

from autodiff.analysis.arrays import is_number, plain, twin, value_of
from autodiff.analysis.records import arrival, input_of, with_input
from autodiff.core.record import Step
from autodiff.core.rules import Scattered
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor, as_tensor
from autodiff.ops.arrays.shapes import broadcast
from autodiff.ops.elementwise.arithmetic import add, div, mul, power, reciprocal, sqrt, square, sub
from autodiff.ops.linalg.products import matmul
from autodiff.ops.linalg.solves import solve_op
from autodiff.ops.networks.layers import bias_add
from autodiff.ops.reductions.basic import mean_op, spread, sum_op
from autodiff.ops.reductions.softmax import cross_entropy, softmax
from autodiff.tutor.experiments import Replay, for_each_use, instead, run_with, vjp
from autodiff.tutor.inquiry import Inquiry

Mistakes = Iterator[tuple[str, str, Array]]
"""The kind of each slip, what to say about it, and the term as it would come out."""


def on_edge(graph: Inquiry, step: Step, term: Array) -> Mistakes:
    record, x, (y, g) = step.record, input_of(step), arrival(step)
    op, through = record.op, f"The term through {graph.code(y)}"
    if not (op is mul and record.inputs[0] is record.inputs[1]):  # x * x has one term.
        yield "sign", f"{through} has the wrong sign.", -term
    slopes = vjp(graph, step, np.ones_like)
    yield "missing_upstream", no_upstream(graph, y), slopes
    for transposed in transposes(np.asarray(term)):
        if transposed.shape == x.shape:
            yield "transpose", f"{through} is transposed.", transposed
    for message, ratio in _constants(graph, step):
        yield "factor", message, ratio * term
    yield from _in_summing(graph, step)
    if isinstance(step.contribution, Scattered):
        written = np.zeros(x.shape, x.dtype)
        written[step.contribution.index] = step.contribution.values
        yield "overwrite", "An index is repeated, so add its terms with np.add.at.", written
    if op.writes and step.position == 0:
        message = "Overwritten elements never reach the result, so their gradient is 0."
        yield "not_cleared", message, g
    elif op.family in ("linear", "bilinear") and op is not matmul and x.size == y.size:
        yield from _in_linear(graph, step)
    if op.family == "elementwise":
        yield from _in_elementwise(graph, step, term)
    elif op.family == "reduction":
        alike = spread(g, x.shape, record.attr_values["axis"])
        if op is not mean_op:  # There it is the missing 1/N, which is named above.
            yield "missing_local", f"{through} goes to every element alike, with no factor.", alike
        for along in (g.reshape(-1, 1), g.ravel()) if x.shape == (g.size, g.size) else ():
            yield "wrong_axis", f"{through} is spread along the wrong axis.", slopes * along
    elif op is matmul:
        yield from _in_matmul(graph, step)
    elif op is solve_op and np.ndim(record.inputs[0]) == 2 and y.ndim <= 2:
        adjoint = np.linalg.solve(value_of(record.inputs[0]), g)
        for_matrix = -adjoint.reshape(len(g), -1) @ y._value.reshape(len(g), -1).T
        message = "The adjoint solves a system with the transposed matrix, not the matrix itself."
        yield "transpose", message, adjoint if step.position else for_matrix
    elif op is softmax:
        message = "This keeps only the diagonal, y * (1 - y). Each input moves every output."
        yield "diagonal", message, g * y._value * (1 - y._value)


def _in_linear(graph: Inquiry, step: Step) -> Mistakes:
    """For a linear op whose result has as many elements as its input."""
    record, x, (y, g) = step.record, input_of(step), arrival(step)
    needs = f"The term through {graph.code(y)} needs the adjoint (transpose) of "
    needs += graph.label(record)
    if x.shape != y.shape:
        yield "transpose", f"{needs}, which a reshape is not.", g.reshape(x.shape)
    elif x.dtype.kind == y.dtype.kind:
        yield "missing_local", f"{needs}, but the gradient is passed on unchanged.", g
        again = value_of(run_with(record, step.position, g).output)
        yield "transpose", f"{needs}, and not that op itself.", again


def in_function(graph: Inquiry, x: Tensor, y: Tensor, g: Array) -> Mistakes:
    """For a `y` of the shape of `x`, whether it is one op away or several."""
    name, outer = graph.code(y), [step.record.op for step in graph.steps_into(y)]
    is_inner = any(op.family == "elementwise" and op not in (add, sub, mul) for op in outer)
    repair = f"Multiply by its derivative with respect to {graph.code(x)}."
    yield f"missing_{'inner' if is_inner else 'local'}", f"The chain stops at {name}. {repair}", g
    message = f"The upstream gradient is multiplied by {name} itself, and not by its derivative."
    yield "function_for_derivative", message, g * y._value


def in_power(graph: Inquiry, x: Tensor, y: Tensor, term: Array) -> Mistakes:
    where = f"In the term through {graph.code(y)}, the power of {graph.code(x)}"
    for k in (-1, 1, 2, -2):
        yield "power", f"{where} is {abs(k)} too {'low' if k < 0 else 'high'}.", term * x._value**k


def no_upstream(graph: Inquiry, y: Tensor) -> str:
    return f"This is the local derivative alone. Multiply it by the gradient of {graph.code(y)}."


def _constants(graph: Inquiry, step: Step) -> Iterator[tuple[str, float]]:
    """The constant factors that stand on the tape, and what becomes of a term that slips on one."""
    record, x, (y, _) = step.record, input_of(step), arrival(step)
    op, name, count = record.op, graph.code(y), x.size // max(y.size, 1)
    if op is cross_entropy:
        op = mean_op if record.attr_values["reduction"] == "mean" else sum_op
        count //= x.shape[-1]
    if op is mean_op and count > 1:
        yield f"The 1/N of the mean in {name} is missing.", count
        for length in {*x.shape, x.size} - {1, count}:
            yield f"The N of the mean in {name} is {count}, and not {length}.", count / length
    if op in (sum_op, mean_op) and count > 1:
        yield f"There is a 1/N too many. Is {name} a sum or a mean?", 1 / count
    if op in (square, sqrt):
        yield f"The 2 in the derivative of {name} is missing.", 0.5 if op is square else 2
    other: Array = record.inputs[1 - step.position] if op in (mul, div, power) else 0
    if is_number(other) and abs(other) not in (0, 1) and (op is mul or step.position == 0):
        constant = "exponent, which comes down as a factor," if op is power else "constant"
        yield f"In {name}, the {constant} is missing.", other if op is div else 1 / other


def _in_elementwise(graph: Inquiry, step: Step, term: Array) -> Mistakes:
    record, x, (y, g) = step.record, input_of(step), arrival(step)
    op, name, other = record.op, graph.code(x), record.inputs[step.position - 1]
    if op in ((div,) if step.position else (power, square, sqrt, reciprocal)):
        yield from in_power(graph, x, y, term)
    if x.shape != y.shape:
        return
    yield from in_function(graph, x, y, g)
    if op in (add, sub) and not is_number(other):
        message = f"A sum copies its gradient to {name}. Only a product swaps its operands."
        yield "wrong_operand", message, term * plain(other)
    elif op is mul:
        message = f"The term through {graph.code(y)} needs the other factor, not {name} itself."
        yield "wrong_operand", message, g * x._value
    elif op not in (add, sub):
        message = f"The derivative of {graph.code(y)} is inverted, as with x for 1 / x."
        yield "inverted", message, np.divide(g * g, term)
        yield from _in_rule(graph, step, term)


def _in_rule(graph: Inquiry, step: Step, term: Array) -> Mistakes:
    """Slips inside the formula for the derivative of a function."""
    record, x, (y, g) = step.record, input_of(step), arrival(step)
    derivative = f"derivative of {record.op.label}"
    input_, output = f"input {graph.code(x)}", f"output {graph.code(y)}"
    for changed, wrong, right in [
        (record._replace(output=twin(y, x._value)), input_, output),
        (run_with(record, step.position, y._value), output, input_),
    ]:
        message = f"The {derivative} is given the {wrong} where it needs the {right}."
        yield "input_for_output", message, vjp(graph, step._replace(record=changed))
    if record.op.kink:
        yield "wrong_mask", f"The mask in the {derivative} is the wrong way round.", g - term
        yield "wrong_mask", f"The mask must test the {input_}, and not the gradient.", g * (g > 0)
    if not record.op.builtin or not record.op.edges or len(record.inputs) > 1:
        return
    # The rule is NumPy code, so we can record it and change one of its ops at a time.
    with Tape() as tape:
        recorded = as_tensor(record.op.edges[0][1](as_tensor(g), y, x, **record.attr_values))
    for part in tape.entries:
        if part.op in (add, sub):
            replay = Replay(tape.entries, instead([part], lambda r, a, b: r.op(a, -b)))
            yield "sign", f"A sign inside the {derivative} is wrong.", value_of(replay(recorded))
        elif part.op is mul and part.inputs[0] is part.inputs[1]:
            replay = Replay(tape.entries, instead([part], lambda r, a, b: a))
            yield "power", f"A square inside the {derivative} is lost.", value_of(replay(recorded))


def _in_matmul(graph: Inquiry, step: Step) -> Mistakes:
    x, g, is_right = input_of(step), step.upstream, step.position == 1
    other = value_of(step.record.inputs[1 - step.position])
    rule = f"For {graph.code(x)} in `A @ B`, the rule is `{'A.T @ g' if is_right else 'g @ B.T'}`."
    if other.ndim < 2 or other.shape[-1] != other.shape[-2]:
        return
    untransposed = step._replace(record=with_input(step.record, 1 - step.position, other.mT))
    yield "transpose", f"A transpose is missing. {rule}", vjp(graph, untransposed)
    for factor in (other, other.mT) if g.shape == other.shape == x.shape else ():
        swapped = g @ factor if is_right else factor @ g
        yield "transpose", f"The two factors are in the wrong order. {rule}", swapped
        yield "elementwise", f"This uses `*` for `@`. {rule}", g * factor


def _in_summing(graph: Inquiry, step: Step) -> Mistakes:
    """The gradient of an input that was broadcast may be summed too little, or the wrong way."""
    record, x, shape = step.record, input_of(step), step.record.outputs[0].shape
    if record.op is matmul:
        is_stack = min(np.ndim(plain(a)) for a in record.inputs) >= 2
        shape = shape[:-2] + x.shape[-2:] if is_stack else x.shape
    is_copy = record.op in (broadcast, bias_add)
    broadcasts = is_copy or record.op.family == "elementwise" or record.op is matmul
    if shape == x.shape or not broadcasts:
        return
    uses = np.asarray(step.upstream) if is_copy else vjp(graph, for_each_use(step, shape))
    padded = (0,) * (uses.ndim - x.ndim) + x.shape
    right = tuple(axis for axis, size in enumerate(shape) if padded[axis] != size)
    why = f"{graph.code(x)} was broadcast from {x.shape} to {shape}, so its gradient"
    missing = "missing_sum", f"{why} must be summed over {axes_text(right)}."
    yield *missing, uses
    if uses.size > x.size and uses.sum(axis=right).size == x.size:
        yield "factor", f"{why} is a sum, not a mean.", uses.mean(axis=right).reshape(x.shape)
    for axes in [axes for axes in axis_sets(uses.ndim) if axes != right]:
        wrong = "wrong_axis", f"{why} is a sum over {axes_text(right)}, not {axes_text(axes)}."
        summed = uses.sum(axis=axes, keepdims=True)
        shapes = {summed.shape, summed.squeeze(axes).shape, x.shape}
        for fitting in [shape for shape in shapes if np.prod(shape) == summed.size]:
            yield *(missing if set(axes) < set(right) else wrong), summed.reshape(fitting)


def transposes(array: np.ndarray) -> Iterator[np.ndarray]:
    orders = itertools.permutations(range(array.ndim))
    return (array.transpose(order) for order in itertools.islice(orders, 1, 24))


def axis_sets(ndim: int) -> Iterator[tuple[int, ...]]:
    for count in range(1, min(ndim, 4) + 1):
        yield from itertools.combinations(range(ndim), count)


def axes_text(axes: tuple[int, ...]) -> str:
    return f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
