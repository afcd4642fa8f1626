"""Adding values into an array at an index, which is the reverse of reading them from it."""

from typing import Any

import numpy as np


def add_at(buffer: np.ndarray, index: tuple[Any, ...], values: Any) -> None:
    """`buffer[index] += values`, except that a repeated index adds each time."""
    for part in index:
        if type(part) is np.ndarray and part.dtype.kind != "b":
            break
    else:
        buffer[index] += values
        return
    if buffer.dtype.char == "e":  # In float16 a running sum stalls at 2048.
        wide = buffer.astype(np.float32)
        np.add.at(wide, index, values)
        buffer[...] = wide
    elif len(index) == 1 and buffer.ndim > 1 and buffer.size and buffer.flags.c_contiguous:
        # Whole rows, as in an embedding. np.add.at is many times quicker on a flat array.
        rows = index[0]
        width = buffer.size // len(buffer)
        elements = rows.astype(np.intp).reshape(-1, 1) * width + np.arange(width)
        if np.shape(values) != rows.shape + buffer.shape[1:]:
            values = np.broadcast_to(values, rows.shape + buffer.shape[1:])
        np.add.at(buffer.reshape(-1), elements.ravel(), values.ravel())
    else:
        np.add.at(buffer, index, values)
