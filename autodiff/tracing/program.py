"""A traced graph at some stage of its optimisation, to read as source or to draw as a tape."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.contexts import unobserved
from autodiff.core.errors import NoGradientError
from autodiff.core.record import as_tuple
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor, apply, as_tensor, as_version
from autodiff.core.tree import rebuild
from autodiff.tracing.graph import Constant, Graph, Node, Operand, Signature, Value
from autodiff.tracing.source import Module
from autodiff.transforms.custom import custom_op


class Program:
    """What `passes` make of a graph. Nothing is computed until it is asked for."""

    def __init__(
        self,
        captured: Graph,
        signature: Signature,
        examples: Sequence[Any] | None,
        passes: Sequence[Callable[[Graph], Graph]],
        reuses_temporaries: bool,
    ) -> None:
        self._captured = captured
        self._signature = signature
        self._examples = examples
        self._passes = passes
        self._reuses_temporaries = reuses_temporaries

    @cached_property
    def _graph(self) -> Graph:
        graph = self._captured
        for run_pass in self._passes:
            graph = run_pass(graph)
        return graph

    @cached_property
    def _module(self) -> Module:
        return Module(self._graph, self._signature, self._reuses_temporaries)

    @property
    def name(self) -> str:
        return self._signature.name

    @property
    def ops(self) -> list[str]:
        """The name of each op, in order."""
        return [node.op.name for node in self._graph.nodes]

    @property
    def source(self) -> str:
        """A module that needs only NumPy. `str` gives the same without the bulky constants."""
        return self._module.text()

    @property
    def tape(self) -> Tape:
        """The ops, run on the examples. A loaded function has none, and gets arbitrary numbers."""
        graph = self._graph
        sources = list(map(Tensor.wrap, self._examples or _arbitrary_arguments(graph.parameters)))
        with unobserved(), np.errstate(all="ignore"), Tape() as tape:
            results = replay(graph, sources)
        for x, tensor in zip(graph.parameters + graph.results, sources + results, strict=True):
            if not isinstance(x, Constant):
                tensor._birth = (graph.names.get(x) or None, None)
        sites = [None if node.is_backward else node.site for node in graph.nodes]
        tape.entries = [
            record._replace(call=site and site.call, offset=site.offset if site else 0)
            for record, site in zip(tape.entries, sites, strict=True)
        ]
        tape.target = rebuild(self._signature.result, results)
        tape.sources = [x for x in sources if x.dtype.kind in "fc"]
        tape.watch_all = False  # Only the parameters are inputs. The rest is constant.
        tape.watched -= tape.inputs.keys()
        tape.watch(tape.sources)
        return tape

    def __str__(self) -> str:
        return self._module.text(with_data=False)

    def __repr__(self) -> str:
        arguments, count = ", ".join(self._signature.argument_names), len(self.ops)
        return f"<{type(self).__name__} {self.name}({arguments}) of {count} op{'s' * (count != 1)}>"

    def _repr_markdown_(self) -> str:
        """A notebook shows the source, in a fence that no backticks in it can end."""
        text = str(self)
        fence = "`" * max(3, text.count("`") + 1)
        return f"{fence}python\n{text}{fence}"


class Pass(NamedTuple):
    """One step of the optimiser."""

    name: str
    before: Program
    after: Program

    def __repr__(self) -> str:
        return f"<{self.name}: {len(self.before.ops)} -> {len(self.after.ops)} ops>"


def _arbitrary_arguments(parameters: list[Value]) -> list[Any]:
    """Floats near 1 are in the domain of most ops, and 0 is a valid index."""
    rng = np.random.default_rng(0)
    return [rng.uniform(0.5, 0.9, x.shape).round(2).astype(x.dtype)[()] for x in parameters]


def replay(graph: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
    """Run the nodes through the dispatch, where open contexts see them as they would any op."""
    tensors = dict(zip(graph.parameters, arguments, strict=True))

    def value(x: Operand) -> Any:
        if isinstance(x, Constant):
            return x.tensor
        return tensors[x] if isinstance(x, Value) else x

    results = set(graph.results)
    for node in graph.nodes:
        inputs, attrs = tuple(map(value, node.inputs)), node.attrs
        if node.op is custom_op:
            attrs = attrs | {"backward": partial(_replay_backward, node, inputs)}
        outputs = as_tuple(apply(node.op, inputs, attrs))
        if not node.op.builtin:
            node.check(outputs)
        for variable, y in zip(node.outputs, outputs, strict=True):
            tensors[variable] = y = as_version(y)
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
