"""The tensor: an immutable array whose every operation goes through the dispatch."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from autodiff.core import contexts, dispatch
from autodiff.core.errors import InputError
from autodiff.core.tree import LEAF_TYPES
from autodiff.interop import protocols as interop

if TYPE_CHECKING:
    from autodiff.provenance.sites import Site

Array = Any
"""A NumPy array, a number or a tensor. Derivative rules are written to take all three."""

# Unlike an address, a serial number is never reused, and it tells which tensor came first.
next_serial = itertools.count().__next__
new_object = object.__new__


def _unary(op_name: str) -> Callable[[Tensor], Tensor]:
    return lambda self: dispatch.apply(dispatch.OPS[op_name], (self,), {})


def _binary(op_name: str, reflected: bool = False) -> Callable[[Tensor, Array], Tensor]:
    def binary(self: Tensor, other: Array) -> Any:
        op = dispatch.OPS[op_name]
        inputs = (other, self) if reflected else (self, other)
        if type(self) is Tensor:  # Then two values are quicker to fetch here than in `apply`.
            if type(other) is Tensor:
                other = other._value
            elif type(other) not in dispatch.NUMBERS:
                return dispatch.apply(op, inputs, op.defaults)
            values = (other, self._value) if reflected else (self._value, other)
            return contexts.state.context.execute(op, inputs, op.defaults, values)
        return dispatch.apply(op, inputs, op.defaults)

    return binary


def _reflected(op_name: str) -> Callable[[Tensor, Array], Tensor]:
    return _binary(op_name, reflected=True)


def _method(function: Callable[..., Any]) -> Callable[..., Tensor]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        return interop.call_function(function, (self, *args), kwargs)

    method.__doc__ = f"The same as `np.{function.__name__}(self, ...)`."
    return method


def _hint(advice: str) -> Any:
    def missing(self: Tensor) -> None:
        raise AttributeError(advice)

    return property(missing)


class Tensor:
    """An immutable array that tapes can follow. Make one with `ad.tensor`."""

    __slots__ = ("__weakref__", "_birth", "_value", "serial")

    _value: Any
    serial: int
    _birth: tuple[str | None, Site | None]  # Given name and place; unset on an op's result.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise InputError("Make a tensor with ad.tensor(data), in lower case.")

    @staticmethod
    def wrap(value: Any) -> Tensor:
        """Without a copy or a check: for an array or NumPy scalar that nobody will write to."""
        tensor = new_object(Tensor)
        tensor._value = value
        tensor.serial = next_serial()
        return tensor

    shape: Any = property(operator.attrgetter("_value.shape"))
    dtype: Any = property(operator.attrgetter("_value.dtype"))
    ndim: Any = property(operator.attrgetter("_value.ndim"))
    size: Any = property(operator.attrgetter("_value.size"))
    nbytes: Any = property(operator.attrgetter("_value.nbytes"))
    itemsize: Any = property(operator.attrgetter("_value.dtype.itemsize"))

    @property
    def name(self) -> str | None:
        """The name given to `ad.tensor`, if any."""
        return self._birth[0] if hasattr(self, "_birth") else None

    # Operators. With no __iadd__, `t += v` rebinds the name.

    __add__, __radd__ = _binary("Add"), _reflected("Add")
    __sub__, __rsub__ = _binary("Sub"), _reflected("Sub")
    __mul__, __rmul__ = _binary("Mul"), _reflected("Mul")
    __truediv__, __rtruediv__ = _binary("Div"), _reflected("Div")
    __floordiv__, __rfloordiv__ = _binary("FloorDiv"), _reflected("FloorDiv")
    __mod__, __rmod__ = _binary("Remainder"), _reflected("Remainder")
    __pow__, __rpow__ = _binary("Pow"), _reflected("Pow")
    __matmul__, __rmatmul__ = _binary("MatMul"), _reflected("MatMul")
    __and__, __rand__ = _binary("And"), _reflected("And")
    __or__, __ror__ = _binary("Or"), _reflected("Or")
    __xor__, __rxor__ = _binary("Xor"), _reflected("Xor")
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")
    __neg__, __pos__ = _unary("Neg"), _unary("Identity")
    __abs__, __invert__ = _unary("Abs"), _unary("Invert")
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        return dispatch.apply(dispatch.OPS["Equal"], (self, other), {})

    def __ne__(self, other: object) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        return dispatch.apply(dispatch.OPS["NotEqual"], (self, other), {})

    def __divmod__(self, other: Array) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __round__(self, decimals: int = 0) -> Tensor:
        return self.round(decimals)

    # Indexing.

    def __getitem__(self, index: Any) -> Any:
        template, arrays = dispatch.split_index(index)
        inputs = (self, *arrays) if arrays else (self,)
        return dispatch.apply(dispatch.OPS["GetItem"], inputs, {"index": template})

    def __setitem__(self, index: Any, value: Array) -> None:
        raise InputError(
            "A tensor cannot be changed in place. Write `t = t.at[i].set(v)` for `t[i] = v`, "
            "and `t = t.at[i].add(v)` for `t[i] += v`."
        )

    @property
    def at(self) -> At:
        """`t.at[index].set(v)` and `t.at[index].add(v)` give an updated copy."""
        return At(self, ...)

    def __len__(self) -> int:
        if not self.shape:
            raise InputError("A 0-d tensor has no length and cannot be iterated over.")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    # NumPy's methods and protocols.

    sum, mean, prod = _method(np.sum), _method(np.mean), _method(np.prod)
    max, min, var, std = _method(np.max), _method(np.min), _method(np.var), _method(np.std)
    cumsum, cumprod = _method(np.cumsum), _method(np.cumprod)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    all, any, nonzero = _method(np.all), _method(np.any), _method(np.nonzero)
    ravel, flatten, squeeze = _method(np.ravel), _method(np.ravel), _method(np.squeeze)
    swapaxes, repeat, take = _method(np.swapaxes), _method(np.repeat), _method(np.take)
    dot, diagonal, trace = _method(np.dot), _method(np.diagonal), _method(np.trace)
    clip, round, copy = _method(np.clip), _method(np.round), _method(np.copy)
    conj, real = _method(np.real), property(_method(np.real))
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))

    flat = property(_method(np.ravel))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        sizes = shape[0] if len(shape) == 1 else shape
        return interop.call_function(np.reshape, (self, sizes), options)

    def transpose(self, *axes: Any) -> Any:
        order = axes[0] if len(axes) == 1 else axes or None
        return interop.call_function(np.transpose, (self, order), {})

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return interop.call_function(np.astype, (self, dtype), {})

    grad = backward = _hint(
        "Tensors store no gradient. Write tape.gradient(y, x) or ad.grad(f)(x)."
    )
    detach = _hint("Write ad.stop_gradient(t) for t.detach().")
    sort = _hint("A tensor cannot be sorted in place. Write t = np.sort(t).")

    __array_ufunc__ = interop.array_ufunc
    __pandas_priority__ = 5000  # In `series * t`, pandas leaves the product to us.

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return interop.call_function(function, args, kwargs)

    # Ways out. `_read` is for those that are explicit or whose result is flat anyway;
    # `interop.leave` is for those that would lose a gradient unnoticed.

    def _read(self, how: str) -> Any:
        contexts.state.context.on_read(self, how)
        return self._value

    def numpy(self) -> np.ndarray:
        """A writable copy of the value. No gradient flows through it."""
        return np.array(self._read(".numpy()"))

    def item(self, *index: Any) -> Any:
        """One element as a Python number. No gradient flows through it."""
        return self._read(".item()").item(*index)

    def __bool__(self) -> bool:
        return bool(self._read("bool()"))

    def __int__(self) -> int:
        return int(self._read("int()"))

    def __index__(self) -> int:
        if self.dtype.kind == "f":
            raise InputError("A float tensor cannot be an index or a count. Write int(t).")
        return operator.index(self._read("use as an index"))

    def __float__(self) -> float:
        return float(interop.leave(self, "float()"))

    def tolist(self) -> Any:
        return interop.leave(self, ".tolist()").tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(interop.leave(self, "conversion to an array"), dtype=dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor.wrap, (np.array(interop.leave(self, "pickling"))[()],)

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self

    def __repr__(self) -> str:
        text = np.array2string(np.asarray(self._value), separator=", ", prefix="tensor(")
        dtype = "" if self.dtype in (float, int, bool) else f", dtype={self.dtype}"
        name = f", name={self.name!r}" if self.name else ""
        return f"tensor({text}{dtype}{name}){_caveat(self)}"

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        formatter: Any = {"all": lambda element: format(element, spec)}
        return np.array2string(np.asarray(self._value), formatter=formatter) + _caveat(self)


LEAF_TYPES.add(Tensor)


def as_node(x: Array) -> Tensor:
    """`x` if it is a tensor, else one around it. As with `Tensor.wrap`, nothing is copied."""
    return x if isinstance(x, Tensor) else Tensor.wrap(x)


def _caveat(tensor: Tensor) -> str:
    """Keeps a traced value from being parsed out of its text, and so frozen."""
    return " (example)" if contexts.is_example(tensor) else ""


class At:
    """The place in a tensor that `t.at[index]` names."""

    def __init__(self, tensor: Array, index: Any) -> None:
        self._tensor = tensor
        self._index = index

    def __getitem__(self, index: Any) -> At:
        return At(self._tensor, index)

    def set(self, values: Array) -> Array:
        """A copy with `values` written there. Of repeated indices, the last one wins."""
        return self._update("SetAt", values)

    def add(self, values: Array) -> Array:
        """A copy with `values` added there. Repeated indices all add."""
        return self._update("AddAt", values)

    def _update(self, op_name: str, values: Array) -> Array:
        template, arrays = dispatch.split_index(self._index)
        return dispatch.OPS[op_name](self._tensor, values, *arrays, index=template)
