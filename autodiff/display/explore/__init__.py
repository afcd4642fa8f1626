"""`ad.explore`: the stepper as a live widget, with inputs to drag."""

import functools
import html
import math
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import traitlets

from autodiff.analysis.arrays import quietly, value_of
from autodiff.analysis.shown import ShownGraph
from autodiff.core.errors import InputError, suggest
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree, leaves, leaves_with_paths, path_name, rebuild
from autodiff.display.files import bundle
from autodiff.display.geometry import stepper_folding
from autodiff.display.notations import MathML
from autodiff.display.view import Stepper, contents_of, natural_height
from autodiff.display.widget import Widget
from autodiff.provenance.sites import Call
from autodiff.transforms.arguments import Argnums, select
from autodiff.transforms.reverse import argument_names, record

_MOST_ELEMENTS = 36  # Of an array that can be edited.
_MOST_CONTROLS = 24


class Explorer(Widget):
    """Runs `f` again whenever an input changes. `.tape` is that of the last run that worked.

    Its traits can be read, set, observed and linked: `values` (the editable inputs, by name),
    `step` (-1 for the last) and `selection` (a node's name). `error` says why a run failed.
    """

    _esm = bundle("explore/widget.js")

    values = traitlets.Dict().tag(sync=True)
    step = traitlets.Int(-1).tag(sync=True)
    selection = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    error = traitlets.Unicode().tag(sync=True)
    _contents = traitlets.Dict().tag(sync=True)
    _controls: Any = traitlets.List().tag(sync=True)
    _height = traitlets.Int(590).tag(sync=True)

    def __init__(
        self,
        f: Callable[..., Any],
        args: tuple[Tree, ...],
        argnums: Argnums | None,
        ranges: Mapping[str, tuple[float, float]],
        max_nodes: int | None,
    ) -> None:
        self._f, self._args, self._argnums, self._max_nodes = f, args, argnums, max_nodes
        self._editable = _editable(f, args, argnums)
        self._counts = _counts(f, args, self._editable) if argnums is None else set()
        self.tape: Tape | None = None
        self._stepper: Stepper | None = None
        originals = {name: value_of(leaves(args)[i]) for name, i in self._editable.items()}
        self._shapes = {name: x.shape for name, x in originals.items()}
        scalars = [name for name, x in originals.items() if not x.ndim]
        if strangers := ranges.keys() - scalars:
            name = strangers.pop()
            raise InputError(
                f"ranges names {name!r}, which is no scalar input.{suggest(name, scalars)}"
            )
        super().__init__(
            values={
                name: x.tolist() if name in self._counts else x.astype(float).tolist()
                for name, x in originals.items()
            },
            _controls=[
                _control(name, x, ranges.get(name), name in self._counts)
                for name, x in originals.items()
            ],
        )
        self._run()
        if self._contents:
            self._height = natural_height(self._contents)
        self.observe(lambda change: self._run(), "values")

    @traitlets.validate("values")
    def _check_values(self, proposal: Any) -> dict[str, Any]:
        """Inputs that are not named keep their values."""
        checked = dict(self._trait_values.get("values", {}))
        for name, value in proposal["value"].items():
            if name not in self._shapes:
                raise InputError(f"No input is named {name!r}.{suggest(name, self._shapes)}")
            array = np.asarray(value, float)
            if array.shape != self._shapes[name] or not np.isfinite(array).all():
                raise InputError(f"{name} must be finite, and of shape {self._shapes[name]}.")
            if name in self._counts and array != array.round():
                raise InputError(f"{name} is a count, so it must be a whole number, not {value}.")
            checked[name] = int(array) if name in self._counts else array.tolist()
        return checked

    def _run(self) -> None:
        given = leaves(self._args)
        for name, i in self._editable.items():
            dtype = value_of(given[i]).dtype
            given[i] = np.array(self.values[name], dtype if dtype.kind == "f" else float)
        counts = {self._editable[name]: self.values[name] for name in self._counts}
        try:
            tape = _record(self._f, rebuild(self._args, given), self._argnums, counts)
            folding = stepper_folding(ShownGraph(tape), self._max_nodes)
            contents = contents_of(folding)
        except Exception as error:  # The next inputs may be fine, so the widget has to live on.
            self.error = f"{type(error).__name__}{_line_of(error)}: {error}"
        else:
            self._stepper = Stepper(folding.graph, folding.scene(), contents)
            with self.hold_sync():
                self.tape, self._contents, self.error = tape, contents, ""
            self.update_picture()

    def __repr__(self) -> str:
        return f"<Explorer of {getattr(self._f, '__name__', 'a function')}>"

    def picture(self) -> str:
        return self._stepper.still.img if self._stepper else html.escape(self.error)


