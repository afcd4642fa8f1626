"""The lines of the learner's source that the stepper shows.

A page gets passed on, and the line above a `with` block may hold a password. So it has only the
lines that made a tensor, and those near an op within the same `def` or `with` block.
"""

import ast
import linecache
import os
import re
from typing import Any

from autodiff.provenance.sites import Site, Span

_AROUND = 3
_LONGEST_LINE = 400
_BLOCKS = (ast.With, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Listings:
    def __init__(self) -> None:
        self.files: list[dict[str, Any]] = []
        self._indices: dict[str, int] = {}
        self._blocks: list[list[range]] = []

    def refer(self, site: Site | None, with_context: bool = True) -> list[int] | None:
        """The file's index, then the line and column at which the expression starts and ends."""
        learner = site.learner if site else None
        span = learner.span if learner and not learner.call.in_library else None
        if span is None:
            return None
        index = self._index_of(span.filename)
        lines = self._context(index, span) if with_context else range(span.line, span.end_line + 1)
        for number in lines:
            line = linecache.getline(span.filename, number)
            self.files[index]["lines"][number] = line.rstrip()[:_LONGEST_LINE]
        return [index, span.line, span.column, span.end_line, span.end_column]

    def _index_of(self, filename: str) -> int:
        if filename not in self._indices:
            self._indices[filename] = len(self.files)
            name = os.path.basename(filename)
            is_cell = re.fullmatch(r"\d+\.py|<.*>", name)
            self.files.append({"name": "" if is_cell else name, "lines": {}})
            self._blocks.append(_blocks_of(filename))
        return self._indices[filename]

    def _context(self, index: int, span: Span) -> range:
        around = [b for b in self._blocks[index] if span.line in b and span.end_line in b]
        block = min(around, key=len, default=range(span.line, span.end_line + 1))
        first, last = span.line - _AROUND, span.end_line + _AROUND
        return range(max(first, block.start), min(last + 1, block.stop))


def _blocks_of(filename: str) -> list[range]:
    """The lines of each function and each `with` block."""
    try:
        tree = ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError):
        return []
    blocks = [node for node in ast.walk(tree) if isinstance(node, _BLOCKS)]
    return [range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in blocks]
