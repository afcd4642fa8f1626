"""Peak memory, growth with size, and the time to import. It needs Linux.

Run as `python -m tests.benchmarks.resources`.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import autodiff as ad
from autodiff.core.tree import leaves
from tests.benchmarks.timing import print_table, time_in_turn


def in_new_process(script, **environment):
    return float(
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment)
    )


def kilobytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def print_peak(workload, engine):
    """Megabytes of parameters and data, plus the most that one step adds to the process."""
    from tests.benchmarks import contestants, workloads

    loss, params, data = getattr(workloads, workload)(10)
    held = sum(x.nbytes for x in leaves((params, data)))
    if engine == "tensors":
        params, data = ad.tree_map(ad.tensor, (params, data))
    prepare = contestants.with_torch if engine == "PyTorch" else contestants.through_grad
    run = prepare(workload, loss, params, data)
    run()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = kilobytes("VmRSS")
    run()
    print((held + 1024 * (kilobytes("VmHWM") - before)) / 1e6)


def peaks():
    # With a fixed threshold, freed arrays go back to the system and so show in the next peak.
    settings = {"MALLOC_MMAP_THRESHOLD_": "16384", "OMP_NUM_THREADS": "1"}
    rows = []
    for workload in "wide_mlp", "attention":
        script = "from tests.benchmarks.resources import print_peak; print_peak(%r, %r)"
        theirs, *ours = [
            in_new_process(script % (workload, engine), **settings)
            for engine in ("PyTorch", "tensors", "arrays")
        ]
        rows.append([workload, f"{theirs:.2f}", *[f"{mb:.2f} ({mb / theirs:.2f}x)" for mb in ours]])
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
