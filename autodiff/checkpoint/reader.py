"""Opening and loading checkpoints."""

import difflib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from autodiff.checkpoint import summary
from autodiff.checkpoint.entry import Array, Contents, Entry
from autodiff.checkpoint.errors import CheckpointError, UnknownTensorError
from autodiff.checkpoint.formats import read_contents
from autodiff.checkpoint.reading import ReadOptions, read_tensors
from autodiff.checkpoint.slicing import TensorSlicer
from autodiff.checkpoint.structure import rebuild
from cache import CachedFile, CachingFileSystem, default_filesystem

MAX_INFLATED_BYTES = 4 * 2**30

Location = str | os.PathLike[str]


class Checkpoint(Mapping[str, Array]):
    """One version of a file, as a lazy mapping from names to arrays. `open` makes one.

    Only the header has been read. Every array that comes out is new, writable and yours.
    """

    # Mapping's own comparison would download both files.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, file: CachedFile, contents: Contents, options: ReadOptions) -> None:
        self._file = file
        self._contents = contents
        self._options = options
        self.path = file.label
        self.format = contents.format
        self.metadata = contents.metadata
        self.tensors = {name: entry.info for name, entry in contents.entries.items()}
        """Each tensor's shape, dtype and size."""

    def __len__(self) -> int:
        return len(self._contents.entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents.entries)

    def __contains__(self, name: object) -> bool:
        return name in self._contents.entries

    def __getitem__(self, name: str) -> Array:
        return read_tensors([self._entry(name)], self._options)[0]

    def read(self, names: Iterable[str] | None = None) -> dict[str, Array]:
        """These tensors, or all of them, fetched together."""
        if names is None:
            names = self
        wanted = [names] if isinstance(names, str) else list(dict.fromkeys(names))
        arrays = read_tensors([self._entry(name) for name in wanted], self._options)
        return dict(zip(wanted, arrays, strict=True))

    def slice(self, name: str) -> TensorSlicer:
        """`checkpoint.slice(name)[rows]` fetches those rows alone."""
        return TensorSlicer(self._entry(name), self._options)

    def tree(self) -> Any:
        """Everything, nested as it was saved. Another program's file gives a flat dict."""
        arrays = self.read()
        structure = self._contents.structure
        return arrays if structure is None else rebuild(structure, arrays)

    def close(self) -> None:
        for file in (self._file, *self._contents.shards):
            file.close()

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return summary.as_text(self.path, list(self.tensors.values()))

    def _repr_html_(self) -> str:
        return summary.as_html(self.path, list(self.tensors.values()), self.metadata)

    def _entry(self, name: str) -> Entry:
        if name in self:
            return self._contents.entries[name]
        near = difflib.get_close_matches(str(name), list(self), n=1)
        hint = f"Did you mean {near[0]!r}?" if near else "list(checkpoint) gives the names."
        raise UnknownTensorError(f"{self.path} has no tensor {name!r}. {hint}")


def open(
    path_or_url: Location,
    fs: CachingFileSystem | None = None,
    *,
    verify: bool = True,
    progress: bool | None = None,
    max_inflated_bytes: int = MAX_INFLATED_BYTES,
) -> Checkpoint:
    """Read the header of a safetensors, .npy or .npz file, or of a sharded model's index.

    `verify=False` skips the checksums, to salvage a damaged file. `progress` forces the progress
    line on or off; by default a read shows it after a second.
    """
    if fs is None:
        fs = default_filesystem()
    if not isinstance(fs, CachingFileSystem):
        raise TypeError(
            f"fs must be a cache.CachingFileSystem, not a {type(fs).__name__}. It takes a "
            "driver's settings as storage_options."
        )
    file = fs.open(path_or_url)
    try:
        contents = read_contents(file, fs, verify)
    except BaseException as error:
        if isinstance(error, CheckpointError):
            file.forget()  # The damage may have happened on the way here.
        file.close()
        raise
    return Checkpoint(file, contents, ReadOptions(verify, progress, max_inflated_bytes))


def load(
    path_or_url: Location,
    fs: CachingFileSystem | None = None,
    *,
    verify: bool = True,
    progress: bool | None = None,
    max_inflated_bytes: int = MAX_INFLATED_BYTES,
) -> Any:
    """The tree that `save` was given, with NumPy arrays for its tensors. See `open`."""
    with open(
        path_or_url, fs, verify=verify, progress=progress, max_inflated_bytes=max_inflated_bytes
    ) as checkpoint:
        return checkpoint.tree()
