"""The files that `torch.save` writes, read without PyTorch.

A pickle describes the saved object, and each tensor in it is a view of a *storage*: a flat run of
elements that lies outside the pickle. Since PyTorch 1.6 the pickle and the storages are members of
a zip archive. Before that, they followed one another in the file.
"""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from autodiff.checkpoint.dtypes import CODES, stored_as
from autodiff.checkpoint.entry import Contents, Entry, TensorInfo, ZipMember, is_count, is_shape
from autodiff.checkpoint.errors import LimitError, UnsupportedFormatError, check_length, damaged
from autodiff.checkpoint.formats.pickles import (
    BYTES_PER_STEP,
    MalformedPickleError,
    Name,
    PickleReader,
    Unfinished,
    Unknown,
)
from autodiff.checkpoint.reading import ReadOptions, read_tensors
from autodiff.checkpoint.structure import MAX_DEPTH, ROOT_NAME, Slot, placeholder
from autodiff.checkpoint.zips import member_entry
from cache import CachedFile

MAX_PICKLE_BYTES = 100_000_000
MAX_NAME_LENGTH = 1000

_DTYPES = {f"torch.{name}": name for name in [*CODES, "complex128"]}
_STORAGES = {
    "torch.storage.UntypedStorage": "uint8",
    "torch.BoolStorage": "bool",
    "torch.ByteStorage": "uint8",
    "torch.CharStorage": "int8",
    "torch.ShortStorage": "int16",
    "torch.IntStorage": "int32",
    "torch.LongStorage": "int64",
    "torch.HalfStorage": "float16",
    "torch.BFloat16Storage": "bfloat16",
    "torch.FloatStorage": "float32",
    "torch.DoubleStorage": "float64",
    "torch.ComplexFloatStorage": "complex64",
    "torch.ComplexDoubleStorage": "complex128",
}
_STORAGES |= {name.replace("torch.", "torch.cuda."): dtype for name, dtype in _STORAGES.items()}
# PyTorch may note a conjugation or a negation on a tensor without carrying it out.
_PENDING = {"conj": np.conjugate, "neg": np.negative}


@dataclass(frozen=True)
class Storage:
    key: str
    dtype: str
    nbytes: int


@dataclass(frozen=True)
class View:
    """A tensor. Its offset and strides count elements."""

    storage: Storage
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    pending: tuple[np.ufunc, ...]


def read_zipped(
    file: CachedFile, members: dict[str, ZipMember], folder: str, options: ReadOptions
) -> Contents:
    if f"{folder}constants.pkl" in members:
        raise UnsupportedFormatError(
            f"{file.label} is a TorchScript program, not a checkpoint. In PyTorch, save "
            "torch.jit.load(path).state_dict()."
        )
    if not any(member.crc for member in members.values()):  # PyTorch can be told to skip CRCs.
        for each in members.values():
            each.crc = None
    names = [name for name in (f"{folder}data.pkl", f"{folder}byteorder") if name in members]
    _check_pickle_size(file, sum(members[name].size for name in names))
    entries = [member_entry(file, name, members[name]) for name in names]
    pickled, *order = read_tensors(entries, ReadOptions(options.verify, progress=False))
    description = _Description(file, options.skip_unknown)
    try:
        root = description.reader.read(io.BytesIO(pickled.data))
    except MalformedPickleError:
        raise damaged(file, "its pickle is malformed") from None
    for key, storage in description.storages.items():
        member = members.get(f"{folder}data/{key}")
        if member is None or member.size != storage.nbytes:
            raise damaged(file, f"its storage {key!r} is missing, or has the wrong size")
        description.places[key] = (member, 0)
    return description.contents(root, ">" if order and bytes(order[0]) == b"big" else "<")


