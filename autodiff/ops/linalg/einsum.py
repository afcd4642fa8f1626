"""einsum. Its gradient is another einsum, in which an operand and the result trade places."""

import operator
import string
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.errors import AttrValueError
from autodiff.core.op import OpDef
from autodiff.core.rules import Joint, Scattered
from autodiff.core.tensor import Array
from autodiff.interop.protocols import implements
from autodiff.interop.views import view
from autodiff.ops.arguments import as_array
from autodiff.ops.define import bilinear

LETTERS = string.ascii_lowercase + string.ascii_uppercase


@lru_cache(maxsize=1024)
def _parse(subscripts: str, ranks: tuple[int, ...]) -> tuple[tuple[str, ...], str]:
    """The labels of each operand and of the output, with a letter for every axis."""
    np.einsum(subscripts, *[np.zeros((1,) * rank) for rank in ranks])  # NumPy finds the mistakes.
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        once = sorted(label for label in inputs if label.isalpha() and inputs.count(label) == 1)
        output = "..." + "".join(once)
    terms = inputs.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    dots = _unused_letters(subscripts, max(hidden))
    terms = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return tuple(terms), output.replace("...", dots)


def _unused_letters(subscripts: str, count: int) -> str:
    unused = [letter for letter in LETTERS if letter not in subscripts]
    if len(unused) < count:
        raise AttrValueError(f"einsum has only {len(LETTERS)} labels. Split the product in two.")
    return "".join(unused[:count])


def _join(terms: Sequence[str], output: str) -> str:
    return f"{','.join(terms)}->{output}"


def _einsum_rule(
    needed: Sequence[bool], g: Array, y: Array, *operands: Array, subscripts: str
) -> list[Any]:
    terms, output = _parse(subscripts, tuple(map(np.ndim, operands)))
    gradients: list[Any] = [None] * len(operands)
    for i, x in enumerate(operands):
        if needed[i]:
            other_terms = [output, *terms[:i], *terms[i + 1 :]]
            others = [g, *operands[:i], *operands[i + 1 :]]
            gradients[i] = _operand_gradient(terms[i], x.shape, other_terms, others)
    return gradients


def _operand_gradient(
    term: str, shape: tuple[int, ...], other_terms: list[str], others: list[Array]
) -> Any:
    sizes = dict(zip(term, shape, strict=True))
    # An axis of size 1 may have been broadcast, so its label is summed over.
    elsewhere = "".join(other_terms)
    shared = "".join([label for label in sizes if label in elsewhere and sizes[label] != 1])
    gradient = einsum_op(*others, subscripts=_join(other_terms, shared))
    if gradient.shape == shape:
        return gradient
    # A label that no other term has was a plain sum, whose gradient is spread along it.
    found = dict(zip(shared, gradient.shape, strict=True))
    gradient = gradient.reshape([found.get(label, 1) for label in sizes])
    gradient = np.broadcast_to(gradient, tuple(sizes.values()))
    if len(sizes) == len(term):
        return gradient
    # A repeated label read a diagonal, so only that diagonal gets a gradient.
    places: dict[str, Array] = dict(
        zip(sizes, np.indices(gradient.shape, sparse=True), strict=True)
    )
    return Scattered(tuple(places[label] for label in term), gradient)


def _einsum_batch(op: OpDef, mapped: Sequence[bool], *operands: Array, subscripts: str) -> Array:
    ranks = tuple(np.ndim(x) - is_mapped for x, is_mapped in zip(operands, mapped, strict=True))
    terms, output = _parse(subscripts, ranks)
    batch = _unused_letters(_join(terms, output), 1)
    terms = tuple(batch * is_mapped + term for term, is_mapped in zip(terms, mapped, strict=True))
    return op(*operands, subscripts=_join(terms, batch + output))


einsum_op: OpDef = bilinear(
    "Einsum",
    kernels.einsum,
    Joint(_einsum_rule),
    attrs={"subscripts": Attr("string")},
    batch=_einsum_batch,
)


@implements(np.einsum)
def einsum(*arguments: Any, optimize: Any = False) -> Array:
    """`optimize` is accepted, and has no effect: the op decides for itself."""
    subscripts, *operands = arguments if isinstance(arguments[0], str) else _as_text(arguments)
    operands = [as_array(x) for x in operands]
    terms, output = _parse(subscripts, tuple([x.ndim for x in operands]))
    # With nothing to sum, NumPy gives a view.
    if len(terms) == 1 and output and set(terms[0]) == set(output):
        return view(einsum_op, operands[0], subscripts=_join(terms, output))
    return einsum_op(*operands, subscripts=_join(terms, output))


def _as_text(arguments: Sequence[Any]) -> tuple[Any, ...]:
    """From the form `a, [0, 1], b, [1, 2], [0, 2]` to the form `"AB,BC->AC", a, b`."""
    pairs = len(arguments) // 2
    subscripts = ",".join(map(_term, arguments[1::2]))
    if len(arguments) > 2 * pairs:
        subscripts += "->" + _term(arguments[-1])
    return subscripts, *arguments[: 2 * pairs : 2]


def _term(sublist: Sequence[Any]) -> str:
    if any(label is not ... and not 0 <= operator.index(label) < len(LETTERS) for label in sublist):
        raise AttrValueError(
            f"einsum's labels must be from 0 to {len(LETTERS) - 1}, but got {sublist}."
        )
    in_order = sorted(LETTERS)
    return "".join("..." if label is ... else in_order[label] for label in sublist)
