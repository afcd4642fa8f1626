"""Telling what a file is from its first bytes, never from its name."""

from autodiff.checkpoint.entry import Contents
from autodiff.checkpoint.errors import UnsupportedFormatError, damaged
from autodiff.checkpoint.formats import npy, pytorch
from autodiff.checkpoint.formats.safetensors import read_safetensors
from autodiff.checkpoint.formats.shards import read_shards
from autodiff.checkpoint.reading import ReadOptions
from autodiff.checkpoint.zips import list_members
from cache import CachedFile
from cache.opener import FileOpener

FIRST_BYTES = 16 * 1024
"""This much is read to recognise a file, and it often holds the whole header."""

_PYTORCH_MAGIC = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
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


def read_contents(file: CachedFile, opener: FileOpener | None, options: ReadOptions) -> Contents:
    """`opener` opens the shards of an index. It is None for a shard, which may not be an index."""
    start = file.read_ranges([(0, FIRST_BYTES)])[0]
    # A safetensors file starts with a length, whose low bytes can imitate any short signature.
    if start[4:8] == bytes(4) and start[8:].lstrip().startswith(b"{"):
        return read_safetensors(file, start, options.verify)
    if start.startswith(npy.MAGIC):
        return npy.read_npy(file, start)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        members = list_members(file)
        for name in members:
            if name.partition("/")[2] == "data.pkl":
                return pytorch.read_zipped(file, members, name.removesuffix("data.pkl"), options)
        return npy.read_npz(file, members)
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    if opener and text.startswith(b"{") and b"\0" not in start[:256]:
        return read_shards(file, opener, lambda shard: read_contents(shard, None, options))
    if start.startswith((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        if _PYTORCH_MAGIC in start[:32]:
            return pytorch.read_legacy(file, start, options)
        raise UnsupportedFormatError(
            f"{file.label} is a pickle that torch.save did not write. Loading one can run any "
            "code, so we never do. If you trust it, unpickle it and save its arrays again."
        )
    for signature, description in _LOOKALIKES.items():
        if text.startswith(signature):
            raise UnsupportedFormatError(f"{file.label} is {description}.")
    if start[257:262] == b"ustar":
        raise UnsupportedFormatError(
            f"{file.label} is a tar archive. Unpack it; or, if the earliest PyTorch saved it, "
            "load and save it again in PyTorch."
        )
    if file.size < 10:
        raise damaged(file, f"it is truncated to {file.size} bytes" if start else "it is empty")
    if start[8:10] == b'{"':
        return read_safetensors(file, start, options.verify)
    raise UnsupportedFormatError(
        f"{file.label} is not a safetensors, PyTorch, .npy or .npz file, or its start is damaged: "
        f"it begins with {start[:16]!r}."
    )
