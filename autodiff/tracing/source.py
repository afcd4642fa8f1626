"""A graph as the text of a NumPy module, and the running of that text."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import count, groupby
from typing import Any

import numpy as np

from autodiff.core.errors import InputError
from autodiff.core.tree import Tree, leaves_with_paths, rebuild
from autodiff.interop.protocols import UFUNCS
from autodiff.ops.elementwise.piecewise import where_op
from autodiff.tracing.expressions import MAX_LISTED, Template, array_source, is_long_double, literal
from autodiff.tracing.graph import Constant, Graph, Node, Signature, Value
from autodiff.tracing.lowering import lowered
from autodiff.tracing.namespace import Namespace, Unwritable, identifier, library_name
from autodiff.tracing.statements import Plan, Statement

_WIDTH = 96


class Module:
    """The source of a graph. Unless it is optimised, each op has a line and a name."""

    def __init__(self, graph: Graph, signature: Signature, optimize: bool) -> None:
        self.namespace = Namespace()
        self.name = self.namespace.claim(signature.name)
        plan = Plan(lowered(graph, optimize), self.namespace, optimize)
        self._calls_scipy = any("scipy." in each.text for each in plan.templates.values())
        scope = _Scope(self.name, plan, self.namespace)
        self.definition = _Writer(plan, scope).function(signature.without_dataclasses())
        self.constants = scope.constants

    def text(self, with_data: bool = True) -> str:
        """Return the whole module. Large constants are long, and may be left out for reading."""
        imports, definitions = self.namespace.imports_and_definitions()
        short, bulky = [], []
        for name, x in self.constants.items():
            if x.fill is not None or x.size <= MAX_LISTED:
                short.append(f"{name} = {array_source(x)}")
            elif with_data:
                bulky.append(f"{name} = {array_source(x)}")
            else:
                bulky.append(f"{name} = ...  # {x.dtype} {x.shape}; .source has the values")
        if any("base64.b64decode(" in line for line in short + bulky):
            imports.add("import base64")
        if self._calls_scipy:
            imports.add("import scipy")
        top = "\n".join([*sorted(imports), "", *short]).rstrip()
        sections = [top, self.definition, *definitions, "\n".join(bulky)]
        return "\n\n\n".join(filter(None, sections)) + "\n"

    def compiled(self) -> Callable[..., Any]:
        """Return the function. Constants and kernels are handed over as they are, not parsed."""
        scope: dict[str, Any] = {"np": np, "scipy": sys.modules.get("scipy")}
        scope |= self.namespace.bindings | {name: x.value for name, x in self.constants.items()}
        exec(compile(self.definition, f"<trace of {self.name}>", "exec"), scope)
        return scope[self.name]  # type: ignore[no-any-return]


class _Scope:
    """What each value is called: the learner's name for it, where that is free."""

    def __init__(self, name: str, plan: Plan, namespace: Namespace) -> None:
        self.name, self.plan, self.namespace = name, plan, namespace
        self.constants: dict[str, Constant] = {}
        self.spelling: dict[Value, str] = {}
        self.holders: dict[str, Value] = {}  # What each local name holds at the moment.
        self.position = 0  # Of the statement being written.
        self._held: dict[Value, list[Value]] = {}  # What each one's array held before.
        self._numbers: dict[str, Iterator[int]] = {}
        # A chain of results in one array goes by one name, as in `h = X @ W` and `h += b`.
        self.wanted = dict.fromkeys(plan.graph.results, "result")
        self.wanted |= {x: name for x, name in plan.graph.names.items() if name}
        for statement in reversed(plan.statements):
            x, y = statement.overwrites, statement.node.output
            if x is not None and x not in self.wanted and y in self.wanted:
                self.wanted[x] = self.wanted[y]
            if statement.template.is_update:  # All the versions of an array share its name.
                for version in self.wanted.keys() & {x, y}:
                    self.wanted[version] = re.sub(r"_\d+$", "", self.wanted[version])

    def spell(self, x: Value) -> str:
        """Return how the source refers to a value. A constant gets its name at its first use."""
        if x not in self.spelling:
            assert isinstance(x, Constant)
            if x.ndim == 0 and not is_long_double(x.dtype):
                return array_source(x)
            self.namespace.taken.update(self.holders)
            wanted = self.plan.graph.names.get(x) or _default_name(x)
            self.spelling[x] = self.namespace.claim(wanted)
            self.constants[self.spelling[x]] = x
        return self.spelling[x]

    def assign(self, y: Value, statement: Statement) -> str:
        """Return a name for `y`: the one it wants, unless that holds something still needed."""
        x, wanted = statement.overwrites, self.wanted.get(y)
        if x is not None and (statement.template.is_update or wanted in (None, self.wanted.get(x))):
            name = self.spelling[x]
        elif not wanted or not self._is_free(name := identifier(wanted), statement):
            is_gradient = statement.node.is_backward and y in self.plan.graph.names
            # Unnamed gradients are g1, g2 and so on, and other unnamed values t1, t2.
            stem = f"{name}_" if wanted else "g" if is_gradient else "t"
            numbers = self._numbers.setdefault(stem, count(2 if wanted else 1))
            candidates = (f"{stem}{number}" for number in numbers)
            name = next(each for each in candidates if self._is_free(each, statement))
        self.spelling[y], self.holders[name] = name, y
        return name

    def finish(self, statement: Statement) -> list[str]:
        """Move past a statement, and return the names to delete after it."""
        # An array is freed once it has no name, and it has one for each result that it held.
        if (x := statement.overwrites) is not None:
            held = self._held[statement.node.output] = self._held.pop(x, [])
            held.append(x)
        frees = self.plan.frees.get(self.position, ())
        self.position += 1
        freed = [each for x in frees for each in (*self._held.pop(x, ()), x)]
        return [self.spelling[x] for x in freed if self.holders[self.spelling[x]] is x]

    def _is_free(self, name: str, statement: Statement) -> bool:
        if name not in self.holders:
            return name == self.name or name not in self.namespace.taken
        holder = self.holders[name]
        # An update still reads its inputs after its first line has assigned the name.
        needed_now = statement.template.is_update or holder in statement.node.outputs
        return self.plan.last[holder] + needed_now <= self.position


