"""What all sources share."""

import hashlib
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class FileKey(NamedTuple):
    """Names one version of one file. It holds no secret, so it can be shown."""

    label: str
    location: str
    version: str

    def __str__(self) -> str:
        return self.label


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@dataclass(eq=False, repr=False)
class PinnedSource(ABC):
    """`fill` gives bytes of the version that was opened, or raises `FileChangedError`."""

    key: FileKey = field(init=False)
    size: int = field(init=False)
    is_local: bool = False
    is_shared: bool = True
    """False if versions cannot be told apart, so that other opens must not use these blocks."""
    first_bytes: bytes | None = None
    """The start of the file, if opening it brought that along."""

    def pin(self, label: str, location: str, version: object | None, size: int) -> None:
        self.is_shared = version is not None
        identity = fingerprint(version, size) if self.is_shared else uuid.uuid4().hex
        self.key = FileKey(label, fingerprint(location), identity)
        self.size = size

    @abstractmethod
    def fill(self, offset: int, views: Sequence[memoryview]) -> int:
        """Fill the views completely. The range lies inside the file."""

    @abstractmethod
    def sibling(self, name: str) -> str:
        """The address of another file in the same folder."""

    def close(self) -> None:  # noqa: B027 (most sources hold nothing)
        pass
