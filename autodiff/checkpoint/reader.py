"""Opening and loading checkpoints."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass, replace
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from autodiff.checkpoint import summary
from autodiff.checkpoint.dtypes import is_floating, resolve
from autodiff.checkpoint.entry import Array, Contents, Entry
from autodiff.checkpoint.errors import (
    CheckpointError,
    PythonObjectError,
    UnknownTensorError,
    UnsupportedFormatError,
)
from autodiff.checkpoint.folders import open_file_or_folder
from autodiff.checkpoint.formats import read_contents
from autodiff.checkpoint.formats.npy import StoredDtype, name_raw_dtypes
from autodiff.checkpoint.reading import ReadOptions, read_tensors
from autodiff.checkpoint.slicing import TensorSlicer
from autodiff.checkpoint.structure import complex_parts, fill, placeholder
from autodiff.core.errors import suggest
from cache import CachedFile
from cache.opener import FileOpener, Location, default_opener

if TYPE_CHECKING:
    from cache import CachingFileSystem


class Checkpoint(Mapping[str, Array]):
    """One version of a file, as a lazy mapping from names to arrays. `open` makes one.

    Only the header has been read. Every array that comes out is new, writable and yours. It can
    be pickled for a worker, which then opens the same version.
    """

    # Mapping's own comparison would download both files.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, file: CachedFile, contents: Contents, options: ReadOptions) -> None:
        self._file = file
        self._contents = contents
        self._options = options
        self.path = file.label
        self.is_local = file.is_local
        self.version = tuple(each.signature for each in (file, *contents.shards))
        """Two opens of an unchanged file give equal versions."""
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

    def get(self, name: str, default: Any = None) -> Any:
        """Mapping's own would spend a long time finding a suggestion that nobody reads."""
        return self[name] if name in self._contents.entries else default

    def read(self, names: Iterable[str] | None = None) -> dict[str, Array]:
        """These tensors, or all of them, fetched together."""
        if names is None:
            names = self
        wanted = [names] if isinstance(names, str) else list(dict.fromkeys(names))
        arrays = read_tensors([self._entry(name) for name in wanted], self._options)
        return dict(zip(wanted, arrays, strict=True))

    def slice(self, name: str, *, verify: bool = True) -> TensorSlicer:
        """`checkpoint.slice(name)[rows]` fetches those rows alone.

        The first slice of a tensor in an .npz or PyTorch archive reads all of it to check its
        CRC, unless `verify` is False.
        """
        options = self._options if verify else replace(self._options, verify=False)
        return TensorSlicer(self._entry(name), options)

    def tree(
        self, classes: Sequence[type] | None = None, functions: Sequence[Callable[..., Any]] = ()
    ) -> Any:
        """Everything, nested as it was saved. See `load`."""
        if not all(isinstance(each, type) and is_dataclass(each) for each in classes or ()):
            raise TypeError("classes must be a list of dataclasses, as in classes=[Params].")
        skipped = {
            name: placeholder(f"array of {entry.info.dtype}")
            for name, entry in self._contents.entries.items()
            if self._options.skip_unknown and isinstance(entry.refusal, UnsupportedFormatError)
        }
        # `dtype` converts real numbers only, so it must not round the halves of a complex one.
        halves = complex_parts(self._contents.template)
        unrounded = read_tensors(list(map(self._entry, halves)), replace(self._options, dtype=None))
        arrays = dict(zip(halves, unrounded, strict=True))
        arrays |= self.read(name for name in self if name not in skipped and name not in arrays)
        return fill(self._contents.template, {**arrays, **skipped}, classes, functions)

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
        hint = suggest(name, self) or " list(checkpoint) gives the names."
        raise UnknownTensorError(f"{self.path} has no tensor {name!r}.{hint}")


def open(
    path_or_url: Location,
    fs: "CachingFileSystem | None" = None,
    *,
    dtype: DTypeLike | None = None,
    stored_dtype: StoredDtype = None,
    skip_unknown: bool = False,
    verify: bool = True,
    progress: bool | None = None,
    max_inflated_bytes: int = ReadOptions.max_inflated_bytes,
) -> Checkpoint:
    """Read the header of a safetensors, PyTorch, .npy or .npz file, or of a model's folder.

    `dtype` converts every floating-point tensor, as from bfloat16 to `np.float32`.
    `stored_dtype` names the type of arrays that `np.save` wrote as raw bytes. `skip_unknown` puts
    a placeholder where the file has a Python object, in place of refusing it. `verify=False`
    skips the checksums, to salvage a damaged file. `progress` forces the progress line on or
    off; by default a read shows it after a second.
    """
    wanted = None if dtype is None else resolve(dtype)
    if wanted is not None and not is_floating(wanted):
        raise TypeError(f"dtype converts floats to other floats, such as np.float32, not {wanted}.")
    options = ReadOptions(verify, progress, max_inflated_bytes, wanted, skip_unknown)
    opener = _opener_of(fs)
    file = open_file_or_folder(path_or_url, opener)
    try:
        contents = read_contents(file, opener, options)
        name_raw_dtypes(contents, stored_dtype)
    except BaseException as error:
        if isinstance(error, CheckpointError) and not isinstance(error, PythonObjectError):
            file.forget()  # The damage may have happened on the way here.
        file.close()
        raise
    return Checkpoint(file, contents, options)


def load(
    path_or_url: Location,
    fs: "CachingFileSystem | None" = None,
    *,
    classes: Sequence[type] | None = None,
    functions: Sequence[Callable[..., Any]] = (),
    **options: Any,
) -> Any:
    """The tree that was saved, with NumPy arrays for its tensors. It takes the options of `open`.

    A dataclass comes back as the class of that name among `classes`, or by default among those
    that your own code has defined. If there is none, it comes back as a dict of its fields.
    `functions` are your own functions that its fields may name, such as an activation.
    """
    with open(path_or_url, fs, **options) as checkpoint:
        return checkpoint.tree(classes, functions)


def _opener_of(fs: "CachingFileSystem | None") -> FileOpener:
    if fs is None:
        return default_opener()
    from cache import CachingFileSystem

    if not isinstance(fs, CachingFileSystem):
        raise TypeError(
            f"fs must be a cache.CachingFileSystem, not a {type(fs).__name__}. It takes a "
            "driver's settings as storage_options."
        )
    return fs.opener
