"""Telling what a file is from its first bytes, never from its name."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from autodiff.checkpoint.entry import Contents
from autodiff.checkpoint.errors import LimitError, UnsupportedFormatError
from autodiff.checkpoint.header import MAX_HEADER_BYTES, damaged, parse_json, read_safetensors
from autodiff.checkpoint.npy import pickle_refusal, read_npy, read_npz
from cache import CachedFile, CachingFileSystem

SHARDS_AT_ONCE = 16

_LOOKALIKES = {
    b"version https://git-lfs": (
        "a Git LFS pointer, not the file that it points to. Run `git lfs pull`, or open the "
        "file's hf:// address"
    ),
    b"<": (
        "an HTML or XML page, such as a login page or a file's preview. Use the link that "
        "downloads the file itself (on the Hugging Face Hub, /resolve/ in place of /blob/)"
    ),
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"\x89HDF": "an HDF5 file. Read it with h5py",
    b"GGUF": "a GGUF file. Use the model's .safetensors file",
}


def read_contents(file: CachedFile, fs: CachingFileSystem, verify: bool) -> Contents:
    start = file.read_ranges([(0, 256)])[0]
    # A safetensors file starts with a length, whose low bytes can imitate any short signature.
    if start[4:8] == bytes(4) and start[8:].lstrip().startswith(b"{"):
        return read_safetensors(file, verify)
    if start.startswith(b"\x93NUMPY"):
        return read_npy(file)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return read_npz(file)
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    if text.startswith(b"{") and b"\0" not in start:
        return _read_shards(file, fs, verify)
    if start.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise pickle_refusal(file)
    for signature, description in _LOOKALIKES.items():
        if text.startswith(signature):
            raise UnsupportedFormatError(f"{file.label} is {description}.")
    if file.size < 10:
        raise damaged(file, f"it is truncated to {file.size} bytes" if start else "it is empty")
    if start[8:10] == b'{"':
        return read_safetensors(file, verify)
    raise UnsupportedFormatError(
        f"{file.label} is not a safetensors, .npy or .npz file, or its start is damaged: it "
        f"begins with {start[:16]!r}."
    )


def _read_shards(index_file: CachedFile, fs: CachingFileSystem, verify: bool) -> Contents:
    """A sharded model: a JSON index whose `weight_map` gives each tensor's file."""
    if index_file.size > MAX_HEADER_BYTES:
        raise LimitError(
            f"{index_file.label} is JSON of {index_file.size:,} bytes, and the limit for the "
            f"index of a sharded model is {MAX_HEADER_BYTES:,}."
        )
    index = parse_json(index_file, index_file.read_ranges([(0, index_file.size)])[0])
    weight_map = index.get("weight_map")
    if not isinstance(weight_map, dict):
        raise UnsupportedFormatError(
            f"{index_file.label} is JSON with no weight_map. Open the model's .safetensors file, "
            "or its .safetensors.index.json."
        )
    for shard in weight_map.values():
        if not _stays_in_folder(shard):
            raise damaged(index_file, f"the shard name {shard!r} leads out of its folder")

    contents = Contents("sharded safetensors", {}, _as_text(index.get("metadata")))
    with ExitStack() as opened:

        def read_shard(name: str) -> Contents:
            file = opened.enter_context(fs.open(index_file.sibling(name)))
            contents.shards.append(file)
            if file.read_ranges([(4, 4)])[0] != bytes(4):
                raise UnsupportedFormatError(
                    f"The shard {file.label} is not a safetensors file. If it is a Git LFS "
                    "pointer, run `git lfs pull`; if a pickle, use the model's safetensors index."
                )
            return read_safetensors(file, verify)

        names = list(dict.fromkeys(weight_map.values()))
        with ThreadPoolExecutor(SHARDS_AT_ONCE) as pool:
            shards = dict(zip(names, pool.map(read_shard, names), strict=True))
        for name, shard in weight_map.items():
            if name not in shards[shard].entries:
                raise damaged(index_file, f"it places {name!r} in {shard}, which lacks it")
            contents.entries[name] = shards[shard].entries[name]
        opened.pop_all()
    return contents


def _stays_in_folder(name: object) -> bool:
    if not isinstance(name, str) or not name.isprintable() or set(name) & set(":\\?#"):
        return False
    return all(part not in ("", "..") for part in name.split("/"))


def _as_text(metadata: Any) -> dict[str, str]:
    if not isinstance(metadata, dict):
        return {}
    return {key: each if type(each) is str else json.dumps(each) for key, each in metadata.items()}
