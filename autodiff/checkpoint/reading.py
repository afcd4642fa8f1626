"""From entries to arrays: fetch everything together, straight into the results, then check it."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from autodiff.checkpoint.allocation import allocate
from autodiff.checkpoint.checksums import SMALLEST_CHUNK, Checksums, hash_chunks
from autodiff.checkpoint.dtypes import NARROW_BYTES, Dtype, is_floating, resolve, with_byte_order
from autodiff.checkpoint.entry import Array, Entry, ZipMember, bytes_of
from autodiff.checkpoint.errors import ChecksumError, LimitError
from autodiff.checkpoint.progress import ProgressLine
from autodiff.checkpoint.zips import locate
from cache import CachedFile
from cache.spans import Span, scatter

INFLATE_STEP = 16 * 2**10
SCAN_STEP = 32 * 2**20
LONGEST_PREFIX = 16 * 2**10


@dataclass(frozen=True)
class ReadOptions:
    """`open` describes these."""

    verify: bool = True
    progress: bool | None = None
    max_inflated_bytes: int = 4 * 2**30
    dtype: Dtype | None = None
    skip_unknown: bool = False


def read_tensors(entries: Sequence[Entry], options: ReadOptions) -> list[Array]:
    _check_readable(entries, options)
    _locate(entries)
    whole, by_storage = {}, defaultdict(list)  # Both hold positions among the entries.
    for position, entry in enumerate(entries):
        if not _can_be_read_alone(entry):
            by_storage[entry.member or position].append(position)
        else:
            whole[position] = entry.as_bytes(entry.offset, entry.extent) if entry.strides else entry
    arrays = dict(zip(whole, _read_whole(list(whole.values()), options), strict=True))
    for position in whole:
        if entries[position].strides:
            arrays[position] = _copy_strided(entries[position], arrays[position])
    for positions in by_storage.values():
        views = [entries[position] for position in positions]
        arrays.update(zip(positions, _read_views(views, options), strict=True))
    # Each stored array is dropped as soon as it is converted.
    return [decode(entry, arrays.pop(at), options) for at, entry in enumerate(entries)]


def read_byte_ranges(
    entry: Entry, ranges: Sequence[tuple[int, int]], options: ReadOptions
) -> list[Array]:
    """The [begin, end) ranges of one tensor's bytes, each widened to whole chunks for checking."""
    _locate([entry])
    origin, size, skipped, checksums = entry.offset, entry.extent, 0, entry.checksums
    if member := entry.member:
        origin, size, skipped = member.offset, member.size, entry.offset
    if not options.verify:
        checksums = None
    elif member and member.crc is not None:
        checksums = member.checksums = member.checksums or _scan(entry, member, options)
    chunk = checksums.chunk_size if checksums else 1
    ranges = [(begin + skipped, end + skipped) for begin, end in ranges]
    widened = []
    for begin, end in ranges:
        first, stop = begin - begin % chunk, min(end + -end % chunk, size)
        widened.append((first, np.empty(stop - first, np.uint8)))
    _fetch({entry.file: [(origin + first, data.data) for first, data in widened]}, options)
    results = []
    for (begin, end), (first, data) in zip(ranges, widened, strict=True):
        if checksums and not checksums.match(first, data.data):
            raise _corrupt(entry)
        results.append(data[begin - first : end - first])
    return results


def decode(entry: Entry, array: Array, options: ReadOptions) -> Array:
    """Turn the elements as they were stored into the numbers that the user asked for."""
    if not array.dtype.isnative:
        array = array.astype(with_byte_order(array.dtype, "="))
    name, wanted = entry.info.dtype, options.dtype
    if name == "bfloat16" and wanted is not None and wanted.name != name:
        widened = array.view(np.uint16).astype(np.uint32)
        widened <<= 16  # A bfloat16 is the upper half of a float32.
        array = widened.view(np.float32)
    elif name in NARROW_BYTES:
        array = array.view(resolve(name))
    for operation in entry.pending:
        operation(array, out=array)
    if wanted is not None and is_floating(array.dtype):
        return array.astype(wanted, copy=False)
    return array


def _check_readable(entries: Sequence[Entry], options: ReadOptions) -> None:
    for entry in entries:
        if entry.refusal:
            raise copy(entry.refusal)
    # A small file can describe huge results, by compression or by showing one element many times.
    deflated = {
        entry.member: entry.extent if _can_be_read_alone(entry) else entry.member.size
        for entry in entries
        if entry.member and entry.member.is_deflated
    }
    unpacked = sum(deflated.values())
    at_hand = unpacked + sum(file.size for file in {entry.file for entry in entries})
    inflated = unpacked + max(sum(entry.info.nbytes for entry in entries) - at_hand, 0)
    if inflated > options.max_inflated_bytes:
        raise LimitError(
            f"This read of {entries[0].file.label} would inflate to {inflated:,} bytes, and the "
            f"limit is {options.max_inflated_bytes:,}. If you trust the file, raise "
            "max_inflated_bytes."
        )


