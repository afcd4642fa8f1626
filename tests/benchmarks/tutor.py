"""How long `explain` takes on a tape of 10,000 ops, and how often `check_backward` names a slip."""

from collections import Counter
from functools import partial

import numpy as np

import autodiff as ad
from tests.benchmarks.timing import print_table, time_in_turn
from tests.tutor.slips import KINDS, score

OPS = 10_000
TRIALS = 200


def chain(gain, finish):
    def f(x):
        h = x
        for _ in range(OPS // 4):
            h = gain * (h + 1e-4 * np.sin(h))
        return finish(h).sum()

    return f


PROGRAMS = {
    None: chain(1.0, np.sin),
    "singular": chain(1.0, lambda h: np.sqrt(0 * h)),
    "dead_relu": chain(1.0, lambda h: ad.nn.relu(h - 100)),
    "decay": chain(0.98, np.sin),
}


def report_on(tape):
    return str(ad.explain(tape))


def time_explain():
    rows = []
    for size, x in ("scalars", 0.5), ("arrays of 32", np.linspace(0.1, 1, 32)):
        for cause, f in PROGRAMS.items():
            tape = ad.record(f, x)
            assert len(tape) >= OPS and ad.explain(tape).cause == cause
            [seconds] = time_in_turn({"explain": partial(report_on, tape)}, rounds=3).values()
            rows.append([size, cause or "healthy", f"{seconds:.2f} s"])
    print_table([f"Tape of {OPS:,} ops on", "Finding", "explain, with its text"], rows)


def rate_slips():
    tallies = {kind: score(kind, TRIALS) for kind in KINDS}
    tallies["all"] = sum(tallies.values(), Counter())
    rows = [
        [kind, tally["trials"]]
        + [f"{tally[key] / tally['trials']:.1%}" for key in ("located", "named", "listed")]
        for kind, tally in tallies.items()
    ]
    header = ["Slip", "Programs", "Wrong node found", "Slip named first", "Among those that fit"]
    print_table(header, rows)


if __name__ == "__main__":
    time_explain()
    rate_slips()