def read_legacy(file: CachedFile, start: bytes, options: ReadOptions) -> Contents:
    """The file has five pickles: a magic number, a version, a note on the system, the object,
    and the keys of the storages. Each storage then follows its own 8-byte length."""
    while True:
        description, stream = _Description(file, options.skip_unknown), io.BytesIO(start)
        try:
            *_, root, keys = [description.reader.read(stream) for _ in range(5)]
            break
        except MalformedPickleError as error:
            if not error.is_cut_short or len(start) == file.size:
                raise damaged(file, "its pickles are truncated or malformed") from None
        # Nothing says how long the pickles are, so we try again with more of the file.
        _check_pickle_size(file, len(start) + 1)
        more = min(3 * len(start), MAX_PICKLE_BYTES - len(start))
        start += file.read_ranges([(len(start), more)])[0]
    position = stream.tell()
    are_texts = type(keys) is list and all(type(key) is str for key in keys)
    if not are_texts or len(keys) != len(set(keys)) or set(keys) != set(description.storages):
        raise damaged(file, "its list of storages does not match its tensors")
    for key in keys:
        description.places[key] = (None, position + 8)
        position += 8 + description.storages[key].nbytes
    check_length(file, position)
    return description.contents(root, "<")


def _check_pickle_size(file: CachedFile, size: int) -> None:
    if size > MAX_PICKLE_BYTES:
        raise LimitError(
            f"The pickle inside {file.label} is above the limit of {MAX_PICKLE_BYTES:,} bytes. "
            "Save large arrays as tensors."
        )


