"""A user's rule runs late, yet must see its outer values as the forward pass left them.

    for A in matrices:
        x = ad.define_op("Apply", lambda x: A @ x, lambda g, y, x: A.T @ g)(x)

By the backward pass, `A` is the last matrix. So each call saves what its rule could reach. Whatever
has changed since is put back while the rule runs, and then set to its new value again.

What a rule itself writes, such as a log or a counter, stays, and the next rule sees it.
"""

import io
import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, redirect_stdout, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.errors import RuleError
from autodiff.core.tensor import Variable
from autodiff.guards.places import Blocks, Contents, Items, Place, Search, note_log

_ABSENT = object()
_putting_back = threading.RLock()  # Rules in other threads must not see the old values.


class _Write(NamedTuple):
    """What the rules of this backward pass have made of one value."""

    owner: Any
    saved: Any  # The value that the first of them started from.
    result: Any


rule_writes: ContextVar[dict[tuple[int, Any], _Write]] = ContextVar("rule_writes")
"""Each backward pass starts this afresh, so that a second one gives the same gradient."""


class OuterValues(Search):
    """All that some functions can reach, as it is now."""

    __slots__ = ()

    def changed_arrays(self) -> set[int]:
        """The ids of the arrays that have been written to since."""
        arrays = [pair for pair in self.saved if isinstance(pair[0].owner, np.ndarray)]
        return {id(place.owner) for place, saved in arrays if _changes(saved, place.read())}

    def put_back(self) -> None:
        for place, saved in self.saved:
            _set(place, saved)

    def run(self, name: str, rule: Callable[[], Any], swaps: Mapping[int, Any] = {}) -> Any:
        """Run a rule among the saved values. `swaps` replaces some of them, by id."""
        if not self.saved:
            return rule()
        _take_turn(name)
        writes = rule_writes.get({})
        try:
            visits = [_Visit(place, saved, writes, swaps) for place, saved in self.saved]
            return self._run(name, rule, visits, writes)
        finally:
            _putting_back.release()
            rule_writes.set(writes)  # The rule may have run a backward pass of its own.

    def _run(self, name: str, rule: Callable[[], Any], visits: list["_Visit"], writes: Any) -> Any:
        touched = [visit for visit in visits if visit.stale]
        try:
            for visit in touched:
                try:
                    visit.place.write(visit.shown)
                except RuleError as error:
                    raise RuleError(f"The rule of {name} cannot run. {error}") from None
            result = rule()
            written = [visit for visit in visits if visit.note_writes(writes)]
            if written and touched:
                touched += [visit for visit in written if not visit.stale]
                self._redo_updates(rule, touched, {id(visit.place.owner) for visit in written})
            return result
        finally:
            for visit in touched:
                _set(visit.place, visit.final)

    def _redo_updates(self, rule: Any, visits: list["_Visit"], written: set[int]) -> None:
        """If `total += g` started from an old total, repeat it on today's, for its effect alone."""
        updated = [visit.updated(written) for visit in visits]
        if not any(updated):
            return
        for visit, keys in zip(visits, updated, strict=True):
            _set(visit.place, _merged(visit.shown, visit.live, keys))
        with suppress(Exception):  # On today's values it may fail, as after a pop.
            self._run_quietly(rule)
            for visit, keys in zip(visits, updated, strict=True):
                visit.final = _merged(visit.final, visit.place.read(), keys)

    def rehearse(self, name: str, rule: Callable[[], Any]) -> Any:
        """Run a rule so that it leaves no trace: it prints nothing, and its writes are undone."""
        _take_turn(name)
        token = rule_writes.set({})
        try:
            return self._run_quietly(rule)
        finally:
            rule_writes.reset(token)
            self.put_back()
            _putting_back.release()

    def _run_quietly(self, rule: Callable[[], Any]) -> Any:
        with ExitStack() as undo:
            if "print" in self.names:
                undo.enter_context(redirect_stdout(io.StringIO()))
            if not self.names.isdisjoint(("debug", "info", "warning", "error")):
                undo.callback(logging.disable, logging.root.manager.disable)
                logging.disable()
            for log in self.logs:
                undo.callback(log.__delitem__, slice(len(log), None))
            return rule()


def _take_turn(name: str) -> None:
    if not _putting_back.acquire(timeout=60):
        raise RuleError(
            f"The rule of {name} waited a minute for a rule in another thread. Rules that read "
            "outer values take turns, so one must not wait for another."
        )


class _Visit:
    """One place during one run of a rule."""

    __slots__ = ("final", "live", "place", "saved", "shown", "stale", "written")

    def __init__(self, place: Place, saved: Contents, writes: Any, swaps: Any) -> None:
        self.place, self.saved = place, saved
        self.live = self.final = place.read()  # What it holds before the run, and is to hold after.
        self.shown = saved  # What the rule is to find there.
        self.stale = _changes(saved, self.live)
        if writes:
            for key in self.stale:
                write = writes.get((id(place.owner), key))
                if write and _same(write.saved, saved.get(key, _ABSENT)):
                    self.shown = _merged(self.shown, {key: write.result}, [key])
        if swaps:
            self.shown = {key: _swapped(x, swaps) for key, x in self.shown.items()}
        if self.shown is not saved:
            self.stale = _changes(self.shown, self.live)
        self.written: list[Any] = []

    def note_writes(self, writes: Any) -> bool:
        after, owner = self.place.read(), self.place.owner
        self.written = _changes(self.shown, after)
        if not self.written:
            return False
        self.final = _merged(self.live, after, self.written)
        for key in self.written:
            saved = self.saved.get(key, _ABSENT)
            writes[id(owner), key] = _Write(owner, saved, after.get(key, _ABSENT))
        if type(owner) is list and Items(owner[: len(self.shown[None])]) == self.shown[None]:
            note_log(owner)  # It only appended, and the same can be appended to today's list.
            self.final = {None: Items(self.live[None] + owner[len(self.shown[None]) :])}
            self.written = []
        return True

    def updated(self, written: set[int]) -> list[Any]:
        """The keys whose old values the rule was shown, and then changed."""
        return [
            key
            for key in self.stale
            if key in self.written
            or (isinstance(x := self.shown.get(key), _TOTALS) and id(x) in written)
        ]


_TOTALS = (list, np.ndarray, Variable)


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (Items, Blocks) and a == b)


def _changes(old: Contents, new: Contents) -> list[Any]:
    changed = [
        key for key, x in old.items() if x is not (y := new.get(key, _ABSENT)) and not _same(x, y)
    ]
    if changed or len(new) != len(old):
        changed += [key for key in new if key not in old]
    return changed


def _merged(contents: Contents, other: Contents, keys: list[Any]) -> Contents:
    """`contents`, except that for `keys` it is like `other`."""
    merged = contents | {key: other.get(key, _ABSENT) for key in keys}
    return {key: x for key, x in merged.items() if x is not _ABSENT}


def _set(place: Place, contents: Contents) -> None:
    if _changes(contents, place.read()):
        place.write(contents)


def _swapped(x: Any, swaps: Mapping[int, Any]) -> Any:
    if type(x) in (tuple, Items):
        items = type(x)([_swapped(item, swaps) for item in x])
        return x if Items(items) == Items(x) else items
    return swaps.get(id(x), x)
