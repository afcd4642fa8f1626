"""Reverse mode: walk the records backwards, and apply the chain rule along each edge."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from autodiff.core.dispatch import is_eager, state
from autodiff.core.errors import RuleError
from autodiff.core.op import OpDef
from autodiff.core.operands import as_operand
from autodiff.core.record import Entry, Record, Step, as_tuple
from autodiff.core.registry import no_gradient
from autodiff.core.rules import FLAT, Gradient, Scattered
from autodiff.core.scatter import add_at
from autodiff.core.standin import Restorer
from autodiff.core.tensor import Array, At, Tensor, next_serial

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
    if not raw:
        on_step = on_step or state.context.on_step
    restore = Restorer()
    buffers: set[int] = set()  # Gradients that nothing else refers to, and so can grow in place.

    g: Any
    for entry in newest_first:
        op, inputs, attrs, output, _, _ = entry
        if type(output) is tuple:
            g = _take_all(output, gradients, kept)
            if all(part is None for part in g):
                continue
        else:
            serial = output.serial
            g = gradients.get(serial) if serial in kept else gradients.pop(serial, None)
            if g is None:
                continue

        arguments = [
            g,
            output._value if raw and type(output) is Tensor else _argument(output, restore, raw),
        ]
        for x in inputs:
            kind = type(x)
            if kind is Tensor and raw:
                x = x._value
            elif kind is not float:
                x = _argument(x, restore, raw)
            arguments.append(x)

        first_serial = next_serial() if on_step else 0
        rules: Any = overrides.get(op.name, op.gradient) if overrides else op.gradient
        is_joint = type(rules) is not tuple
        if is_joint:
            rules = _apply_joint(op, rules, inputs, needed, arguments, attrs)

        position = -1
        for rule in rules:
            position += 1
            x = inputs[position]
            if rule is None or type(x) is float or getattr(x, "serial", None) not in needed:
                continue
            if is_joint:
                contribution = rule
            else:
                contribution = rule(*arguments, **attrs) if attrs else rule(*arguments)

            # A gradient has the shape and dtype of its tensor. For scalars, the type says both.
            value = x._value
            kind = type(contribution)
            if kind is not type(value) or (
                kind is _ndarray
                and (contribution.shape != value.shape or contribution.dtype != value.dtype)
            ):
                contribution = _fit(contribution, x, op, output, position, raw)
                if contribution is None:
                    continue

            # Where a tensor was used more than once, the contributions add up.
            serial = x.serial
            total = gradients.get(serial)
            if kind is Scattered:
                total = _scatter(total, contribution, x, None if on_step else buffers)
            elif total is None:
                total = contribution
            elif kind is _ndarray and serial in buffers:
                total += contribution
            else:
                total = total + contribution
                if kind is _ndarray and not on_step:
                    buffers.add(serial)
            gradients[serial] = total

            if on_step:
                made = range(first_serial, first_serial := next_serial())
                on_step(Step(Record(*entry), position, g, contribution, total, made))


def descendants(
    entries: Iterable[Entry], sources: Iterable[int], overrides: Mapping[str, Gradient]
) -> set[int]:
    """The sources and all that depends on them other than through a flat op."""
    found = set(sources)
    for op, inputs, _, output, _, _ in entries:
        for x in inputs:
            if isinstance(x, Tensor) and x.serial in found:
                if (overrides.get(op.name, op.gradient) if overrides else op.gradient) != FLAT:
                    if type(output) is tuple:
                        found.update(y.serial for y in output)
                    else:
                        found.add(output.serial)
                break
    return found


def unbroadcast(g: Array, shape: tuple[int, ...]) -> Array:
    """Broadcasting uses an element many times, so its gradient is the sum over those uses."""
    added = g.ndim - len(shape)
    if added:
        g = g.sum(axis=0 if added == 1 else tuple(range(added)))
    if g.shape != shape:
        stretched = tuple([axis for axis, size in enumerate(shape) if size != g.shape[axis]])
        g = g.sum(axis=stretched[0] if len(stretched) == 1 else stretched, keepdims=True)
    return g


def _take_all(outputs: Any, gradients: dict[int, Array], kept: Collection[int]) -> Any:
    return tuple(
        [
            gradients.get(y.serial) if y.serial in kept else gradients.pop(y.serial, None)
            for y in outputs
        ]
    )


def _argument(x: Any, restore: Restorer, raw: bool) -> Any:
    if type(x) is tuple:
        return tuple([_argument(part, restore, raw) for part in x])
    x = restore(x)
    return x._value if raw and type(x) is Tensor else x


def _apply_joint(
    op: OpDef,
    joint: Any,
    inputs: tuple[Any, ...],
    needed: Collection[int],
    arguments: list[Any],
    attrs: dict[str, Any],
) -> Any:
    wanted = [isinstance(x, Tensor) and x.serial in needed and x.dtype.kind == "f" for x in inputs]
    if not any(wanted):
        return ()
    if joint is None:
        raise no_gradient(op)
    return joint.rule(wanted, *arguments, **attrs)


def _fit(g: Any, x: Tensor, op: OpDef, output: Any, position: int, raw: bool) -> Any:
    """Bring what a rule returned to the shape and dtype of the input `x`."""
    value = x._value
    if g is None or value.dtype.kind != "f":
        return None
    if type(g) is Scattered:
        return g
    if type(g) is not _ndarray:
        g = as_operand(g)
        if not isinstance(g, Tensor):
            g = np.asarray(g)[()]
        elif raw and type(g) is Tensor:
            g = g._value[...]  # A view, which marks the array as another's.
    if g.shape != value.shape:
        if not _was_broadcast(value.shape, g.shape, op, output):
            name = op.inputs[min(position, len(op.inputs) - 1)].lstrip("*")
            raise RuleError(
                f"The rule of {op.name} returned a gradient of shape {g.shape} for its input "
                f"{position} ({name}), which has shape {value.shape}. The two must be equal: "
                "is a sum, a reshape or a transpose missing?"
            )
        g = unbroadcast(g, value.shape)
    return g if g.dtype == value.dtype else g.astype(value.dtype)


def _was_broadcast(shape: tuple[int, ...], to: tuple[int, ...], op: OpDef, output: Any) -> bool:
    if op.family == "elementwise":
        return bool(to == as_tuple(output)[0].shape)
    if not op.broadcasts or len(to) < len(shape):
        return False
    return all(size in (1, other) for size, other in zip(shape[::-1], to[::-1], strict=False))


def _scatter(total: Array, part: Scattered, x: Tensor, buffers: set[int] | None) -> Array:
    """Add a few elements to a gradient, in time that does not depend on its size if we may."""
    if buffers is None or isinstance(total, Tensor) or isinstance(part.values, Tensor):
        base = np.zeros(x.shape, x.dtype) if total is None else total
        return At(base, part.index).add(part.values)
    if x.serial not in buffers or type(total) is not _ndarray:
        total = np.zeros(x.shape, x.dtype) if total is None else np.array(total, order="C")
        buffers.add(x.serial)
    add_at(total, part.index, part.values)
    return total
