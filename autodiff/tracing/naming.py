"""The learner's names and lines for a graph: `logits` going forward, `dlogits` going back."""

import linecache
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any

from autodiff.core.record import as_tuple
from autodiff.core.tape import Tape
from autodiff.core.tree import Tree, leaves_with_paths, path_name
from autodiff.ops.elementwise.identity import identity
from autodiff.provenance.names import given_name, names_in_source, numbered
from autodiff.provenance.sites import Call, Site
from autodiff.tracing.graph import Graph, Node, Variable
from autodiff.transforms.forward import push


def labelled(
    graph: Graph, tape: Tape, variables: dict[int, Variable], args: Tree, arguments: Sequence[str]
) -> Graph:
    """The graph of a tape, with names, lines and the backward nodes marked."""

    def variable_of(x: Any) -> Any:
        while hasattr(x, "stacked"):  # Under vmap, the tape saw the whole batch.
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
    producers: dict[Variable, Node] = {}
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
