"""Statements as the text of a function."""

from itertools import groupby
from typing import Any

import numpy as np

from autodiff.core.errors import InputError
from autodiff.core.tree import Tree, leaves_with_paths, rebuild
from autodiff.interop.indices import join_index
from autodiff.interop.protocols import UFUNCS
from autodiff.kernels import add_at, set_at
from autodiff.ops.arrays.indexing import add_at_op
from autodiff.tracing import terms
from autodiff.tracing.graph import Constant, Graph, Signature, Variable
from autodiff.tracing.helpers import Helpers, library_name
from autodiff.tracing.scope import Scope
from autodiff.tracing.statements import Statement, is_large
from autodiff.tracing.terms import Term, comment, identifier, term

_WIDTH = 96


class Writer:
    """Writes one function."""

    def __init__(
        self, name: str, graph: Graph, statements: list[Statement], helpers: Helpers
    ) -> None:
        self.name, self.graph, self.statements, self.helpers = name, graph, statements, helpers
        self.scope = Scope(name, graph, statements, helpers)

    def function(self, signature: Signature) -> str:
        arguments = [self.helpers.claim(identifier(each)) for each in signature.argument_names]
        lines = self._unpacking(arguments, signature.arguments)
        has_backward = any(statement.node.is_backward for statement in self.statements)
        for is_backward, section in groupby(self.statements, lambda each: each.node.is_backward):
            if has_backward:
                lines += ["", "# Backward pass" if is_backward else "# Forward pass"]
            for line, group in groupby(section, lambda each: each.node.line):
                statements = list(group)
                # A forward line that is still one statement would only be said twice.
                if line and (is_backward or len(statements) > 1):
                    lines.append(comment(line))
                lines += [each for statement in statements for each in self._written(statement)]
        lines += self._returning(signature.result)
        body = "\n".join([line and f"    {line}" for line in lines]).lstrip("\n")
        return f"def {self.name}({', '.join(arguments)}):\n{body}"

    def _unpacking(self, names: list[str], arguments: Tree) -> list[str]:
        lines = []
        converts = _needs_numpy_scalars(self.graph)
        for x, (path, _) in zip(self.graph.parameters, leaves_with_paths(arguments), strict=True):
            outline = f"{x.dtype} {x.shape}" if x.ndim else str(x.dtype)
            argument = names[path[0]]
            place = argument + "".join(f"[{_key(key)}]" for key in path[1:])
            if converts and not x.ndim:
                place = f"{term(x.dtype).text()}({place})"
            if len(path) == 1:
                self.scope.spelling[x] = argument
                lines.append(
                    f"# {place}: {outline}" if place == argument else f"{argument} = {place}"
                )
            elif x in self.scope.last:
                lines.append(f"{self.scope.declare(x)} = {place}  # {outline}")
        return lines

    def _written(self, statement: Statement) -> list[str]:
        node, lines = statement.node, self._assignment(statement)
        if node.op.outputs == 1 and node.outputs[0].ndim and statement.overwrites is None:
            lines[0] += f"  # {node.outputs[0].shape}"
        if freed := self.scope.finish(statement):
            lines.append(f"del {', '.join(freed)}")
        return lines

    def _assignment(self, statement: Statement) -> list[str]:
        node, value, x = statement.node, statement.value, statement.overwrites
        if value is None:
            return self._update(statement)
        text = value.text(self.scope.spell)
        targets = [self.scope.assign(y, statement) for y in node.outputs]
        if x is None:
            unpacks_one = node.op.outputs != 1 and len(targets) == 1
            return [f"{', '.join(targets)}{',' if unpacks_one else ''} = {text}"]
        ufunc: Any = value.ufunc
        operands, is_same_name = value.operands, targets[0] == self.scope.spell(x)
        if ufunc in (np.add, np.multiply) and operands[0].variable is not x:
            operands = operands[::-1]
        symbol = UFUNCS[ufunc].symbol if ufunc in UFUNCS else None
        is_arithmetic = symbol in ("+", "-", "*", "/") and len(operands) == 2
        if is_same_name and is_arithmetic and operands[0].variable is x:
            return [f"{targets[0]} {symbol}= {operands[1].text(self.scope.spell)}"]
        text = terms.call(library_name(ufunc), *value.operands, out=x).text(self.scope.spell)
        return [text if is_same_name else f"{targets[0]} = {text}"]

    def _update(self, statement: Statement) -> list[str]:
        """`y = x.at[i].add(v)`, as a copy and a change. A chain of them needs only one copy."""
        node = statement.node
        base: Any = node.inputs[0]
        y = node.outputs[0]
        if statement.overwrites is not None:
            start = term(base)
        elif not isinstance(base, Variable) or not y.ndim or not y.is_like(base):
            start = terms.call("np.array", base, dtype=y.dtype)
        elif isinstance(base, Constant) and base.fill is not None and base.dtype.itemsize <= 8:
            start = terms.array_term(base.value, base.fill)
        else:
            start = terms.method(term(base), "copy")
        start_text = start.text(self.scope.spell)
        values, arrays = node.inputs[1], node.inputs[2:]
        if isinstance(values, Constant) and values.fill is not None and values.dtype == float:
            values = float(values.fill)
        name = self.scope.assign(y, statement)
        index = join_index(node.attrs["index"], arrays)
        adds, may_repeat = node.op is add_at_op, any(map(_may_repeat, arrays))
        adds_rows = len(index) == 1 and isinstance(values, Variable) and is_large(values)
        if may_repeat and adds and not adds_rows and y.dtype != np.float16:
            change = terms.call("np.add.at", y, index[0] if len(index) == 1 else index, values)
        elif may_repeat:
            change = terms.call(self.helpers.include(add_at if adds else set_at), y, index, values)
        else:
            sign = " += " if adds else " = "
            change = Term((*terms.subscript(term(y), index).parts, sign, *term(values).parts))
        first = [] if start_text == name else [f"{name} = {start_text}"]
        return [*first, change.text(self.scope.spell)]

    def _returning(self, structure: Tree) -> list[str]:
        """A result is the caller's own array: a view, a repeat or a scalar is copied."""
        owned = {
            s.node.outputs[0] for s in self.statements if s.is_fresh and s.node.op.outputs == 1
        }
        texts = []
        for y in self.graph.results:
            text = self.scope.spell(y)
            texts.append(text if y in owned and y.ndim else f"np.array({text})")
            owned.discard(y)
        first, *others = _display(rebuild(structure, texts))
        is_bare = first.startswith("(") and not others and first != "()"
        return [f"return {first[1:-1] if is_bare else first}", *others]


