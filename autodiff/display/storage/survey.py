"""The numbers behind a tensor's pictures, from a scan of all its values or of a sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from autodiff.checkpoint import Checkpoint, UnsupportedFormatError
from autodiff.checkpoint.entry import Array

PIECE_VALUES = 2**20
BANDS = 16
BINS = 48
HEAT_ROWS, HEAT_COLUMNS = 96, 160


class Rows:
    """A tensor, or evenly spaced bands along its first axis, as pieces of a matrix.

    The last axis runs across the matrix and the others down. A vector is one column.
    """

    def __init__(self, checkpoint: Checkpoint, name: str, most_values: float, sample: int) -> None:
        self.shape = shape = checkpoint.tensors[name].shape
        self.width = shape[-1] if len(shape) > 1 else 1
        self._name = name
        self._length, self._row_values = shape[0] if shape else 1, math.prod(shape[1:])
        self._tensor = checkpoint.slice(name)
        self._whole: Array | None = None
        self._sampled: Array | None = None
        wanted = max(sample // self._row_values, 1)
        if not self._tensor.fetches_rows or math.prod(shape) <= PIECE_VALUES // 8:
            self._whole = np.atleast_1d(checkpoint[name])
        elif math.prod(shape) > most_values and wanted < self._length:
            bands = min(BANDS, wanted)
            starts = np.linspace(0, self._length - wanted // bands, bands).astype(np.intp)
            self._sampled = np.unique(starts[:, None] + np.arange(wanted // bands))
            # An archive's CRC covers a whole tensor, which is what a sample is meant to avoid.
            is_cheap_to_check = checkpoint.format.endswith("safetensors")
            self._whole = checkpoint.slice(name, verify=is_cheap_to_check)[self._sampled]
        self.rows_read = self._length if self._sampled is None else len(self._sampled)
        self.size = self.rows_read * self._row_values
        self.is_sample = self._sampled is not None

    def pieces(self) -> Iterator[tuple[int, Array]]:
        """Each piece, and how many of the matrix's rows came before it."""
        step, before = max(PIECE_VALUES // self._row_values, 1), 0
        for start in range(0, self.rows_read, step):
            rows = (self._tensor if self._whole is None else self._whole)[start : start + step]
            if not np.can_cast(rows.dtype, np.complex128, "same_kind"):
                raise UnsupportedFormatError(f"{self._name!r} holds {rows.dtype}, not numbers.")
            matrix, height = rows.reshape(-1, self.width), max(PIECE_VALUES // self.width, 1)
            for first in range(0, len(matrix), height):
                yield before + first, matrix[first : first + height]
            before += len(matrix)

    def flat_indices(self, positions: Array) -> Array:
        """Where the values at these positions among the pieces lie in the flattened tensor."""
        if self._sampled is None:
            return positions
        rows, rest = np.divmod(positions, self._row_values)
        return np.asarray(self._sampled.astype(np.int64)[rows] * self._row_values + rest)


def _real(piece: Array) -> Array:
    with np.errstate(all="ignore"):
        return (np.abs(piece) if piece.dtype.kind == "c" else piece).astype(np.float64)


@dataclass
class Statistics:
    """These describe the finite values. `typical` is a magnitude that only outliers exceed."""

    low: float
    high: float
    mean: float
    std: float
    typical: float


@dataclass
class Survey:
    size: int
    zeros: int
    not_finite: int
    statistics: Statistics | None
    is_sample: bool


def survey(rows: Rows) -> Survey:
    zeros, parts, ends, magnitudes = 0, [], [], []
    stride = rows.size // PIECE_VALUES | 1
    for _, piece in rows.pieces():
        values = _real(piece)
        zeros += values.size - int(np.count_nonzero(values))
        finite = values[np.isfinite(values)]
        if finite.size:
            exact = piece if piece.dtype.kind in "iu" else finite  # Floats round large integers.
            ends += [exact.min().item(), exact.max().item()]
            # A run that has diverged holds values whose squares overflow.
            scale = float(max(map(abs, ends[-2:]))) or 1.0
            unit = finite / scale
            parts.append((finite.size, unit.mean() * scale, unit.std() * scale))
            magnitudes.append(np.abs(finite[::stride]))
    if not parts:
        return Survey(rows.size, zeros, rows.size, None, rows.is_sample)
    scale = float(max(map(abs, ends))) or 1.0
    counts, means, stds = np.array(parts).T
    mean = np.average(means / scale, weights=counts)
    variance = np.average((stds / scale) ** 2 + (means / scale - mean) ** 2, weights=counts)
    typical = float(np.quantile(np.concatenate(magnitudes), 0.999, method="higher")) or scale
    found = Statistics(min(ends), max(ends), float(mean) * scale, variance**0.5 * scale, typical)
    return Survey(rows.size, zeros, rows.size - int(counts.sum()), found, rows.is_sample)


@dataclass
class Histogram:
    counts: list[int]
    low: float
    high: float


def histogram(rows: Rows, low: float, high: float) -> Histogram:
    scale = float(max(abs(low), abs(high))) or 1.0
    first, last = low / scale, high / scale
    if last - first < 1e-9:  # All values are equal, so they go in the middle.
        first, last = max(first - 0.5, -1.0), min(last + 0.5, 1.0)
    counts = np.zeros(BINS, np.int64)
    for _, piece in rows.pieces():
        values = _real(piece)
        counts += np.histogram(values[np.isfinite(values)] / scale, BINS, (first, last))[0]
    return Histogram(counts.tolist(), first * scale, last * scale)


@dataclass
class HeatMap:
    """Each cell is one element of the tensor, chosen from up to `pooled` neighbours."""

    elements: Array
    flat_indices: Array
    pooled: int

    @property
    def values(self) -> Array:
        return _real(self.elements)


def heat_map(rows: Rows) -> HeatMap:
    """A cell takes the element of largest magnitude, so that no outlier or NaN is lost."""
    height, is_vector = rows.size // rows.width, len(rows.shape) < 2
    down = math.ceil(height / (HEAT_COLUMNS if is_vector else HEAT_ROWS))
    across = math.ceil(rows.width / HEAT_COLUMNS)
    shape = (math.ceil(height / down), math.ceil(rows.width / across))
    columns = np.arange(shape[1])
    largest, positions = np.full(shape, -1.0), np.zeros(shape, np.int64)
    elements: Array = np.empty(0)
    for before, piece in rows.pieces():
        elements = elements if before else np.zeros(shape, piece.dtype)
        magnitude = np.abs(_real(piece))
        magnitude[np.isnan(magnitude)] = np.inf
        padded = np.pad(magnitude, [(0, 0), (0, -rows.width % across)], constant_values=-1)
        for line in range(before // down, (before + len(piece) - 1) // down + 1):
            top = max(line * down - before, 0)
            band = padded[top : (line + 1) * down - before].reshape(-1, shape[1], across)
            best = band.swapaxes(0, 1).reshape(shape[1], -1).argmax(axis=1)
            row, column = top + best // across, columns * across + best % across
            wins = magnitude[row, column] > largest[line]
            largest[line, wins] = magnitude[row, column][wins]
            elements[line, wins] = piece[row, column][wins]
            positions[line, wins] = ((before + row.astype(np.int64)) * rows.width + column)[wins]
    indices = rows.flat_indices(positions)
    if is_vector:
        elements, indices = elements.T, indices.T
    return HeatMap(elements, indices, down * across)