def _locate(entries: Sequence[Entry]) -> None:
    members = defaultdict(list)
    for entry in entries:
        if entry.member:
            members[entry.file].append(entry.member)
    for file, each in members.items():
        locate(file, each)


def _can_be_read_alone(entry: Entry) -> bool:
    """Whether the tensor is all that its bytes, and the CRC that covers them, hold."""
    member = entry.member
    fills_member = not member or member.size - entry.extent == entry.offset <= LONGEST_PREFIX
    return fills_member and entry.extent <= entry.info.nbytes


def _copy_strided(entry: Entry, data: Array) -> Array:
    """Copy a tensor's elements out of the bytes that begin with its first one."""
    view: Array = np.ndarray(entry.info.shape, entry.dtype, data, 0, entry.strides, entry.order)
    return view.copy()


def _read_views(views: list[Entry], options: ReadOptions) -> list[Array]:
    """Read tensors that are parts of one storage, such as slices of one PyTorch tensor."""
    member = views[0].member
    if member and member.is_deflated:
        start, (data,) = 0, _read_whole([views[0].as_bytes(0, member.size)], options)
    else:
        start = min(view.offset for view in views)
        size = max(view.offset + view.extent for view in views) - start
        (data,) = read_byte_ranges(views[0].as_bytes(start, size), [(0, size)], options)
    return [_copy_strided(view, data[view.offset - start :]) for view in views]


def _read_whole(entries: Sequence[Entry], options: ReadOptions) -> list[Array]:
    arrays = allocate(entries)
    spans: dict[CachedFile, list[Span]] = defaultdict(list)
    extras = []
    for entry, array in zip(entries, arrays, strict=True):
        # From an archive we also need the deflated bytes, or the header that its CRC covers.
        extra, origin = memoryview(b""), 0
        if member := entry.member:
            size = member.stored_size if member.is_deflated else entry.offset
            extra, origin = memoryview(bytearray(size)), member.offset
            spans[entry.file].append((origin, extra))
        if not entry.is_deflated:
            spans[entry.file].append((origin + entry.offset, bytes_of(array)))
        extras.append(extra)
    _fetch(spans, options)

    for entry, array, extra in zip(entries, arrays, extras, strict=True):
        if entry.member:
            _unpack(entry, entry.member, extra, bytes_of(array), options.verify)
        if entry.checksums and not entry.checksums.match(0, bytes_of(array)):
            raise _corrupt(entry)
    return arrays


def _fetch(spans: dict[CachedFile, list[Span]], options: ReadOptions) -> None:
    total = sum(len(view) for each in spans.values() for _, view in each)
    with ProgressLine(total, options.progress if total else False) as line:
        for file, each in spans.items():
            file.read_spans(each, line.advance)


def _scan(entry: Entry, member: ZipMember, options: ReadOptions) -> Checksums:
    """A member has one CRC for all its bytes. Check it once, hashing each chunk on the way, so
    that any later slice can be checked alone."""
    crc, digests = 0, []
    buffer = memoryview(bytearray(min(member.size, SCAN_STEP)))
    with ProgressLine(member.size, options.progress) as line:
        for start in range(0, member.size, SCAN_STEP):
            data = buffer[: member.size - start]
            entry.file.read_spans([(member.offset + start, data)], line.advance)
            crc = zlib.crc32(data, crc)
            digests.append(hash_chunks(data, SMALLEST_CHUNK))
    if crc != member.crc:
        raise _corrupt(entry)
    return Checksums(SMALLEST_CHUNK, "".join(digests))


def _unpack(
    entry: Entry, member: ZipMember, extra: memoryview, data: memoryview, verify: bool
) -> None:
    """Inflate a member into `data` if it is deflated, and check its CRC."""
    prefix = extra
    if member.is_deflated:
        prefix = memoryview(bytearray(entry.offset))
        one_too_many = memoryview(bytearray(1))
        try:
            count = scatter(_inflate(extra), [prefix, data, one_too_many])
        except zlib.error:
            raise _corrupt(entry) from None
        if count != len(prefix) + len(data):
            raise _corrupt(entry)
    if verify and member.crc is not None and zlib.crc32(data, zlib.crc32(prefix)) != member.crc:
        raise _corrupt(entry)


def _inflate(deflated: memoryview) -> Iterator[bytes]:
    """Work in small steps, so that a member that lies about its size cannot fill the memory."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    for start in range(0, len(deflated), INFLATE_STEP):
        yield inflater.decompress(deflated[start : start + INFLATE_STEP])
        if inflater.eof:
            return


def _corrupt(entry: Entry) -> ChecksumError:
    entry.file.forget()  # If the damage happened on the way here, the next read will be right.
    return ChecksumError(
        f"{entry} fails its checksum: its bytes are not those that were saved. Download or "
        "restore the file. Other tensors may still be read by name, and verify=False reads this "
        "one as it is."
    )
