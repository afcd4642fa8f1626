"""Reading a pickle as data, without unpickling it.

A pickle is a program for a stack machine, and Python's own machine calls whatever function the
program names. This one imports nothing and calls nothing of the file's choosing: a name is only
text, which is looked up in a short table of our own functions that build plain values.
"""

import io
import pickletools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.checkpoint.errors import (
    CheckpointError,
    LimitError,
    PythonObjectError,
    UnsupportedFormatError,
)

MAX_STEPS = 4_000_000
BYTES_PER_STEP = 64
MAX_KEY_PARTS = 64

_VALUE_OPCODES = re.compile(
    r"(BIN)?(INT|LONG|FLOAT)[124]?|(SHORT_)?(BIN)?(STRING|UNICODE|BYTES)8?|BYTEARRAY8"
)
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY: dict[str, type] = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_OLD_MODULES = {"__builtin__": "builtins", "numpy.core": "numpy._core"}


class MalformedPickleError(Exception):
    """The bytes are no pickle. `is_cut_short` says that more of them might be one."""

    def __init__(self, is_cut_short: bool) -> None:
        self.is_cut_short = is_cut_short


@dataclass(frozen=True)
class Name:
    """A class, function or constant that the pickle mentions, and that is in our table."""

    text: str


@dataclass(eq=False)
class Unknown:
    """Anything that is not in our table, or that was made from such a thing."""

    text: str


@dataclass(eq=False)
class Unfinished:
    """A NumPy dtype or array, which a pickle first makes and then fills in."""

    value: Any


