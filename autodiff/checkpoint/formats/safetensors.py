"""Reading and checking a safetensors header. docs/checkpoints.md describes the format."""

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np

from autodiff.checkpoint.checksums import Checksums, digests_length, hash_header
from autodiff.checkpoint.dtypes import NAMES, PACKED_BITS, stored_as
from autodiff.checkpoint.entry import Contents, Entry, TensorInfo, is_count, is_shape
from autodiff.checkpoint.errors import (
    CheckpointError,
    ChecksumError,
    LimitError,
    UnsupportedFormatError,
    check_length,
    damaged,
)
from autodiff.checkpoint.structure import Slot, parse
from cache import CachedFile

MAX_HEADER_BYTES = 100_000_000
PLAIN_VERSION, EXTENDED_VERSION = "1", "2"
"""Only a file with a dataclass or complex128 gets the newer one, so old releases read the rest."""

METADATA = "__metadata__"
VERSION = "autodiff.version"
TREE = "autodiff.tree"
CHUNK_SIZE = "autodiff.chunk_size"
CHECKSUMS = "autodiff.checksums"
HEADER_CHECKSUM = "autodiff.header_checksum"
OUR_KEYS = (VERSION, TREE, CHUNK_SIZE, CHECKSUMS, HEADER_CHECKSUM)

_STORED = {code: (stored_as(name), name) for code, name in NAMES.items()}


def parse_json(file: CachedFile, text: bytes | str) -> Any:
    def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in pairs:
            if key in result:
                raise damaged(file, f"the name {key!r} occurs twice")
            result[key] = value
        return result

    try:
        return json.loads(text, object_pairs_hook=without_duplicates)
    except CheckpointError:
        raise
    except RecursionError:
        raise LimitError(f"The header of {file.label} is nested too deeply to be real.") from None
    except ValueError as error:
        raise damaged(file, f"its header is not valid JSON ({error})") from None


def read_safetensors(file: CachedFile, start: bytes, verify: bool) -> Contents:
    """`start` is the beginning of the file, which has been read already."""
    length = int.from_bytes(start[:8], "little")
    if length > MAX_HEADER_BYTES:
        raise LimitError(
            f"{file.label} claims a header of {length:,} bytes, and the limit is "
            f"{MAX_HEADER_BYTES:,}. It is probably damaged: download or save it again."
        )
    data_start = 8 + length
    if data_start > file.size:
        raise damaged(file, "it is truncated inside its header")
    rest = file.read_ranges([(len(start), data_start - len(start))])[0]
    header = parse_json(file, start[8:data_start] + rest)
    if not isinstance(header, dict):
        raise damaged(file, "its header is not a JSON object")

    metadata = header.pop(METADATA, None) or {}
    if not isinstance(metadata, dict) or not all(type(text) is str for text in metadata.values()):
        raise damaged(file, f"its {METADATA} does not map strings to strings")
    entries = {name: _entry(file, name, fields, data_start) for name, fields in header.items()}
    _check_layout(file, entries, data_start)

    user_metadata = {key: value for key, value in metadata.items() if key not in OUR_KEYS}
    template = {name: Slot(name) for name in entries}
    contents = Contents("safetensors", entries, template, user_metadata)
    # Any one of our keys marks the file, so that no flipped byte can turn the checks off.
    if len(user_metadata) < len(metadata):
        _read_our_keys(file, header, metadata, contents, verify)
    return contents


def _entry(file: CachedFile, name: str, fields: Any, data_start: int) -> Entry:
    match fields:
        case {"dtype": str(code), "shape": shape, "data_offsets": [begin, end]} if (
            is_shape(shape) and is_count(begin) and is_count(end)
        ):
            pass
        case _:
            raise damaged(file, f"{name!r} lacks a valid dtype, shape or data_offsets")
    if code in NAMES:
        dtype, dtype_name = _STORED[code]
        bits, refusal = 8 * dtype.itemsize, None
    elif code in PACKED_BITS:
        dtype, bits, dtype_name = np.dtype(np.uint8), PACKED_BITS[code], code
        refusal = UnsupportedFormatError(
            f"{name!r} in {file.label} has the dtype {code}, which packs several numbers into a "
            "byte. Save it as F8 or wider."
        )
    else:
        raise UnsupportedFormatError(
            f"{name!r} in {file.label} has the unknown dtype {code!r}. The file is damaged, or "
            "newer than this release."
        )
    if math.prod(shape) * bits != (end - begin) * 8:
        raise damaged(file, f"{name!r} has {end - begin:,} bytes, which is not {code} {shape}")
    info = TensorInfo(name, tuple(shape), dtype_name, end - begin)
    return Entry(info, file, data_start + begin, dtype, refusal=refusal)


def _check_layout(file: CachedFile, entries: dict[str, Entry], data_start: int) -> None:
    position = data_start
    for entry in sorted(entries.values(), key=lambda entry: (entry.offset, entry.info.nbytes)):
        if entry.offset != position:
            problem = "overlaps another tensor" if entry.offset < position else "follows a gap"
            raise damaged(file, f"{entry.info.name!r} {problem}")
        position += entry.info.nbytes
    check_length(file, position)


def _read_our_keys(
    file: CachedFile,
    tensors: dict[str, Any],
    metadata: dict[str, str],
    contents: Contents,
    verify: bool,
) -> None:
    version = metadata.get(VERSION, PLAIN_VERSION)
    if version not in (PLAIN_VERSION, EXTENDED_VERSION):
        raise UnsupportedFormatError(
            f"{file.label} has format version {version!r}, and this release reads up to "
            f"version {EXTENDED_VERSION}. Upgrade autodiff-lab."
        )
    claimed = metadata.pop(HEADER_CHECKSUM, None)
    if claimed != hash_header({METADATA: metadata, **tensors}):
        if not verify:
            return  # The tree may describe other tensors than these, so it is left out.
        raise ChecksumError(
            f"The header of {file.label} fails its checksum: it is damaged, or another program "
            "rewrote the file and kept our metadata. verify=False reads its tensors as they are."
        )
    try:
        contents.template = parse(parse_json(file, metadata[TREE]), contents.entries)
        chunk_size, digests = int(metadata[CHUNK_SIZE]), parse_json(file, metadata[CHECKSUMS])
        for name, entry in contents.entries.items():
            expected = digests_length(entry.info.nbytes, chunk_size)
            if not is_count(chunk_size) or len(digests[name]) != expected:
                raise damaged(file, f"the checksums of {name!r} do not cover it")
            if verify:
                checksums = Checksums(chunk_size, str(digests[name]))
                contents.entries[name] = replace(entry, checksums=checksums)
    except CheckpointError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError):
        raise damaged(file, "the description of its tree or checksums is malformed") from None
