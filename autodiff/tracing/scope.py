"""What each value is called in the source: the learner's name for it, where that is free."""

from collections.abc import Iterator
from itertools import count

from autodiff.tracing.graph import Constant, Graph, Variable
from autodiff.tracing.helpers import Helpers
from autodiff.tracing.statements import Statement, last_reads
from autodiff.tracing.terms import array_term, identifier


class Scope:
    """The names of one function, while its statements are written in order."""

    def __init__(
        self, name: str, graph: Graph, statements: list[Statement], helpers: Helpers
    ) -> None:
        self.name, self.graph, self.helpers = name, graph, helpers
        self.constants: dict[str, Constant] = {}
        self.spelling: dict[Variable, str] = {}
        self.last = last_reads(statements, graph.results)
        self.holders: dict[str, Variable] = {}  # What each local name holds at the moment.
        self.position = 0  # Of the statement being written.
        self._held: dict[Variable, list[Variable]] = {}  # What each one's array held before.
        self._numbers: dict[str, Iterator[int]] = {}
        # A chain of results in one array goes by one name, as in `h = X @ W` and `h += b`.
        self.wanted = dict.fromkeys(graph.results, "result")
        self.wanted |= {x: name for x, name in graph.names.items() if name}
        for statement in reversed(statements):
            x, y = statement.overwrites, statement.node.outputs[0]
            if x is not None and x not in self.wanted and y in self.wanted:
                self.wanted[x] = self.wanted[y]

    def declare(self, x: Variable) -> str:
        """A name for a part of an argument."""
        self.spelling[x] = self.helpers.claim(identifier(self.wanted.get(x, "x")))
        return self.spelling[x]

    def spell(self, x: Variable) -> str:
        """How the source refers to a value. A constant gets its name at its first use."""
        if x not in self.spelling:
            assert isinstance(x, Constant)
            if x.ndim == 0 and x.dtype.itemsize <= 8:
                return array_term(x.value).text()
            name = identifier(self.graph.names.get(x) or _kind_of(x))
            self.helpers.taken.update(self.holders)
            self.spelling[x] = self.helpers.claim(name)
            self.constants[self.spelling[x]] = x
        return self.spelling[x]

    def assign(self, y: Variable, statement: Statement) -> str:
        """A local name for `y`: the one it wants, unless that holds something still needed."""
        x = statement.overwrites
        if x is not None and self.wanted.get(y) in (None, self.wanted.get(x)):
            name = self.spelling[x]
        else:
            name = next(each for each in self._names_for(y) if self._is_free(each, statement))
        self.spelling[y], self.holders[name] = name, y
        return name

    def finish(self, statement: Statement) -> list[str]:
        """Move past a statement, and give the names to delete after it."""
        self.position += 1
        # An array is freed once it has no name, and it has one for each result that it held.
        if (x := statement.overwrites) is not None:
            held = self._held[statement.node.outputs[0]] = self._held.pop(x, [])
            held.append(x)
        freed = [each for x in statement.frees for each in (*self._held.pop(x, ()), x)]
        return [self.spelling[x] for x in freed if self.holders[self.spelling[x]] is x]

    def _names_for(self, y: Variable) -> Iterator[str]:
        """Its own name, then that with a number. Unnamed gradients are g1, g2; other values t1."""
        if y in self.wanted:
            name = identifier(self.wanted[y])
            yield name
            stem, first = f"{name}_", 2
        else:
            stem, first = "g" if y in self.graph.names else "t", 1
        for number in self._numbers.setdefault(stem, count(first)):
            yield f"{stem}{number}"

    def _is_free(self, name: str, statement: Statement) -> bool:
        if name not in self.holders:
            return name == self.name or name not in self.helpers.taken
        holder = self.holders[name]
        # An update still reads its inputs after its first line has assigned the name.
        needed_now = statement.value is None or holder in statement.node.outputs
        return self.last[holder] + needed_now <= self.position


def _kind_of(x: Constant) -> str:
    if x.fill in (0, 1):
        return "ones" if x.fill else "zeros"
    return {"b": "mask", "f": "constant"}.get(x.dtype.kind, "indices")
