"""How a tensor passes for an array: NumPy's functions and methods, and the ways out to Python."""

from __future__ import annotations

import importlib
import inspect
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from autodiff.core.errors import InputError
from autodiff.core.tree import tree_map
from autodiff.guards import unseen
from autodiff.guards.snapshots import read_only
from autodiff.interop.conversion_hints import HABITS, is_asked_a_question, lost_gradient, or_a_write
from autodiff.provenance.sites import PACKAGE, learner_frame

F = TypeVar("F", bound=Callable[..., Any])

UFUNCS: dict[np.ufunc, Any] = {}
"""The ufuncs that are one op each."""

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""Our version of each other NumPy function, and of ufunc methods such as `np.add.reduce`."""

METHODS: dict[str, Callable[..., Any]] = {}
"""What an array does that NumPy has no function for, such as "setitem". The ops provide these."""

# fmt: off
_MAY_SHARE = {getattr(np, name) for name in [
    "reshape", "ravel", "squeeze", "expand_dims", "atleast_1d", "atleast_2d", "atleast_3d",
    "broadcast_to", "broadcast_arrays", "transpose", "moveaxis", "rollaxis", "swapaxes",
    "matrix_transpose", "flip", "flipud", "fliplr", "rot90", "split", "array_split", "hsplit",
    "vsplit", "dsplit", "unstack", "diagonal", "diag", "real", "imag", "astype", "einsum",
    "trim_zeros", "nan_to_num", "diff",
] if hasattr(np, name)} | {
    np.linalg.matrix_transpose, np.linalg.diagonal, np.linalg.matrix_power,
    np.lib.stride_tricks.sliding_window_view,
}
"""The functions whose result NumPy lets share its elements with an argument."""
# fmt: on


class Unsupported(Exception):
    """Our version of a NumPy function lacks an option, which the message names."""


def implements(*numpy_functions: Any) -> Callable[[F], F]:
    """Make the decorated function what these NumPy functions do when given a tensor."""

    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def implements_method(name: str) -> Callable[[F], F]:
    return lambda function: METHODS.setdefault(name, function)  # type: ignore[return-value]


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    """A ufunc that is not a single op, or that has options, or a method such as `reduce`."""
    if ufunc not in UFUNCS and _declare_special_functions():
        return getattr(ufunc, method)(*inputs, **options)
    if method == "at" and ufunc.at not in FUNCTIONS and isinstance(inputs[0], ArrayLike):
        return METHODS["ufunc.at"](inputs[0], ufunc, *inputs[1:])
    if method != "__call__":
        return call_function(getattr(ufunc, method), inputs, options)
    if any(isinstance(target, ArrayLike) for target in options.get("out", ())):
        targets, where = options.pop("out"), options.pop("where", True)
        with np.errstate(all=None if where is True else "ignore"):
            results = ufunc(*inputs, **options)
        for target, y in zip(targets, results if ufunc.nout > 1 else (results,), strict=True):
            y = y if where is True else np.where(where, y, target)
            METHODS["store"](target, y, options.get("casting", "same_kind"))
        return targets if ufunc.nout > 1 else targets[0]
    return call_function(ufunc, inputs, options)


def _declare_special_functions() -> bool:
    """Declare the ops behind SciPy's ufuncs, once the user has imported them. True if now."""
    is_due = "scipy.special" in sys.modules and "autodiff.scipy" not in sys.modules
    return is_due and bool(importlib.import_module("autodiff.scipy"))


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run our version of a NumPy function or, if no gradient is at stake, NumPy's own."""
    if kwargs and kwargs.get("out") is not None:
        (out, *_) = kwargs["out"] if type(kwargs["out"]) is tuple else (kwargs["out"],)
        if isinstance(out, ArrayLike):
            result = call_function(function, args, {k: v for k, v in kwargs.items() if k != "out"})
            return METHODS["store"](out, result)
    ours = FUNCTIONS.get(function)
    if ours is None:
        return _on_plain_values(function, args, kwargs, "")
    try:
        result = ours(*args, **kwargs)
    except Unsupported as lacking:
        return _on_plain_values(function, args, kwargs, str(lacking))
    except TypeError:
        if _accepts(ours, args, kwargs):
            raise
        options = ", ".join(f"{keyword}=" for keyword in kwargs) or "these arguments"
        return _on_plain_values(function, args, kwargs, options)
    if function in _MAY_SHARE:
        return result
    if type(result) is tuple:
        return tuple([_unshared(y, args) for y in result])
    return _unshared(result, args)


