"""A value and its gradient: ours beside the other eager engines, all on one thread.

Run as `python -m tests.benchmarks.engines [WORKLOAD ...]`.
"""

import statistics
import sys
from contextlib import suppress

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from autodiff.core.tree import leaves
from tests.benchmarks import workloads
from tests.benchmarks.contestants import KERNELS, OUR_WAYS, PEERS, Lacks
from tests.benchmarks.timing import print_table, time_in_turn

EVERYONE = OUR_WAYS | KERNELS | PEERS


def entrants(workload, scale, contestants):
    """The run of each contestant that can take the workload."""
    problem = workload(scale)
    runs = {}
    for name, prepare in contestants.items():
        with suppress(Lacks):
            run = prepare(workload.__name__, *problem)
            run()
            runs[name] = run
    check_agreement(runs)
    return runs


def check_agreement(runs):
    results = {name: flatten(run()) for name, run in runs.items()}
    expected = next(iter(results.values()))
    for name, found in results.items():
        np.testing.assert_allclose(found, expected, atol=2e-3 * abs(expected).max(), err_msg=name)


def flatten(gradients):
    return np.concatenate([np.ravel(np.asarray(g)) for g in leaves(gradients)])


def compare(chosen, scale):
    rows, speedups = [], {way: [] for way in OUR_WAYS}
    for workload in chosen:
        seconds = time_in_turn(entrants(workload, scale, EVERYONE))
        best_peer = min(seconds[name] for name in PEERS if name in seconds)
        row = [workload.__name__.replace("_", " ")]
        row += [f"{seconds[n] * 1e6:,.0f}" if n in seconds else "" for n in EVERYONE]
        for way, found in speedups.items():
            found += [best_peer / seconds[way]] if way in seconds else []
            row.append(f"{found[-1]:.2f}x" if way in seconds else "")
        rows.append(row)
    means = [f"**{statistics.geometric_mean(found or [1]):.2f}x**" for found in speedups.values()]
    rows.append(["geometric mean", *[""] * len(EVERYONE), *means])
    size = "Small" if scale == 1 else "Large"
    print_table([f"{size}, µs", *EVERYONE, *[f"{way} gain" for way in OUR_WAYS]], rows)


def main(names=()):
    torch.set_num_threads(1)
    sys.setrecursionlimit(100_000)  # micrograd sorts its graph by recursion.
    groups = (
        [[getattr(workloads, name) for name in names]]
        if names
        else [workloads.TUNED, workloads.ADDED_AFTER_TUNING]
    )
    with threadpool_limits(1):
        for group in groups:
            for scale in 1, 10:
                compare(group, scale)


if __name__ == "__main__":
    main(sys.argv[1:])
