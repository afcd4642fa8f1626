"""Saving a tree as a safetensors file with our version, structure and checksums."""

import json
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from autodiff.checkpoint.atomic import replacing
from autodiff.checkpoint.checksums import chunk_size_for, digests_length, hash_chunks, hash_header
from autodiff.checkpoint.dtypes import CODES, with_byte_order
from autodiff.checkpoint.entry import bytes_of
from autodiff.checkpoint.errors import LimitError, UnsavableError, WriteError
from autodiff.checkpoint.formats import safetensors as keys
from autodiff.checkpoint.structure import Leaf, flatten
from autodiff.core.tensor import Tensor
from cache.sources.local import is_mangled_url

MAX_LINKS = 40
OTHER_FORMATS = (
    *(".npy", ".npz", ".json", ".pt", ".pth", ".bin", ".ckpt", ".tar"),
    *(".pkl", ".pickle", ".h5", ".hdf5", ".onnx", ".gguf"),
)


def save(
    path: str | os.PathLike[str], tree: object, metadata: Mapping[str, str] | None = None
) -> None:
    """Write a tree of arrays, tensors and Python scalars to a local file, as safetensors.

    The tree may nest dicts, lists, tuples and dataclasses, and may hold PyTorch's tensors.
    The save is atomic: whatever goes wrong, a file that was there before stays whole.
    """
    target = _checked_path(path)
    leaves, structure, is_extended = flatten(tree)
    # Widest elements first, so that every tensor is aligned for readers that map the file.
    order = sorted(leaves, key=lambda name: -leaves[name].dtype.itemsize)
    sizes = {name: math.prod(leaves[name].shape) * leaves[name].dtype.itemsize for name in order}
    tensors = _lay_out(leaves, sizes)
    chunk_size = chunk_size_for(sum(sizes.values()))
    notes = {
        **_checked_metadata({} if metadata is None else metadata),
        keys.VERSION: keys.EXTENDED_VERSION if is_extended else keys.PLAIN_VERSION,
        keys.TREE: _compact(structure),
        keys.CHUNK_SIZE: str(chunk_size),
    }
    # Digests have a known length, so the data can be hashed as it is written, and the header last.
    digests = {name: "0" * digests_length(size, chunk_size) for name, size in sizes.items()}
    data_start = len(_encode_header(tensors, notes, digests))
    try:
        with replacing(target) as file:
            file.seek(data_start)
            for name in order:
                data = _little_endian_rows(leaves[name])
                digests[name] = hash_chunks(data, chunk_size)
                file.write(data)
            file.seek(0)
            file.write(_encode_header(tensors, notes, digests))
    except OSError as error:
        message = f"Could not save {target}: {error.strerror}. Nothing at that path was changed."
        raise WriteError(error.errno, message) from error


def _checked_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise UnsavableError(
            f"The path comes first, not a {type(path).__name__}: save(path, tree)."
        )
    text = os.fspath(path)
    if "://" in text or is_mangled_url(text):
        raise UnsavableError("Cannot save to a URL. Save to a local path, and upload it.")
    if text.endswith(("/", os.sep)):
        raise UnsavableError(f"{text} names a folder. Add a file name, such as model.safetensors.")
    if text.lower().endswith(OTHER_FORMATS):
        raise UnsavableError(
            f"Checkpoints are saved as safetensors, so the name {text} would mislead other "
            "programs. End it in .safetensors."
        )
    target = Path(os.path.expanduser(text))
    if os.path.lexists(target) and _leads_into_hub_cache(target):
        raise UnsavableError(
            f"{text} is in the Hugging Face Hub's cache, or links to it. Other revisions and "
            "programs share that file, and trust it to be the Hub's. Save under another path."
        )
    return target


def _leads_into_hub_cache(path: Path) -> bool:
    """Each link on the way is looked at, because the last may lead on to a store of its own."""
    for _ in range(MAX_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if re.search(r"/(model|dataset|space|kernel)s--[^/]+/(snapshots|blobs)/", path.as_posix()):
            return True
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return False


def _checked_metadata(metadata: Mapping[str, str]) -> Mapping[str, str]:
    if not isinstance(metadata, Mapping):
        raise UnsavableError(
            f"metadata must be a dict of strings, not a {type(metadata).__name__}."
        )
    for key, value in metadata.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise UnsavableError(
                f"metadata maps strings to strings, but its entry {key!r} does not. Use str(...), "
                "or put the value in the tree."
            )
        if key in keys.OUR_KEYS:
            raise UnsavableError(f"The metadata key {key!r} belongs to the format. Use another.")
    return metadata


def _lay_out(leaves: Mapping[str, Leaf], sizes: Mapping[str, int]) -> dict[str, Any]:
    """The header's entries in the tree's order, for data in the order of `sizes`."""
    if keys.METADATA in leaves:
        raise UnsavableError(f"The format reserves the name {keys.METADATA!r}. Rename that array.")
    tensors: dict[str, Any] = dict.fromkeys(leaves)
    position = 0
    for name, size in sizes.items():
        dtype = leaves[name].dtype
        code = CODES.get(dtype.name)
        if code is None:
            hint = "its .real and .imag" if dtype.kind == "c" else "numbers, or its .tolist()"
            raise UnsavableError(f"safetensors has no dtype {dtype} for {name!r}. Save {hint}.")
        shape = list(leaves[name].shape)
        tensors[name] = {"dtype": code, "shape": shape, "data_offsets": [position, position + size]}
        position += size
    return tensors


def _little_endian_rows(leaf: Leaf) -> memoryview:
    array = leaf.numpy() if isinstance(leaf, Tensor) else leaf
    return bytes_of(np.asarray(array, with_byte_order(array.dtype, "<"), order="C"))


def _encode_header(
    tensors: Mapping[str, Any], notes: Mapping[str, str], digests: Mapping[str, str]
) -> bytes:
    metadata = {**notes, keys.CHECKSUMS: _compact(digests)}
    header = {keys.METADATA: metadata, **tensors}
    metadata[keys.HEADER_CHECKSUM] = hash_header(header)
    try:
        text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        raise UnsavableError(
            f"A name or the metadata holds {error.object[error.start]!r}, which UTF-8 cannot "
            "store. Remove it."
        ) from None
    text += b" " * (-len(text) % 8)
    if len(text) > keys.MAX_HEADER_BYTES:
        raise LimitError(
            f"The header would take {len(text):,} bytes, and the limit is "
            f"{keys.MAX_HEADER_BYTES:,}. Store long lists of numbers as arrays."
        )
    return len(text).to_bytes(8, "little") + text


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
