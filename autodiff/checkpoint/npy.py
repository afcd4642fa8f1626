"""Reading and checking the header of NumPy's .npy format."""

import io
import math
from typing import Any

from numpy.lib import format as npy_format

from autodiff.checkpoint.entry import Contents, Entry, TensorInfo, is_shape
from autodiff.checkpoint.errors import UnsupportedFormatError, check_length, damaged
from autodiff.checkpoint.structure import ROOT_NAME
from cache import CachedFile

MAX_NPY_HEADER = 10_000
LONGEST_START = 12 + MAX_NPY_HEADER  # With the magic, the version and the length before it.


def read_npy(file: CachedFile) -> Contents:
    entry = parse_npy(file, ROOT_NAME, file.read_ranges([(0, LONGEST_START)])[0])
    if entry.refusal:
        raise UnsupportedFormatError(f"Cannot read {file.label}: {entry.refusal}.")
    check_length(file, entry.offset + entry.info.nbytes)
    return Contents("npy", {ROOT_NAME: entry}, structure=["array", ROOT_NAME])


def parse_npy(file: CachedFile, name: str, start: bytes) -> Entry:
    """The entry of an .npy file that begins with these bytes, as if it began at offset 0."""
    try:
        (shape, fortran_order, dtype), offset = _read_npy_header(start)
    except Exception:  # NumPy parses the header as a Python literal, which fails in many ways.
        problem = f"the header of {name!r} is truncated, malformed or over {MAX_NPY_HEADER:,} bytes"
        raise damaged(file, problem) from None
    if not is_shape(shape) or not is_shape((*shape[:63], dtype.itemsize)):
        raise damaged(file, f"{name!r} has an impossible shape")
    if dtype.subdtype or not dtype.itemsize:
        raise damaged(file, f"{name!r} has an impossible dtype")
    refusal = None
    if dtype.hasobject:
        refusal = "it holds pickled Python objects, which can run any code. Save plain arrays"
    info = TensorInfo(name, shape, dtype.name, math.prod(shape) * dtype.itemsize)
    return Entry(info, file, offset, dtype, fortran_order, refusal=refusal)


def _read_npy_header(start: bytes) -> tuple[tuple[Any, ...], int]:
    """The shape, order and dtype, and the offset of the data."""
    stream = io.BytesIO(start)
    version = npy_format.read_magic(stream)
    length_size = {(1, 0): 2, (2, 0): 4, (3, 0): 4}[version]
    length = int.from_bytes(stream.read(length_size), "little")
    text = stream.read(length)
    if len(text) != length or length > MAX_NPY_HEADER:
        raise ValueError
    if version == (3, 0):  # It is version 2 in UTF-8, and NumPy has no public reader for it.
        text = text.decode().encode("ascii", "backslashreplace")
    header = io.BytesIO(len(text).to_bytes(4, "little") + text)
    return npy_format.read_array_header_2_0(header, max_header_size=len(text)), stream.tell()
