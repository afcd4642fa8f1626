"""From nodes to statements: which results get a line of their own, and which memory they use."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.tracing.expressions import Template, template_of
from autodiff.tracing.graph import Graph, Node, Value, kind_of
from autodiff.tracing.namespace import Namespace

LARGE = 32 * 1024
"""Bytes. A smaller array is not worth a line that frees it, or an `out=` that reuses it."""

_LONGEST = 64  # Characters in an expression, roughly.


@dataclass(slots=True)
class Statement:
    node: Node
    template: Template
    reads: list[Value]  # Including what the expressions nested in it read.
    length: int
    overwrites: Value | None = None  # An array, no longer needed, that receives the result.
    copies: bool = False  # It copies a view, so that the array behind that can be overwritten.

    @property
    def is_fresh(self) -> bool:
        return self.copies or self.template.is_fresh

    def overwritable(self) -> list[Any]:
        """Return the inputs that could hold the result, if nothing else needs them."""
        inputs, y, template = self.node.inputs, self.node.output, self.template
        if not y.ndim or template.ufunc is np.power:  # `**` has shortcuts that np.power lacks.
            return []
        positions = [0] if template.is_update else [each.position for each in template.operands]
        found = [inputs[position] for position in positions if position is not None]
        return [x for x in found if type(x) is Value and x.is_like(y)]


def is_large(x: Value) -> bool:
    return x.nbytes >= LARGE


class Plan:
    """The statements of a graph. Unless it is optimised, each node is one."""

    def __init__(self, graph: Graph, namespace: Namespace, optimize: bool) -> None:
        self.graph = graph
        self.statements: list[Statement] = []
        self.nested: dict[Any, Statement] = {}  # Results that are written inside a later line.
        self.frees: dict[int, list[Value]] = defaultdict(list)  # After the line at a position.
        self.templates: dict[Hashable, Template] = {}  # A loop repeats a few kinds of node.
        for node in graph.nodes:
            template = self.templates.get(kind := kind_of(node))
            if template is None:
                template = self.templates[kind] = template_of(node, namespace)
            reads: Any = [node.inputs[max(position, 0)] for position, _ in template.holes]
            reads = [x for x in reads if isinstance(x, Value)]
            length = len(template.text) + 2 * len(reads)
            self.statements.append(Statement(node, template, reads, length))
        if optimize:
            self._nest()
        # For each variable, the position of the last statement that needs it.
        self.last = {y: i for i, each in enumerate(self.statements) for y in each.node.outputs}
        self.last |= {x: i for i, each in enumerate(self.statements) for x in each.reads}
        self.last |= dict.fromkeys(graph.results, len(self.statements))
        if optimize:
            self._reuse_memory()

    def _nest(self) -> None:
        """Move each unnamed result that is used once into the line that uses it."""
        uses = Counter([x for statement in self.statements for x in statement.reads])
        uses.update(self.graph.results)
        waiting: dict[Value, Statement] = {}  # Those that may yet move into a later line.
        for statement in self.statements:
            node, reads = statement.node, []
            for x in statement.reads:
                earlier = waiting.get(x)
                if earlier is not None and _fits_inside(earlier, statement):
                    self.nested[x] = earlier
                    statement.length += earlier.length - 4
                    reads += earlier.reads
                else:
                    reads.append(x)
            statement.reads, y = reads, node.output
            if statement.template.is_update:
                waiting.clear()  # A read that moved past an update would keep the old array alive.
            elif uses[y] == 1 == node.op.outputs and node.is_pure and not self.graph.names.get(y):
                waiting[y] = statement
        self.statements = [s for s in self.statements if s.node.output not in self.nested]

    def _reuse_memory(self) -> None:
        """Let results overwrite arrays that are no longer needed, and free the other large ones."""
        last, names = self.last, self.graph.names
        # The statements that may make a view of each array, with the last use of that view.
        views: dict[Value, list[tuple[int, Statement]]] = defaultdict(list)
        for statement in reversed(self.statements):
            if not statement.is_fresh:
                outputs = statement.node.outputs
                ends = [end for y in outputs for end, _ in views.get(y, ())]
                for x in statement.reads:
                    views[x].append((max(*ends, *map(last.__getitem__, outputs), 0), statement))

        made: dict[Value, Statement] = {}  # Never an argument or a constant, which are not ours.
        for position, statement in enumerate(self.statements):
            y, is_update = statement.node.output, statement.template.is_update
            for x in statement.overwritable():
                if x not in made or not made[x].is_fresh or last[x] != position:
                    continue
                adds_up = names.get(x) and names[x] == names.get(y)
                if not (is_update or adds_up or is_large(x)):
                    continue
                # An update computes a nested value before it writes, so that may use any view.
                needed_from = position + (is_update and statement.node.inputs[1] in self.nested)
                alive = [s for end, s in views.get(x, ()) if end >= needed_from and not s.copies]
                if is_update and _may_copy(alive, instead_of=statement):
                    for view in alive:
                        view.copies = True
                elif alive or is_update:
                    continue
                statement.overwrites = x
                break
            made.update(dict.fromkeys(statement.node.outputs, statement))
        for x in filter(is_large, made):
            if last[x] < len(self.statements) - 1 and self.statements[last[x]].overwrites is not x:
                self.frees[last[x]].append(x)


def _fits_inside(earlier: Statement, statement: Statement) -> bool:
    node, x = statement.node, earlier.node.output
    may_overlap = x is node.inputs[0] or len(node.inputs) > 2 or not earlier.is_fresh
    if statement.template.is_update and may_overlap:  # With the part that is being written.
        return False
    # A large array keeps its name, so that this line can write over it.
    if earlier.is_fresh and is_large(x) and x in statement.overwritable():
        return False
    is_short = statement.length + earlier.length <= _LONGEST
    return is_short and earlier.node.is_backward == node.is_backward


def _may_copy(views: list[Statement], instead_of: Statement) -> bool:
    """Whether these views of an array are less to copy than the array, as one row is."""
    base = instead_of.node.inputs[0]
    if base in instead_of.node.inputs[1:] or any(view.node.op.outputs != 1 for view in views):
        return False
    return sum(view.node.output.size for view in views) <= instead_of.node.output.size
