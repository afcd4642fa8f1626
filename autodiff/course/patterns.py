"""Find the pattern in a wrong answer's numbers, such as a flipped sign or a missing factor."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np


def find_pattern(
    given: Sequence[Any],
    expected: Sequence[Any],
    arguments: Mapping[str, Sequence[Any]],
    reveal: bool,
) -> str:
    """One sentence that is true of the answer in every case, or "" if there is no pattern.

    `given`, `expected` and each of the named `arguments` have one item for each case.
    """
    if len(given) < 2 or any(shape_of(x) is None for x in given):
        return ""  # One case cannot tell a pattern from a coincidence.
    given, expected = ([np.asarray(x) + 0.0 for x in side] for side in (given, expected))
    pairs = list(zip(given, expected, strict=True))
    if all(a.ndim == 2 and close(a.T, b) for a, b in pairs):
        return "That is the transpose of the right answer."
    if any(a.shape != b.shape for a, b in pairs):
        is_reshaped = all(close(a.ravel(), b.ravel()) for a, b in pairs)
        return "The numbers are right, but not their shape." if is_reshaped else ""
    return next((text for text, holds in _patterns(pairs, arguments, reveal) if holds), "")


def _patterns(
    pairs: Sequence[tuple[Any, Any]], arguments: Mapping[str, Sequence[Any]], reveal: bool
) -> Iterator[tuple[str, bool]]:
    """Each pattern, simplest first, and whether it holds."""
    yours, right = (np.concatenate(side, axis=None) for side in zip(*pairs, strict=True))
    if np.unique(right[right != 0]).size < 2:
        return  # Any one number is a multiple of any other.
    yield "That is close, but only an approximation.", close(yours, right, rtol=1e-4, atol=0)
    yield "The sign is flipped.", _same(yours, -right)
    yield "The sizes are right, but the signs are lost.", _same(yours, np.abs(right))
    yield f"You give {yours[0]:.4g} whatever the input.", _same(yours, yours[0])
    yield "That is the reciprocal of the right answer.", _same(yours * right, 1)
    factor, offset = (yours @ right) / (right @ right), np.mean(yours - right)
    times, plus = (f"{factor:.4g}", f"{offset:.4g}") if reveal else ("a constant", "a constant")
    yield f"That is {times} times the right answer.", _same(yours, factor * right)
    yield f"That is the right answer plus {plus}.", _same(yours - right, offset)

    is_right = np.isclose(yours, right, rtol=1e-6, atol=1e-9)
    for name, x in _by_element(arguments, [b.shape for _, b in pairs]):
        for power, factor in [(1, name), (2, f"{name}**2")]:
            yield f"A factor of `{factor}` is missing.", _same(yours * x**power, right)
            yield f"There is an extra factor of `{factor}`.", _same(yours, right * x**power)
        for sign, side, other in [(1, "positive", "negative"), (-1, "negative", "positive")]:
            good, bad = is_right[sign * x > 0], is_right[sign * x < 0]
            holds = min(good.size, bad.size) >= 3 and good.all() and not bad.any()
            yield f"It is right where `{name}` is {side}, and wrong where it is {other}.", holds
    if all(b.ndim == 1 for _, b in pairs):
        for width, ends in [(1, "the first and last element"), (2, "two elements from each end")]:
            inner = [(a[width:-width], b[width:-width]) for a, b in pairs]
            holds = sum(b.size for _, b in inner) >= 3 and all(close(a, b) for a, b in inner)
            yield f"It is right if you leave out {ends}, so look at the boundaries.", holds


def _by_element(
    arguments: Mapping[str, Sequence[Any]], shapes: Sequence[tuple[int, ...]]
) -> Iterator[tuple[str, Any]]:
    """The real arguments, and their lengths, with one number for each element of the results."""
    for name, values in arguments.items():
        if any(shape_of(x) is None or np.iscomplexobj(x) for x in values):
            continue
        candidates = {name: values}
        if all(np.ndim(x) for x in values):
            candidates[f"len({name})"] = [len(x) for x in values]
        for text, items in candidates.items():
            cases = list(zip(items, shapes, strict=True))
            if all(np.shape(x) in ((), shape) for x, shape in cases):
                yield text, np.concatenate([np.full(shape, x, float) for x, shape in cases], None)


def _same(a: Any, b: Any) -> bool:
    """A purely relative test, since very small numbers would otherwise fit any pattern."""
    return bool(np.allclose(a, b, rtol=1e-6, atol=1e-12 * np.abs(a).max()) and np.isfinite(a).all())


def close(given: Any, expected: Any, rtol: float = 1e-6, atol: float = 1e-9) -> bool:
    """Whether `given` is numbers of the expected shape, and nearly of the expected values."""
    if shape_of(given) != np.shape(expected):
        return False
    return bool(np.allclose(np.asarray(given), np.asarray(expected), rtol=rtol, atol=atol))


def shape_of(value: Any) -> tuple[int, ...] | None:
    """The shape of a number or an array of numbers, and None for anything else."""
    try:
        array = np.asarray(value)
    except ValueError:  # The rows have different lengths.
        return None
    return array.shape if array.dtype.kind in "biufc" else None
