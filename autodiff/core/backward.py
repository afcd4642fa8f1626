"""Reverse mode: walk the records backwards, and apply the chain rule along each edge."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from autodiff.core.contexts import is_eager, state
from autodiff.core.op import OpDef
from autodiff.core.placeholders import Recomputable, Restorer
from autodiff.core.record import Entry, Step, as_record
from autodiff.core.rules import Edges, Gradient, edges_of
from autodiff.core.sums import Sums
from autodiff.core.tensor import Array, Tensor, next_serial
from autodiff.guards.registry import no_gradient

_ndarray = np.ndarray


def sweep(
    newest_first: Iterable[Entry],
    gradients: dict[int, Array],
    needed: Collection[int],
    kept: Collection[int],
    overrides: Mapping[str, Gradient] | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> None:
    """Carry `gradients`, which starts with the seeds, back to the `needed` tensors.

    Tensors are known by serial number. An op ran after all that it used, so by the time the
    sweep reaches it, its gradient is complete. That gradient is then freed, unless `kept`.

    With no context open the rules get raw arrays. Otherwise they get tensors, so that the
    backward pass is recorded like any other code: this is all that higher derivatives need.
    """
    raw = is_eager()
    if not raw and on_step is None and (logs := state.context.step_logs()):
        on_step = partial(_append_to_each, logs)
    sums = Sums(gradients, raw, in_place=raw and on_step is None)
    restore = Restorer(everything=bool(overrides))
    first_serial = next_serial()

    g: Any
    serial: Any
    for entry in newest_first:
        op, inputs, attrs, output, _, _, values = entry

        # A rule takes the output's gradient, the output, and the inputs.
        if raw and values and type(output) is Tensor:
            serial = output.serial
            g = gradients.get(serial) if serial in kept else gradients.pop(serial, None)
            if g is None:
                continue
            arguments = (g, output._value) + values  # noqa: RUF005  (Twice as quick as a star.)
        else:
            g = _take(output, gradients, kept)
            if g is None:
                continue
            arguments = (g, *_operands((output, *inputs), restore, raw))

        edges = op.edges
        if edges is None or overrides:
            gradient = overrides.get(op.name, op.gradient) if overrides else op.gradient
            edges = edges_of(gradient)
            if edges is None:
                edges = _apply_joint(op, gradient, inputs, needed, arguments, attrs)
                arguments, attrs = (), {}

        # The chain rule. Where a tensor was used more than once, the contributions add up.
        for position, rule in edges:
            x = inputs[position]
            serial = getattr(x, "serial", None)
            if serial not in needed:
                continue
            contribution = rule(*arguments, **attrs) if attrs else rule(*arguments)
            kind, value = type(contribution), x._value
            if kind is not type(value) or (
                kind is _ndarray  # For a NumPy scalar, the type tells shape and dtype.
                and (contribution.shape != value.shape or contribution.dtype is not value.dtype)
            ):
                contribution = sums.add(contribution, x, op, output, position)
            elif serial in gradients:
                gradients[serial] = gradients.pop(serial) + contribution  # NumPy reuses the memory.
            else:
                gradients[serial] = contribution
            if on_step and contribution is not None:
                made = range(first_serial, first_serial := next_serial())
                on_step(Step(as_record(entry), position, g, contribution, gradients[serial], made))


def _take(output: Any, gradients: dict[int, Array], kept: Collection[int]) -> Any:
    """An output's gradient, or a tuple of them for several outputs. None if none has arrived."""
    if type(output) is tuple:
        parts = tuple([_take(y, gradients, kept) for y in output])
        return None if all(part is None for part in parts) else parts
    serial = output.serial
    return gradients.get(serial) if serial in kept else gradients.pop(serial, None)


def _operands(operands: tuple[Any, ...], restore: Restorer, raw: bool) -> list[Any]:
    """As a rule takes them, with what `recompute` dropped brought back."""
    arguments = []
    for x in operands:
        if type(x) is tuple:
            x = tuple(_operands(x, restore, raw))
        elif type(x) is Recomputable:
            x = restore(x)
        arguments.append(x._value if raw and type(x) is Tensor else x)
    return arguments


def _append_to_each(logs: list[list[Step]], step: Step) -> None:
    for log in logs:
        log.append(step)


def _apply_joint(
    op: OpDef,
    joint: Any,
    inputs: tuple[Any, ...],
    needed: Collection[int],
    arguments: tuple[Any, ...],
    attrs: dict[str, Any],
) -> Edges:
    """Run a joint rule once, and give edges whose rules just hand over its results."""
    wanted = [isinstance(x, Tensor) and x.serial in needed and x.dtype.kind == "f" for x in inputs]
    if not any(wanted):
        return ()
    if joint is None:
        raise no_gradient(op)
    results = enumerate(joint.rule(wanted, *arguments, **attrs))
    return tuple([(position, repeat(result).__next__) for position, result in results])