def _default_name(x: Constant) -> str:
    if x.fill in (0, 1):
        return "ones" if x.fill else "zeros"
    return {"b": "mask", "i": "indices", "u": "indices"}.get(x.dtype.kind, "constant")


class _Writer:
    """Writes the statements of one function, in order."""

    def __init__(self, plan: Plan, scope: _Scope) -> None:
        self.plan, self.graph, self.scope = plan, plan.graph, scope

    def function(self, signature: Signature) -> str:
        arguments = list(map(self.scope.namespace.claim, signature.argument_names))
        lines = self._unpacking(arguments, signature.arguments)
        statements = self.plan.statements
        has_backward = any(statement.node.is_backward for statement in statements)
        has_masks = any(node.op is where_op and node.is_backward for node in self.graph.nodes)
        for is_backward, section in groupby(statements, lambda each: each.node.is_backward):
            if has_backward:
                lines += ["", "# Backward pass" if is_backward else "# Forward pass"]
            written = self._section(section)
            if is_backward and has_masks:  # What a mask discards may well be 0 / 0.
                lines.append('with np.errstate(all="ignore"):')
                written = [f"    {line}" for line in written]
            lines += written
        lines += self._returning(signature.result)
        body = "\n".join([line and f"    {line}" for line in lines]).lstrip("\n")
        return f"def {self.scope.name}({', '.join(arguments)}):\n{body}"

    def _section(self, statements: Iterable[Statement]) -> list[str]:
        lines = []
        for line, group in groupby(statements, lambda each: each.node.line):
            from_line = list(group)
            # A forward line that is still one statement would only be said twice.
            if line and (from_line[0].node.is_backward or len(from_line) > 1):
                lines.append(_comment(line))
            for statement in from_line:
                lines += self._lines(statement)
        return lines

    def _unpacking(self, names: list[str], arguments: Tree) -> list[str]:
        lines, scope = [], self.scope
        converts = _needs_numpy_scalars(self.graph)
        for x, (path, _) in zip(self.graph.parameters, leaves_with_paths(arguments), strict=True):
            outline = _outline(*x.outline)
            argument = names[path[0]]
            place = argument + "".join(f"[{_key(key)}]" for key in path[1:])
            if converts and not x.ndim:
                place = f"{literal(x.dtype)}({place})"
            if len(path) == 1:
                scope.spelling[x] = argument
                is_as_given = place == argument
                lines.append(f"# {place}: {outline}" if is_as_given else f"{argument} = {place}")
            elif x in self.plan.last:
                scope.spelling[x] = scope.namespace.claim(scope.wanted.get(x, "x"))
                lines.append(f"{scope.spelling[x]} = {place}  # {outline}")
        return lines

    def _lines(self, statement: Statement) -> list[str]:
        node, is_update = statement.node, statement.template.is_update
        lines = self._update(statement) if is_update else self._assignment(statement)
        if node.op.outputs == 1 and node.output.ndim and statement.overwrites is None:
            lines[0] += f"  # {node.output.shape}"
        if freed := self.scope.finish(statement):
            lines.append(f"del {', '.join(freed)}")
        return lines

    def _filled(self, template: Template, node: Node) -> str:
        texts = []
        for position, needs in template.holes:
            x: Any = node.inputs[position] if position >= 0 else node.output
            if (inner := self.plan.nested.get(x)) is None:
                texts.append(self.scope.spell(x))
            else:
                text = self._filled(inner.template, inner.node)
                texts.append(text if inner.template.binds >= needs else f"({text})")
        return template.text % tuple(texts)

    def _assignment(self, statement: Statement) -> list[str]:
        node, template, x = statement.node, statement.template, statement.overwrites
        if x is None:
            text = self._filled(template, node)
            text = f"np.array({text})" if statement.copies else text
            targets = [self.scope.assign(y, statement) for y in node.outputs]
            unpacks_one = node.op.outputs != 1 and len(targets) == 1
            line = f"{', '.join(targets)}{',' if unpacks_one else ''} = {text}"
            return [line] if len(node.inputs) < 8 else _wrapped(line)
        operands = [self._filled(operand, node) for operand in template.operands]
        old, new = self.scope.spell(x), self.scope.assign(node.output, statement)
        if template.ufunc in (np.add, np.multiply) and operands[0] != old:
            operands.reverse()
        symbol = UFUNCS[template.ufunc].symbol if template.ufunc in UFUNCS else None
        if old == new == operands[0] and symbol in ("+", "-", "*", "/") and len(operands) == 2:
            return [f"{new} {symbol}= {operands[1]}"]
        text = f"{library_name(template.ufunc)}({', '.join(operands)}, out={old})"
        return [text if old == new else f"{new} = {text}"]

    def _update(self, statement: Statement) -> list[str]:
        """Write `y = x.at[i].add(v)` as a copy and a change. A chain of them needs one copy."""
        node = statement.node
        base, y = node.inputs[0], node.output
        if not isinstance(base, Value) or not y.ndim or not y.is_like(base):
            old = self.scope.spell(base) if isinstance(base, Value) else literal(base)
            start = f"np.array({old}, dtype={literal(y.dtype)})"
        elif isinstance(base, Constant) and base.fill is not None and not is_long_double(y.dtype):
            start = array_source(base)
        else:
            start = f"{self.scope.spell(base)}.copy()"
        name = self.scope.assign(y, statement)
        change = self._filled(statement.template, node)
        return [f"{name} = {start}", change] if statement.overwrites is None else [change]

    def _returning(self, structure: Tree) -> list[str]:
        """A result is the caller's own array: a view, a repeat or a scalar is copied."""
        owned = {y for each in self.plan.statements if each.is_fresh for y in each.node.outputs}
        texts = []
        for y in self.graph.results:
            text = self.scope.spell(y)
            texts.append(text if y in owned and y.ndim else f"np.array({text})")
            owned.discard(y)
        first, *others = _tree_lines(rebuild(structure, texts))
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
        if not node.output.ndim:
            numbers.update(node.outputs)
    return False


