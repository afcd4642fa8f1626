"""What a header says about each tensor, whatever the format."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cache import CachedFile

Array = NDArray[Any]

MAX_DIMENSIONS = 64


@dataclass(frozen=True)
class TensorInfo:
    name: str
    shape: tuple[int, ...]
    dtype: str
    nbytes: int


@dataclass(frozen=True)
class Checksums:
    """One hash for each `chunk_size` bytes of a tensor, so that a slice can be checked alone."""

    chunk_size: int
    digests: str


@dataclass(frozen=True)
class ZipMember:
    """Where the .npy file that holds a tensor lies inside an .npz archive."""

    offset: int
    stored_size: int
    npy_header_size: int
    is_deflated: bool
    crc: int


@dataclass(frozen=True)
class Entry:
    """A tensor's description, and where to find its bytes."""

    info: TensorInfo
    file: CachedFile
    offset: int
    dtype: np.dtype[Any]
    fortran_order: bool = False
    checksums: Checksums | None = None
    member: ZipMember | None = None
    refusal: str | None = None
    """Why this tensor can be listed but not read."""

    @property
    def is_deflated(self) -> bool:
        return self.member is not None and self.member.is_deflated

    def __str__(self) -> str:
        return f"{self.info.name!r} in {self.file.label}"


@dataclass
class Contents:
    format: str
    entries: dict[str, Entry]
    metadata: dict[str, str] = field(default_factory=dict)
    structure: Any = None
    """The saved tree's description, or None for a flat dict of all the tensors."""
    shards: list[CachedFile] = field(default_factory=list)


def is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**63


def is_shape(value: object) -> bool:
    """Whether NumPy could hold this shape. Even an empty array has limits on its other axes."""
    if not isinstance(value, list | tuple) or len(value) > MAX_DIMENSIONS:
        return False
    return all(map(is_count, value)) and math.prod(filter(None, value)) < 2**56


def bytes_of(array: Array) -> memoryview:
    """The memory of a contiguous array, in storage order."""
    return array.ravel(order="K").view(np.uint8).data
