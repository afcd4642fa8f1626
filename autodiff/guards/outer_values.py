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
from autodiff.guards.places import ABSENT, Contents, Items, Place, Search, changes, note_log, same

_LOG_LEVELS = ("debug", "info", "warning", "error")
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

    def is_current(self) -> bool:
        """Whether a new search would find the same."""
        for scope, name, value in self.passed_over:
            if scope.get(name) is not value:
                return False
        return self.is_complete and self._all_hold()

    def _all_hold(self) -> bool:
        for place, saved in self.saved:  # noqa: SIM110  (A generator would take twice as long.)
            if not place.holds(saved):
                return False
        return True

    def changed(self) -> set[int]:
        """The ids of the objects that have been written to since."""
        return {id(place.owner) for place, saved in self.saved if not place.holds(saved)}

    def put_back(self) -> None:
        for place, saved in self.saved:
            _set(place, saved)

    def run(self, name: str, rule: Callable[[], Any], swaps: Mapping[int, Any] | None) -> Any:
        """Run a rule among the saved values. `swaps` replaces some of them, by id."""
        _take_turn(name)
        writes = rule_writes.get({})
        try:
            if swaps or not self._all_hold():
                return self._run_among_old_values(name, rule, writes, swaps)
            result = rule()
            for place, saved in self.saved:
                if not place.holds(saved):
                    _Visit(place, saved, saved, {}, None).note_writes(writes)
            return result
        finally:
            _putting_back.release()
            if rule_writes.get(None) is not writes:  # The rule ran a backward pass of its own.
                rule_writes.set(writes)

    def _run_among_old_values(self, name: str, rule: Any, writes: Any, swaps: Any) -> Any:
        visits = [_Visit(place, saved, place.read(), writes, swaps) for place, saved in self.saved]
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
            try:
                self.put_back()
            finally:
                _putting_back.release()

    def _run_quietly(self, rule: Callable[[], Any]) -> Any:
        if not self.logs and "print" not in self.names and self.names.isdisjoint(_LOG_LEVELS):
            return rule()
        with ExitStack() as undo:
            undo.enter_context(redirect_stdout(io.StringIO()))
            undo.callback(logging.disable, logging.root.manager.disable)
            logging.disable()
            for log in self.logs:
                undo.callback(log.__delitem__, slice(len(log), None))
            return rule()


def _take_turn(name: str) -> None:
    if not _putting_back.acquire(True, 60):
        raise RuleError(
            f"The rule of {name} waited a minute for a rule in another thread. Rules that read "
            "outer values run one at a time, so one must not wait for another."
        )


class _Visit:
    """One place during one run of a rule."""

    __slots__ = ("final", "live", "place", "saved", "shown", "stale", "written")

    def __init__(
        self, place: Place, saved: Contents, live: Contents, writes: Any, swaps: Any
    ) -> None:
        self.place, self.saved = place, saved
        self.live = self.final = live  # What it holds before the run, and is to hold after.
        self.shown = saved  # What the rule is to find there.
        self.stale = changes(saved, self.live)
        if writes:
            for key in self.stale:
                write = writes.get((id(place.owner), key))
                if write and same(write.saved, saved.get(key, ABSENT)):
                    self.shown = _merged(self.shown, {key: write.result}, [key])
        if swaps:
            self.shown = {key: _swapped(x, swaps) for key, x in self.shown.items()}
        if self.shown is not saved:
            self.stale = changes(self.shown, self.live)
        if not self.stale and list(self.shown) != list(live):  # Only a dict's order has changed.
            self.stale = [ABSENT]
        self.written: list[Any] = []

    def note_writes(self, writes: Any) -> bool:
        after, owner = self.place.read(), self.place.owner
        self.written = changes(self.shown, after)
        if not self.written:
            return False
        self.final = _merged(self.live, after, self.written)
        for key in self.written:
            saved = self.saved.get(key, ABSENT)
            writes[id(owner), key] = _Write(owner, saved, after.get(key, ABSENT))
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


def _merged(contents: Contents, other: Contents, keys: list[Any]) -> Contents:
    """`contents`, except that for `keys` it is like `other`."""
    merged = contents | {key: other.get(key, ABSENT) for key in keys}
    return {key: x for key, x in merged.items() if x is not ABSENT}


def _set(place: Place, contents: Contents) -> None:
    if not place.holds(contents):
        place.write(contents)


def _swapped(x: Any, swaps: Mapping[int, Any]) -> Any:
    if type(x) in (tuple, Items):
        items = type(x)([_swapped(item, swaps) for item in x])
        return x if Items(items) == Items(x) else items
    return swaps.get(id(x), x)
