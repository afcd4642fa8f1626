"""Finding the members of a zip archive, which is what .npz and PyTorch files are."""

import struct
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from autodiff.checkpoint.entry import Entry, TensorInfo, ZipMember
from autodiff.checkpoint.errors import UnsupportedFormatError, damaged
from cache import CachedFile, CacheError, OutOfRangeError

if TYPE_CHECKING:
    from zipfile import ZipInfo

STORED, DEFLATED = 0, 8
BEST_DEFLATE_RATIO = 1032
MEMBER_HEADER = struct.Struct("<4s22xHH")
END_RECORD = struct.Struct("<4s6xH10x")


def list_members(file: CachedFile) -> dict[str, ZipMember]:
    """The archive's files by name, from its directory alone."""
    import zipfile

    try:
        with zipfile.ZipFile(file) as archive:
            listed, comment = archive.infolist(), archive.comment
    except (zipfile.BadZipFile, OutOfRangeError, ValueError, NotImplementedError) as error:
        # zipfile reports even a failed download as a bad archive.
        cause = error.__context__
        if isinstance(cause, CacheError) and not isinstance(cause, OutOfRangeError):
            raise cause from None
        raise damaged(file, "its zip directory is unreadable, as when truncated") from None
    _check_member_count(file, len(listed), len(comment))
    if sum(each.compress_size for each in listed) > file.size:
        raise damaged(file, "its members are larger than the archive")
    members: dict[str, ZipMember] = {}
    for each in listed:
        if each.filename in members:
            raise damaged(file, f"the name {each.filename!r} occurs twice")
        if each.file_size or not each.filename.endswith("/"):
            members[each.filename] = _member(file, each)
    return members


def locate(file: CachedFile, members: Iterable[ZipMember]) -> None:
    """Learn where each member's bytes begin, which only the header just before them says."""
    wanted = [member for member in members if not member.offset]
    ranges = [(each.header_offset, MEMBER_HEADER.size + len(each.raw_name)) for each in wanted]
    for member, header in zip(wanted, file.read_ranges(ranges), strict=True):
        magic, name_length, extra_length = MEMBER_HEADER.unpack_from(header)
        offset = member.header_offset + MEMBER_HEADER.size + name_length + extra_length
        name = header[MEMBER_HEADER.size :] if name_length == len(member.raw_name) else None
        in_place = magic == b"PK\x03\x04" and name == member.raw_name
        if not in_place or offset + member.stored_size > file.size:
            file.forget()
            name_shown = member.raw_name.decode(errors="replace")
            raise damaged(file, f"{name_shown!r} is not where the zip directory says")
        member.offset = offset


def member_entry(file: CachedFile, name: str, member: ZipMember) -> Entry:
    """An entry for a whole member."""
    info = TensorInfo(name, (member.size,), "uint8", member.size)
    return Entry(info, file, 0, np.dtype(np.uint8), member=member, refusal=member.refusal)


def _member(file: CachedFile, listed: "ZipInfo") -> ZipMember:
    name, is_deflated = listed.filename, listed.compress_type == DEFLATED
    if not 0 <= listed.header_offset <= file.size - MEMBER_HEADER.size:
        raise damaged(file, f"{name!r} lies outside the archive")
    raw_name = listed.orig_filename.encode("utf-8" if listed.flag_bits & 0x800 else "cp437")
    sizes = (listed.compress_size, listed.file_size)
    member = ZipMember(raw_name, listed.header_offset, *sizes, is_deflated, listed.CRC)
    largest = member.stored_size * BEST_DEFLATE_RATIO
    if listed.flag_bits & 1 or listed.compress_type not in (STORED, DEFLATED):
        member.refusal = UnsupportedFormatError(
            f"{name!r} in {file.label} is encrypted or unusually compressed. "
            "Save it with np.savez or np.savez_compressed."
        )
    elif member.size > largest if is_deflated else member.size != member.stored_size:
        member.refusal = damaged(file, f"the two sizes of {name!r} do not agree")
    return member


def _check_member_count(file: CachedFile, found: int, comment_length: int) -> None:
    """One wrong length in the directory makes zipfile skip members without a word."""
    start = file.size - comment_length - END_RECORD.size
    magic, count = END_RECORD.unpack(file.read_ranges([(start, END_RECORD.size)])[0])
    if magic != b"PK\x05\x06":
        raise damaged(file, "it is too long, with bytes after its zip directory")
    if count not in (found, 0xFFFF):  # The field's largest value means "see the zip64 record".
        raise damaged(file, f"its zip directory lists {found} of {count} members")
