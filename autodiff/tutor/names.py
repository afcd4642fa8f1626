"""What to call each tensor in a report, and which tensor a learner means by a name."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from autodiff.analysis.arrays import value_of
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.records import op_label
from autodiff.analysis.tidying import default_target
from autodiff.analysis.words import number
from autodiff.core.errors import InputError, suggest
from autodiff.core.placeholders import Recomputable
from autodiff.core.record import as_record, as_tuple
from autodiff.core.tape import Tape
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.provenance.names import key_of, variable_names
from autodiff.tutor.elements import Index, subscript

_LONGEST_EXPRESSION = 36
_PLAIN_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁽", "0123456789#", "⁾")


def require_values(tape: Tape) -> None:
    for _, _, _, output, *_ in tape.entries:
        if type(as_tuple(output)[0]) not in (Tensor, Recomputable):
            raise InputError(
                "This tape holds parallel or batched tensors, which have no single value to "
                "examine. Record the work of one replica, or of one example, by itself."
            )


class Names:
    """The names in the pictures, but an unnamed result goes by the expression that made it."""

    def __init__(self, tape: Tape, also: Sequence[Tensor] = ()) -> None:
        require_values(tape)
        self.tape, self.also = tape, also

    @cached_property
    def values(self) -> dict[int, Value]:
        values = {}
        if len(self.tape):
            # A graph leaves out a trailing backward pass, unless its target lies in that pass.
            target = [x for x in self.also if x.serial in self._backward_results] or None
            graph = Graph(self.tape, target, differentiate=False)
            values = graph.values | {s: found for s in graph.aliases if (found := graph.find(s))}
        strangers = [x for x in self.also if x.serial not in values]
        given = variable_names(Tape(), strangers)
        for x in strangers:
            name = given.get(x.serial, "")
            values[x.serial] = Value(x.serial, x, "input", name=name, is_named=bool(name))
        return values

    def variable(self, x: Array) -> str | None:
        """The learner's own name for a tensor or an array, if it has one."""
        value = self.values.get(key_of(x))
        return value.name if value and value.is_named else None

    def __call__(self, x: Array) -> str:
        if name := self.variable(x):
            return name
        if key_of(x) in self._positions:
            return self._result(x)
        if not getattr(x, "shape", ()) and not isinstance(x, Tensor):
            return number(value_of(x))
        value = self.values.get(key_of(x))
        return value.name if value and value.name else "the source"

    def unlike(self, taken: Collection[str], x: Array) -> str:
        """A name for one more row of a table. In a loop, one expression makes many tensors."""
        name = self(x)
        return f"{name} ({len(taken) + 1})" if name in taken else name

    def element(self, x: Array, index: Index) -> str:
        name = self(x)
        has_operator = re.search(r"[-+*/@%<>]", re.sub(r"\(.*\)|\[.*\]", "", name))
        return (f"({name})" if index and has_operator else name) + subscript(index)

    def find(self, key: Any) -> Any:
        """What a name stands for. `h#2` means `h⁽²⁾`, and `dx` means `x` unless there is a `dx`."""
        if not isinstance(key, str):
            return key
        known = {v.name.translate(_PLAIN_DIGITS): v for v in self.values.values() if v.name}
        typed = key.translate(_PLAIN_DIGITS)
        for name in (typed, typed.removeprefix("d")):
            sharers = [other for other in known if other.startswith(f"{name}#")]
            tensors = [known[other].data for other in sharers if known[other].kind != "constant"]
            if len(tensors) == 1:  # The others are plain arrays, which have no gradient.
                return tensors[0]
            if sharers:
                raise InputError(
                    f"{len(sharers)} tensors on this tape are called {name}. Say which, from "
                    f'"{sharers[0]}" to "{sharers[-1]}", or give the tensor itself.'
                )
            if name in known:
                return known[name].data
        listed = ", ".join([name for name, v in known.items() if v.is_named][:30])
        raise InputError(
            f"No tensor on this tape is called {key!r}.{suggest(key, known)} "
            f"Its names: {listed or 'none that its source shows'}. You can give the tensor itself."
        )

    def target(self, given: Tree) -> Tree:
        """The target that is meant. If it is the last one differentiated, it keeps its seed."""
        if given is None:
            return default_target(self.tape)
        found = tree_map(self.find, given)
        serials = [list(map(key_of, leaves(tree))) for tree in (found, self.tape.target)]
        return self.tape.target if serials[0] == serials[1] else found

    def _result(self, y: Tensor) -> str:
        position, value = self._positions[y.serial], self.values.get(y.serial)
        record = as_record(self.tape.entries[position])
        if value and value.name.startswith("∇"):
            return value.name
        # Every op of a recorded backward pass would be quoted as the call that asked for it.
        expression = None if y.serial in self._backward_results else self._expression(position)
        if expression is None and value and y is self.tape.target:
            return value.name
        name = expression or f"{op_label(record)}(…)"
        serials = [output.serial for output in record.outputs]
        return name if len(serials) == 1 else f"{name}[{serials.index(y.serial)}]"

    def _expression(self, position: int) -> str | None:
        record, *following = map(as_record, self.tape.entries[position : position + 2])
        site = record.site
        if site is None or site.learner.call.in_library:
            return None
        # Of the ops inside a call such as np.var(x), only the last is that expression's value.
        next_site = following[0].site if following else None
        if site.library_call and next_site and next_site.library_call is site.library_call:
            return None
        span = site.learner.span
        if span and len(span.text) <= _LONGEST_EXPRESSION and "\n" not in span.text:
            return span.text
        return None

    @cached_property
    def _backward_results(self) -> set[int]:
        made = {serial for step in self.tape.recorded_steps for serial in step.serials}
        return made and made & self._positions.keys()

    @cached_property
    def _positions(self) -> dict[int, int]:
        entries = enumerate(self.tape.entries)
        return {y.serial: position for position, entry in entries for y in as_tuple(entry[3])}
