"""From nodes to statements: which results get a line of their own, and which memory they use."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autodiff.ops.arrays.indexing import add_at_op, set_at_op
from autodiff.tracing.graph import Graph, Node, Variable
from autodiff.tracing.helpers import Helpers
from autodiff.tracing.kernels import Patterns, term_of
from autodiff.tracing.terms import Term

LARGE = 32 * 1024
"""Bytes. A smaller array is not worth a line that frees it, or an `out=` that reuses it."""

_LONGEST = 64  # Characters in an expression, roughly.


@dataclass
class Statement:
    node: Node
    value: Term | None  # None for an update such as `y[i] += v`, which takes a copy and a change.
    reads: list[Variable]
    overwrites: Variable | None = None  # An array, no longer needed, that receives the result.
    frees: list[Variable] = field(default_factory=list)

    @property
    def is_fresh(self) -> bool:
        return self.value is None or self.value.is_fresh


def is_large(x: Variable) -> bool:
    return x.nbytes >= LARGE


def statements_of(graph: Graph, helpers: Helpers, nest: bool) -> list[Statement]:
    """A statement per node. With `nest`, unnamed results go inside the line that uses them."""
    statements = []
    patterns: Patterns = {}
    for node in graph.nodes:
        value = None if _is_update(node) else term_of(node, helpers, patterns)
        reads = value.variables if value else [x for x in node.inputs if isinstance(x, Variable)]
        statements.append(Statement(node, value, reads))
    return _nested(statements, graph) if nest else statements


def _is_update(node: Node) -> bool:
    return node.op in (add_at_op, set_at_op)


def _nested(statements: list[Statement], graph: Graph) -> list[Statement]:
    uses = Counter([*(x for statement in statements for x in statement.reads), *graph.results])
    waiting: dict[Variable, Statement] = {}  # Those that may yet move into a later line.
    moved: set[Variable] = set()
    for statement in statements:
        if statement.value is None:
            continue
        node = statement.node
        for x in statement.reads:
            earlier: Any = waiting.get(x)
            if earlier is None or earlier.node.is_backward != node.is_backward:
                continue
            # A large array keeps its name, so that this line can write over it.
            is_reusable = is_large(x) and earlier.is_fresh and x in _overwritable(statement)
            if not is_reusable and _length(statement.value) + _length(earlier.value) <= _LONGEST:
                statement.value = statement.value.filled({x: earlier.value})
                moved.add(x)
        statement.reads = statement.value.variables
        y = node.outputs[0]
        if node.op.outputs == 1 and node.is_pure and uses[y] == 1 and not graph.names.get(y):
            waiting[y] = statement
    return [statement for statement in statements if statement.node.outputs[0] not in moved]


def _length(value: Term) -> int:
    return sum([len(part) if isinstance(part, str) else 4 for part in value.parts])


def _overwritable(statement: Statement) -> list[Variable]:
    """The inputs that could hold the result, if nothing else needs them."""
    y, value = statement.node.outputs[0], statement.value
    if value is None:
        base: Any = statement.node.inputs[0]
        return [base] if statement.reads.count(base) == 1 and y.ndim and y.is_like(base) else []
    if value.ufunc in (None, np.power) or y.ndim == 0:  # `**` has shortcuts that np.power lacks.
        return []
    return [x for operand in value.operands if (x := operand.variable) and x.is_like(y)]


def last_reads(statements: list[Statement], results: list[Variable]) -> dict[Variable, int]:
    """For each variable, the position of the last statement that needs it."""
    last = {y: i for i, statement in enumerate(statements) for y in statement.node.outputs}
    last |= {x: i for i, statement in enumerate(statements) for x in statement.reads}
    return last | dict.fromkeys(results, len(statements))


def reuse_memory(statements: list[Statement], graph: Graph) -> None:
    """Let results overwrite arrays that are no longer needed, and free the other large ones."""
    last = last_reads(statements, graph.results)
    viewed_until: dict[Variable, int] = {}  # The last use of anything that may be a view of it.
    for statement in reversed(statements):
        if not statement.is_fresh:
            end = max([max(last[y], viewed_until.get(y, 0)) for y in statement.node.outputs])
            viewed_until.update({x: max(end, viewed_until.get(x, 0)) for x in statement.reads})

    made: dict[Variable, Statement] = {}  # Never an argument or a constant, which are not ours.
    for position, statement in enumerate(statements):
        y = statement.node.outputs[0]
        for x in _overwritable(statement):
            is_free = last[x] == position and viewed_until.get(x, -1) < position
            adds_up = bool(graph.names.get(x)) and graph.names[x] == graph.names.get(y)
            is_worthwhile = is_large(x) or adds_up or statement.value is None
            if x in made and made[x].is_fresh and is_free and is_worthwhile:
                statement.overwrites = x
                break
        made.update(dict.fromkeys(statement.node.outputs, statement))
        if position < len(statements) - 1:
            statement.frees = [
                x
                for x in dict.fromkeys([*statement.reads, *statement.node.outputs])
                if x in made and last[x] == position and is_large(x)
                if x is not statement.overwrites
            ]
