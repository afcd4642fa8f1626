"""Where in the learner's code an op ran. Capturing this is cheap; source is read only on demand."""

from __future__ import annotations

import linecache
import os
import sys
import weakref
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

_NUMPY = os.path.dirname(np.__file__) + os.sep

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_COURSE = PACKAGE + "course" + os.sep  # The graders use the library as a learner does.
_LIBRARIES = (PACKAGE, _NUMPY)
_CORE = tuple(PACKAGE + folder + os.sep for folder in ("core", "interop", "builder"))
_CORE += tuple(os.path.join(PACKAGE, "ops", "arrays", name) for name in ("indexing", "writing"))


class Call:
    """One call of a Python function. It holds no frame, and so keeps no variables alive."""

    __slots__ = ("code", "offset", "parent")

    def __init__(self, code: CodeType, parent: Call | None = None, offset: int = 0) -> None:
        self.code = code
        self.parent = parent
        self.offset = offset  # The instruction in the parent that made this call.

    @property
    def in_library(self) -> bool:
        filename = self.code.co_filename
        return filename.startswith(PACKAGE) and not filename.startswith(_COURSE)

    @property
    def site(self) -> Site | None:
        """Where the call was made."""
        return None if self.parent is None else Site(self.parent, self.offset)


class Span(NamedTuple):
    """A stretch of source. Lines count from 1, and columns count characters from 0."""

    filename: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str


class Site(NamedTuple):
    """One instruction of one call."""

    call: Call
    offset: int

    @classmethod
    def of_frame(cls, frame: FrameType) -> Site:
        return cls(Call(frame.f_code), frame.f_lasti)

    @classmethod
    def of_instruction(cls, code: CodeType, offset: int) -> Site:
        return cls(Call(code), offset)

    @classmethod
    def here(cls) -> Site:
        """The place in the learner's code that is running now."""
        return cls.of_frame(learner_frame(sys._getframe()))

    @property
    def learner(self) -> Site:
        """This site or, if it is in this package, the one in the learner's code that led here."""
        site = self
        while site.call.in_library and site.call.site is not None:
            site = site.call.site
        return site

    @property
    def library_call(self) -> Call | None:
        """The call of ours, such as `var` or `softmax`, that the learner made to get here."""
        found, call = None, self.call
        while call.in_library and call.parent is not None:
            found, call = call, call.parent
        return found

    @property
    def position(self) -> tuple[int | None, ...]:
        """Line, end line, column and end column as Python gives them, with columns in bytes."""
        return _positions(self.call.code)[self.offset // 2]

    @property
    def span(self) -> Span | None:
        """The expression that was running, if its source can be found."""
        filename = self.call.code.co_filename
        line, end_line, column, end_column = self.position
        if line is None or end_line is None or column is None or end_column is None:
            return None
        lines = linecache.getlines(filename)[line - 1 : end_line]
        if line < 1 or len(lines) != end_line - line + 1:
            return None
        column = len(lines[0].encode()[:column].decode(errors="ignore"))
        end_column = len(lines[-1].encode()[:end_column].decode(errors="ignore"))
        text = "".join([*lines[:-1], lines[-1][:end_column]])[column:]
        return Span(filename, line, column, end_line, end_column, text)

    @property
    def where(self) -> str:
        """A phrase for a message, such as " at line 3, `y = x.item()`"."""
        line = self.position[0] or 0
        text = linecache.getline(self.call.code.co_filename, line).strip()
        return f" at line {line}" + (f", `{text}`" if text else "")


def learner_frame(frame: FrameType) -> FrameType:
    """The innermost frame on the stack that is not in this package or in NumPy."""
    while frame.f_code.co_filename.startswith(_LIBRARIES) and (caller := frame.f_back):
        frame = caller
    return frame


def once_per_code(read: Callable[[CodeType], T]) -> Callable[[CodeType], T]:
    """Cache by identity. `lru_cache` would hash the whole of a function's code at each look-up."""
    known: dict[int, T] = {}

    def cached(code: CodeType) -> T:
        if id(code) not in known:
            known[id(code)] = read(code)
            weakref.finalize(code, known.pop, id(code), None)
        return known[id(code)]

    return cached


@once_per_code
def _positions(code: CodeType) -> list[tuple[int | None, ...]]:
    return list(code.co_positions())


class CallTracker:
    """Mirrors the Python stack as a tree of `Call`s while a tape is open."""

    def __init__(self) -> None:
        self.frame: FrameType | None = None
        self.call: Call | None = None
        # Holding a frame until its call is over keeps a later call from being mistaken for it.
        self._stack: dict[FrameType, Call] = {}

    def start(self, frame: FrameType) -> None:
        self.frame, self.call = frame, Call(frame.f_code)
        self._stack = {frame: self.call}

    def stop(self) -> None:
        self.frame = None
        self._stack.clear()

    def located(self, record: Any) -> Any:
        """The record with its place in the source, for a tape's `execute` to call."""
        frame = sys._getframe(4)  # Past this method, that one, the dispatch, and its caller.
        if frame is not self.frame:
            frame = self.move_to(frame)
        if record.call is not None:  # It has its place on a tape around this one.
            record = record._replace()
        record.call, record.offset = self.call, frame.f_lasti
        return record

    def move_to(self, frame: FrameType) -> FrameType:
        """Make `call` that of the innermost frame outside the core, and return that frame."""
        while _is_core(frame.f_code.co_filename) and (caller := frame.f_back):
            frame = caller
        if frame is self.frame:
            return frame
        stack = self._stack
        entered = []
        known: FrameType | None = frame
        while known is not None and known not in stack:
            if known is frame or not _is_core(known.f_code.co_filename):
                entered.append(known)
            known = known.f_back
        while stack and next(reversed(stack)) is not known:
            stack.popitem()
        call = None if known is None else stack[known]
        while entered:
            new = entered.pop()
            call = stack[new] = Call(new.f_code, call, known.f_lasti if known else 0)
            known = new
        self.frame, self.call = frame, call
        return frame


@lru_cache(maxsize=512)
def _is_core(filename: str) -> bool:
    return filename.startswith(_CORE)
