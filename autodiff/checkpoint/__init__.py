"""Tensor files: save a tree of arrays, load it back, or open any checkpoint lazily."""

from autodiff.checkpoint.entry import TensorInfo
from autodiff.checkpoint.errors import (
    CheckpointError,
    ChecksumError,
    DamagedFileError,
    LimitError,
    UnknownTensorError,
    UnsavableError,
    UnsupportedFormatError,
    WriteError,
)
from autodiff.checkpoint.reader import Checkpoint, load, open
from autodiff.checkpoint.writer import save

__all__ = [
    "Checkpoint",
    "CheckpointError",
    "ChecksumError",
    "DamagedFileError",
    "LimitError",
    "TensorInfo",
    "UnknownTensorError",
    "UnsavableError",
    "UnsupportedFormatError",
    "WriteError",
    "load",
    "open",
    "save",
]
