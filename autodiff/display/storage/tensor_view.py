"""The numbers behind a tensor's histogram and heat map."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.checkpoint import Checkpoint, UnsupportedFormatError
from autodiff.checkpoint.entry import Array
from autodiff.display.text import number

MOST_VALUES = 2**20
BANDS = 16
BINS = 48
HEAT_ROWS, HEAT_COLUMNS = 96, 160


@dataclass
class Sample:
    """A tensor, or some of its rows, as real numbers."""

    values: Array
    note: str


@dataclass
class Statistics:
    """Of the finite values. `typical` is a magnitude that only outliers exceed."""

    low: float
    high: float
    mean: float
    std: float
    typical: float


def take_sample(checkpoint: Checkpoint, name: str, most_values: int = MOST_VALUES) -> Sample:
    """A large tensor is read as evenly spaced bands of rows, so that a click stays cheap."""
    shape = checkpoint.tensors[name].shape
    notes = []
    if math.prod(shape) <= most_values or shape[0] == 1:
        values = checkpoint[name]
    else:
        wanted = max(most_values // math.prod(shape[1:]), 1)
        bands = min(BANDS, wanted)
        height = wanted // bands
        starts = np.linspace(0, shape[0] - height, bands).astype(np.int64)
        values = checkpoint.slice(name)[np.unique(starts[:, None] + np.arange(height))]
        notes.append(f"A sample: {len(values):,} of {shape[0]:,} rows.")
    if values.dtype.kind == "c":
        values = np.abs(values)
        notes.append("Magnitudes of complex numbers.")
    if not np.can_cast(values.dtype, np.float64, "same_kind"):
        raise UnsupportedFormatError(f"{name!r} holds {values.dtype}, not numbers to draw.")
    with np.errstate(all="ignore"):
        return Sample(values.astype(np.float64), " ".join(notes))


def statistics(values: Array) -> Statistics | None:
    finite = values[np.isfinite(values)]
    if finite.size == 0:
        return None
    # A run that has diverged holds values whose squares overflow.
    scale = float(np.abs(finite).max()) or 1.0
    unit = finite / scale
    typical = float(np.quantile(np.abs(finite), 0.999, method="higher")) or scale
    mean, std = float(unit.mean()) * scale, float(unit.std()) * scale
    return Statistics(float(finite.min()), float(finite.max()), mean, std, typical)


def histogram(values: Array, low: float, high: float) -> dict[str, Any]:
    scale = max(abs(low), abs(high)) or 1.0
    first, last = low / scale, high / scale
    if last - first < 1e-9:  # All values are equal: put them in the middle.
        first, last = max(first - 0.5, -1.0), min(last + 0.5, 1.0)
    counts, _ = np.histogram(values[np.isfinite(values)] / scale, BINS, (first, last))
    return {"counts": counts.tolist(), "low": first * scale, "high": last * scale}


def heat_map(values: Array) -> dict[str, Any]:
    """The last axis runs across and the others down. Where a cell covers several values it shows
    the one of largest magnitude, so that no outlier or NaN is lost."""
    matrix = values.reshape(-1, values.shape[-1] if values.ndim else 1)
    down = math.ceil(matrix.shape[0] / HEAT_ROWS)
    across = math.ceil(matrix.shape[1] / HEAT_COLUMNS)
    padded = np.pad(matrix, [(0, -matrix.shape[0] % down), (0, -matrix.shape[1] % across)])
    rows, columns = padded.shape[0] // down, padded.shape[1] // across
    groups = padded.reshape(rows, down, columns, across).swapaxes(1, 2).reshape(rows * columns, -1)
    cells = groups[np.arange(len(groups)), np.abs(groups).argmax(axis=1)]
    return {
        "rows": rows,
        "columns": columns,
        "down": down,
        "across": across,
        # JSON has no NaN or infinity.
        "cells": [cell if math.isfinite(cell) else number(cell) for cell in cells.tolist()],
    }
