"""A name for each value of a graph: the learner's own where there is one, or else a number."""

from __future__ import annotations

from collections import Counter
from itertools import count
from typing import TYPE_CHECKING

from autodiff.analysis.records import input_of
from autodiff.core.record import as_tuple
from autodiff.core.tensor import Array, Tensor
from autodiff.provenance.names import variable_names

if TYPE_CHECKING:
    from autodiff.analysis.graph import Graph, Value

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def name_values(graph: Graph) -> None:
    taken = _use_learners_names(graph)
    _name_result(graph, taken)
    numbers = {letter: count(1) for letter in "vucxg"}

    def number(values: list[Value]) -> None:
        for value in values:
            if not value.name:
                letter = _letter(graph, value)
                candidates = (f"{letter}{n}" for n in numbers[letter])
                value.name = next(name for name in candidates if name not in taken)

    # The forward values come first, since a gradient is named after its owner.
    number([value for value in graph.values.values() if value.producer not in graph.origins])
    _name_recorded_gradients(graph)
    number(list(graph.values.values()))


def _use_learners_names(graph: Graph) -> set[str]:
    """Returns the names that are now taken."""
    names = variable_names(graph.tape)
    for position in graph.origins:  # The line that asked for a gradient names none of these.
        for value in graph.results[position]:
            names.pop(value.key, None)
    named = [value for value in graph.values.values() if value.key in names]
    _give_names(named, [names[value.key] for value in named])
    for value in named:
        value.is_named = True
    return set(names.values())


def _name_result(graph: Graph, taken: set[str]) -> None:
    """A lone target goes by the name of the function that made it, or by `y`."""
    result, *others = graph.targets
    if others or result.name or result.producer in graph.origins:
        return
    for name in (_function_name(graph), "y"):
        if name and name not in taken:
            result.name = name
            taken.add(name)
            return


def _function_name(graph: Graph) -> str:
    """The function that `ad.record` called, if the tape is one of those."""
    call = graph.records[-1].call if graph.records else None
    name = ""
    while call and call.parent:
        if not call.in_library:
            name = call.code.co_name
        call = call.parent
    return name if call and call.in_library and name.isidentifier() else ""


def _letter(graph: Graph, value: Value) -> str:
    if value.producer is None:
        return "c" if value.kind == "constant" else "x"
    if value.producer in graph.origins:
        return "g"
    here, *following = [r.site for r in graph.records[value.producer : value.producer + 2]]
    call = here and here.library_call
    goes_on = call and following and following[0] and following[0].library_call is call
    return "u" if goes_on else "v"  # The learner never sees a `u`, so `v` counts without gaps.


def _name_recorded_gradients(graph: Graph) -> None:
    """Call the finished gradient of x `∇x`, wherever a backward pass was itself recorded."""
    finished: dict[Value, Array] = {}
    for step in graph.tape.recorded_steps:
        for y, g in zip(step.record.outputs, as_tuple(step.upstream), strict=False):
            if owner := graph.find(y.serial):
                finished.setdefault(owner, g)
        if owner := graph.find(input_of(step).serial):
            finished[owner] = step.total
    owners: dict[Value, Value] = {}
    for owner, g in finished.items():
        value = graph.values.get(g.serial) if isinstance(g, Tensor) else None
        if value and owner.name and not value.is_named:
            owners.setdefault(value, owner)
            if value.producer is None:  # A seed.
                value.kind = "constant"
    _give_names(list(owners), [f"∇{owner.name}" for owner in owners.values()])


def _give_names(values: list[Value], names: list[str]) -> None:
    """A name that is used again, as in a loop, gets a count: h⁽⁰⁾ goes in, and h⁽¹⁾ comes out."""
    uses = Counter(names)
    latest: dict[str, int] = {}
    for value, name in zip(values, names, strict=True):
        value.name = name
        if uses[name] > 1:
            latest[name] = latest.get(name, -1 if value.producer is None else 0) + 1
            value.name += f"⁽{str(latest[name]).translate(_SUPERSCRIPTS)}⁾"
