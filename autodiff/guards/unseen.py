"""Work that a tape did not see. Every result remembers which tensors it came from.

    h = x * x
    with ad.Tape() as tape:
        y = h * x
    tape.gradient(y, x)

The tape knows h only as an input, and would answer 4 at x = 2 where the user may mean 12. Since
h remembers x, that is an error. It is the same whether h was computed before the tape opened,
before `watch`, or in another thread.

Only a tensor that is still alive can be asked about. So from time to time the dead ones are cut
out of the history, and a training loop's memory stays flat. While a tape is open, its records are
the history of its results. It hands them over as it closes.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Collection, Container, Iterable, Sequence
from typing import Any, NamedTuple

from autodiff.core.errors import UnseenWorkError
from autodiff.core.record import NUMBER, Record
from autodiff.core.rules import FLAT
from autodiff.provenance.sites import Call, Site, learner_frame

Origin = tuple["weakref.ref[Any]", Sequence[int], Any, int, int]
"""A tensor, its parents' serial numbers, the code and instruction that made it, and the thread."""


Line = tuple[Any, int]
NO_LINE: Line = None, 0


class Use(NamedTuple):
    """A tensor that entered a context from outside, or that another thread took off it."""

    tensor: Any
    site: Site | None
    how: str = ""


OPEN: dict[Any, tuple[Use, ...]] = {}
"""The open contexts of all threads, each with what other threads have turned into plain values."""

_SMALLEST_HISTORY = 2000
_history: dict[int, Origin] = {}
_step_for: dict[int, set[int]] = {}  # For what was computed from gradients: whose they are.
_prune_at = _SMALLEST_HISTORY
_pruning = threading.RLock()
_ref, _thread = weakref.ref, threading.get_ident


def know(tensors: Iterable[Any]) -> None:
    """Give the tensors a place in the history, so that it can tell when they die."""
    for x in tensors:
        if x.serial not in _history:
            _history[x.serial] = _ref(x), [], None, 0, 0


def remember_op(record: Record, with_line: bool = False) -> None:
    """Note where the outputs of an op that no tape kept came from. The line is slow to find."""
    is_constant = True
    for x in record.inputs:
        if not getattr(x, "is_constant", True):
            is_constant = False
            if x.serial not in _history:
                know([x])
    for y in record.output if type(record.output) is tuple else (record.output,):
        if is_constant:
            y.is_constant = True
        elif record.op.gradient is not FLAT and y.dtype.kind in "fc":
            _note(y, record.serials, this_line(4) if with_line else NO_LINE)


def remember_quickly(record: Record) -> None:
    """The same for an op under `vmap` or `jvp`, whose output is known to be no constant."""
    for serial in record.serials:
        if serial > NUMBER and serial not in _history:
            know([x for x in record.inputs if not getattr(x, "is_constant", True)])
    if record.op.gradient is not FLAT:
        for y in record.output if type(record.output) is tuple else (record.output,):
            _history[y.serial] = _ref(y), record.serials, None, 0, _thread()
    if len(_history) > _prune_at:
        _prune()


def this_line(depth: int = 2) -> Line:
    """The instruction of the learner's code that is running, at least `depth` frames up."""
    frame = learner_frame(sys._getframe(depth))
    return frame.f_code, frame.f_lasti


def first_use(tensor: Any) -> Use:
    """A tensor is entering a tape. If it has a history, an error may have to quote this line."""
    origin = _history.get(tensor.serial)
    return Use(tensor, Site.here() if origin and origin[2] else None)


def remember(tensor: Any, parents: list[Any], line: Line, gradient_of: Any = None) -> None:
    """Note that one version was computed from others, perhaps as the gradient of `gradient_of`."""
    know(parents)
    _note(tensor, [x.serial for x in parents], line)
    if gradient_of is not None:
        _step_for[tensor.serial] = {gradient_of.serial}


def remember_records(records: Iterable[Record]) -> None:
    thread = _thread()
    for record in records:
        y = record.output
        if record.op.is_ordinary and y.serial not in _history:
            _history[y.serial] = _ref(y), record.serials, record.call, record.offset, thread
        elif record.op.gradient is not FLAT:
            for y in record.outputs:
                if y.serial not in _history or not _history[y.serial][1]:
                    _history[y.serial] = _ref(y), record.serials, record.call, record.offset, thread
    if len(_history) > _prune_at:
        _prune()


def _note(tensor: Any, parents: Sequence[int], line: Line) -> None:
    if _step_for and not _step_for.keys().isdisjoint(parents):
        parents = _without_step(tensor.serial, parents)
    _history[tensor.serial] = _ref(tensor), parents, line[0], line[1], _thread()
    if len(_history) > _prune_at:
        _prune()


