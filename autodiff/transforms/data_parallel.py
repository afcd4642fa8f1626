"""`data_parallel`: the gradient of a mean over rows, from shards computed on an executor."""

import warnings
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from autodiff.core.contexts import Context, is_eager, unobserved
from autodiff.core.errors import InputError, ShapeError
from autodiff.core.op import OpDef, register_op
from autodiff.core.tensor import OPS, Tensor, for_user
from autodiff.core.tree import Tree, leaves, rebuild, tree_map
from autodiff.transforms.arguments import NoOutsiders, Transformed, is_plain
from autodiff.transforms.reverse import value_and_grad


@dataclass(frozen=True)
class Shards:
    """A batch cut up by rows. On Dask each part is a future, and stays on its worker."""

    parts: list[Any]
    rows: list[int]


class data_parallel:
    """`value_and_grad(loss)` for a loss that is a mean over rows, computed in shards.

    Call it as `step(params, *batch)`. `executor` is from `concurrent.futures`, or a Dask `Client`.
    """

    def __init__(self, loss: Transformed, executor: Any, shards: int = 2) -> None:
        if not hasattr(executor, "submit"):
            raise InputError(
                f"The executor must be from concurrent.futures or a Dask Client, not {executor!r}."
            )
        if not isinstance(shards, (int, np.integer)) or shards < 1:
            raise InputError(f"shards must be a whole number from 1, not {shards!r}.")
        self.loss, self.executor, self.shards = loss, executor, int(shards)
        self._on_dask = hasattr(executor, "scheduler_info")

    def __call__(self, params: Tree, *batch: Tree) -> tuple[Any, Tree]:
        return self._start(params, batch).gather()

    def submit(self, params: Tree, *batch: Tree) -> Future[tuple[Any, Tree]]:
        """Start a step and return at once. The arguments are copied, so they may be changed."""
        waiter = ThreadPoolExecutor(1)
        try:
            return waiter.submit(self._start(params, batch).gather)
        finally:
            waiter.shutdown(wait=False)

    def place(self, *batch: Tree) -> Shards:
        """Send a batch to the workers once, to be used as in `step(params, placed)`."""
        shards = _cut(batch, self.shards)
        if not self._on_dask:
            return shards
        # Unlike scattered data, a task's result is made again if its worker dies.
        workers = cycle(sorted(self.executor.nthreads()) or [None])
        parts = [
            self._submit(_Part.itself, part, workers=next(workers), allow_other_workers=True)
            for part in shards.parts
        ]
        return Shards(parts, shards.rows)

    def _start(self, params: Tree, batch: Sequence[Tree]) -> "_Step":
        is_placed = len(batch) == 1 and isinstance(batch[0], Shards)
        shards = batch[0] if is_placed else _cut(batch, self.shards)
        job = _Job(self.loss, tree_map(_copy, params), _users_ops() if self._on_dask else [])
        if not is_eager():  # A trial run here shows what the loss closes over.
            part = shards.parts[0]
            guard = NoOutsiders(
                "The loss closes over a tensor that is being differentiated, and no gradient "
                "comes back from data_parallel's workers. Close over t.numpy() instead."
            )
            with unobserved(), guard:
                job.run(part if isinstance(part, _Part) else part.result())
        futures = [self._submit(_Job.run, job, part) for part in shards.parts]
        return _Step(futures, shards, is_plain((params, batch)))

    def _submit(self, function: Transformed, *args: Any, **placement: Any) -> Any:
        if not self._on_dask:
            return self.executor.submit(function, *args)
        with warnings.catch_warnings():
            # Dask would suggest scattering, which does not survive the death of a worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.executor.submit(function, *args, pure=False, **placement)


class _Part:
    """One shard's arguments, in a wrapper so that Dask does not search them for tasks."""

    def __init__(self, batch: Sequence[Tree]) -> None:
        self.batch = batch

    def itself(self) -> "_Part":
        return self


class _InShard(Context):
    """Tells dropout that its generator may be a copy, which would draw one mask at every step."""

    freezes = "data_parallel"


class _Job:
    def __init__(self, loss: Transformed, params: Tree, ops: list[OpDef]) -> None:
        self.loss, self.params, self.ops = loss, params, ops

    def run(self, part: _Part) -> tuple[Any, Tree]:
        for op in self.ops:
            register_op(op)
        return value_and_grad(self._loss)(self.params, *part.batch)  # type: ignore[no-any-return]

    def _loss(self, *args: Tree) -> Any:
        with _InShard():
            return self.loss(*args)


@dataclass(frozen=True)
class _Step:
    futures: list[Any]
    shards: Shards
    plain: bool

    def gather(self) -> tuple[Any, Tree]:
        """The shards' results, weighted by their rows and added in a fixed order."""
        totals: list[Any] = []
        for number, (future, rows) in enumerate(zip(self.futures, self.shards.rows, strict=True)):
            try:
                result = future.result()
            except BaseException as error:
                for other in self.futures:
                    other.cancel()
                error.add_note(f"This happened in shard {number} of {len(self.futures)}.")
                raise
            terms = [x * (rows / sum(self.shards.rows)) for x in leaves(result)]
            totals = [a + b for a, b in zip(totals, terms, strict=True)] if totals else terms
        return rebuild(result, map(np.asarray if self.plain else _tensor, totals))  # type: ignore[no-any-return]


def _tensor(total: Any) -> Tensor:
    return for_user(Tensor.wrap(total))


def _copy(x: Any) -> np.ndarray:
    return np.array(x._leave("data_parallel") if isinstance(x, Tensor) else x)


def _cut(batch: Sequence[Tree], count: int) -> Shards:
    arrays = [_copy(x) for x in leaves(batch)]
    lengths = {len(x) if x.ndim else 0 for x in arrays}
    if len(lengths) != 1 or 0 in lengths:
        raise ShapeError(
            "The batch must be arrays with the same number of rows, one or more, but their shapes "
            f"are {[x.shape for x in arrays][:8]}. Let the loss close over anything else."
        )
    columns = [np.array_split(x, min(count, len(x))) for x in arrays]
    parts = [_Part(rebuild(batch, pieces)) for pieces in zip(*columns, strict=True)]
    return Shards(parts, [len(piece) for piece in columns[0]])


def _users_ops() -> list[OpDef]:
    """The ops defined in this process that can travel, in case the loss asks for one by name."""
    import cloudpickle  # It comes with Dask.

    portable = []
    for op in OPS.values():
        if not op.builtin:
            with suppress(Exception):
                cloudpickle.dumps(op)
                portable.append(op)
    return portable
