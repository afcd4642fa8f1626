"""What a header says about each tensor, whatever the format."""

import math
import sys
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from autodiff.checkpoint.checksums import Checksums
from autodiff.checkpoint.errors import CheckpointError
from cache import CachedFile

Array = NDArray[Any]

MAX_DIMENSIONS = 64


@dataclass(frozen=True)
class TensorInfo:
    name: str
    shape: tuple[int, ...]
    dtype: str
    nbytes: int


@dataclass(eq=False)
class ZipMember:
    """One file inside a zip archive."""

    raw_name: bytes
    header_offset: int
    stored_size: int
    size: int
    is_deflated: bool
    crc: int | None
    refusal: CheckpointError | None = None
    offset: int = 0
    """Where its bytes begin. This is 0 until `zips.locate` has looked."""
    checksums: Checksums | None = None
    """The hashes of its chunks, once a pass over all its bytes has confirmed the CRC."""


@dataclass(frozen=True)
class Entry:
    """A tensor's description, and where to find its bytes."""

    info: TensorInfo
    file: CachedFile
    offset: int
    """Where its first element lies: in its member if it has one, and otherwise in the file."""
    dtype: np.dtype[Any]
    order: Literal["C", "F"] = "C"
    strides: tuple[int, ...] | None = None
    """The steps in bytes along each axis, if the elements do not simply follow one another."""
    pending: tuple[np.ufunc, ...] = ()
    """What is still to be done to the stored elements, such as conjugating them."""
    checksums: Checksums | None = None
    member: ZipMember | None = None
    refusal: CheckpointError | None = None
    """Why this tensor can be listed but not read."""

    def as_bytes(self, start: int, size: int) -> "Entry":
        """An entry for some plain bytes of the same member or file."""
        info = TensorInfo(self.info.name, (size,), "uint8", size)
        return Entry(info, self.file, start, np.dtype(np.uint8), member=self.member)

    @property
    def is_deflated(self) -> bool:
        return self.member is not None and self.member.is_deflated

    @property
    def extent(self) -> int:
        """The number of bytes from the start of its first element to the end of its last."""
        if self.strides is None:
            return self.info.nbytes
        axes = zip(self.info.shape, self.strides, strict=True)
        return sum((length - 1) * step for length, step in axes) + self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.info.name!r} in {self.file.label}"


@dataclass
class Contents:
    format: str
    entries: dict[str, Entry]
    template: Any
    """The saved tree, with a `Slot` in place of each tensor."""
    metadata: dict[str, str] = field(default_factory=dict)
    shards: list[CachedFile] = field(default_factory=list)


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**63


def is_shape(value: object) -> bool:
    """Whether NumPy could hold this shape. Even an empty array has limits on its other axes."""
    if not isinstance(value, list | tuple) or len(value) > MAX_DIMENSIONS:
        return False
    return all(map(is_count, value)) and math.prod(filter(None, value)) <= sys.maxsize // 16


def bytes_of(array: Array) -> memoryview:
    """The memory of a contiguous array, in storage order."""
    return array.ravel(order="K").view(np.uint8).data
