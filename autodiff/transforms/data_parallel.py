"""`data_parallel`: the gradient of a mean over rows, from shards computed on an executor."""

import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from autodiff.core.contexts import Context, is_eager, unobserved
from autodiff.core.errors import InputError, ShapeError
from autodiff.core.op import OpDef, register_op
from autodiff.core.tensor import OPS, Tensor, for_user
from autodiff.core.tree import Tree, leaves, rebuild, tree_map
from autodiff.guards.outer_values import OuterValues
from autodiff.transforms.arguments import NoOutsiders, Transformed, is_plain
from autodiff.transforms.row_means import Sample, Share, combined, refuse_unless_mean, share_of


@dataclass(frozen=True)
class Shards:
    """A batch cut up by rows. On Dask each part is a future, and stays on its worker."""

    parts: list[Any]
    rows: list[int]
    sample: Sample


class data_parallel:
    """The value and gradient of a mean over rows, computed in shards: `step(params, *batch)`.

    `loss` returns that mean, or each row's loss, or `(losses, weights)` for a weighted mean.
    `executor` is from `concurrent.futures`, or a Dask `Client`. A loss that couples rows, as batch
    norm does, is refused unless `per_shard=True` says that each shard may have its own statistics.
    """

    def __init__(
        self, loss: Transformed, executor: Any, shards: int = 2, *, per_shard: bool = False
    ) -> None:
        if not hasattr(executor, "submit"):
            raise InputError(
                f"The executor must be from concurrent.futures or a Dask Client, not {executor!r}."
            )
        if not isinstance(shards, (int, np.integer)) or shards < 1:
            raise InputError(f"shards must be a positive integer, not {shards!r}.")
        self.loss, self.executor, self.shards = loss, executor, int(shards)
        self.per_shard = per_shard
        self._on_dask = hasattr(executor, "scheduler_info")
        self._turns = _Turns() if isinstance(executor, ThreadPoolExecutor) else None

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
        return Shards(parts, shards.rows, shards.sample)

    def _start(self, params: Tree, batch: Sequence[Tree]) -> "_Step":
        is_placed = len(batch) == 1 and isinstance(batch[0], Shards)
        shards = batch[0] if is_placed else _cut(batch, self.shards)
        ops = _users_ops() if self._on_dask else []
        job = _Job(self.loss, tree_map(_copy, params), ops, self._turns)
        if not is_eager():  # A trial run here shows what the loss closes over.
            part = shards.parts[0]
            guard = NoOutsiders(
                "The loss closes over a tensor that is being differentiated, and no gradient "
                "comes back from data_parallel's workers. Close over t.numpy() instead."
            )
            with unobserved(), guard:
                job.run(part if isinstance(part, _Part) else part.result())
        futures = [self._submit(_Job.run, job, part) for part in shards.parts]
        needs_check = len(futures) > 1 and not self.per_shard
        check = self._submit(_Job.check, job, shards.sample) if needs_check else None
        return _Step(futures, check, is_plain((params, batch)))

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


class _Turns:
    """Threads share the loss's objects. If it writes to them, its shards must take turns."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.are_needed: bool | None = None  # The first run tells.

    def take(self, loss: Transformed, run: Callable[[], Share]) -> Share:
        with self.lock:
            if self.are_needed is None:
                before = OuterValues(loss)
                share = run()
                self.are_needed = bool(before.changed())
                return share
            if self.are_needed:
                return run()
        return run()


@dataclass(frozen=True)
class _Job:
    loss: Transformed
    params: Tree
    ops: list[OpDef]
    turns: _Turns | None

    def run(self, part: _Part) -> Share:
        return self._share(self.params, part.batch)

    def check(self, sample: Sample) -> None:
        refuse_unless_mean(self._share, self.params, sample)

    def _share(self, params: Tree, batch: Sequence[Tree]) -> Share:
        for op in self.ops:
            register_op(op)
        run = partial(share_of, self._loss, params, batch)
        return self.turns.take(self.loss, run) if self.turns else run()

    def _loss(self, *args: Tree) -> Any:
        with _InShard():
            return self.loss(*args)


@dataclass(frozen=True)
class _Step:
    futures: list[Any]
    check: Any
    plain: bool

    def gather(self) -> tuple[Any, Tree]:
        result = combined(list(map(self._share, range(len(self.futures)))))
        if self.check:
            self.check.result()
        return tree_map(np.asarray if self.plain else _tensor, result)  # type: ignore[no-any-return]

    def _share(self, number: int) -> Any:
        try:
            return self.futures[number].result()
        except BaseException as error:
            for other in filter(None, [*self.futures, self.check]):
                other.cancel()
            error.add_note(f"This happened in shard {number} of {len(self.futures)}.")
            raise


def _tensor(total: Any) -> Tensor:
    return for_user(Tensor.wrap(total))


def _copy(x: Any) -> np.ndarray:
    return np.array(x._leave("data_parallel") if isinstance(x, Tensor) else x)


def _cut(batch: Sequence[Tree], count: int) -> Shards:
    arrays = [_copy(x) for x in leaves(batch)]
    lengths = {len(x) if x.ndim else 0 for x in arrays}
    if len(lengths) != 1 or 0 in lengths:
        raise ShapeError(
            "The batch must be arrays with the same, nonzero number of rows, but their shapes are "
            f"{[x.shape for x in arrays][:8]}. Give the loss any other data with functools.partial."
        )
    columns = [np.array_split(x, min(count, len(x))) for x in arrays]
    parts = [_Part(rebuild(batch, pieces)) for pieces in zip(*columns, strict=True)]
    return Shards(parts, [len(piece) for piece in columns[0]], Sample(rebuild(batch, arrays)))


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
