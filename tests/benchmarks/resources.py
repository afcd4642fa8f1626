"""Peak memory, growth with size, and the time to import.

Run as `python -m tests.benchmarks.resources`.
"""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from itertools import accumulate

import numpy as np
import torch

import autodiff as ad
from autodiff.core.tree import leaves
from tests.benchmarks import workloads
from tests.benchmarks.contestants import through_grad, with_torch
from tests.benchmarks.timing import print_table, time_in_turn


def in_new_process(script, **environment):
    return float(
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment)
    )


def torch_peak(run):
    """PyTorch's allocations, which tracemalloc cannot see, added up in the order of time."""
    with torch.profiler.profile(profile_memory=True) as profile:
        run()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))


def peaks():
    """Parameters and data, plus the most that one step allocates at a time."""
    rows = []
    for name in "wide_mlp", "attention":
        loss, params, data = getattr(workloads, name)(10)
        held = sum(x.nbytes for x in leaves((params, data)))
        theirs = held + torch_peak(with_torch(name, loss, params, data))
        row = [name.replace("_", " "), f"{theirs / 1e6:.2f}"]
        for arguments in ad.tree_map(ad.tensor, (params, data)), (params, data):
            run = through_grad(name, loss, *arguments)
            run()
            ours = held + traced_peak(run)
            row.append(f"{ours / 1e6:.2f} ({ours / theirs:.2f}x)")
        rows.append(row)
    print_table(["Peak MB", "PyTorch", "`grad` on tensors", "`grad` on plain arrays"], rows)


def chain(x, steps, step=np.sin):
    for _ in range(steps):
        x = step(x)
    return np.sum(x)


def traced_peak(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth():
    gc.freeze()  # Or a collection would walk all of PyTorch.
    rows = []
    for ops in 10_000, 100_000, 1_000_000:
        start = time.perf_counter()
        ad.grad(chain)(1.0, ops)
        seconds = time.perf_counter() - start
        peak = traced_peak(lambda: ad.grad(chain)(1.0, ops))  # noqa: B023
        rows.append([f"{ops:,}", f"{seconds / ops * 1e6:.2f}", f"{peak / ops:.0f}"])
    print_table(["Ops in a chain", "µs per op", "Bytes per op"], rows)

    def block(x):
        for _ in range(20):
            x = np.sin(x)
        return x

    x = np.ones(50_000)
    plain = traced_peak(lambda: ad.grad(chain)(x, 20, block))
    thrifty = traced_peak(lambda: ad.grad(chain)(x, 20, ad.recompute(block)))
    print(f"400 layers peak at {plain / 1e6:.0f} MB, or {thrifty / 1e6:.0f} MB with recompute.\n")


def indexing():
    def backward(size, reads):
        x = ad.tensor(np.ones(size))
        with ad.Tape() as tape:
            y = sum(x[i % 100] for i in range(reads))
        return lambda: tape.gradient(y, x)

    rows = []
    for size in 100, 10_000, 1_000_000:
        seconds = time_in_turn({reads: backward(size, reads) for reads in (1000, 11_000)})
        rows.append([f"{size:,}", f"{(seconds[11_000] - seconds[1000]) / 10_000 * 1e6:.2f}"])
    print_table(["Elements in the array", "µs per further `total + x[i]`, backward"], rows)


def importing():
    script = (
        "import numpy, time; start = time.perf_counter(); import autodiff; "
        "print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as folder:  # As after an install, the bytecode is cached.
        cached = {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        seconds = statistics.median(in_new_process(script, **cached) for _ in range(11))
    print(f"import autodiff adds {seconds * 1e3:.0f} ms to importing NumPy.")


if __name__ == "__main__":
    for part in peaks, growth, indexing, importing:
        part()
