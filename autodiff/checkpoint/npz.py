"""Listing the tensors of an .npz file, which is a zip archive of .npy files."""

import struct
import zipfile
import zlib
from dataclasses import replace

from autodiff.checkpoint.entry import Contents, Entry, ZipMember
from autodiff.checkpoint.errors import UnsupportedFormatError, damaged, pickle_refusal
from autodiff.checkpoint.npy import MAX_NPY_HEADER, parse_npy
from cache import CachedFile, CacheError, OutOfRangeError

HEADER_WINDOW = MAX_NPY_HEADER + 2048
"""Enough for a zip member's own header and the longest .npy header after it."""
MEMBERS_AT_ONCE = 256
BEST_DEFLATE_RATIO = 1032
ZIP_MEMBER_HEADER = struct.Struct("<4s22xHH")
ZIP_END_RECORD = struct.Struct("<4s6xH10x")


def read_npz(file: CachedFile) -> Contents:
    members = _list_members(file)
    entries: dict[str, Entry] = {}
    for start in range(0, len(members), MEMBERS_AT_ONCE):
        batch = members[start : start + MEMBERS_AT_ONCE]
        windows = file.read_ranges((member.header_offset, HEADER_WINDOW) for member in batch)
        for member, window in zip(batch, windows, strict=True):
            entry = _member_entry(file, member, window)
            if entries.setdefault(entry.info.name, entry) is not entry:
                raise damaged(file, f"the name {entry.info.name!r} occurs twice")
    return Contents("npz", entries)


def _list_members(file: CachedFile) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(file) as archive:
            members, comment = archive.infolist(), archive.comment
    except (zipfile.BadZipFile, OutOfRangeError, ValueError, NotImplementedError) as error:
        # zipfile reports even a failed download as a bad archive.
        cause = error.__context__
        if isinstance(cause, CacheError) and not isinstance(cause, OutOfRangeError):
            raise cause from None
        raise damaged(file, "its zip directory is unreadable, as when truncated") from None
    if any(member.filename.endswith("data.pkl") for member in members):
        raise pickle_refusal(file)
    _check_member_count(file, len(members), len(comment))
    for member in members:
        if not member.filename.endswith(".npy"):
            raise UnsupportedFormatError(
                f"{file.label} is a zip archive, but not an .npz file: it holds "
                f"{member.filename!r}. Unpack it, and open the checkpoint inside."
            )
        if member.flag_bits & 1 or member.compress_type not in (0, zipfile.ZIP_DEFLATED):
            raise UnsupportedFormatError(
                f"{member.filename!r} in {file.label} is encrypted or unusually compressed. "
                "Save it with np.savez or np.savez_compressed."
            )
        if not 0 <= member.header_offset <= file.size - ZIP_MEMBER_HEADER.size:
            raise damaged(file, f"{member.filename!r} lies outside the archive")
    if sum(member.compress_size for member in members) > file.size:
        raise damaged(file, "its members are larger than the archive")
    return members


def _check_member_count(file: CachedFile, found: int, comment_length: int) -> None:
    """One wrong length in the directory makes zipfile skip members without a word."""
    start = file.size - comment_length - ZIP_END_RECORD.size
    magic, count = ZIP_END_RECORD.unpack(file.read_ranges([(start, ZIP_END_RECORD.size)])[0])
    if magic != b"PK\x05\x06":
        raise damaged(file, "it is too long, with bytes after its zip directory")
    if count not in (found, 0xFFFF):  # The field's largest value means "see the zip64 record".
        raise damaged(file, f"its zip directory lists {found} of {count} members")


def _member_entry(file: CachedFile, member: zipfile.ZipInfo, window: bytes) -> Entry:
    name = member.filename.removesuffix(".npy")
    magic, name_length, extra_length = ZIP_MEMBER_HEADER.unpack_from(window)
    skip = ZIP_MEMBER_HEADER.size + name_length + extra_length
    offset = member.header_offset + skip
    encoding = "utf-8" if member.flag_bits & 0x800 else "cp437"
    own_name = window[ZIP_MEMBER_HEADER.size :][:name_length].decode(encoding, "replace")
    in_place = magic == b"PK\x03\x04" and own_name == member.orig_filename
    if not in_place or offset + member.compress_size > file.size:
        raise damaged(file, f"{name!r} is not where the zip directory says")

    start = window[skip : skip + member.compress_size]
    is_deflated = member.compress_type == zipfile.ZIP_DEFLATED
    if is_deflated:
        try:
            start = zlib.decompressobj(-zlib.MAX_WBITS).decompress(start, HEADER_WINDOW)
        except zlib.error:
            raise damaged(file, f"{name!r} cannot be inflated") from None
    entry = parse_npy(file, name, start)
    size = entry.offset + entry.info.nbytes
    largest = member.compress_size * (BEST_DEFLATE_RATIO if is_deflated else 1)
    if not entry.refusal and (size != member.file_size or size > largest):
        raise damaged(file, f"the shape of {name!r} does not match its size")
    location = ZipMember(offset, member.compress_size, entry.offset, is_deflated, member.CRC)
    return replace(entry, offset=offset + entry.offset, member=location)
