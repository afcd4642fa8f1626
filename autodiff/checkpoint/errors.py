"""What can be wrong with a checkpoint. A file that cannot be reached raises `cache`'s errors."""

from autodiff.core.errors import AutodiffError
from cache import CachedFile


class CheckpointError(AutodiffError):
    """The base of the errors about a checkpoint."""


class DamagedFileError(CheckpointError, ValueError):
    """The file breaks the rules of its format."""


class ChecksumError(DamagedFileError):
    """The bytes are not those that were saved."""


class UnsupportedFormatError(CheckpointError, ValueError):
    """The file, or one tensor of it, is of a kind that we do not read."""


class PythonObjectError(UnsupportedFormatError):
    """The file is intact, but holds an object that only running code could build."""


class LimitError(CheckpointError, ValueError):
    """A header, a nesting or an inflated size is past its limit."""


class UnknownTensorError(CheckpointError, KeyError):
    """The checkpoint has no tensor of this name."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the sentence in quotes.


class UnsavableError(CheckpointError, ValueError):
    """This tree, metadata or path cannot be saved as it is."""


class WriteError(CheckpointError, OSError):
    """The operating system refused the write. Any earlier file is whole."""


def damaged(file: CachedFile, problem: str) -> DamagedFileError:
    return DamagedFileError(f"{file.label} is damaged: {problem}. Download or save it again.")


def check_length(file: CachedFile, expected: int) -> None:
    if file.size < expected:
        raise damaged(file, f"it is truncated, with {file.size:,} of {expected:,} bytes")
    if file.size > expected:
        raise damaged(file, f"it is too long, with {file.size - expected:,} bytes after its data")
