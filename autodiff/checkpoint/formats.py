"""Telling what a file is from its first bytes, never from its name."""

from autodiff.checkpoint.entry import Contents
from autodiff.checkpoint.errors import UnsupportedFormatError, damaged, pickle_refusal
from autodiff.checkpoint.header import read_safetensors
from autodiff.checkpoint.npy import read_npy
from autodiff.checkpoint.npz import read_npz
from autodiff.checkpoint.shards import read_shards
from cache import CachedFile, CachingFileSystem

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
        return read_shards(file, fs, verify)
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
