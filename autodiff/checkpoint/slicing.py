"""Indexing a tensor that is still in its file, fetching only the rows that are wanted."""

from itertools import pairwise
from typing import Any

import numpy as np

from autodiff.checkpoint.checksums import SMALLEST_CHUNK
from autodiff.checkpoint.entry import Array, Entry
from autodiff.checkpoint.reading import ReadOptions, decode, read_byte_ranges, read_tensors

LARGEST_GAP_READ = 4096
"""Skipping fewer bytes than this between two rows costs more than reading them."""


class TensorSlicer:
    """Index it as you would the array. The first index decides which bytes are fetched."""

    def __init__(self, entry: Entry, options: ReadOptions) -> None:
        self._entry = entry
        self._options = options
        self.shape = entry.info.shape

    def __repr__(self) -> str:
        return f"<slicer of {self._entry}, shape {self.shape}>"

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        selection = self._select(first) if self.fetches_rows else None
        if selection is None:
            array = read_tensors([self._entry], self._options)[0]
        else:
            stored, among_rows = selection
            array, index = decode(self._entry, stored, self._options), (among_rows, *rest)
        result = array[index]
        # A small view would keep all that was fetched alive.
        is_small_view = isinstance(result, np.ndarray) and 2 * result.nbytes < array.nbytes
        return result.copy() if is_small_view else result

    @property
    def fetches_rows(self) -> bool:
        """Whether each row lies in one piece in the file, so that it can be fetched alone."""
        entry = self._entry
        is_plain = entry.order == "C" and not (entry.strides or entry.is_deflated or entry.refusal)
        return is_plain and bool(self.shape) and entry.info.nbytes > 0

    def _select(self, index: Any) -> tuple[Array, Any] | None:
        """The rows that the index names, and the index that picks the same from among them."""
        count = self.shape[0]
        if isinstance(index, slice):
            rows = range(count)[index]
            if len(rows) == count:
                return None  # A whole read costs no more.
            order = slice(None, None, 1 if rows.step > 0 else -1)
            rows = rows[order]
            if rows.step == 1 and rows:
                return self._read_runs([(rows.start, rows.stop)])[0], order
            return self._read_rows(np.arange(rows.start, rows.stop, rows.step)), order

        wanted = np.asarray(index)
        if wanted.dtype.kind == "b" and wanted.shape == (count,):
            wanted = np.flatnonzero(wanted)
        if isinstance(index, list) and wanted.size == 0:
            wanted = wanted.astype(np.int64)
        if wanted.dtype.kind not in "iu":
            return None
        outside = wanted[(wanted < -count) | (wanted >= count)]
        if outside.size:
            raise IndexError(f"There is no row {outside[0]}: {self._entry} has {count} rows.")
        distinct, positions = np.unique(wanted.astype(np.int64) % count, return_inverse=True)
        return self._read_rows(distinct), positions.reshape(wanted.shape)[()]

    def _read_rows(self, rows: Array) -> Array:
        """The rows with these ascending numbers."""
        result = np.empty((len(rows), *self.shape[1:]), self._entry.dtype)
        if len(rows) == 0:
            return result
        checksums = self._entry.checksums
        # Rows that are less than a chunk apart have no whole chunk between them to skip.
        largest_gap = checksums.chunk_size - 1 if checksums else LARGEST_GAP_READ
        if self._entry.member and self._options.verify:
            largest_gap = SMALLEST_CHUNK - 1
        gaps = (np.diff(rows) - 1) * self._row_bytes
        groups = list(pairwise([0, *(np.flatnonzero(gaps > largest_gap) + 1), len(rows)]))
        runs = [(int(rows[start]), int(rows[stop - 1]) + 1) for start, stop in groups]
        for (start, stop), run in zip(groups, self._read_runs(runs), strict=True):
            result[start:stop] = run[rows[start:stop] - rows[start]]
        return result

    def _read_runs(self, runs: list[tuple[int, int]]) -> list[Array]:
        ranges = [(start * self._row_bytes, stop * self._row_bytes) for start, stop in runs]
        parts = read_byte_ranges(self._entry, ranges, self._options)
        return [part.view(self._entry.dtype).reshape(-1, *self.shape[1:]) for part in parts]

    @property
    def _row_bytes(self) -> int:
        return self._entry.info.nbytes // self.shape[0]