class _Description:
    """Turns the pickle into entries, and a template of the saved object."""

    def __init__(self, file: CachedFile, skip_unknown: bool) -> None:
        self._file = file
        self._entries: dict[str, Entry] = {}
        self.storages: dict[str, Storage] = {}
        self.places: dict[str, tuple[ZipMember | None, int]] = {}
        """For each storage, its member if it has one, and its offset."""
        builders: dict[str, Callable[..., Any]] = {
            "torch._utils._rebuild_tensor": _view,
            "torch._utils._rebuild_tensor_v2": _view,
            "torch._utils._rebuild_tensor_v3": _view_with_dtype,
            "torch._utils._rebuild_parameter": _first,
            "torch._utils._rebuild_parameter_with_state": _first,
            "torch._tensor._rebuild_from_type_v2": self._with_attributes,
            "torch.Size": _first,
            "torch.device": _device,
        }
        names = [*_DTYPES, *_STORAGES, "torch.Tensor", "torch.nn.parameter.Parameter"]
        self.reader = PickleReader(file.label, builders, names, self._storage, skip_unknown)

    def contents(self, root: Any, byte_order: str) -> Contents:
        self._byte_order = byte_order
        return Contents("pytorch", self._entries, self._template(root, ()))

    def _with_attributes(self, function: Any, kind: Any, arguments: Any, state: Any) -> Any:
        if function == Name("torch._tensor._rebuild_from_type_v2"):
            raise TypeError
        return kind if isinstance(kind, Unknown) else self.reader.call(function, arguments)

    def _storage(self, reference: Any) -> Storage | Unknown:
        match reference:
            case ["storage", Name(kind), str(key), _, count] | [
                "storage", Name(kind), str(key), _, count, None
            ] if is_count(count) and len(key) <= MAX_NAME_LENGTH:  # fmt: skip
                dtype = _STORAGES[kind]
                storage = Storage(key, dtype, count * stored_as(dtype).itemsize)
                if self.storages.setdefault(key, storage).nbytes != storage.nbytes:
                    raise ValueError
                return storage
            case ["storage" | "module", Unknown() as kind, *_]:
                return kind
        raise ValueError

    def _template(self, node: Any, path: tuple[Any, ...]) -> Any:
        self.reader.spend(1 + len(path) // 8)
        if len(path) > MAX_DEPTH:
            raise LimitError(
                f"{self._file.label} is nested more than {MAX_DEPTH} levels deep, or holds itself."
            )
        match node:
            case View():
                return Slot(self._add_entry(node, path))
            case dict():
                keys = [self._template(key, path) for key in node]
                pairs = zip(keys, node.values(), strict=True)
                return {key: self._template(value, (*path, key)) for key, value in pairs}
            case list() | tuple() | set() | frozenset():
                return type(node)(self._template(each, (*path, at)) for at, each in enumerate(node))
            case Unfinished(np.dtype() as dtype):
                return dtype
            case Unfinished(np.ndarray() as array) | (np.ndarray() as array):
                self.reader.spend(array.nbytes // BYTES_PER_STEP)
                return array
            case Unfinished(Unknown(text)) | Unknown(text):
                return placeholder(text)
            case Name(text):
                return text if text in _DTYPES else placeholder(self.reader.unknown(text).text)
            case Storage():
                return placeholder(self.reader.unknown("torch.Storage").text)
            case Unfinished():
                raise damaged(self._file, "its pickle leaves an array unfinished")
        return node

    def _add_entry(self, view: View, path: tuple[Any, ...]) -> str:
        name = ".".join(str(key)[: MAX_NAME_LENGTH + 1] for key in path) if path else ROOT_NAME
        if len(name) > MAX_NAME_LENGTH:
            raise LimitError(
                f"A tensor's name in {self._file.label} has over {MAX_NAME_LENGTH:,} characters."
            )
        self.reader.spend(10 + len(name) // 8)
        while name in self._entries:  # The keys 1 and "1" are spelt alike.
            name += f"#{len(self._entries)}"
        dtype = stored_as(view.dtype, self._byte_order)
        member, origin = self.places[view.storage.key]
        nbytes = math.prod(view.shape) * dtype.itemsize
        start = view.offset * dtype.itemsize if nbytes else 0
        info = TensorInfo(name, view.shape, view.dtype, nbytes)
        entry = Entry(info, self._file, origin + start, dtype, member=member, pending=view.pending)
        if order := _dense_order(view):
            entry = replace(entry, order=order)
        else:
            pairs = zip(view.shape, view.strides, strict=True)
            strides = tuple(step * dtype.itemsize if length > 1 else 0 for length, step in pairs)
            entry = replace(entry, strides=strides)
        if start + entry.extent > view.storage.nbytes:
            raise damaged(self._file, f"{name!r} reaches beyond its storage")
        if view.pending and view.dtype == "bool":
            raise damaged(self._file, f"{name!r} is a negated bool")
        self._entries[name] = replace(entry, refusal=member.refusal if member else None)
        return name


def _view(
    storage: Any,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: Any = False,
    hooks: Any = None,
    notes: Any = None,
) -> View:
    is_valid = type(storage) is Storage and is_count(offset) and is_shape(shape)
    if not is_valid or len(strides) != len(shape) or not all(map(is_count, strides)):
        raise ValueError
    pending = tuple(_PENDING[name] for name, is_set in (notes or {}).items() if is_set is True)
    return View(storage, storage.dtype, offset, tuple(shape), tuple(strides), pending)


def _view_with_dtype(*arguments: Any) -> View | Unknown:
    """Newer dtypes have no storage class of their own, so the dtype comes separately."""
    dtype = arguments[6]
    if isinstance(dtype, Unknown):
        return dtype
    return replace(_view(*arguments[:6], *arguments[7:]), dtype=_DTYPES[dtype.text])


def _first(value: Any, *_: Any) -> Any:
    return value


def _device(kind: Any, index: Any = None) -> str:
    if type(kind) is not str or not (index is None or is_count(index)):
        raise TypeError
    return kind if index is None else f"{kind[:100]}:{index}"


def _dense_order(view: View) -> Literal["C", "F"] | None:
    """The order in which the elements follow one another without gaps, if they do."""

    def is_dense(axes: list[tuple[int, int]]) -> bool:
        expected = 1
        for length, step in axes:
            if length > 1 and step != expected:
                return False
            expected *= length
        return True

    axes = list(zip(view.shape, view.strides, strict=True))
    return "C" if 0 in view.shape or is_dense(axes[::-1]) else "F" if is_dense(axes) else None
