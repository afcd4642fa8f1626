"""Small experiments on recorded ops. Each runs the real sweep, on altered records or gradients."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.analysis.arrays import twin, value_of
from autodiff.analysis.records import input_of, kink_at, sweep_records, with_input
from autodiff.core.record import Record, Step, as_tuple
from autodiff.core.tensor import Array, Tensor
from autodiff.tutor.elements import largest
from autodiff.tutor.graph import BackwardGraph

Gradients = dict[int, Array]


def plain(x: Array) -> Array:
    """Unlike `value_of`, this leaves a Python number as it is, so it cannot widen a dtype."""
    return x._value if isinstance(x, Tensor) else x


def run_kernel(record: Record) -> Any:
    return record.op.kernel(*map(plain, record.inputs), **record.attr_values)


def pull(graph: BackwardGraph, step: Step, upstream: Any) -> np.ndarray:
    """What a step would contribute if its output had this gradient."""
    return pull_along(graph, [step], upstream)


def pull_along(graph: BackwardGraph, path: Sequence[Step], upstream: Any) -> np.ndarray:
    """Carry a gradient down one path and no other: the inputs beside it become constants."""
    records = []
    for step in path:
        alone = [x if i == step.position else plain(x) for i, x in enumerate(step.record.inputs)]
        records.append(step.record._replace(inputs=tuple(alone)))
    arriving = zip(path[0].record.outputs, as_tuple(upstream), strict=True)
    gradients = {y.serial: g for y, g in arriving if g is not None}
    needed = {input_of(step).serial for step in path}
    sweep_records(records, gradients, needed, (), graph.overrides)
    x = input_of(path[-1])
    return np.asarray(gradients.get(x.serial, np.zeros(x.shape)))


def map_upstream(step: Step, change: Callable[[Array], Array]) -> Any:
    if isinstance(step.upstream, tuple):
        return tuple(None if g is None else change(g) for g in step.upstream)
    return change(step.upstream)


def local_slope(graph: BackwardGraph, step: Step) -> np.ndarray:
    """A step's contribution for an upstream gradient of ones."""
    return pull(graph, step, map_upstream(step, np.ones_like))


def before_summing(graph: BackwardGraph, step: Step) -> np.ndarray | None:
    """If the step's input was broadcast, its contribution with one term for each use."""
    record, x = step.record, input_of(step)
    shape = record.outputs[0].shape
    if record.op.name in ("BroadcastTo", "BiasAdd"):
        return None if shape == x.shape else np.asarray(step.upstream)
    if record.op.name == "MatMul" and min(np.ndim(plain(a)) for a in record.inputs) >= 2:
        shape = shape[:-2] + x.shape[-2:]
    elif record.op.family != "elementwise":
        return None
    if shape == x.shape:
        return None
    stretched = with_input(record, step.position, twin(x, np.broadcast_to(x._value, shape)))
    return pull(graph, step._replace(record=stretched), step.upstream)


def fed_by(record: Record, position: int, mask: Array, output: Tensor) -> Array:
    """The elements of an output that may depend on the masked elements of an input."""
    op = record.op
    if op.family == "elementwise":
        return mask if mask.shape == output.shape else np.broadcast_to(mask, output.shape)
    is_float = record.inputs[position].dtype.kind == "f"
    if op.builtin and op.outputs == 1 and is_float and op.family != "general":
        # NaN works as a dye: it shows in every result that it touches.
        clean = [np.ones_like(plain(x)) if _is_float(x) else x for x in record.inputs]
        clean[position] = np.where(mask, np.nan, 1.0)
        dyed = run_kernel(record._replace(inputs=tuple(clean)))
        if dyed.dtype.kind == "f":
            return np.isnan(dyed)
    return np.ones(output.shape, bool)


def sweep_again(
    graph: BackwardGraph,
    records: Sequence[Record],
    revise: Callable[[Tensor, Array], Array] = lambda y, g: g,
    on_step: Callable[[Step], None] | None = None,
) -> Gradients:
    """The graph's sweep, but `revise` may replace each gradient just before it is passed on."""
    gradients = dict(graph.seeds)

    def newest_first() -> Iterator[Record]:
        for record in reversed(records):
            for y in record.outputs:
                if y.serial in gradients:
                    gradients[y.serial] = revise(y, gradients[y.serial])
            yield record

    needed = graph.gradients.keys()
    sweep_records(newest_first(), gradients, needed, needed, graph.overrides, on_step)
    return gradients


def precision(values: Iterable[Array]) -> float:
    """The rounding error of the coarsest float type among these values."""
    dtypes: set[Any] = {x.dtype for x in values if x is not None and x.dtype.kind == "f"}
    return max(float(np.finfo(dtype).eps) for dtype in [float, *dtypes])


def rounding_noise(graph: BackwardGraph, eps: float, trials: int) -> dict[int, float]:
    """How far rounding alone could move each gradient.

    A gradient that is zero on paper comes out as 1e-17 or 1e-9, depending on what cancelled. So
    we measure: sweep again with the last digits shaken, and see how much each result moves.
    """
    random = np.random.default_rng(0)

    def shaken(y: Tensor, value: Array) -> Array:
        return value + value * (random.uniform(-8 * eps, 8 * eps, y.shape or None))

    def with_shaken_output(record: Record) -> Record:
        # These rules subtract from the output, as in 1 - y * y, and so lose its digits.
        if record.op.name not in ("Tanh", "Sigmoid"):
            return record
        y = record.output
        return record._replace(output=twin(y, shaken(y, y._value)))

    noise = dict.fromkeys(graph.gradients, 0.0)
    for _ in range(trials):
        records = [with_shaken_output(record) for record in graph.records]
        for serial, g in sweep_again(graph, records, shaken).items():
            moved = largest(g - graph.gradients[serial])
            if np.isfinite(moved):
                noise[serial] = max(noise[serial], 16 * moved)
    return noise


def one_sided(graph: BackwardGraph) -> list[Gradients]:
    """If an op sits on a kink, the gradients from just below it and from just above it."""
    kinked = {id(r) for r in graph.records if r.op.outputs == 1 and kink_at(r)}
    if not kinked:
        return []

    def nudged(record: Record, direction: int) -> Record:
        position = next((i for i, x in enumerate(record.inputs) if _is_float_tensor(x)), None)
        if id(record) not in kinked or position is None:
            return record
        x = record.inputs[position]
        value = value_of(x).astype(float)
        ramp = np.arange(1, x.size + 1).reshape(x.shape)  # Unequal nudges also break ties.
        moved = value + direction * ramp * np.spacing(np.abs(value))
        record = with_input(record, position, twin(x, moved))
        return record._replace(output=twin(record.output, run_kernel(record)))

    return [
        sweep_again(graph, [nudged(record, direction) for record in graph.records])
        for direction in (-1, 1)
    ]


def _is_float(x: Array) -> bool:
    return value_of(x).dtype.kind == "f"


def _is_float_tensor(x: Array) -> bool:
    return isinstance(x, Tensor) and _is_float(x)
