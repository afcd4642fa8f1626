"""Plain arrays can be changed by their owners, so neither a tape nor a tensor may share one."""

from typing import Any

import numpy as np

_SPARE_BYTES = 32_768  # So much may be copied with no search for an earlier copy to share.
_TINY = 128  # Copying so few elements is always cheaper than that search.


class Snapshots:
    """Copies of plain arrays. One copy serves every use for as long as its array is unchanged."""

    __slots__ = ("_copies", "_spare")

    def __init__(self, always_share: bool) -> None:
        self._copies: dict[Any, tuple[bytes, np.ndarray]] = {}
        self._spare = None if always_share else _SPARE_BYTES

    def clear(self) -> None:
        self._copies.clear()

    def take(self, array: np.ndarray) -> np.ndarray:
        if self._spare is not None and (array.nbytes <= self._spare or array.size <= _TINY):
            self._spare -= array.nbytes
            return array.copy("K")
        owner: Any = array if array.base is None else array.base
        if type(owner) is bytes:  # Nobody can write to it, which a read-only flag does not promise.
            return array
        data = array.tobytes("A")
        key = (id(owner), array.shape, array.strides, array.dtype, data[:64])
        earlier = self._copies.get(key)
        if earlier is not None and earlier[0] == data:
            return earlier[1]
        copy = np.ndarray(array.shape, array.dtype, data, order="F" if array.flags.fnc else "C")
        self._copies[key] = (data, copy)
        return copy


def unshare(output: Any, inputs: tuple[Any, ...]) -> None:
    """If an op's result is a view of a plain input, give it a copy instead."""
    for y in output if type(output) is tuple else (output,):
        value = y._plain_value()
        if type(value) is np.ndarray:
            for x in inputs:
                if x is value or (
                    value.base is not None
                    and type(x) is np.ndarray
                    and np.may_share_memory(x, value)
                ):
                    y._value = value.copy()
                    break


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.setflags(write=False)
    return view
