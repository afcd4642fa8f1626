"""From entries to arrays: fetch everything together, straight into the results, then check it."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from autodiff.checkpoint.allocation import allocate
from autodiff.checkpoint.checksums import DIGEST_LENGTH, hash_chunks
from autodiff.checkpoint.dtypes import with_byte_order
from autodiff.checkpoint.entry import Array, Entry, ZipMember, bytes_of
from autodiff.checkpoint.errors import ChecksumError, LimitError, UnsupportedFormatError
from autodiff.checkpoint.progress import ProgressLine
from cache import CachedFile
from cache.spans import Span, scatter

INFLATE_STEP = 16 * 1024


@dataclass(frozen=True)
class ReadOptions:
    verify: bool
    progress: bool | None
    max_inflated_bytes: int


def read_tensors(entries: Sequence[Entry], options: ReadOptions) -> list[Array]:
    _check_readable(entries, options)
    arrays = allocate(entries)
    spans: dict[CachedFile, list[Span]] = defaultdict(list)
    extras = []
    for entry, array in zip(entries, arrays, strict=True):
        # From an archive we also need the deflated bytes, or the header that its CRC covers.
        extra = memoryview(b"")
        if member := entry.member:
            size = member.stored_size if member.is_deflated else member.npy_header_size
            extra = memoryview(bytearray(size))
            spans[entry.file].append((member.offset, extra))
        if not entry.is_deflated:
            spans[entry.file].append((entry.offset, bytes_of(array)))
        extras.append(extra)
    _fetch(spans, options)

    for entry, array, extra in zip(entries, arrays, extras, strict=True):
        if entry.member:
            _unpack(entry, entry.member, extra, bytes_of(array), options.verify)
        _verify(entry, 0, bytes_of(array))
    return [to_native(array) for array in arrays]


def read_byte_ranges(
    entry: Entry, ranges: Sequence[tuple[int, int]], options: ReadOptions
) -> list[Array]:
    """The [begin, end) ranges of one tensor's bytes, each widened to whole chunks for checking."""
    _check_readable([entry], options)
    chunk = entry.checksums.chunk_size if entry.checksums else 1
    widened = []
    for begin, end in ranges:
        first, stop = begin - begin % chunk, min(end + -end % chunk, entry.info.nbytes)
        widened.append((first, np.empty(stop - first, np.uint8)))
    _fetch({entry.file: [(entry.offset + first, data.data) for first, data in widened]}, options)
    results = []
    for (begin, end), (first, data) in zip(ranges, widened, strict=True):
        _verify(entry, first, data.data)
        results.append(data[begin - first : end - first])
    return results


def to_native(array: Array) -> Array:
    return array if array.dtype.isnative else array.astype(with_byte_order(array.dtype, "="))


def _check_readable(entries: Sequence[Entry], options: ReadOptions) -> None:
    for entry in entries:
        if entry.refusal:
            raise UnsupportedFormatError(f"Cannot read {entry}: {entry.refusal}.")
    inflated = sum(entry.info.nbytes for entry in entries if entry.is_deflated)
    if inflated > options.max_inflated_bytes:
        raise LimitError(
            f"This read of {entries[0].file.label} would inflate to {inflated:,} bytes, and the "
            f"limit is {options.max_inflated_bytes:,}. If you trust the file, raise "
            "max_inflated_bytes."
        )


def _fetch(spans: dict[CachedFile, list[Span]], options: ReadOptions) -> None:
    total = sum(len(view) for each in spans.values() for _, view in each)
    with ProgressLine(total, options.progress) as line:
        for file, each in spans.items():
            file.read_spans(each, line.advance)


def _verify(entry: Entry, begin: int, data: memoryview) -> None:
    if entry.checksums is not None:
        found = hash_chunks(data, entry.checksums.chunk_size)
        position = begin // entry.checksums.chunk_size * DIGEST_LENGTH
        if not entry.checksums.digests.startswith(found, position):
            raise _corrupt(entry)


def _unpack(
    entry: Entry, member: ZipMember, extra: memoryview, data: memoryview, verify: bool
) -> None:
    npy_header = extra
    if member.is_deflated:
        npy_header = memoryview(bytearray(member.npy_header_size))
        one_too_many = memoryview(bytearray(1))
        try:
            count = scatter(_inflate(extra), [npy_header, data, one_too_many])
        except zlib.error:
            raise _corrupt(entry) from None
        if count != len(npy_header) + len(data):
            raise _corrupt(entry)
    if verify and zlib.crc32(data, zlib.crc32(npy_header)) != member.crc:
        raise _corrupt(entry)


def _inflate(deflated: memoryview) -> Iterator[bytes]:
    """In small steps, so that a member that lies about its size cannot fill the memory."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    for start in range(0, len(deflated), INFLATE_STEP):
        yield inflater.decompress(deflated[start : start + INFLATE_STEP])
        if inflater.eof:
            return


def _corrupt(entry: Entry) -> ChecksumError:
    entry.file.forget()  # If the damage happened on the way here, the next read will be right.
    return ChecksumError(
        f"The tensor {entry} fails its checksum: its bytes are not those that were saved. "
        "Download or restore the file; the other tensors may still be read by name."
    )
