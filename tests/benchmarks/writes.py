"""Programs that write in place: `ad.grad` beside PyTorch and MyGrad, all on one thread.

Run as `python -m tests.benchmarks.writes`.
"""

import statistics
import sys
import time
import tracemalloc
from functools import partial
from types import SimpleNamespace

import mygrad
import numpy as np
import torch
from threadpoolctl import threadpool_limits

import autodiff as ad
import autodiff.numpy
from tests.benchmarks.timing import print_table, time_in_turn

rng = np.random.default_rng(0)

OURS = SimpleNamespace(zeros=autodiff.numpy.zeros, copy=lambda x: x.copy())
TORCH = SimpleNamespace(zeros=partial(torch.zeros, dtype=torch.float64), copy=torch.clone)
MYGRAD = SimpleNamespace(zeros=partial(mygrad.zeros, dtype=float), copy=lambda x: +x)

# A peer cannot overwrite what a rule will read, so there such a read has to be a copy.


def stencil(scale):
    def loss(xp, read, start):
        u = xp.copy(start)
        for _ in range(40):
            u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        return (u * u).sum()

    return loss, rng.random(100 * scale)


def recurrence(scale):
    def loss(xp, read, rates):
        u = xp.zeros(len(rates))
        for i in range(1, len(rates)):
            u[i] = rates[i] * read(u[i - 1]) + 1
        return u.sum()

    return loss, rng.random(100 * scale)


def row_sweep(scale):
    def loss(xp, read, weights):
        u = xp.copy(weights)
        for i in range(1, len(u)):
            u[i] = weights[i] * read(u[i - 1]) + 0.5
        return u.sum()

    return loss, rng.random((64, 64) if scale == 1 else (200, 200))


def factorisation(scale):
    def loss(xp, read, matrix):
        a = xp.copy(matrix)
        for k in range(len(a) - 1):
            column = read(a[k + 1 :, k]) / read(a[k, k])
            a[k + 1 :, k] = column
            a[k + 1 :, k + 1 :] -= column[:, None] * read(a[k, k + 1 :])
        return (a * a).sum()

    size = 20 if scale == 1 else 64
    return loss, rng.random((size, size)) + size * np.eye(size)


def by_peer(xp, make, loss, x):
    leaf = make(x)
    loss(xp, xp.copy, leaf).backward()
    return np.asarray(leaf.grad)


def compare(scale):
    rows, gains = [], []
    for workload in stencil, recurrence, row_sweep, factorisation:
        loss, x = workload(scale)
        runs = {
            "grad": partial(ad.grad(partial(loss, OURS, lambda part: part)), x),
            "PyTorch": partial(by_peer, TORCH, partial(torch.tensor, requires_grad=True), loss, x),
            "MyGrad": partial(by_peer, MYGRAD, mygrad.tensor, loss, x),
        }
        for run in runs.values():
            np.testing.assert_allclose(run(), runs["grad"](), 1e-8, 1e-10)
        seconds = time_in_turn(runs, rounds=5)
        gains.append(min(seconds["PyTorch"], seconds["MyGrad"]) / seconds["grad"])
        times = [f"{each * 1e6:,.0f}" for each in seconds.values()]
        rows.append([workload.__name__.replace("_", " "), *times, f"{gains[-1]:.2f}x"])
    rows.append(["geometric mean", "", "", "", f"**{statistics.geometric_mean(gains):.2f}x**"])
    print_table([f"{'Small' if scale == 1 else 'Large'}, µs", *runs, "gain"], rows)


def growth():
    """The recurrence at two lengths, under `grad` and on a tape."""

    def on_a_tape(f, x):
        tape = ad.record(f, x)
        tape.gradient(tape.target, tape.sources)

    rows = []
    for scale in 80, 800:
        loss, x = recurrence(scale)
        f, row = partial(loss, OURS, lambda part: part), [f"{len(x):,}"]
        for run in partial(ad.grad(f), x), partial(on_a_tape, f, x):
            start = time.perf_counter()
            run()
            row.append(f"{time.perf_counter() - start:.2f} s")
            tracemalloc.start()
            run()
            row[-1] += f", {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
            tracemalloc.stop()
        rows.append(row)
    print_table(["Elements filled", "grad", "Tape"], rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    sys.setrecursionlimit(100_000)
    with threadpool_limits(1):
        compare(1)
        compare(10)
        growth()