@lru_cache(maxsize=256)
def _outline(shape: tuple[int, ...], dtype: np.dtype) -> str:
    return f"{dtype} {shape}" if shape else str(dtype)


def _comment(text: str) -> str:
    if not text.isprintable():  # A line break would end the comment, and what follows would run.
        text = "".join(c if c.isprintable() else " " for c in text)
    return f"# {text}"


def _wrapped(line: str) -> list[str]:
    """Break a long list of inputs after its commas, all of which are inside brackets."""
    target, _, value = line.partition(" = ")
    first, *others = [value] if "'" in value or '"' in value else value.split(", ")
    lines = [f"{target} = {first}"]
    for item in others:
        if len(lines[-1]) < 64:
            lines[-1] += f", {item}"
        else:
            lines[-1:] = [f"{lines[-1]},", f"    {item}"]
    return lines


def _key(key: Any) -> str:
    try:
        return literal(str.__str__(key) if isinstance(key, str) else key)
    except Unwritable:
        raise InputError(
            f"A traced function's dicts need strings or numbers as keys, not {key!r}."
        ) from None


def _tree_lines(tree: Tree) -> list[str]:
    """Return the lines that spell a tree of expressions: a single one, if it fits."""
    if not isinstance(tree, (dict, list, tuple)):
        return [str(tree)]
    opening, closing = "{}" if isinstance(tree, dict) else "[]" if isinstance(tree, list) else "()"
    items = [_tree_lines(child) for child in (tree.values() if isinstance(tree, dict) else tree)]
    if isinstance(tree, dict):
        for key, item in zip(tree, items, strict=True):
            item[0] = f"{_key(key)}: {item[0]}"
    lone_comma = "," if opening == "(" and len(items) == 1 else ""
    single = opening + ", ".join(item[0] for item in items) + lone_comma + closing
    if len(single) <= _WIDTH - 8 and all(len(item) == 1 for item in items):
        return [single]
    inside = [f"    {line}" for item in items for line in [*item[:-1], f"{item[-1]},"]]
    return [opening, *inside, closing]
