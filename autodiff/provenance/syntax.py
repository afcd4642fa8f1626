"""From an instruction that ran to its expression in the learner's source."""

import ast
import linecache
from functools import lru_cache
from types import CodeType
from typing import Any

from autodiff.provenance.sites import Call, Site


def node_at(site: Site) -> ast.AST | None:
    return _node_of(site.call.code, site.call.code.co_filename, site.offset)


@lru_cache(maxsize=4096)
def _node_of(code: CodeType, filename: str, offset: int) -> ast.AST | None:
    line, end_line, column, end_column = Site(Call(code), offset).position
    ending_here = _nodes_by_end(code, filename).get((end_line, end_column), [])
    for node in ending_here:
        if (node.lineno, node.col_offset) == (line, column):
            return node  # type: ignore[no-any-return]
    # Python starts a method call that spans several lines at the method's name.
    calls = [node for node in ending_here if isinstance(node, ast.Call)]
    return next((call for call in calls if call.func.end_lineno == line), None)


@lru_cache(maxsize=512)
def _nodes_by_end(code: CodeType, filename: str) -> dict[Any, list[Any]]:
    """The expressions of one function or cell, each knowing its parent, by where they end."""
    lines = {line for _, _, line in code.co_lines() if line}
    nodes: dict[Any, list[Any]] = {}
    pending = [_parse("".join(linecache.getlines(filename)))]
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


@lru_cache(maxsize=64)
def _parse(source: str) -> ast.AST:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])
