"""The graders of lesson 15: data parallelism."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Case, Function, Wrong, answered, exercise
from autodiff.course.marking import Mistakes, compare, compare_grads, draw_cases
from autodiff.course.patterns import close


@exercise
def combine(answer: Function) -> str:
    def draw(rng: np.random.Generator) -> Case:
        shards = rng.integers(2, 5)
        return list(rng.normal(size=(shards, 2))), rng.integers(1, 20, shards).tolist()

    mistakes: Mistakes = {
        "That is the mean of the means: a small shard counts as much as a large one.": (
            lambda gradients, rows: np.mean(gradients, axis=0)
        ),
        "That is the gradient of the summed loss. Divide by the total number of rows.": (
            lambda gradients, rows: np.dot(rows, gradients)
        ),
    }

    def solution(gradients: Any, rows: Any) -> Any:
        return np.average(gradients, axis=0, weights=rows)

    method = "weight each shard by its fraction of the rows."
    compare(answer, solution, draw_cases(draw), mistakes, method=method)
    return "Process the shards one after another on one machine, and this is gradient accumulation."


def _loss(w: Any, x: Any, y: Any) -> Any:
    return np.mean((x @ w - y) ** 2)


@exercise
def replica_step(answer: Function) -> str:
    def on_replicas(replicas: int, w: Any, x: Any, y: Any, rate: float) -> Any:
        device = ad.ParallelDevice(replicas)
        shards = [device.pack(np.split(data, replicas)) for data in (x, y)]
        result = answered(answer(_loss, device.pack([w] * replicas), *shards, rate))
        first, *others = device.unpack(device.place(result))
        if not all(close(other, first) for other in others):
            raise Wrong("The replicas have drifted apart. All-reduce the gradient before the step.")
        return first

    def solution(replicas: int, w: Any, x: Any, y: Any, rate: float) -> Any:
        return w - rate * ad.grad(_loss)(w, x, y)

    rng = np.random.default_rng(0)
    cases = [
        (replicas, *(rng.normal(size=shape) for shape in (2, (12, 2), 12)), rng.uniform(0.1, 0.5))
        for replicas in (3, 2, 4)
    ]
    mistakes: Mistakes = {
        'With 3 replicas, your step is 3 times too long. All-reduce with `"mean"`.': (
            lambda replicas, w, x, y, rate: solution(replicas, w, x, y, replicas * rate)
        ),
        "That step goes uphill. Subtract the gradient.": (
            lambda replicas, w, x, y, rate: solution(replicas, w, x, y, -rate)
        ),
    }
    compare(on_replicas, solution, cases, mistakes)
    return "Every replica took the step that one machine would take on the whole batch."


@exercise
def synced_norm(answer: Function) -> str:
    def on_replicas(x: Any, replicas: int) -> Any:
        device = ad.ParallelDevice(replicas)
        return np.concatenate(device.unpack(answered(answer(device.pack(np.split(x, replicas))))))

    def solution(x: Any, replicas: int) -> Any:
        return ad.nn.batch_norm(x)

    def with_local_variances(x: Any, replicas: int) -> Any:
        variance = np.mean(np.var(np.split(x, replicas), axis=1), axis=0)
        return (x - x.mean(axis=0)) / np.sqrt(variance + 1e-5)

    # The second column varies so little that the epsilon makes a visible difference.
    rng = np.random.default_rng(0)
    cases = [(rng.normal(size=(12, 2)) * [2, 0.01] + [1, 0.02], replicas) for replicas in (3, 2, 4)]
    mistakes: Mistakes = {
        "Each replica still uses only its own rows. All-reduce the mean and the variance.": (
            lambda x, replicas: np.concatenate([*map(ad.nn.batch_norm, np.split(x, replicas))])
        ),
        "Each shard's variance is measured from its own mean, so their mean is too small. "
        "Measure from the mean of all the rows.": with_local_variances,
        "The epsilon is missing. Add `1e-5` to the variance before you take the square root.": (
            lambda x, replicas: (x - x.mean(axis=0)) / x.std(axis=0)
        ),
        "The epsilon, `1e-5`, belongs inside the square root.": (
            lambda x, replicas: (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-5)
        ),
    }
    compare(on_replicas, solution, cases, mistakes)
    compare_grads(on_replicas, solution, cases[:1], 0)
    return "The gradient is right too: the backward pass of an all-reduce is another all-reduce."
