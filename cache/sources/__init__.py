"""Where bytes come from. Each source is one version of one file."""

import hashlib
import os
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from cache.spans import Source

CountFetch = Callable[[int], None]
"""Told how many bytes each fetch really brought."""


class FileKey(NamedTuple):
    """Names one version of one file. It holds no secret, so it can be shown."""

    label: str
    location: str
    version: str
    disk_name: str | None = None

    def __str__(self) -> str:
        return self.label


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class PinnedSource(Source):
    """`fill` gives bytes of the version that was opened, or raises `FileChangedError`."""

    key: FileKey
    size: int
    address: str
    """Where to open the file again. Unlike the label, it may hold credentials."""
    signature: str
    """All that is known of the version. If another open finds another, the file has changed."""
    is_shared: bool
    """Whether other opens with an equal signature may safely use these blocks."""

    def pin(self, label: str, location: str, evidence: object, size: int, is_shared: bool) -> None:
        self.size, self.is_shared = size, is_shared
        self.signature = fingerprint(location, evidence, size)
        version = self.signature if is_shared else os.urandom(16).hex()
        self.key = FileKey(label, fingerprint(location), version, self.disk_name)

    @abstractmethod
    def sibling(self, name: str) -> str:
        """The address of another file in the same folder."""

    def forget(self) -> None:
        """Drop any bytes that the source itself keeps, since they may have arrived damaged."""

    def close(self) -> None:
        """Release whatever the source holds open."""
