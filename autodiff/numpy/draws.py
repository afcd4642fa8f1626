"""Random draws: inside a tape they are tensors, and a mean or a scale may be differentiated."""

from functools import partial
from typing import Any

import numpy as np

from autodiff.core.tensor import Array
from autodiff.interop.operands import as_operand, holds_tensor
from autodiff.numpy.modules import Always, wrapped
from autodiff.ops.arguments import as_array


def _normal(source: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
    return _reparametrised(source.standard_normal, loc, as_operand(scale), size)


def _uniform(source: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Array:
    return _reparametrised(source.random, low, as_operand(high) - as_operand(low), size)


def _reparametrised(standard: Any, shift: Any, scale: Any, size: Any) -> Array:
    """NumPy computes the same, but this way a gradient reaches the shift and the scale."""
    shift = as_operand(shift)
    shape = np.broadcast_shapes(np.shape(shift), np.shape(scale)) if size is None else size
    return shift + scale * standard(None if size is None and not shape else shape)


def _shuffle(source: Any, x: Any, axis: int = 0) -> None:
    x[...] = np.take(x, source.permutation(x.shape[axis]), axis)


def _permutation(source: Any, x: Any, axis: int = 0) -> Array:
    x = as_array(x)
    return (
        np.take(x, source.permutation(x.shape[axis]), axis)
        if x.ndim
        else source.permutation(int(x))
    )


_DRAWS = {"normal": _normal, "uniform": _uniform, "shuffle": _shuffle, "permutation": _permutation}


def _draw(name: str, plain: Any, source: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_ours = holds_tensor(args) or holds_tensor(list(kwargs.values()))
    if is_ours and name in _DRAWS and not (name == "shuffle" and isinstance(args[0], list)):
        return _DRAWS[name](source, *args, **kwargs)  # type: ignore[operator]
    return plain(*args, **kwargs)


def _drawing_tensors(kind: Any) -> Any:
    """A subclass of a generator, whose draws inside a tape are tensors."""

    def method(name: str) -> Any:
        plain = getattr(kind, name)
        return wrapped(
            plain, lambda self, *a, **k: _draw(name, partial(plain, self), self, *a, **k)
        )

    names = [name for name in dir(kind) if name[0] != "_" and callable(getattr(kind, name))]
    return type(kind.__name__, (kind,), {name: method(name) for name in names})


_Generator = _drawing_tensors(np.random.Generator)


def default_rng(seed: Any = None) -> Any:
    """As NumPy's. Its draws are tensors even if it was made before the tape opened."""
    plain = np.random.default_rng(seed)
    return plain if plain is seed else _Generator(plain.bit_generator)


OURS: dict[str, Any] = {
    "numpy.random.default_rng": Always(default_rng),
    **{
        f"numpy.random.{name}": partial(_draw, name, getattr(np.random, name), np.random)
        for name in _DRAWS
    },
}
