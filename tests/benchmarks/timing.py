"""Timing that is fair on a noisy machine, and Markdown tables."""

import gc
import statistics
import time


def time_in_turn(runs, rounds=9, seconds_each=0.03):
    """The median seconds per call of each run. They take turns, so that noise hits all alike."""
    gc.collect()
    gc.freeze()  # Or every collection would walk all the modules that are loaded.
    repeats = {}
    for name, run in runs.items():
        run()
        repeats[name] = max(1, int(seconds_each / _seconds(run, 1)))
    samples = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            samples[name].append(_seconds(run, repeats[name]))
    return {name: statistics.median(values) for name, values in samples.items()}


def print_table(header, rows):
    for cells in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(map(str, cells)) + " |")
    print()


def _seconds(run, repeats):
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    gc.collect()  # Each run pays for its own garbage.
    return (time.perf_counter() - start) / repeats
