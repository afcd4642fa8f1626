"""Forward mode is derived from a user's reverse rule, which is sound only if that is linear in g.

A rule that clips `g` has no Jacobian J. If there is one, the rule gives u J for any gradient u,
and forward mode gives J t for the tangent t. So both must agree on the number u J t.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from autodiff.core.backward import sweep
from autodiff.core.contexts import is_eager, unobserved
from autodiff.core.errors import RuleError
from autodiff.core.record import Record
from autodiff.core.tensor import Array, Tensor, version_of
from autodiff.guards.unselected import NO_MASKS
from autodiff.interop.placeholders import Placeholder, in_form_of
from autodiff.transforms.batching import Batched
from autodiff.transforms.parallel import Parallel

_ZERO = np.float32(0)
_HUGE = {2: 2.0**6, 4: 2.0**40}  # By the size of a float. Scaling by a power of 2 is exact.


def check_linear(record: Record, tangents: Sequence[Array], pushed: Sequence[Array]) -> None:
    """Refuse the tangents that were `pushed` through an op if its rules would not give them."""
    pairs = zip(record.outputs, pushed, strict=True)
    outputs = [(y, dy) for y, dy in pairs if y.dtype.kind in "fc"]
    moving = [(x, dx) for x, dx in zip(record.inputs, tangents, strict=True) if dx is not None]
    if not outputs or any(isinstance(dx, Exception) for _, dx in outputs):
        return
    moving = [(x, dx) for x, dx in moving if not isinstance(dx, Exception)]
    operands = [x for pair in (*outputs, *moving) for x in pair] + list(record.inputs)
    is_concrete = not any(isinstance(x, Placeholder) for x in operands)
    with unobserved() if is_concrete else nullcontext(), np.errstate(all="ignore"):
        if is_concrete:
            outputs, moving = ([(x, _plain(dx)) for x, dx in pairs] for pairs in (outputs, moving))
        is_linear = not any(map(_holds_anywhere, _disagreements(record, outputs, moving)))
    if not is_linear:
        name, family = record.attr_values.get("name", record.op.name), record.op.family
        raise RuleError(
            f"Forward mode through {name} would give a different result from reverse mode. Its "
            "rule is not linear in g, as when it clips g or leaves it out"
            + ("" if family == "general" else f", or it does not fit the family {family!r}")
            + '. Use reverse mode: ad.grad, ad.vjp or ad.jacobian(f, mode="reverse").'
        )


def _disagreements(record: Record, outputs: list[Any], moving: list[Any]) -> Iterator[Array]:
    floats = [np.finfo(x.dtype) for x, _ in (*outputs, *moving)]
    coarsest = max(floats, key=lambda info: info.eps)
    tolerance, noise = max(1e-5, float(coarsest.eps) ** 0.4), 10 * float(coarsest.eps)
    probes = [_probe(y) for y, _ in outputs]

    def pull_back(scale: float) -> dict[int, Array]:
        pairs = zip(outputs, probes, strict=True)
        totals: Any = {y.serial: in_form_of(y, u * scale) for (y, _), u in pairs}
        if not any(isinstance(u, Placeholder) for u in totals.values()):
            totals = {serial: _plain(u) if is_eager() else u for serial, u in totals.items()}
        sweep([record], totals, {x.serial for x, _ in moving}, masks=NO_MASKS)
        return totals  # type: ignore[no-any-return]

    # An input that is used twice has one total.
    pulled, directions = pull_back(1.0), {x.serial: dx for x, dx in moving}
    terms = [pulled[serial] * dx for serial, dx in directions.items() if serial in pulled]
    terms += [-u * dy for u, (_, dy) in zip(probes, outputs, strict=True) if dy is not None]
    allowed = sum(tolerance * abs(term).sum() for term in terms)
    allowed += sum(noise * abs(dx).sum() for dx in directions.values())
    yield abs(sum([term.sum() for term in terms], _ZERO).real) > allowed

    # A limit on the gradient, or a test of its sign, shows on a huge negative one.
    scale = -_HUGE.get(coarsest.bits // 8, 2.0**60)
    with suppress(AssertionError, ArithmeticError):  # The rule may watch for exploding gradients.
        scaled = pull_back(scale)
        for serial in directions.keys() & (pulled.keys() | scaled.keys()):
            a, b = pulled.get(serial, _ZERO), scaled.get(serial, _ZERO) / scale
            typical = abs(a).sum() / max(a.size, 1)
            yield np.isfinite(b) & (abs(a - b) > tolerance * (abs(a) + typical))


def _probe(y: Tensor) -> Array:
    """A gradient with no pattern to it. No random generator is disturbed."""
    angles = np.arange(1.0, y.size + 1).reshape(y.shape) ** 1.5
    return (np.exp(1j * angles) if y.dtype.kind == "c" else np.sin(angles)).astype(y.dtype)


def _plain(x: Array) -> Array:
    return x._value if isinstance(x, Tensor) else x


def _holds_anywhere(condition: Array) -> bool:
    """In any example of a batch, on any replica, or in the example of a trace."""
    condition = version_of(condition)
    if isinstance(condition, Batched):
        return _holds_anywhere(condition.stacked)
    if isinstance(condition, Parallel):
        return any(map(_holds_anywhere, condition.components))
    return bool(_plain(condition).any())
