"""The names that a function's code reads and writes, found in its bytecode."""

import dis
from collections.abc import Hashable
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple


class Mentions(NamedTuple):
    globals: set[str]
    members: set[Hashable]  # Attributes that it reads, and constants, which may be keys.
    written: set[str]  # Variables and attributes that it assigns, assigns into or appends to.


@lru_cache(maxsize=256)
def mentions(code: CodeType) -> Mentions:
    found = Mentions(set(), set(), set())
    # In `self.log[i] = g`, the steps `self`, `.log` and `[i] =` all start at one place in the text.
    last_name_at: dict[Any, str] = {}
    for step in dis.get_instructions(code):
        kind, name = step.opname, step.argval
        start = step.positions and (step.positions.lineno, step.positions.col_offset)
        is_attribute = kind in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
        if kind in ("STORE_SUBSCR", "STORE_SLICE") or (is_attribute and name == "append"):
            if start in last_name_at:
                found.written.add(last_name_at[start])
        elif kind in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"):
            found.written.add(name)
        elif is_attribute:
            found.members.add(name)
        elif kind == "LOAD_GLOBAL":
            found.globals.add(name)
        if is_attribute or kind in ("LOAD_GLOBAL", "LOAD_DEREF"):
            last_name_at[start] = name
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # A comprehension, or a function inside this one.
            inner = mentions(constant)
            found.globals.update(inner.globals)
            found.members.update(inner.members)
            found.written.update(inner.written)
        else:
            found.members.add(constant)
            if isinstance(constant, tuple):  # As in `for key in ("W", "b")`.
                found.members.update(constant)
    return found