class PickleReader:
    """`builders` adds to the table, and `names` are those that may be mentioned but not called."""

    def __init__(
        self,
        label: str,
        builders: Mapping[str, Callable[..., Any]],
        names: Iterable[str],
        load_persistent: Callable[[Any], Any],
        skip_unknown: bool,
    ) -> None:
        self._label = label
        self._load_persistent = load_persistent
        self._skip_unknown = skip_unknown
        self._steps = 0
        self._builders: dict[str, Callable[..., Any]] = {
            "collections.OrderedDict": self._dict,
            "collections.Counter": self._dict,
            "collections.defaultdict": lambda factory=None: {},
            "builtins.set": self._set,
            "builtins.frozenset": lambda items=(): frozenset(self._set(items)),
            "builtins.complex": lambda real, imaginary: complex(real, imaginary),
            "builtins.bytes": lambda: b"",
            "builtins.bytearray": lambda data=b"", encoding=None: self._bytes(data),
            "_codecs.encode": lambda text, encoding: self._bytes(text, encoding),
            "numpy.dtype": self._dtype,
            "numpy._core.multiarray._reconstruct": lambda kind, shape, code: Unfinished(None),
            "numpy._core.multiarray.scalar": self._scalar,
            "numpy._core.numeric._frombuffer": self._array,
            **builders,
        }
        factories = ("builtins.dict", "builtins.list", "builtins.int", "builtins.long")
        self._names = {*self._builders, *names, *factories, "numpy.ndarray"}

    def read(self, stream: io.BytesIO) -> Any:
        """The value of the next pickle in the stream."""
        self._stack: list[Any] = []
        self._marked: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        try:
            for opcode, argument, _ in pickletools.genops(stream):
                self.spend(1)
                self._step(opcode.name, argument)
            return self._stack.pop()
        except CheckpointError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
            raise MalformedPickleError(is_cut_short=not stream.read(1)) from None

    def spend(self, steps: int) -> None:
        """A pickle can use one value many times, so its length alone does not bound the work."""
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise LimitError(
                f"The description inside {self._label} takes more than {MAX_STEPS:,} steps to "
                "read. Save long lists of numbers as tensors."
            )

    def unknown(self, text: str) -> Unknown:
        text = text[:200]
        if not self._skip_unknown:
            raise PythonObjectError(
                f"{self._label} holds {text!a}, which is no plain tensor or container. Building "
                "it could run any code, so we never do. If that is a model, save its "
                "state_dict() instead. If it only stands beside the tensors, skip_unknown=True "
                "reads those."
            )
        return Unknown(text)

    def _step(self, opcode: str, argument: Any) -> None:
        stack = self._stack
        match opcode:
            case "BINPUT" | "LONG_BINPUT" | "PUT":
                self._memo[argument] = stack[-1]
            case "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self._memo[argument])
            case "MARK":
                self._marked.append(stack)
                self._stack = []
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._pop(int(opcode[-1]))))
            case "TUPLE":
                items = self._pop_to_mark()
                self._stack.append(tuple(items))
            case "FROZENSET":
                items = self._pop_to_mark()
                self._stack.append(frozenset(self._set(items)))
            case "APPEND":
                self._add(list, self._pop(1))
            case "APPENDS":
                self._add(list, self._pop_to_mark())
            case "SETITEM":
                self._add(dict, self._pop(2))
            case "SETITEMS":
                self._add(dict, self._pop_to_mark())
            case "ADDITEMS":
                self._add(set, self._pop_to_mark())
            case "GLOBAL":
                stack.append(self._look_up(*argument.split(" ")))
            case "STACK_GLOBAL":
                stack.append(self._look_up(*self._pop(2)))
            case "REDUCE" | "NEWOBJ":
                stack.append(self.call(*self._pop(2)))
            case "NEWOBJ_EX":
                stack.append(self.call(*self._pop(3)[:2]))
            case "BUILD":
                self._fill_in(stack.pop(), stack[-1])
            case "BINPERSID":
                stack.append(self._load_persistent(stack.pop()))
            case "POP":
                stack.pop()
            case "POP_MARK":
                self._pop_to_mark()
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _ if opcode in _CONSTANTS:
                stack.append(_CONSTANTS[opcode])
            case _ if opcode in _EMPTY:
                stack.append(_EMPTY[opcode]())
            case _ if _VALUE_OPCODES.fullmatch(opcode):
                stack.append(bytes(argument) if opcode == "BYTEARRAY8" else argument)
            case _:
                raise UnsupportedFormatError(
                    f"{self._label} uses the pickle instruction {opcode}, which torch.save does "
                    "not write by default. It is damaged, or needs saving again."
                )

    def call(self, function: Any, arguments: Any) -> Any:
        if isinstance(function, Unknown):
            return function
        if type(function) is not Name or type(arguments) is not tuple:
            raise TypeError
        self.spend(len(arguments) // BYTES_PER_STEP)
        if function.text not in self._builders:
            return self.unknown(function.text)
        if arguments and isinstance(arguments[0], Unknown) and "defaultdict" not in function.text:
            return arguments[0]
        return self._builders[function.text](*arguments)

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _pop_to_mark(self) -> list[Any]:
        items, self._stack = self._stack, self._marked.pop()
        return items

    def _look_up(self, module: str, name: str) -> Name | Unknown:
        if type(module) is not str or type(name) is not str:
            raise TypeError
        text = f"{module[:200]}.{name[:200]}"
        for old, new in _OLD_MODULES.items():
            text = new + text.removeprefix(old) if text.startswith(f"{old}.") else text
        return Name(text) if text in self._names else self.unknown(text)

    def _add(self, kind: Any, items: list[Any]) -> None:
        target = self._stack[-1]
        if isinstance(target, Unknown):
            return
        if type(target) is not kind:
            raise TypeError
        if kind is dict:
            target.update(self._dict(list(zip(items[::2], items[1::2], strict=True))))
        elif kind is set:
            target.update(self._set(items))
        else:
            target.extend(items)

    def _fill_in(self, state: Any, target: Any) -> None:
        """The attributes of anything but a NumPy object, such as a state dict's, are dropped."""
        if not isinstance(target, Unfinished):
            return
        if isinstance(target.value, np.dtype):
            target.value = target.value.newbyteorder(">" if state[1] == ">" else "<")
        else:
            _, shape, dtype, is_fortran, data = state
            target.value = self._array(data, dtype, shape, "F" if is_fortran is True else "C")

    def _dict(self, items: Any = ()) -> dict[Any, Any]:
        pairs = items.items() if type(items) is dict else _sequence(items)
        return {self._key(key): value for key, value in map(_sequence, pairs)}

    def _set(self, items: Any = ()) -> set[Any]:
        return set(map(self._key, _sequence(items)))

    def _key(self, key: Any) -> Any:
        """Hashing a deep tuple would overflow the C stack, so a key must be small and plain."""
        parts = [key]
        for part in parts:
            is_long = isinstance(part, str | bytes)
            self.spend(1 + (len(part) // BYTES_PER_STEP if is_long else 0))
            if type(part) is tuple:
                parts += part[: MAX_KEY_PARTS + 1]
            elif not (is_long or _is_small_key(part)):
                return self.unknown(f"a key of type {type(part).__name__}")
            if len(parts) > MAX_KEY_PARTS:
                raise LimitError(f"A key in {self._label} has more than {MAX_KEY_PARTS} parts.")
        return key

    def _bytes(self, data: Any, encoding: Any = "latin1") -> bytes:
        """Old pickles carry bytes as Latin-1 text."""
        if not isinstance(data, str | bytes) or encoding != "latin1":
            raise TypeError
        self.spend(len(data) // BYTES_PER_STEP)
        return data.encode("latin1") if isinstance(data, str) else data

    def _dtype(self, code: Any, align: Any = False, copy: Any = True) -> Unfinished | Unknown:
        if not re.fullmatch(r"[biufc][0-9]{1,2}|[SU][1-9][0-9]{0,5}", code):
            return self.unknown(f"numpy.dtype({code[:20]})")
        return Unfinished(np.dtype(code))

    def _array(self, data: Any, dtype: Any, shape: Any, order: Any) -> Any:
        if isinstance(dtype, Unknown):
            return dtype
        if not isinstance(dtype.value, np.dtype) or any(type(n) is not int for n in shape[:65]):
            raise TypeError
        array = np.frombuffer(self._bytes(data), dtype.value)
        return array.reshape(shape[:65], order="F" if order == "F" else "C")

    def _scalar(self, dtype: Any, data: Any) -> Any:
        return self._array(data, dtype, (), "C")[()]


def _sequence(value: Any) -> Any:
    if type(value) not in (list, tuple):
        raise TypeError
    return value


def _is_small_key(part: Any) -> bool:
    if isinstance(part, int):
        return part.bit_length() <= 64
    return part is None or isinstance(part, float | complex | np.generic | Unknown)
