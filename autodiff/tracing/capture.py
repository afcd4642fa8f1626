"""Running a function under a tracer, and checking that one run can stand for all."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from autodiff.core.errors import FrozenValueError, InputError
from autodiff.core.placeholders import Placeholder
from autodiff.core.tensor import Tensor, as_tensor, for_user, version_of
from autodiff.core.tree import Tree, leaves, rebuild, tree_map
from autodiff.guards.randomness import DrawWatch
from autodiff.interop.operands import numeric_array
from autodiff.tracing.builder import GraphBuilder
from autodiff.tracing.graph import (
    Graph,
    fingerprint,
    is_python_number,
)
from autodiff.tracing.naming import labelled
from autodiff.tracing.tracer import Traced, Tracer
from autodiff.transforms.call import agree


def example_value(x: Any) -> Any:
    if isinstance(x, Tensor):
        x = version_of(x)
        has_value = (type(x) is Traced and x.tracer) or not isinstance(x, Placeholder)
        return x._value if has_value else x._read("use as an example")
    try:
        return numeric_array(x, copy=True)[()]
    except InputError as error:
        error.add_note("To give a traced function a setting, close over it or use partial.")
        raise


def capture(
    f: Callable[..., Any], args: Tree, examples: Sequence[Any], argument_names: Sequence[str]
) -> tuple[Graph, Tree]:
    """The graph of `f(*args)` with the learner's names, and the structure of its result."""
    run = partial(_Run, f, args, examples, products={})
    first = run(keeps_sites=True)
    graph = labelled(first.graph, first.tracer, first.variables, args, argument_names)
    # Plain NumPy work is invisible to the tracer. Only a second run shows whether it is constant.
    watch = DrawWatch([f], first.tracer.frames)
    _check_same(graph, watch.run(run).graph)
    if watch.drew:  # The runs may have agreed by luck, as a rare branch or a small mask would.
        raise FrozenValueError(
            f"The function draws random numbers{watch.where}, and a trace would freeze one draw. "
            "Make the value, such as a dropout mask, outside and pass it as an argument."
        )
    if any(map(is_python_number, leaves(args))) and all(node.op.builtin for node in graph.nodes):
        _check_numbers_act_alike(f, args, examples, first)
    return graph, first.structure


def graph_of(f: Callable[..., Any], examples: Sequence[Any]) -> Graph:
    """Return the graph of a function of our own, which needs no names and no checks."""
    return _Run(f, tuple(examples), examples, products={}).graph


class _Run:
    """One call of a function on placeholders."""

    def __init__(
        self,
        f: Callable[..., Any],
        args: Tree,
        examples: Sequence[Any],
        products: dict[Any, Any],
        keeps_sites: bool = False,
        keeps_numbers: bool = False,
    ) -> None:
        with Tracer(products, keeps_sites) as self.tracer:
            placeholders, passed = [], []
            for x, example in zip(leaves(args), examples, strict=True):
                is_number = is_python_number(x)
                placeholders.append(self.tracer.placeholder(example, is_number))
                passed.append(x if keeps_numbers and is_number else for_user(placeholders[-1]))
            result = tree_map(as_tensor, f(*rebuild(args, passed)))
            self.structure = tree_map(lambda _: 0, result)
            builder = GraphBuilder(self.tracer, outer=[])
            self.graph = builder.graph(placeholders, self.tracer.entries, leaves(result))
            self.variables = builder.variables
            self.values = [y._value for y in leaves(result)]


def _check_same(first: Graph, second: Graph) -> None:
    for position, (one, other) in enumerate(zip_longest(fingerprint(first), fingerprint(second))):
        if one != other:
            site = first.nodes[position].site if position < len(first.nodes) else None
            where = site.learner.where if site and not site.learner.call.in_library else ""
            raise FrozenValueError(
                f"Two runs of the function on the same arguments differ{where}, so a trace would "
                "freeze one of them. If it draws random numbers, such as a dropout mask, or "
                "counts its calls, do that outside and pass the value as an argument."
            )


def _check_numbers_act_alike(
    f: Callable[..., Any], args: Tree, examples: Sequence[Any], traced: _Run
) -> None:
    """`is`, `isinstance` and a look-up in a dict tell a tensor from a number, and ask nobody."""
    try:
        expected = _Run(f, args, examples, products={}, keeps_numbers=True).values
    except Exception:  # Then it was written for tensors.
        return
    if len(expected) != len(traced.values) or not all(map(agree, expected, traced.values)):
        raise FrozenValueError(
            "The function gives another result when the Python numbers among its arguments become "
            "tensors, as they do in a trace. Look for `is`, `isinstance`, or a look-up in a dict "
            "or set. Close over such a setting, instead of passing it as an argument."
        )
