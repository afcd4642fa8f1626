"""Memory for the results of a read.

Most of a local load is spent on page faults. NumPy asks for huge pages, which need far fewer, but
only for arrays of 4 MiB or more. So medium arrays are cut side by side from larger slabs.
"""

from collections.abc import Sequence

import numpy as np

from autodiff.checkpoint.entry import Array, Entry

MEDIUM_SIZES = range(2**19, 2**22)
SLAB_BYTES = 2**24
"""This is also the most memory that keeping one medium array can keep alive."""
ALIGNMENT = 64


def allocate(entries: Sequence[Entry]) -> list[Array]:
    """An uninitialised array for each entry. No two overlap."""
    sizes = [entry.info.nbytes for entry in entries]
    slab = np.empty(0, np.uint8)
    arrays = []
    for index, (entry, size) in enumerate(zip(entries, sizes, strict=True)):
        memory = None
        if size in MEDIUM_SIZES:
            if len(slab) < size:
                slab = np.empty(_slab_size(sizes[index:]), np.uint8)
            memory, slab = slab[:size], slab[_padded(size) :]
        arrays.append(np.ndarray(entry.info.shape, entry.dtype, memory, order=entry.order))
    return arrays


def _slab_size(upcoming: list[int]) -> int:
    """Room for exactly as many of the next medium arrays as fit."""
    total = 0
    for size in upcoming:
        if size in MEDIUM_SIZES:
            if total + _padded(size) > SLAB_BYTES:
                break
            total += _padded(size)
    return total


def _padded(size: int) -> int:
    return size + -size % ALIGNMENT