def _without_step(serial: int, parents: Sequence[int]) -> list[int]:
    """`w - lr * gradient` is the next w. It is no function of all else that the loss used.

    Without this, models that take turns, such as the two halves of a GAN, could not be trained.
    """
    kept = [x for x in parents if _step_for.get(x, set()).isdisjoint(parents)]
    if len(kept) == len(parents):
        _step_for[serial] = {w for x in parents for w in _step_for.get(x, ()) if _is_alive(w)}
    return kept


def note_escape(tensor: Any, how: str) -> None:
    """A tensor is becoming a plain value, which remembers nothing. Tell other threads' contexts."""
    for context, escapes in OPEN.copy().items() if OPEN else ():
        if context.thread not in (None, _thread()) and not context.freezes:
            OPEN[context] = (*escapes, Use(tensor, Site.here(), how))


def comes_from(tensor: Any, sources: Container[int], oldest: int) -> bool:
    """Whether one of `sources`, none of which is older than `oldest`, went into the tensor."""
    with _pruning:
        waiting, met = [tensor.serial], set()
        while waiting:
            origin = _history.get(waiting.pop())
            for serial in origin[1] if origin else ():
                if serial in sources:
                    return True
                if serial > oldest and serial not in met:
                    met.add(serial)
                    waiting.append(serial)
    return False


def unseen_inputs(inputs: Iterable[Use], differentiated: Collection[int]) -> list[Use]:
    """Those of a context's inputs that were computed from what it differentiates."""
    computed = [use for use in inputs if _history.get(use.tensor.serial, (None, ()))[1]]
    oldest = min(differentiated, default=0) if computed else 0
    return [use for use in computed if comes_from(use.tensor, differentiated, oldest)]


def came_from_another_thread(tensor: Any, sources: Iterable[Any]) -> bool:
    """For a transform, whose sources are new: only another thread can have used them unseen."""
    origin = _history.get(tensor.serial)
    if origin is None or origin[-1] in (0, _thread()):
        return False
    return bool(unseen_inputs([Use(tensor, None)], {x.serial for x in sources}))


def refuse_input(use: Use, opened_at: int) -> UnseenWorkError:
    *_, code, offset, thread = _history[use.tensor.serial]
    call = code if isinstance(code, Call | None) else Call(code)
    made = Site(call, offset).learner.where if call else ""
    if use.tensor.serial < opened_at:
        when, remedy = "before the tape opened", "inside the tape's `with` block"
    elif thread != _thread():
        when, remedy = "in another thread", "in the thread that computes the gradient"
    else:
        when, remedy = "where the tape could not see it", "in the tape's block, after any `watch`"
    return UnseenWorkError(
        f"The result uses a value{use.site.where if use.site else ''}. That value was computed"
        f"{made and made + ','} from a tensor that is being differentiated. But that happened "
        f"{when}, so the gradient would miss that path. Compute the value {remedy}. If it is "
        "meant as a constant, wrap it in ad.stop_gradient."
    )


def check_escapes(context: Any, differentiated: Collection[int]) -> None:
    for use in (*context.escapes, *OPEN.get(context, ())):
        if use.tensor.serial in differentiated or unseen_inputs([use], differentiated):
            where = use.site.where if use.site else ""
            raise UnseenWorkError(
                f"A tensor that is being differentiated was used in another thread{where}, where "
                f"{use.how} would lose its gradient. Do that work in the thread that computes the "
                "gradient. If it is meant as a constant, use ad.stop_gradient."
            )


def _is_alive(serial: int) -> bool:
    origin = _history.get(serial)
    return origin is not None and origin[0]() is not None


def _prune() -> None:
    """Link each living tensor straight to its nearest living ancestors, and forget the dead."""
    global _prune_at
    with _pruning:
        history = _history.copy()
        alive = {serial for serial, origin in history.items() if origin[0]() is not None}
        # An open tape may have dropped one of its own results, yet will ask about it.
        opened_at = min([context.opened_at for context in OPEN.copy()], default=sys.maxsize)
        links = 0
        for serial in alive:
            tensor, parents, *place = history[serial]
            if not alive.issuperset(parents):
                met, waiting, ancestors = set(parents), list(set(parents)), []
                while waiting:
                    x = waiting.pop()
                    further = history[x][1] if x in history and x not in alive else ()
                    if x in alive or (x > opened_at and not further):
                        ancestors.append(x)
                    waiting += [y for y in further if y not in met]
                    met.update(further)
                _history[serial] = tensor, (parents := ancestors), *place  # type: ignore[assignment]
            links += len(parents)
        dead = history.keys() - alive
        for serial in dead:
            del _history[serial]
        for serial in dead.intersection(_step_for.copy()):
            del _step_for[serial]
        _prune_at = _SMALLEST_HISTORY + 2 * len(_history) + links
