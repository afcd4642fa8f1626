"""NumPy's formats: .npy holds one array, and .npz is a zip archive of .npy files."""

import io
import math
import re
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numpy.lib import format as npy_format
from numpy.typing import DTypeLike

from autodiff.checkpoint.dtypes import NARROW_BYTES, resolve
from autodiff.checkpoint.entry import Contents, Entry, TensorInfo, ZipMember, is_shape
from autodiff.checkpoint.errors import (
    DamagedFileError,
    UnsupportedFormatError,
    check_length,
    damaged,
)
from autodiff.checkpoint.structure import ROOT_NAME, Slot
from autodiff.checkpoint.zips import locate, member_entry
from cache import CachedFile

MAGIC = b"\x93NUMPY"
MAX_HEADER_BYTES = 10_000
HEADER_WINDOW = MAX_HEADER_BYTES + 2048
"""This is enough for the longest header, even if it is deflated."""
MEMBERS_AT_ONCE = 256

# np.save writes these two types of ml_dtypes under codes that NumPy itself cannot read back.
# All the others lose their names, and become raw bytes.
_NARROW_CODES = {b"f1": "float8_e5m2", b"c4": "complex32"}
_RAW_DTYPES = ("void8", "void16", "void32")

StoredDtype = DTypeLike | Mapping[str, DTypeLike] | None


def read_npy(file: CachedFile, start: bytes) -> Contents:
    entry = _parse(file, ROOT_NAME, start)
    if entry.refusal:
        raise entry.refusal
    check_length(file, entry.offset + entry.info.nbytes)
    return Contents("npy", {ROOT_NAME: entry}, Slot(ROOT_NAME))


def read_npz(file: CachedFile, members: dict[str, ZipMember]) -> Contents:
    """A member that cannot be read is still listed, and raises its error when it is asked for."""
    if members and not any(name.endswith(".npy") for name in members):
        raise UnsupportedFormatError(
            f"{file.label} is a zip archive, but not an .npz or PyTorch file: it holds "
            f"{next(iter(members))!r}. Unpack it, and open the checkpoint inside."
        )
    entries, template = {}, {}
    listed = list(members.items())
    for first in range(0, len(listed), MEMBERS_AT_ONCE):
        batch = dict(listed[first : first + MEMBERS_AT_ONCE])
        locate(file, batch.values())
        ranges = [(each.offset, min(each.stored_size, HEADER_WINDOW)) for each in batch.values()]
        for (path, member), start in zip(batch.items(), file.read_ranges(ranges), strict=True):
            name = path.removesuffix(".npy")
            if name in entries:
                raise damaged(file, f"the name {name!r} occurs twice")
            entries[name], template[name] = _array_entry(file, path, member, start)
    return Contents("npz", entries, template)


def name_raw_dtypes(contents: Contents, stored_dtype: StoredDtype) -> None:
    """Give arrays of raw bytes the dtype that the user names, or refuse to guess it."""
    for name, entry in contents.entries.items():
        if entry.info.dtype not in _RAW_DTYPES or entry.dtype.names or entry.refusal:
            continue
        size = entry.dtype.itemsize
        named: Any = stored_dtype.get(name) if isinstance(stored_dtype, Mapping) else stored_dtype
        dtype = None if named is None else resolve(named)
        if dtype is not None and dtype.itemsize == size and not dtype.hasobject:
            entry = replace(entry, info=replace(entry.info, dtype=dtype.name), dtype=dtype)
        else:
            example = {1: "float8_e4m3fn", 2: "bfloat16"}.get(size, f"V{size}")
            refusal = UnsupportedFormatError(
                f"{entry} holds {size}-byte elements of no stated type, as np.save writes bfloat16 "
                f"and float8. Name a type of that size, as in stored_dtype={example!r}, or give a "
                "dict of types by name."
            )
            entry = replace(entry, refusal=refusal)
        contents.entries[name] = entry


def _array_entry(
    file: CachedFile, path: str, member: ZipMember, start: bytes
) -> tuple[Entry, Slot]:
    name = path.removesuffix(".npy")
    whole = member_entry(file, name, member)
    if member.refusal:
        return whole, Slot(name)
    try:
        if member.is_deflated:
            start = zlib.decompressobj(-zlib.MAX_WBITS).decompress(start, HEADER_WINDOW)
        if path == name and not start.startswith(MAGIC):
            return whole, Slot(name, "bytes")  # This is what np.load gives for it too.
        entry = _parse(file, name, start)
        if not entry.refusal and entry.offset + entry.info.nbytes != member.size:
            raise damaged(file, f"the shape of {name!r} does not match its size")
        return replace(entry, member=member), Slot(name)
    except zlib.error:
        refusal = damaged(file, f"{name!r} cannot be inflated")
    except DamagedFileError as error:
        refusal = error
    file.forget()
    return replace(whole, refusal=refusal), Slot(name)


def _parse(file: CachedFile, name: str, start: bytes) -> Entry:
    """The entry of an .npy file that begins with these bytes."""
    try:
        (shape, fortran_order, dtype), narrow, offset = _read_header(start)
    except Exception:  # NumPy parses the header as a Python literal, which fails in many ways.
        problem = f"truncated, malformed or over {MAX_HEADER_BYTES:,} bytes"
        raise damaged(file, f"the header of {name!r} is {problem}") from None
    if not is_shape(shape) or not is_shape((*shape[:63], dtype.itemsize)):
        raise damaged(file, f"{name!r} has an impossible shape")
    if dtype.subdtype or not dtype.itemsize:
        raise damaged(file, f"{name!r} has an impossible dtype")
    refusal = None
    if dtype.hasobject:
        refusal = UnsupportedFormatError(
            f"{name!r} in {file.label} holds pickled Python objects, which can run any code. "
            "Save plain arrays; skip_unknown=True loads the other members of an .npz file."
        )
    info = TensorInfo(name, shape, narrow or dtype.name, math.prod(shape) * dtype.itemsize)
    return Entry(info, file, offset, dtype, "F" if fortran_order else "C", refusal=refusal)


def _read_header(start: bytes) -> tuple[tuple[Any, ...], str | None, int]:
    """The shape, order and dtype, the name of a narrow type if any, and the data's offset."""
    stream = io.BytesIO(start)
    version = npy_format.read_magic(stream)
    length_size = {(1, 0): 2, (2, 0): 4, (3, 0): 4}[version]
    length = int.from_bytes(stream.read(length_size), "little")
    text = stream.read(length)
    if len(text) != length or length > MAX_HEADER_BYTES:
        raise ValueError
    if version == (3, 0):  # It is version 2 in UTF-8, and NumPy has no public reader for it.
        text = text.decode().encode("ascii", "backslashreplace")
    narrow = None
    if match := re.match(rb"(\{'descr': '[<|])(f1|c4)(')", text):
        narrow = _NARROW_CODES[match[2]]
        text = b"%su%d%s" % (match[1], NARROW_BYTES[narrow], text[match.start(3) :])
    header = io.BytesIO(len(text).to_bytes(4, "little") + text)
    fields = npy_format.read_array_header_2_0(header, max_header_size=len(text))
    return fields, narrow, stream.tell()
