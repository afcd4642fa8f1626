"""The hashes that our files carry in their metadata."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from xxhash import xxh3_64_hexdigest

DIGEST_LENGTH = 16
SMALLEST_CHUNK = 64 * 1024
MOST_CHUNKS = 2**15


@dataclass(frozen=True)
class Checksums:
    """One hash for each `chunk_size` bytes of a tensor, so that a slice can be checked alone."""

    chunk_size: int
    digests: str

    def match(self, begin: int, data: memoryview) -> bool:
        """Whether these whole chunks, from byte `begin` on, are those that were hashed."""
        found = hash_chunks(data, self.chunk_size)
        return self.digests.startswith(found, begin // self.chunk_size * DIGEST_LENGTH)


def chunk_size_for(total_bytes: int) -> int:
    """Small chunks make cheap slices; a huge file gets larger ones, to keep its header small."""
    size = SMALLEST_CHUNK
    while total_bytes > size * MOST_CHUNKS:
        size *= 2
    return size


def digests_length(nbytes: int, chunk_size: int) -> int:
    return -(-nbytes // chunk_size) * DIGEST_LENGTH


def hash_chunks(data: memoryview, chunk_size: int) -> str:
    starts = range(0, len(data), chunk_size)
    return "".join([xxh3_64_hexdigest(data[start : start + chunk_size]) for start in starts])


def hash_header(header: Mapping[str, Any]) -> str:
    """The hash of the header's meaning, whatever its spacing and the order of its keys."""
    return xxh3_64_hexdigest(json.dumps(header, sort_keys=True, separators=(",", ":")).encode())
