"""The lines of the learner's source that the stepper shows.

A page gets passed on, and a line next to an op may hold a password. So the page has only the
lines that ran an op or made one of the tape's tensors.
"""

import ast
import linecache
import os
import re
from typing import Any

from autodiff.provenance.sites import Site, Span
from autodiff.provenance.syntax import node_at

_LONGEST_LINE = 400


class Listings:
    def __init__(self) -> None:
        self.files: list[dict[str, Any]] = []
        self._indices: dict[tuple[str, str], int] = {}

    def refer(self, site: Site | None) -> list[int] | None:
        """The listing's index, then the line and column at which the expression starts and ends."""
        learner = site.learner if site else None
        span = _span_of(learner) if learner and not learner.call.in_library else None
        if learner is None or span is None:
            return None
        index = self._index_of(span.filename, learner.call.code.co_name)
        for number in range(span.line, span.end_line + 1):
            line = linecache.getline(span.filename, number)
            self.files[index]["lines"][number] = line.rstrip()[:_LONGEST_LINE]
        return [index, span.line, span.column, span.end_line, span.end_column]

    def _index_of(self, filename: str, function: str) -> int:
        """Each function has a listing, and so does the rest of each file."""
        key = (filename, "" if function.startswith("<") else function)
        if key not in self._indices:
            self._indices[key] = len(self.files)
            name = os.path.basename(filename)
            is_cell = re.fullmatch(r"\d+\.py|<.*>", name)
            title = ", ".join(filter(None, ["" if is_cell else name, key[1]]))
            self.files.append({"title": title, "lines": {}})
        return self._indices[key]


def _span_of(site: Site) -> Span | None:
    """Python may place a loop's taking of the next row at the whole loop, with its body."""
    span, node = site.span, node_at(site)
    if span and isinstance(node, ast.For):
        head = node.iter
        return span._replace(
            end_line=head.end_lineno or span.line, end_column=head.end_col_offset or 0
        )
    return span
