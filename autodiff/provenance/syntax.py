"""Reading the learner's source: the expression that an instruction ran, and the names in it."""

import ast
import linecache
from functools import lru_cache
from types import CodeType
from typing import Any

from autodiff.core.record import Record
from autodiff.core.tensor import Tensor
from autodiff.core.tree import path_name
from autodiff.provenance.sites import Site, once_per_code

# These run ops on tensors, but return something other than the last op's result.
_NOT_OPS = {"max", "min", "sorted", "list", "tuple", "any", "all", "zip", "dict", "next"}


def node_at(site: Site) -> ast.AST | None:
    line, end_line, column, end_column = site.position
    ending_here = _nodes_by_end(site.call.code).get((end_line, end_column), [])
    for node in ending_here:
        if (node.lineno, node.col_offset) == (line, column):
            return node  # type: ignore[no-any-return]
    # Python starts a method call that spans several lines at the method's name.
    calls = [node for node in ending_here if isinstance(node, ast.Call)]
    return next((call for call in calls if call.func.end_lineno == line), None)


@once_per_code
def _nodes_by_end(code: CodeType) -> dict[Any, list[Any]]:
    """The expressions of one function or cell, each knowing its parent, by where they end."""
    lines = {line for _, _, line in code.co_lines() if line}
    nodes: dict[Any, list[Any]] = {}
    pending = [_tree_of(code)]
    while pending:
        parent = pending.pop()
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.stmt) and lines.isdisjoint(
                range(node.lineno, (node.end_lineno or 0) + 1)
            ):
                continue
            if isinstance(node, (ast.expr, ast.AugAssign, ast.For)):
                node.parent = parent  # type: ignore[union-attr]
                nodes.setdefault((node.end_lineno, node.end_col_offset), []).append(node)
            pending.append(node)
    return nodes


def _tree_of(code: CodeType) -> ast.AST:
    """Parse just the lines of a `def` if they can stand alone, since its file may be long."""
    lines, tree = linecache.getlines(code.co_filename), None
    if not code.co_name.startswith("<"):
        first = code.co_firstlineno - 1
        own = "".join(lines[first : max(end or 0 for _, end, _, _ in code.co_positions())])
        padding = "\n" * (first - 1) + "if True:\n" if own[:1].isspace() else "\n" * first
        tree = _parse(padding + own)
    return tree or _parse("".join(lines)) or ast.Module([], [])


@lru_cache(maxsize=64)
def _parse(source: str) -> ast.AST | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return None


def unpacked_row(site: Site, record: Record) -> str | None:
    """Return the name that `q, k, v = tensor` gives to one row."""
    node = node_at(site)
    if isinstance(node, (ast.Tuple, ast.List)) and "index" in record.attr_values:
        return _unpacked_name(node, record.attr_values["index"])
    return None


def written_array(site: Site) -> tuple[str | None, str | None]:
    """For a write such as `u[1:] = v`, return how the array and that part of it are spelled."""
    node = node_at(site)
    target = node.target if isinstance(node, ast.AugAssign) else node
    if not isinstance(target, ast.Subscript):
        return None, None
    array = target.value
    while isinstance(array, ast.Attribute) and array.attr in ("T", "mT", "flat"):
        array = array.value  # A write to a view is recorded as one to its array.
    return _spelling(array), _spelling(target)


def calls_sum(site: Site) -> bool:
    node = node_at(site)
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == "sum"


def assigned_name(site: Site, path: tuple[int, ...], by_key: bool = False) -> str | None:
    """Return the variable that receives the value at `path` in this expression's result."""
    node: Any = node_at(site)
    if node is None or (isinstance(node, ast.Call) and getattr(node.func, "id", "") in _NOT_OPS):
        return None
    loop = getattr(node, "parent", None)
    if isinstance(loop, ast.For) and node is loop.iter and isinstance(node, ast.Name):
        node = loop  # Since Python 3.12 the step of a loop is placed at its iterable.
    if isinstance(node, (ast.AugAssign, ast.For)):
        return _spelling(node.target)
    while True:
        parent = getattr(node, "parent", None)
        if isinstance(parent, (ast.Tuple, ast.List)):
            path = (parent.elts.index(node), *path)
        elif isinstance(parent, ast.Dict) and node in parent.values and by_key:
            key = parent.keys[parent.values.index(node)]
            return key.value if isinstance(key, ast.Constant) and type(key.value) is str else None
        elif not isinstance(parent, ast.IfExp) or node is parent.test:
            break
        node = parent
    if isinstance(parent, (ast.Return, ast.Lambda)):
        caller = site.call.site
        returns_to_learner = caller is not None and not caller.call.in_library
        return assigned_name(caller, path) if caller and returns_to_learner else None
    if isinstance(parent, (ast.Assign, ast.AnnAssign, ast.NamedExpr)) and node is parent.value:
        target = parent.targets[0] if isinstance(parent, ast.Assign) else parent.target
        return _unpacked_name(target, path)
    return None


def _unpacked_name(target: ast.expr, path: tuple[int, ...]) -> str | None:
    while path and isinstance(target, (ast.Tuple, ast.List)):
        if path[0] >= len(target.elts) or any(type(item) is ast.Starred for item in target.elts):
            return None
        target, path = target.elts[path[0]], path[1:]
    name = _spelling(target)
    return path_name(name, path) if name and name != "_" else None


def operand_name(site: Site, record: Record, position: int) -> str | None:
    """Return how the expression spells an input, where the two clearly correspond."""
    operands: list[ast.expr] = []
    match node_at(site):
        case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
            operands = [left, right]
        case ast.UnaryOp(operand=only) | ast.Attribute(value=only):
            operands = [only]
        case ast.Subscript(value=value, slice=index):
            operands = [value, index]
        case ast.Call(func=ast.Attribute(value=owner), args=args) if not record.op.takes_list:
            if _spelling(owner) in ("np", "numpy", "np.linalg", "ad", "ad.nn", "nn"):
                operands = args
            elif hasattr(Tensor, getattr(owner, "parent").attr):  # noqa: B009
                operands = [owner, *args]
    if any(isinstance(operand, ast.Starred) for operand in operands):
        return None
    composed = record.site.library_call if record.site else None
    if composed and composed.code.co_name not in (record.op.label, "dot"):
        # Our function may have added operands of its own, as np.tril adds a mask.
        operands = operands[:1] if isinstance(record.inputs[0], Tensor) else []
    return _spelling(operands[position]) if position < len(operands) else None


@lru_cache(maxsize=4096)
def _spelling(node: ast.expr) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
        case ast.Attribute(value=ast.Name(id="self"), attr=name):
            return name
        case ast.Attribute(value=owner) | ast.Subscript(value=owner) if _spelling(owner):
            return ast.unparse(node)
    return None
