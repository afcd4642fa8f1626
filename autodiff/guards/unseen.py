"""Work that a tape did not see. Every result remembers which tensors it came from.

    h = x * x
    with ad.Tape() as tape:
        y = h * x
    tape.gradient(y, x)

The tape knows h only as an input, and would answer 4 at x = 2 where the user may mean 12. Since
h remembers x, that is an error. It is the same whether h was computed before the tape opened,
before `watch`, or in another thread.

Only a tensor that is still alive can be asked about. So from time to time the dead ones are cut
out of the history, and a training loop's memory stays flat. The results inside `grad` of plain
arrays are `private`: nothing older can be their source, so they need no history at all.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Collection, Container, Iterable
from typing import Any, NamedTuple

from autodiff.core.errors import UnseenWorkError
from autodiff.provenance.sites import Site, learner_frame


class Origin(NamedTuple):
    tensor: weakref.ref[Any]
    parents: list[int]  # Serial numbers, as below.
    step_for: frozenset[int]  # The tensors whose gradients it was computed from.
    code: Any  # With `offset`, the instruction that computed it.
    offset: int
    thread: int


class Use(NamedTuple):
    """A tensor that entered a context from outside, or that another thread took off it."""

    tensor: Any
    site: Site | None
    how: str = ""


OPEN: dict[Any, tuple[Use, ...]] = {}
"""The open contexts of all threads, each with what other threads have turned into plain values."""

_NONE: frozenset[int] = frozenset()
_SMALLEST_HISTORY = 2000
_history: dict[int, Origin] = {}
_prune_at = _SMALLEST_HISTORY
_pruning = threading.RLock()
_make, _thread = tuple.__new__, threading.get_ident


def remember_op(op: Any, output: Any, inputs: tuple[Any, ...], result: Any) -> Any:
    """Note where an op's output came from, and pass on the `result` that stands for it."""
    if result is not output:
        output._variable = weakref.ref(result)
    varying = []
    for x in inputs:
        if not getattr(x, "is_constant", True):
            varying.append(x)
    if not varying:
        output.is_constant = True
    elif op.gradient != () and output.dtype.kind in "fc":  # No derivative passes a flat op.
        remember(output, varying)
    return result


def remember(tensor: Any, parents: Iterable[Any], gradient_of: Any = None) -> None:
    """Note that one version was computed from others, perhaps as the gradient of `gradient_of`."""
    serials, step_for = [], _NONE
    for x in parents:
        serials.append(x.serial)
        origin = _history.get(x.serial)
        if origin is None:
            _history[x.serial] = _make(Origin, (weakref.ref(x), [], _NONE, None, 0, 0))
        elif origin.step_for:
            step_for |= origin.step_for
    if gradient_of is not None:
        step_for = frozenset([gradient_of.serial])
    elif step_for:
        serials, step_for = _without_step(serials, step_for)
    frame = learner_frame(sys._getframe(2))
    _history[tensor.serial] = _make(
        Origin, (weakref.ref(tensor), serials, step_for, frame.f_code, frame.f_lasti, _thread())
    )
    if len(_history) > _prune_at:
        _prune()


def _without_step(parents: list[int], step_for: frozenset[int]) -> tuple[list[int], frozenset[int]]:
    """`w - lr * gradient` is the next w. It is no function of all else that the loss used.

    Without this, models that take turns, such as the two halves of a GAN, could not be trained.
    """
    if step_for.isdisjoint(parents):
        return parents, frozenset(filter(_is_alive, step_for))
    return [x for x in parents if _history[x].step_for.isdisjoint(parents)], _NONE


def note_escape(tensor: Any, how: str) -> None:
    """A tensor is becoming a plain value, which remembers nothing. Tell other threads' contexts."""
    for context, escapes in OPEN.copy().items():
        if context.thread not in (None, _thread()) and not context.freezes:
            OPEN[context] = (*escapes, Use(tensor, Site.here(), how))


def comes_from(tensor: Any, sources: Container[int], oldest: int) -> bool:
    """Whether one of `sources`, none of which is older than `oldest`, went into the tensor."""
    with _pruning:
        waiting, met = [tensor.serial], set()
        while waiting:
            origin = _history.get(waiting.pop())
            for serial in origin.parents if origin else ():
                if serial in sources:
                    return True
                if serial > oldest and serial not in met:
                    met.add(serial)
                    waiting.append(serial)
    return False


def unseen_inputs(inputs: Iterable[Use], differentiated: Collection[int]) -> list[Use]:
    """Those of a context's inputs that were computed from what it differentiates."""
    oldest = min(differentiated, default=0)
    return [use for use in inputs if comes_from(use.tensor, differentiated, oldest)]


def came_from_another_thread(tensor: Any, sources: Iterable[Any]) -> bool:
    """For a transform, whose sources are new: only another thread can have used them unseen."""
    origin = _history.get(tensor.serial)
    if origin is None or origin.thread in (0, _thread()):
        return False
    return bool(unseen_inputs([Use(tensor, None)], {x.serial for x in sources}))


def refuse_input(use: Use, opened_at: int) -> UnseenWorkError:
    origin = _history.get(use.tensor.serial)
    made = Site.of_instruction(origin.code, origin.offset).where if origin and origin.code else ""
    if use.tensor.serial < opened_at:
        when, remedy = "before the tape opened", "inside the tape's `with` block"
    elif origin and origin.thread != _thread():
        when, remedy = "in another thread", "in the thread that differentiates"
    else:
        when, remedy = "where the tape could not see it", "in the tape's block, after any `watch`"
    return UnseenWorkError(
        f"The result uses a value{use.site.where if use.site else ''} that was computed from a "
        f"source{made}. That happened {when}, so the gradient would miss that path. Compute the "
        f"value {remedy}. If it is meant as a constant, wrap it in ad.stop_gradient."
    )


def check_escapes(context: Any, differentiated: Collection[int]) -> None:
    for use in (*context.escapes, *OPEN.get(context, ())):
        if use.tensor.serial in differentiated or unseen_inputs([use], differentiated):
            where = use.site.where if use.site else ""
            raise UnseenWorkError(
                f"A tensor that is being differentiated went through {use.how} in another "
                f"thread{where}, which would lose its gradient. Do that work in the "
                "thread that differentiates. If it is meant as a constant, use ad.stop_gradient."
            )


def _is_alive(serial: int) -> bool:
    origin = _history.get(serial)
    return origin is not None and origin.tensor() is not None


def _prune() -> None:
    """Link each living tensor straight to its nearest living ancestors, and forget the dead."""
    global _prune_at
    with _pruning:
        history = _history.copy()
        # An open `grad` may have dropped one of its own results, yet will ask about it.
        opened_at = min([context.opened_at for context in OPEN.copy()], default=sys.maxsize)
        dead = {
            serial
            for serial, origin in history.items()
            if origin.tensor() is None and (origin.parents or serial < opened_at)
        }
        links = 0
        for serial in history.keys() - dead:
            parents = history[serial].parents
            if not dead.isdisjoint(parents):
                ancestors, waiting = set(parents), [x for x in parents if x in dead]
                while waiting:
                    for x in history[waiting.pop()].parents:
                        if x not in ancestors:
                            ancestors.add(x)
                            if x in dead:
                                waiting.append(x)
                parents[:] = ancestors - dead
            links += len(parents)
        for serial in dead:
            del _history[serial]
        _prune_at = _SMALLEST_HISTORY + 2 * len(_history) + links
