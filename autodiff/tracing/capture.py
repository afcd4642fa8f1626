"""Running a function under a tracer, checking that one run can stand for all, and labelling it."""

import linecache
import re
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from itertools import zip_longest
from typing import Any

from autodiff.core.errors import FrozenValueError, InputError
from autodiff.core.record import as_tuple
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor, as_tensor, for_user, version_of
from autodiff.core.tree import Tree, leaves, leaves_with_paths, path_name, rebuild, tree_map
from autodiff.guards.randomness import DrawWatch
from autodiff.interop.operands import numeric_array
from autodiff.interop.placeholders import Placeholder
from autodiff.ops.elementwise.identity import identity
from autodiff.provenance.names import given_name, names_in_source, numbered
from autodiff.provenance.sites import Call, Site
from autodiff.tracing.graph import (
    Graph,
    Node,
    Value,
    fingerprint,
    is_python_number,
    structure_of,
)
from autodiff.tracing.tracer import GraphBuilder, Traced, Tracer
from autodiff.transforms.batching import Batched
from autodiff.transforms.call import agree
from autodiff.transforms.forward import push

_INDEX = re.compile(r"\[[^\]]*[^\]\d][^\]]*\]$")  # A last index that is not a plain number.


def example_value(x: Any) -> Any:
    if isinstance(x, Tensor):
        x = version_of(x)
        has_value = (type(x) is Traced and x.tracer) or not isinstance(x, Placeholder)
        return x._value if has_value else x._read("using it as an example")
    try:
        return numeric_array(x, copy=True)[()]
    except InputError as error:
        error.add_note("To give a traced function a setting, close over it or use partial.")
        raise


def capture(
    f: Callable[..., Any], args: Tree, examples: Sequence[Any], argument_names: Sequence[str]
) -> tuple[Graph, Tree]:
    """The graph of `f(*args)` with the learner's names, and the structure of its result."""
    run = partial(_Run, f, args, examples, earlier=[])
    first = run(keeps_sites=True)
    graph = _labelled(first.graph, first.tracer, first.variables, args, argument_names)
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
    return _Run(f, tuple(examples), examples, earlier=[]).graph


class _Run:
    """One call of a function on placeholders."""

    def __init__(
        self,
        f: Callable[..., Any],
        args: Tree,
        examples: Sequence[Any],
        earlier: list[Any],
        keeps_sites: bool = False,
        keeps_numbers: bool = False,
    ) -> None:
        with Tracer(earlier, keeps_sites) as self.tracer:
            placeholders, passed = [], []
            for x, example in zip(leaves(args), examples, strict=True):
                is_number = is_python_number(x)
                placeholders.append(self.tracer.placeholder(example, is_number))
                passed.append(x if keeps_numbers and is_number else for_user(placeholders[-1]))
            result = tree_map(as_tensor, f(*rebuild(args, passed)))
            self.structure = structure_of(result)
            builder = GraphBuilder(self.tracer, outer=[])
            self.graph = builder.graph(placeholders, self.tracer.entries, leaves(result))
            self.variables = builder.variables
            self.examples = [y.example if type(y) is Traced else y for y in leaves(result)]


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
    """`is`, `type` and a look-up in a dict tell a tensor from a number, and ask nobody."""
    try:
        expected = _Run(f, args, examples, earlier=[], keeps_numbers=True).examples
    except Exception:  # Then it was written for tensors.
        return
    values = [[y._value for y in results] for results in (expected, traced.examples)]
    if len(expected) != len(traced.examples) or not all(map(agree, *values)):
        raise FrozenValueError(
            "The function gives a different result when the Python numbers among its arguments "
            "become tensors, as they do in a trace. Look for `is`, `isinstance`, or a look-up in a "
            "dict or set. Close over such a setting, instead of passing it as an argument."
        )


def _labelled(
    graph: Graph, tape: Tape, variables: dict[int, Value], args: Tree, arguments: Sequence[str]
) -> Graph:
    """The graph of a tape, with names, lines and the backward nodes marked."""

    def variable_of(x: Any) -> Any:
        while isinstance(x, Batched):  # Under vmap, the tape saw the whole batch.
            x = x.stacked
        return variables.get(getattr(x, "serial", None))  # type: ignore[arg-type]

    # For each result of a backward pass, the result of the op whose rule made it.
    differentiated = {
        variables[serial]: (variable_of(as_tuple(step.record.output)[0]), step.position)
        for step in tape.recorded_steps
        for serial in step.serials
        if serial in variables
    }
    numbers: dict[Hashable, int] = {}

    @cache
    def number_of(site: Site | None) -> int | None:
        """One expression, reached by the same calls, always gets the same number."""
        place = site and (number_of(site.call.site), id(site.call.code), site.position)
        return place and numbers.setdefault(place, len(numbers))

    lines: dict[int, str] = {}  # By origin.
    producers: dict[Any, Node] = {}
    nodes = []
    for node in graph.nodes:
        site, is_backward = node.site, node.outputs[0] in differentiated
        y, position = differentiated.get(node.outputs[0], (None, None))
        forward = producers.get(y)
        place = number_of(site), forward and forward.origin, position
        origin = numbers.setdefault(place, len(numbers))
        if origin not in lines:
            lines[origin] = forward.line if forward else "" if is_backward else _line(site)
        nodes.append(Node(*node[:4], lines[origin], is_backward, site, origin))
        producers.update(dict.fromkeys(node.outputs, nodes[-1]))

    # A transform gives each argument a node of its own, which is still the same thing by name.
    originals: dict[Any, Any] = {}
    for node in nodes:
        if node.op is identity:
            originals[node.outputs[0]] = originals.get(node.inputs[0], node.inputs[0])

    records = zip(tape.entries, nodes, strict=True)
    found = names_in_source([record for record, node in records if _was_written(node)])
    for record in tape.entries:
        found |= {
            x.serial: name for x in (*record.inputs, *record.outputs) if (name := given_name(x))
        }
    names = {originals.get(x, x): found[key] for key, x in variables.items() if key in found}
    for x, (path, _) in zip(graph.parameters, leaves_with_paths(args), strict=True):
        if len(path) == 1 or not names.get(x, "").isidentifier():
            by_key = len(path) > 1 and isinstance(path[1], str)
            names[x] = path_name("" if by_key else arguments[path[0]], path[1:])
    # The source has no lists, so what the learner put in `hs[t]` is one of many called `hs`.
    parameters = set(graph.parameters)
    names = {x: name if x in parameters else _INDEX.sub("", name) for x, name in names.items()}
    names = numbered(names, "{}_{}".format, first=lambda x: 0)

    for step in tape.recorded_steps:
        x, gradient = variable_of(step.record.inputs[step.position]), variable_of(step.total)
        if gradient in differentiated and not names.get(gradient):
            name = names.get(originals.get(x, x))
            names[gradient] = f"d{name}" if name else ""
    return Graph(graph.parameters, nodes, graph.results, names)


def _line(site: Site | None) -> str:
    site = site.learner if site else None
    if site is None or site.call.in_library:
        return ""
    return linecache.getline(site.call.code.co_filename, site.position[0] or 0).strip()


def _was_written(node: Node) -> bool:
    """Whether the learner's line spells this op, and not only one that it is the derivative of."""
    if not node.line or node.is_backward or node.op is identity:
        return False
    call: Call | None = node.site.call if node.site else None
    while call is not None and call.in_library and call.code is not push.__code__:
        call = call.parent
    return call is None or not call.in_library  # Otherwise it is part of a tangent.
