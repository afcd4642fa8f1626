"""Running a graph op by op, so that it can be differentiated, batched or drawn."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from autodiff.core.errors import NoGradientError
from autodiff.core.record import as_tuple
from autodiff.core.tensor import Array, Tensor, apply, as_node, as_tensor
from autodiff.tracing.graph import Constant, Graph, Node, Operand, Variable
from autodiff.transforms.custom import custom_op


def replay(graph: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
    """Run the nodes through the dispatch, where open contexts see them as they would any op."""
    tensors = dict(zip(graph.parameters, arguments, strict=True))

    def value(x: Operand) -> Any:
        if isinstance(x, Constant):
            return x.tensor
        return tensors[x] if isinstance(x, Variable) else x

    results = set(graph.results)
    for node in graph.nodes:
        inputs, attrs = tuple(map(value, node.inputs)), node.attrs
        if node.op is custom_op:
            attrs = attrs | {"backward": partial(_replay_backward, node, inputs)}
        outputs = as_tuple(apply(node.op, inputs, attrs))
        if not node.op.builtin:
            node.check(outputs)
        for variable, y in zip(node.outputs, outputs, strict=True):
            tensors[variable] = y = as_node(y)
            if graph.names.get(variable) and variable not in results:
                y._birth = (graph.names[variable], None)
    return [value(y) for y in graph.results]


def _replay_backward(
    node: Node, inputs: Sequence[Tensor], upstream: Sequence[Tensor], outputs: Sequence[Array]
) -> list[Tensor | None]:
    backward = node.attrs["backward"]
    if isinstance(backward, str):
        raise NoGradientError(
            f"A gradient has to pass through {node.attrs['name']} in a traced function, but "
            f"{backward} Differentiate first and trace the result, as in ad.trace(ad.grad(f), x)."
        )
    # Under vmap an output may be missing. The op's first inputs have the same values.
    outputs = [as_tensor(x if y is None else y) for y, x in zip(outputs, inputs, strict=False)]
    found = replay(backward.graph, [*upstream, *outputs, *inputs])
    gradients = dict(zip(backward.positions, found, strict=True))
    return [gradients.get(position) for position in range(len(outputs), len(inputs))]
