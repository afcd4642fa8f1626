"""Ops that are made of other ops: `Call`, which runs its function attribute, and its kin."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.errors import RuleError
from autodiff.core.op import OpDef, register_op
from autodiff.core.record import as_tuple
from autodiff.core.rules import Joint
from autodiff.core.tensor import Array, as_tensor, version_of
from autodiff.interop.operands import conjugate
from autodiff.interop.placeholders import Placeholder, in_form_of
from autodiff.transforms.arguments import substitute
from autodiff.transforms.batching import Batched, batched
from autodiff.transforms.reverse import vjp

Expansion = Callable[..., Any]


@dataclass(eq=False, repr=False, slots=True, kw_only=True)
class Composite(OpDef):
    """An op that needs no rules of its own: `expand(*tensors, **attrs)` runs it as other ops."""

    expand: Expansion


def composite(
    name: str,
    inputs: Sequence[str],
    attrs: Mapping[str, Attr],
    kernel: Callable[..., Any],
    expand: Expansion,
    **options: Any,
) -> Composite:
    gradient = Joint(partial(_pull_back, name, expand))
    return Composite(
        name, tuple(inputs), attrs, kernel, gradient, batch=_batch, expand=expand, **options
    )


def _pull_back(
    name: str, expand: Expansion, needed: Sequence[bool], g: Any, y: Any, /, *x: Array, **attrs: Any
) -> list[Array]:
    """Run the inner ops again, this time on a tape."""
    positions = [position for position, is_needed in enumerate(needed) if is_needed]

    def of_needed(*chosen: Array) -> tuple[Array, ...]:
        return as_tuple(expand(*map(as_tensor, substitute(x, positions, chosen)), **attrs))

    again, pullback = vjp(of_needed, *[x[position] for position in positions])
    if not all(map(agree, as_tuple(y), again)):
        raise RuleError(
            f"{name} gave a different result when it ran again for its gradient, so an op in it "
            "is random. Call the function directly, or pass the random numbers in as an input."
        )
    seeds = tuple(map(in_form_of, map(as_tensor, again), as_tuple(g)))
    # A pullback takes and gives complex gradients in the users' convention, and a rule does not.
    gradients = pullback(tuple(map(conjugate, seeds)))
    return substitute([None] * len(x), positions, tuple(map(conjugate, gradients)))


def agree(first: Array, second: Array) -> bool:
    """Whether two runs gave the same result, as far as rounding lets us tell."""
    first, second = version_of(first), version_of(second)
    while isinstance(first, Batched) and isinstance(second, Batched):
        first, second = first.stacked, second.stacked
    if isinstance(first, Placeholder) or isinstance(second, Placeholder):
        return True
    first, second = getattr(first, "_value", first), getattr(second, "_value", second)
    is_same_shape = np.shape(first) == np.shape(second)
    return is_same_shape and bool(np.allclose(first, second, rtol=1e-3, atol=1e-4, equal_nan=True))


def _batch(op: Composite, mapped: Sequence[bool], /, *inputs: Array, **attrs: Any) -> Any:
    axes = tuple(0 if is_mapped else None for is_mapped in mapped)
    return batched(partial(op.expand, **attrs), axes)(*map(as_tensor, inputs))


def _call(*inputs: Array, f: Callable[..., Any]) -> tuple[Array, ...]:
    return as_tuple(f(*inputs))


register_op(
    composite(
        "Call",
        ["*inputs"],
        {"f": Attr("function")},
        kernel=_call,
        expand=_call,
        outputs=None,
        label="call",
        doc="The results of `f`, a traced function or another op, on the inputs.",
        builtin=True,
    )
)
