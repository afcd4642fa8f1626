"""A widget that browses a checkpoint's tensors, and scrubs through a training run."""

import math
import os
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from statistics import median_low
from typing import TYPE_CHECKING, Any

import numpy as np
import traitlets

from autodiff import checkpoint
from autodiff.checkpoint import Checkpoint, CheckpointError
from autodiff.checkpoint.folders import checkpoints_in
from autodiff.checkpoint.summary import format_shape, shorten, totals
from autodiff.display.files import bundle
from autodiff.display.storage import elements, survey, tensor_view
from autodiff.display.storage.elements import Markup, join, note, size, tag
from autodiff.display.storage.survey import Rows, Survey
from autodiff.display.widget import Widget
from cache.errors import redact
from cache.opener import Location
from cache.threads import map_in_threads

if TYPE_CHECKING:
    from cache import CachingFileSystem

CHEAP_LOCAL_VALUES = 2**25
SAMPLE_VALUES = 2**20
TREND_POINTS = 24
TREND_SAMPLE_VALUES = 2**17
STEPS_AT_ONCE = 8
SECONDS_OF_DRAG = 1.0
ROWS_IN_PICTURE = 14
READ_ERRORS = (CheckpointError, OSError, ValueError)


class CheckpointBrowser(Widget):
    """Set `step` and `selected` from Python, or by hand in the page."""

    _esm = bundle("storage/browser.js")
    _css = elements.STYLES

    step = traitlets.Int(0).tag(sync=True)
    selected = traitlets.Unicode("").tag(sync=True)
    labels = traitlets.List(traitlets.Unicode()).tag(sync=True)
    listing: Any = traitlets.List().tag(sync=True)
    detail: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, run: list[Checkpoint | Location] | Path, options: dict[str, Any]) -> None:
        self._given, self._options = run, options
        self._run = self._list_run()
        self._surveys: dict[tuple[int, str], tuple[object, Survey]] = {}
        """For a step and a tensor, the version of the file that was read, and what was found."""
        self._scanned: set[tuple[int, str]] = set()
        self._last_answer = -math.inf
        step, selected = self._first_view()
        super().__init__(labels=list(map(_label, self._run)), step=step, selected=selected)
        self._refresh()
        self.observe(self._refresh, ["step", "selected"])
        self.on_msg(self._on_click)

    def __repr__(self) -> str:
        return f"<CheckpointBrowser of {self._title}>"

    def scan(self) -> None:
        """Read all of the selected tensor, in place of a sample."""
        self._scanned.add((self.step, self.selected))
        self._refresh()

    def reload(self) -> None:
        """Look at the files again, and at the folder for new ones."""
        with suppress(*READ_ERRORS):
            self._run = self._list_run()
        self._surveys.clear()
        self.labels = list(map(_label, self._run))
        if self.step < len(self._run):
            self._refresh()
        else:
            self.step = len(self._run) - 1

    def picture(self) -> str:
        names = [name for name, *_ in self.listing]
        at = names.index(self.selected) if self.selected in names else 0
        first = max(min(at - ROWS_IN_PICTURE // 2, len(names) - ROWS_IN_PICTURE), 0)
        rows = []
        for row in self.listing[first : first + ROWS_IN_PICTURE]:
            cells = [tag("td", shorten(cell)) for cell in row]
            rows.append(tag("tr", cells, aria_current=str(row[0] == self.selected).lower()))
        table = elements.table("tensors", ["Tensor", "Shape", "Dtype", "Size"], rows)
        more = len(names) > len(rows) and note(f"and {len(names) - len(rows):,} more")
        steps = len(self._run) > 1 and note(f"Checkpoint {self.step + 1} of {len(self._run)}")
        pane = tag("div.detail", Markup(self.detail["pane"]))
        columns = tag("div.columns", tag("div.list", table, more), pane)
        return elements.still(Markup(self.detail["header"]), steps, columns)

    @traitlets.validate("step")
    def _check_step(self, proposal: Any) -> int:
        if not 0 <= proposal["value"] < len(self._run):
            raise traitlets.TraitError(f"step must be from 0 to {len(self._run) - 1}.")
        return int(proposal["value"])

    def _on_click(self, _: object, action: object, buffers: object) -> None:
        if action == "scan":
            self.scan()
        elif action == "reload":
            self.reload()

    @property
    def _title(self) -> str:
        return elements.short_names(self.labels)[self.labels[self.step]]

    def _list_run(self) -> list[Checkpoint | Location]:
        if isinstance(self._given, Path):
            return [*sorted(checkpoints_in(self._given), key=elements.counting_order)]
        return self._given

    def _open(self, step: int) -> AbstractContextManager[Checkpoint]:
        item = self._run[step]
        if isinstance(item, Checkpoint):
            return nullcontext(item)
        return checkpoint.open(item, **{"progress": False, **self._options})

    def _first_view(self) -> tuple[int, str]:
        """The first step that opens, and a matrix if it has one, which makes the best picture."""
        errors = []
        for step in range(len(self._run)):
            try:
                with self._open(step) as first:
                    tensors = first.tensors
                matrices = [name for name, info in tensors.items() if len(info.shape) == 2]
                return step, next(iter(matrices or tensors), "")
            except READ_ERRORS as error:
                errors.append(error)
        raise errors[0]

    def _refresh(self, _: object = None) -> None:
        listing, readings = self.listing, None
        facts = [note("This list is from the last checkpoint that could be read.")]
        try:
            with self._open(self.step) as opened:
                listing, facts = _listing(opened), _facts(opened)
                pane, readings = self._describe(opened, self.selected)
        except READ_ERRORS as error:
            # An error in a widget's callback would go to a log that nobody reads.
            retry = tag("button.action", "Try again", data_action="reload")
            pane = tag("div.error", str(error), " ", retry, role="alert")
        reload = tag("button.action", "Reload", data_action="reload")
        header = join(tag("div.title", tag("b", self._title), facts[0], reload), facts[1:])
        with self.hold_sync():
            self.listing = listing
            # The count makes each answer a change, so that the page knows when to stop waiting.
            answers = self.detail.get("answers", 0) + 1
            self.detail = {"header": header, "pane": pane, "heat": readings, "answers": answers}
        self.update_picture()
        self._last_answer = time.monotonic()

    def _describe(self, opened: Checkpoint, name: str) -> tuple[Markup, dict[str, Any] | None]:
        if name not in opened:
            return note(f"This checkpoint has no tensor{f' {name!r}' if opened else 's'}."), None
        info, title = opened.tensors[name], tag("div.name", name)
        if 0 in info.shape:
            return join(title, note("This tensor is empty.")), None
        cheap = CHEAP_LOCAL_VALUES if opened.is_local else SAMPLE_VALUES
        most = math.inf if (self.step, name) in self._scanned else cheap
        rows = Rows(opened, name, most, SAMPLE_VALUES)
        found, heat = survey.survey(rows), survey.heat_map(rows)
        trend = self._trend(opened, name) | {self.step: found}
        charts, limit = [tensor_view.trend_chart(trend, self.step, len(self._run))], 1.0
        if own := found.statistics:
            # The run has one scale, so that scrubbing shows change. A step that has blown up is
            # left out of the others' scale, which it would flatten.
            known = [each.statistics for each in trend.values() if each.statistics]
            usual = median_low([each.typical for each in known])
            peers = [own, *(each for each in known if each.typical <= 10 * usual)]
            low, high = min(each.low for each in peers), max(each.high for each in peers)
            histogram = survey.histogram(rows, low, high)
            charts.insert(0, tensor_view.histogram_chart(histogram, rows.is_sample))
            limit = max(each.typical for each in peers)
        offer = rows.is_sample and note(
            f"A sample: {rows.rows_read:,} of {info.shape[0]:,} rows. ",
            tag("button.action", f"Scan all {size(info.nbytes)}", data_action="scan"),
        )
        pane = join(
            title,
            offer,
            heat.elements.dtype.kind == "c" and note("The figures and colours show magnitudes."),
            tensor_view.figures(found),
            tag("div.columns", charts),
            tensor_view.heat_picture(heat, limit, found),
        )
        return pane, tensor_view.heat_readings(heat, info.shape)

    def _trend(self, current: Checkpoint, name: str) -> dict[int, Survey]:
        """The tensor at evenly spaced steps of the run, read again wherever its file changed."""
        if len(self._run) == 1:
            return {}
        # Asking a server about every step would slow the slider, so we ask as a drag begins.
        has_changed = self._surveys.get((self.step, name), [current.version])[0] != current.version
        is_dragging = time.monotonic() - self._last_answer < SECONDS_OF_DRAG
        checks_all = current.is_local or has_changed or not is_dragging
        spaced = np.linspace(0, len(self._run) - 1, TREND_POINTS).round().astype(int).tolist()
        due = [at for at in {*spaced, self.step} if checks_all or (at, name) not in self._surveys]
        map_in_threads(lambda step: self._update_survey(step, name), due, STEPS_AT_ONCE)
        return {at: self._surveys[at, name][1] for at in spaced if (at, name) in self._surveys}

    def _update_survey(self, step: int, name: str) -> None:
        version, found = self._surveys.pop((step, name), (None, None))
        # A bad file shows its own error when the slider reaches it.
        with suppress(*READ_ERRORS), self._open(step) as opened:
            if name in opened and 0 not in opened.tensors[name].shape:
                if found is None or version != opened.version:
                    most = SAMPLE_VALUES if opened.is_local else TREND_SAMPLE_VALUES
                    found = survey.survey(Rows(opened, name, most, TREND_SAMPLE_VALUES))
                self._surveys[step, name] = (opened.version, found)


def browse(
    checkpoints: Checkpoint | Location | Iterable[Checkpoint | Location],
    fs: "CachingFileSystem | None" = None,
    **options: Any,
) -> CheckpointBrowser:
    """Browse an open checkpoint, a path or URL, a list of them, or a local folder of them.

    The options are those of `ad.checkpoint.open`.
    """
    options["fs"] = fs
    if isinstance(checkpoints, str | os.PathLike):
        folder = Path(os.path.expanduser(checkpoints)).absolute()
        return CheckpointBrowser(folder if os.path.isdir(folder) else [checkpoints], options)
    run = [checkpoints] if isinstance(checkpoints, Checkpoint) else list(checkpoints)
    if not run:
        raise ValueError("There is nothing to browse: the list of checkpoints is empty.")
    is_tree = isinstance(checkpoints, dict)
    if is_tree or not all(isinstance(each, Checkpoint | str | os.PathLike) for each in run):
        raise TypeError("browse takes checkpoints or their paths. Save a tree before browsing it.")
    return CheckpointBrowser([*run], options)


def _label(item: Checkpoint | Location) -> str:
    return item.path if isinstance(item, Checkpoint) else redact(os.fspath(item))


def _listing(opened: Checkpoint) -> list[list[str]]:
    return [
        [each.name, format_shape(each.shape), each.dtype, size(each.nbytes)]
        for each in opened.tensors.values()
    ]


def _facts(opened: Checkpoint) -> list[Markup]:
    metadata = [f"{shorten(key)}: {shorten(value)}" for key, value in opened.metadata.items()]
    return [note(totals(list(opened.tensors.values()))), note(" · ".join(metadata))]
