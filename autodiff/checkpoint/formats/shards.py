"""A sharded model: a JSON index whose `weight_map` gives each tensor's file."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from autodiff.checkpoint.entry import Contents
from autodiff.checkpoint.errors import LimitError, UnsupportedFormatError, damaged
from autodiff.checkpoint.formats.safetensors import MAX_HEADER_BYTES, parse_json
from autodiff.checkpoint.structure import Slot
from cache import AccessDeniedError, CachedFile, NotFoundError
from cache.opener import FileOpener
from cache.threads import map_in_threads

SHARDS_AT_ONCE = 16


def read_shards(
    index_file: CachedFile, opener: FileOpener, read_contents: Callable[[CachedFile], Contents]
) -> Contents:
    if index_file.size > MAX_HEADER_BYTES:
        raise LimitError(
            f"{index_file.label} is JSON of {index_file.size:,} bytes, and the limit for the "
            f"index of a sharded model is {MAX_HEADER_BYTES:,}."
        )
    index = parse_json(index_file, index_file.read_ranges([(0, index_file.size)])[0])
    weight_map = index.get("weight_map")
    if not isinstance(weight_map, dict):
        raise UnsupportedFormatError(
            f"{index_file.label} is JSON with no weight_map. Open the model's folder, its "
            "weights, or their .index.json."
        )
    for shard in weight_map.values():
        if not _stays_in_folder(shard):
            raise damaged(index_file, f"the shard name {shard!r} leads out of its folder")

    template = {name: Slot(name) for name in weight_map}
    contents = Contents("", {}, template, _as_text(index.get("metadata")))
    with ExitStack() as opened:

        def read_shard(name: str) -> Contents:
            try:
                file = opened.enter_context(_open_shard(index_file.sibling(name), opener))
            except NotFoundError:
                raise NotFoundError(
                    f"{index_file.label} lists the shard {name}, which is not beside it. The "
                    "download or copy may be incomplete: fetch that file into the same folder."
                ) from None
            contents.shards.append(file)
            return read_contents(file)

        names = list(dict.fromkeys(weight_map.values()))
        shards = dict(zip(names, map_in_threads(read_shard, names, SHARDS_AT_ONCE), strict=True))
        contents.format = f"sharded {shards[names[0]].format if names else 'safetensors'}"
        for name, shard in weight_map.items():
            if name not in shards[shard].entries:
                raise damaged(index_file, f"it places {name!r} in {shard}, which lacks it")
            contents.entries[name] = shards[shard].entries[name]
        opened.pop_all()
    return contents


def _open_shard(address: str, opener: FileOpener) -> CachedFile:
    """A signed query may cover the whole folder, or the index alone beside public shards."""
    try:
        return opener.open(address, checks_own_length=True)
    except AccessDeniedError:
        if not (address.startswith("http") and "?" in address):
            raise
    return opener.open(address.partition("?")[0], checks_own_length=True)


def _stays_in_folder(name: object) -> bool:
    if not isinstance(name, str) or not name.isprintable() or set(name) & set(":\\?#"):
        return False
    return all(part not in ("", "..") for part in name.split("/"))


def _as_text(metadata: Any) -> dict[str, str]:
    if not isinstance(metadata, dict):
        return {}
    return {key: each if type(each) is str else json.dumps(each) for key, each in metadata.items()}
