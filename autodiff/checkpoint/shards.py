"""A sharded model: a JSON index whose `weight_map` gives each tensor's file."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from autodiff.checkpoint.entry import Contents
from autodiff.checkpoint.errors import LimitError, UnsupportedFormatError, damaged
from autodiff.checkpoint.header import MAX_HEADER_BYTES, parse_json, read_safetensors
from cache import CachedFile, CachingFileSystem

SHARDS_AT_ONCE = 16


def read_shards(index_file: CachedFile, fs: CachingFileSystem, verify: bool) -> Contents:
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
