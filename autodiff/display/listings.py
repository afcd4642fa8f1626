"""The lines of the learner's source that the stepper shows: those near an op, and no others."""

import linecache
import os
import re
from typing import Any

from autodiff.core.sites import Site

_BEFORE, _AFTER = 3, 1
_LONGEST_LINE = 400


class Listings:
    def __init__(self) -> None:
        self.files: list[dict[str, Any]] = []
        self._indices: dict[str, int] = {}

    def refer(self, site: Site | None) -> list[int] | None:
        """The file's index, then the line and column at which the expression starts and ends."""
        learner = site.learner if site else None
        span = learner.span if learner and not learner.call.in_library else None
        if span is None:
            return None
        if span.filename not in self._indices:
            self._indices[span.filename] = len(self.files)
            name = os.path.basename(span.filename)
            is_cell = re.fullmatch(r"\d+\.py|<.*>", name)
            self.files.append({"name": "" if is_cell else name, "lines": {}})
        index = self._indices[span.filename]
        for number in range(max(1, span.line - _BEFORE), span.end_line + _AFTER + 1):
            if line := linecache.getline(span.filename, number):
                self.files[index]["lines"][number] = line.rstrip()[:_LONGEST_LINE]
        return [index, span.line, span.column, span.end_line, span.end_column]