def _unshared(result: Any, args: tuple[Any, ...]) -> Any:
    """Our version may end in a view, or in its own argument, where NumPy makes a new array."""
    if issubclass(type(result), WritableArrayLike) and (
        result.base is not None or id(result) in map(id, args)
    ):
        return METHODS["unshare"](result)
    return result


def _on_plain_values(function: Any, args: Any, kwargs: dict[str, Any], options: str) -> Any:
    how = numpy_name(function) + (f" with {options}" if options else "")
    args, kwargs = tree_map(
        lambda x: x._leave(how) if isinstance(x, ArrayLike) else x, (args, kwargs)
    )
    return function(*args, **kwargs)


def _accepts(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        if hint := next((HABITS[f"{key}="] for key in kwargs if f"{key}=" in HABITS), None):
            raise InputError(hint) from error
        return False
    return True


def numpy_name(function: Any) -> str:
    ufunc = getattr(function, "__self__", None)
    if isinstance(ufunc, np.ufunc):
        return f"{numpy_name(ufunc)}.{function.__name__}"
    module = getattr(function, "__module__", None) or ""
    if isinstance(function, np.ufunc) and getattr(np, function.__name__, None) is function:
        module = "numpy"
    elif getattr(sys.modules.get("scipy.special"), function.__name__, None) is function:
        module = "scipy.special"
    return f"{module.replace('numpy', 'np')}.{function.__name__}".removeprefix(".")


def imports_our_numpy(scope: dict[str, Any]) -> bool:
    """Whether the module or notebook with these globals is written with `autodiff.numpy`."""
    ours = sys.modules.get("autodiff.numpy")
    return ours is not None and id(ours) in map(id, list(scope.values()))


def _refuse_new_shape(self: ArrayLike, shape: Any) -> None:
    raise InputError("A tensor's shape cannot be assigned to. Write `a = a.reshape(shape)`.")


def _method(function: Any) -> Callable[..., Any]:
    def method(self: ArrayLike, *args: Any, **kwargs: Any) -> Any:
        return call_function(function, (self, *args), kwargs)

    method.__doc__ = f"The same as `np.{function.__name__}(self, ...)`."
    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return (lambda a, b: ufunc(a, b)), (lambda b, a: ufunc(a, b))


def _ours(name: str) -> Callable[..., Any]:
    """A method for which NumPy has no function."""
    return lambda *args, **kwargs: METHODS[name](*args, **kwargs)


class ArrayLike:
    """The methods of an array. `Tensor` adds the value and the operators."""

    __slots__ = ()

    _value: Any
    _birth: Any
    _read: Any
    _is_differentiated: Any
    _is_flat_scalar: Any
    _plain_type: Any

    shape: Any = property(operator.attrgetter("_value.shape"), _refuse_new_shape)
    dtype: Any = property(operator.attrgetter("_value.dtype"))
    ndim: Any = property(operator.attrgetter("_value.ndim"))
    size: Any = property(operator.attrgetter("_value.size"))
    itemsize: Any = property(operator.attrgetter("dtype.itemsize"))
    nbytes: Any = property(lambda self: self.size * self.itemsize)
    device = "cpu"
    base: Any = None  # For a view, the tensor whose elements it shares.

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """To code that imports `autodiff.numpy`, `isinstance` answers as for the plain value.

        Other code is told the truth, since its branch for NumPy's types may call `.item()`.
        """
        if "autodiff.numpy" not in sys.modules or not (kind := self._plain_type()):
            return type(self)
        frame = sys._getframe(1)
        if frame.f_code.co_filename.startswith(PACKAGE):
            return type(self)
        while frame.f_back and frame.f_globals.get("__name__") in ("abc", "functools"):
            frame = frame.f_back
        return kind if imports_our_numpy(learner_frame(frame).f_globals) else type(self)

    @property
    def name(self) -> str | None:
        """The name given to `ad.tensor`, if any."""
        return self._birth and self._birth[0]  # type: ignore[no-any-return]

    def __getitem__(self, index: Any) -> Any:
        return METHODS["getitem"](self, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        METHODS["setitem"](self, index, values)

    def __len__(self) -> int:
        if not self.shape:
            raise InputError(
                "A 0-d tensor has no length and cannot be iterated over. Test np.ndim(t) first."
            )
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    __divmod__, __rdivmod__ = _operators(np.divmod)
    __lshift__, __rlshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__ = _operators(np.right_shift)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call_function(function, args, kwargs)

    __pandas_priority__ = 5000  # In `series * t`, pandas leaves the product to us.

    sum, mean, prod = _method(np.sum), _method(np.mean), _method(np.prod)
    max, min, var, std = _method(np.max), _method(np.min), _method(np.var), _method(np.std)
    cumsum, cumprod = _method(np.cumsum), _method(np.cumprod)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    all, any, nonzero = _method(np.all), _method(np.any), _method(np.nonzero)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    repeat, take, choose = _method(np.repeat), _method(np.take), _method(np.choose)
    dot, diagonal, trace = _method(np.dot), _method(np.diagonal), _method(np.trace)
    clip, round, searchsorted = _method(np.clip), _method(np.round), _method(np.searchsorted)
    argpartition, put = _method(np.argpartition), _method(np.put)
    real, imag = property(_method(np.real)), property(_method(np.imag))
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))
    fill, sort, partition = _ours("fill"), _ours("sort"), _ours("partition")
    flat = property(_ours("flat"), lambda self, values: self.flat.__setitem__(..., values))
    strides = property(lambda self: METHODS["strides"](self))
    at = property(_ours("at"), doc="`t.at[index].set(v)` and `.add(v)` give an updated copy.")

    def conj(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return call_function(np.reshape, (self, shape[0] if len(shape) == 1 else shape), options)

    def transpose(self, *axes: Any) -> Any:
        return call_function(np.transpose, (self, axes[0] if len(axes) == 1 else axes or None), {})

    def flatten(self, order: Any = "C") -> Any:
        return _unshared(self.ravel(order), (self,))

    def compress(self, condition: Any, axis: int | None = None) -> Any:
        return np.compress(condition, self, axis)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return call_function(np.astype, (self, dtype), {"copy": copy})

    def copy(self, order: str = "C") -> Any:
        return call_function(np.copy, (self, order), {})

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return METHODS["deepcopy"](self)

    # Ways out. `_read` is for those that are explicit, or whose result has no derivative anyway.
    # `_leave` is for those that would lose a gradient unnoticed.

    def _leave(self, how: str) -> np.ndarray:
        """A read-only view of the value, unless handing it out would lose a gradient."""
        value = self._read(how)
        if self.dtype.kind in "fc":
            if self._is_differentiated():
                raise lost_gradient(how)
            unseen.note_escape(getattr(self, "version", self), how)
        return read_only(np.asarray(value))

    def numpy(self) -> np.ndarray:
        """A writable copy of the value. No gradient flows through it."""
        return np.array(self._read(".numpy()"))

    def item(self, *index: Any) -> Any:
        """One element as a Python number. No gradient flows through it.

        In code that imports `autodiff.numpy`, an element that is being differentiated stays a
        scalar tensor: there `.item()` is NumPy's way to get a scalar, and not a way off the tape.
        """
        is_numpy_code = imports_our_numpy(sys._getframe(1).f_globals)
        if is_numpy_code and self.dtype.kind in "fc" and self._is_differentiated():
            return self.ravel()[np.arange(self.size).reshape(self.shape).item(*index)]
        return self._read(".item()").item(*index)

    def __bool__(self) -> bool:
        return bool(self._read("bool()"))

    def __int__(self) -> int:
        return int(self._read("int()"))

    def __index__(self) -> int:
        if self.dtype.kind in "fc":
            raise InputError("A float tensor cannot be an index or a count. Write int(t).")
        return operator.index(self._read("using it as an index"))

    def __floor__(self) -> int:
        return int(np.floor(self._read("math.floor()")))

    def __ceil__(self) -> int:
        return int(np.ceil(self._read("math.ceil()")))

    def __trunc__(self) -> int:
        return int(self)

    def __round__(self, decimals: int | None = None) -> Any:
        return self.round().astype(int) if decimals is None else self.round(decimals)

    def __hash__(self) -> int:
        """A scalar with no gradient to lose is found in a set by its value, as in NumPy."""
        if self.ndim or (self.dtype.kind in "fc" and not self._is_flat_scalar()):
            return object.__hash__(self)
        return hash(self._read("a look-up in a set or dict").item())

    def __float__(self) -> float:
        if self._is_differentiated() and is_asked_a_question():
            return float(self._read("float()"))
        return float(self._leave(or_a_write("float()")))

    def __complex__(self) -> complex:
        return complex(self._leave(or_a_write("complex()")))

    def tolist(self) -> Any:
        if self.dtype.kind in "fc" and self._is_differentiated():
            return [part.tolist() for part in self] if self.ndim else self[()]
        return self._leave(".tolist()").tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._leave(or_a_write("conversion to an array")), dtype=dtype, copy=copy)

    def _text(self, spec: str | None) -> str:
        if spec:
            formatter: Any = {"all": lambda element: format(element, spec)}
            return np.array2string(np.asarray(self._value), formatter=formatter)
        text = np.array2string(np.asarray(self._value), separator=", ", prefix="tensor(")
        dtype = "" if self.dtype in (float, int, bool, complex) else f", dtype={self.dtype}"
        return f"tensor({text}{dtype}{f', name={self.name!r}' if self.name else ''})"

    def __repr__(self) -> str:
        return self._text(None)

    def __format__(self, spec: str) -> str:
        return self._text(spec)


def _habit(advice: str) -> property:
    def missing(self: ArrayLike, *value: Any) -> None:
        raise AttributeError(advice)

    return property(missing, missing)


for _name, _advice in HABITS.items():
    if _name.isidentifier():
        setattr(ArrayLike, _name, _habit(_advice))


class WritableArrayLike(ArrayLike):
    """On an array, `+=` writes. On a scalar, which lacks these methods, it rebinds the name."""

    __slots__ = ()

    version: Any

    def _in_place(name: str) -> Any:  # type: ignore[misc]
        operation = getattr(operator, name)
        return lambda self, other: METHODS["store"](self, operation(self, other))

    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("sub"), _in_place("mul")
    __itruediv__, __ifloordiv__ = _in_place("truediv"), _in_place("floordiv")
    __imod__, __ipow__, __imatmul__ = _in_place("mod"), _in_place("pow"), _in_place("matmul")
    __iand__, __ior__, __ixor__ = _in_place("and_"), _in_place("or_"), _in_place("xor")
    __ilshift__, __irshift__ = _in_place("lshift"), _in_place("rshift")
    del _in_place

    def _text(self, spec: str | None) -> str:
        return self.version._text(spec)  # type: ignore[no-any-return]
