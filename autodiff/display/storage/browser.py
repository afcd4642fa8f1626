"""A widget that browses a checkpoint's tensors, and scrubs through a training run."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from statistics import median_low
from typing import Any

import anywidget
import numpy as np
import traitlets

from autodiff import checkpoint
from autodiff.checkpoint import Checkpoint, CheckpointError
from autodiff.checkpoint.progress import format_bytes
from autodiff.checkpoint.summary import format_shape, shorten, totals
from autodiff.display.storage import assets, tensor_view
from autodiff.display.storage.ordering import counting_order
from autodiff.display.storage.tensor_view import Statistics
from cache import CachingFileSystem, NotFoundError
from cache.errors import redact
from cache.opener import Location

TREND_POINTS = 24
TREND_VALUES = 2**17


class CheckpointBrowser(anywidget.AnyWidget):
    """Set `step` and `selected` from Python, or by hand in the page."""

    _esm = assets.script("tensor_view.js", "browser.js")
    _css = assets.STYLES

    step = traitlets.Int(0).tag(sync=True)
    selected = traitlets.Unicode("").tag(sync=True)
    labels = traitlets.List(traitlets.Unicode()).tag(sync=True)
    listing: Any = traitlets.Dict().tag(sync=True)
    detail: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, run: list[Checkpoint | Location], fs: CachingFileSystem | None) -> None:
        self._run = run
        self._fs = fs
        self._trends: dict[str, dict[int, Statistics]] = {}
        with self._open(0) as first:
            # A matrix makes the better first picture.
            names = sorted(first, key=lambda name: len(first.tensors[name].shape) != 2)
        super().__init__(labels=[_label(each) for each in run], selected=names[0] if names else "")
        self._refresh()
        self.observe(self._refresh, ["step", "selected"])

    def __repr__(self) -> str:
        return f"<CheckpointBrowser of {self.labels[self.step]}>"

    @traitlets.validate("step")
    def _check_step(self, proposal: Any) -> int:
        if not 0 <= proposal["value"] < len(self._run):
            raise traitlets.TraitError(f"step must be from 0 to {len(self._run) - 1}.")
        return int(proposal["value"])

    def _open(self, step: int) -> AbstractContextManager[Checkpoint]:
        item = self._run[step]
        if isinstance(item, Checkpoint):
            return nullcontext(item)
        return checkpoint.open(item, self._fs, progress=False)

    def _refresh(self, _: object = None) -> None:
        listing: dict[str, Any] = {"totals": "", "tensors": [], "metadata": []}
        try:
            with self._open(self.step) as opened:
                listing = _listing(opened)
                detail = self._describe(opened, self.selected) if opened else {}
        except (CheckpointError, OSError, ValueError) as error:
            # An error in a widget's callback would go to a log that nobody reads.
            detail = {"error": str(error)}
        with self.hold_sync():
            self.listing, self.detail = listing, {**detail, "step": self.step}

    def _describe(self, opened: Checkpoint, name: str) -> dict[str, Any]:
        if name not in opened:
            return {"error": f"This checkpoint has no tensor {name!r}."}
        sample = tensor_view.take_sample(opened, name)
        values = sample.values
        if values.size == 0:
            return {"name": name, "note": "This tensor is empty."}
        detail = {
            "name": name,
            "note": sample.note,
            "zeros": float(np.mean(values == 0)),
            "not_finite": int(np.sum(~np.isfinite(values))),
            "heat": tensor_view.heat_map(values),
            "limit": 1.0,
        }
        trend = self._trend(name)
        detail["trend"] = [{"step": step, **asdict(each)} for step, each in trend.items()]
        if own := tensor_view.statistics(values):
            # One scale for the run, so that scrubbing shows change. A step that has blown up is
            # left out of the others' scale, which it would flatten.
            usual = median_low([each.typical for each in trend.values()] or [0.0])
            peers = [own, *(each for each in trend.values() if each.typical <= 10 * usual)]
            low, high = min(each.low for each in peers), max(each.high for each in peers)
            detail["statistics"] = asdict(own)
            detail["histogram"] = tensor_view.histogram(values, low, high)
            detail["limit"] = max(each.typical for each in peers)
        return detail

    def _trend(self, name: str) -> dict[int, Statistics]:
        """The tensor's statistics at evenly spaced steps of the run."""
        if name not in self._trends and len(self._run) > 1:
            trend = {}
            for step in np.unique(np.linspace(0, len(self._run) - 1, TREND_POINTS).round()):
                # A bad file shows its own error when the slider reaches it.
                with suppress(CheckpointError, OSError, ValueError), self._open(int(step)) as file:
                    if name in file:
                        sample = tensor_view.take_sample(file, name, TREND_VALUES)
                        if found := tensor_view.statistics(sample.values):
                            trend[int(step)] = found
            self._trends[name] = trend
        return self._trends.get(name, {})


def browse(
    checkpoints: Checkpoint | Location | Iterable[Checkpoint | Location],
    fs: CachingFileSystem | None = None,
) -> CheckpointBrowser:
    """Browse an open checkpoint, a path or URL, a list of them, or a local folder of them."""
    run: list[Checkpoint | Location]
    if isinstance(checkpoints, str | os.PathLike):
        folder = Path(checkpoints).expanduser()
        run = [*_checkpoints_in(folder)] if os.path.isdir(folder) else [checkpoints]
    elif isinstance(checkpoints, Checkpoint):
        run = [checkpoints]
    else:
        run = list(checkpoints)
    if not run:
        raise ValueError("There is nothing to browse: the list of checkpoints is empty.")
    is_tree = isinstance(checkpoints, dict)
    if is_tree or not all(isinstance(each, Checkpoint | str | os.PathLike) for each in run):
        raise TypeError("browse takes checkpoints or their paths. Save a tree before browsing it.")
    return CheckpointBrowser(run, fs)


def _checkpoints_in(folder: Path) -> list[Path]:
    files = [path for path in folder.iterdir() if not path.name.startswith(".")]
    indexes = [path for path in files if path.name.endswith(".safetensors.index.json")]
    found = indexes or [path for path in files if path.suffix in (".safetensors", ".npz", ".npy")]
    if not found:
        raise NotFoundError(f"{folder} holds no .safetensors, .npz or .npy file.")
    return sorted(found, key=counting_order)


def _label(item: Checkpoint | Location) -> str:
    return item.path if isinstance(item, Checkpoint) else redact(os.fspath(item))


def _listing(opened: Checkpoint) -> dict[str, Any]:
    tensors = list(opened.tensors.values())
    return {
        "totals": totals(tensors),
        "tensors": [
            [each.name, format_shape(each.shape), each.dtype, format_bytes(each.nbytes)]
            for each in tensors
        ],
        "metadata": [[shorten(key), shorten(value)] for key, value in opened.metadata.items()],
    }