def _needs_numpy_scalars(graph: Graph) -> bool:
    """Whether an argument that is a Python number could meet a method, as in `rate.astype`."""
    numbers: set[Any] = {x for x in graph.parameters if not x.ndim}
    for node in graph.nodes:
        if numbers.isdisjoint(node.inputs):
            continue
        if not node.op.symbol and not isinstance(node.op.kernel, np.ufunc):
            return True
        if not node.outputs[0].ndim:
            numbers.update(node.outputs)
    return False


def _may_repeat(index: Any) -> bool:
    return isinstance(index, Variable) and index.ndim > 0 and index.dtype.kind != "b"


def _key(key: Any) -> str:
    try:
        return term(str.__str__(key) if isinstance(key, str) else key).text()
    except terms.Unwritable:
        raise InputError(
            f"A traced function's dicts need strings or numbers as keys, not {key!r}."
        ) from None


def _display(tree: Tree) -> list[str]:
    """The lines that spell a tree of expressions: a single one, if it fits."""
    if not isinstance(tree, (dict, list, tuple)):
        return [str(tree)]
    opening, closing = "{}" if isinstance(tree, dict) else "[]" if isinstance(tree, list) else "()"
    items = [_display(child) for child in (tree.values() if isinstance(tree, dict) else tree)]
    if isinstance(tree, dict):
        for key, item in zip(tree, items, strict=True):
            item[0] = f"{_key(key)}: {item[0]}"
    lone_comma = "," if opening == "(" and len(items) == 1 else ""
    single = opening + ", ".join(item[0] for item in items) + lone_comma + closing
    if len(single) <= _WIDTH - 8 and all(len(item) == 1 for item in items):
        return [single]
    inside = [f"    {line}" for item in items for line in [*item[:-1], f"{item[-1]},"]]
    return [opening, *inside, closing]