def explore(
    f: Callable[..., Any],
    *args: Tree,
    argnums: Argnums | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    max_nodes: int | None = None,
) -> Explorer:
    """The stepper for `f(*args)`, with a slider for each scalar and fields for each small array.

    `argnums` is as in `ad.record`. `ranges` gives a slider's ends, as in `{"x": (0, 5)}`.
    """
    if not callable(f):
        raise InputError(
            f"explore takes a function and its arguments, not a {type(f).__name__}. "
            "For a tape, use ad.view(tape)."
        )
    return Explorer(f, args, argnums, ranges or {}, max_nodes)


def _editable(
    f: Callable[..., Any], args: tuple[Tree, ...], argnums: Argnums | None
) -> dict[str, int]:
    """The inputs that get a control, by name, each with its place among the arguments' leaves."""
    chosen = range(len(args)) if argnums is None else np.atleast_1d(argnums).tolist()
    select(args, chosen)
    positions = {position % len(args) for position in chosen}
    names = argument_names(f, len(args))
    editable: dict[str, int] = {}
    for i, ((position, *path), x) in enumerate(leaves_with_paths(args)):
        is_float = isinstance(x, (Tensor, np.ndarray, np.generic)) and x.dtype.kind == "f"
        if position not in positions or not (is_float or type(x) in (int, float)):
            continue
        if 0 < value_of(x).size <= _MOST_ELEMENTS and np.isfinite(value_of(x)).all():
            name = path_name(names[position], tuple(path))
            short = path_name("", tuple(path)) if path and isinstance(path[0], str) else name
            editable[name if short in editable else short] = i
    return dict(list(editable.items())[:_MOST_CONTROLS])


def _record(
    f: Callable[..., Any], args: tuple[Tree, ...], argnums: Argnums | None, counts: dict[int, int]
) -> Tape:
    """Record `f`, passing plain integers for the leaves of `args` that `counts` has."""

    @functools.wraps(f)
    def with_counts(*inputs: Tree) -> Any:
        return f(*rebuild(inputs, [counts.get(i, x) for i, x in enumerate(leaves(inputs))]))

    # `record` differentiates with respect to a Python number, but leaves a NumPy integer alone.
    given = [np.int64(0) if i in counts else x for i, x in enumerate(leaves(args))]
    with quietly():
        return record(with_counts if counts else f, *rebuild(args, given), argnums=argnums)


def _counts(f: Callable[..., Any], args: tuple[Tree, ...], editable: dict[str, int]) -> set[str]:
    """The integer arguments that `f` uses as counts.

    One is a count if `f` fails on a float in its place, or uses it only to steer, as in `n == 0`.
    """
    given = leaves(args)
    integers = {i: given[i] for i in editable.values() if type(given[i]) is int}

    def is_count(name: str, i: int) -> bool:
        others = {j: n for j, n in integers.items() if j != i}
        try:
            graph = ShownGraph(_record(f, args, None, others))
        except Exception:
            return True
        steering = [x.name for x in graph.sources if x.key not in graph.gradients]
        return len(editable) > 1 and name in steering

    return {name for name, i in editable.items() if i in integers and is_count(name, i)}


def _control(
    name: str, x: np.ndarray, ends: tuple[float, float] | None, is_count: bool
) -> dict[str, Any]:
    control = {"name": name, "markup": MathML().name(name), "shape": x.shape}
    if x.ndim:
        return control
    reach = max(2, math.ceil(2 * abs(float(x))))
    ends = (0 if is_count and x >= 0 else -reach, reach) if ends is None else ends
    if np.shape(ends) != (2,) or not -math.inf < ends[0] < ends[1] < math.inf:
        raise InputError(f"The range of {name} must run from low to high, not {ends}.")
    low, high = map(float, ends)
    if is_count:
        return control | {"isCount": True, "range": {"min": math.ceil(low), "max": high, "step": 1}}
    step = 10.0 ** math.floor(math.log10((high - low) / 100))
    return control | {"range": {"min": low, "max": high, "step": step}}


def _line_of(error: Exception) -> str:
    """The last line of the learner's own code that the error passed through."""
    where = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if not Call(code).in_library and "site-packages" not in code.co_filename:
            where = f" at line {line}"
    return where
