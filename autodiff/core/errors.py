"""The errors we raise. Each is also the built-in exception that NumPy users would catch."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


class AutodiffError(Exception):
    """The base of every error of this package."""


class UnknownOpError(AutodiffError, LookupError):
    """No op has this name."""


class OpDefinitionError(AutodiffError, ValueError):
    """An op or a rule cannot be defined this way."""


class UnknownAttrError(AutodiffError, LookupError):
    """The op has no attribute of this name, or it has no value yet."""


class AttrKindError(AutodiffError, TypeError):
    """An attribute was set or read as the wrong kind."""


class AttrValueError(AutodiffError, ValueError):
    """An attribute's value is of the right kind but not allowed."""


class InputError(AutodiffError, TypeError):
    """An input is of a type, dtype or number that cannot be used."""


class ShapeError(AutodiffError, ValueError):
    """Shapes or nested structures do not fit together."""


class NumericsError(AutodiffError, FloatingPointError):
    """`check_numerics` met a NaN or an infinity."""


class NoGradientError(AutodiffError, LookupError):
    """A gradient has to pass through an op that has no derivative rule."""


class RuleError(AutodiffError, ValueError):
    """A derivative rule returned something that cannot be a gradient."""


class UnconnectedError(AutodiffError, ValueError):
    """No recorded path leads from a source to the target."""


class LeavesTapeError(AutodiffError, TypeError):
    """A tensor was about to become a plain value, which would lose its gradient."""


class FrozenValueError(AutodiffError, TypeError):
    """Python asked for the value of a tensor that stands for many values."""


class ContextError(AutodiffError, RuntimeError):
    """A tensor or a tape was used outside the context or the thread that it belongs to."""


class UnseenWorkError(UnconnectedError, ContextError):
    """A value was computed from a source where the tape could not see it."""


class DeviceError(AutodiffError, ValueError):
    """Values do not fit the replicas of a parallel device."""


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    import difflib  # Only errors need it.

    spellings = {candidate.lower(): candidate for candidate in known}
    near = difflib.get_close_matches(str(name).lower(), spellings, n=1, cutoff=0.7)
    return f" Did you mean {spellings[near[0]]!r}?" if near else ""


def no_gradient(op_name: str) -> NoGradientError:
    return NoGradientError(
        f"A gradient has to pass through {op_name}, which has no derivative rule. Give it one in "
        "ad.define_op or GradientRegistry.register; if its derivative is zero, pass "
        "differentiable=False to ad.define_op, or apply ad.stop_gradient to its result."
    )


def explained(error: ValueError, op: Any, values: Sequence[Any]) -> ValueError:
    """A kernel's error, with the op's name and, if they are at fault, the shapes."""
    is_about_shapes = any(word in str(error) for word in ("shape", "dimension", "size", "axes"))
    if op.builtin and type(error) is ValueError and is_about_shapes:
        shapes = " and ".join(str(np.shape(value)) for value in values[:8])
        reason = (
            "the inner sizes differ"
            if re.search("mismatch in its core|not aligned", str(error))
            else str(error).rstrip(". ")
        )
        return ShapeError(f"{op.name} cannot take shapes {shapes}: {reason}.")
    error.add_note(f"This happened in the op {op.name}.")
    return error
