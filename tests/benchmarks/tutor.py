"""How long the tutor takes, and how often `check_backward` names an injected slip."""

import subprocess
import sys
import time
from collections import Counter
from functools import partial

import numpy as np

import autodiff as ad
from tests.benchmarks.timing import print_table, time_in_turn
from tests.tutor import gpt
from tests.tutor.slips import KINDS, score

OPS = 10_000
TRIALS = 200
FIRST_CALL = "import autodiff as ad; str(ad.explain(ad.record(lambda x: x**0.5, 0.0)))"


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
    "dead_relu": chain(1.0, lambda h: ad.nn.relu(h - 100) + 1),
    "decay": chain(0.98, np.sin),
}


def report_on(tape):
    return str(ad.explain(tape))


def seconds_for(call):
    [seconds] = time_in_turn({"call": call}, rounds=3).values()
    return f"{seconds:.2f} s"


def time_explain():
    rows = []
    for size, x in ("scalars", 0.5), ("arrays of 32", np.linspace(0.1, 1, 32)):
        for cause, f in PROGRAMS.items():
            tape = ad.record(f, x)
            assert len(tape) >= OPS and ad.explain(tape).cause == cause
            rows.append([size, cause or "healthy", seconds_for(partial(report_on, tape))])
    print_table([f"Tape of {OPS:,} ops on", "Finding", "explain, with its text"], rows)


def first_explain():
    start = time.perf_counter()
    subprocess.run([sys.executable, "-W", "ignore", "-c", FIRST_CALL], check=True)
    return time.perf_counter() - start


def time_model():
    params = gpt.parameters()
    tape, check = ad.record(gpt.loss, params), partial(ad.check_grad, gpt.loss, params)
    rows = [
        ["A new process with one explain", f"{min(first_explain() for _ in range(5)):.2f} s"],
        ["check_grad on a GPT with 37 arrays", seconds_for(check)],
        ["explain on all 37", seconds_for(partial(report_on, tape))],
    ]
    print_table(["Task", "Time"], rows)


def rate_slips():
    tallies = {kind: score(kind, TRIALS) for kind in KINDS}
    tallies["all"] = sum(tallies.values(), Counter())
    rows = [
        [kind, tally["trials"]]
        + [f"{tally[key] / tally['trials']:.1%}" for key in ("located", "named", "false")]
        for kind, tally in tallies.items()
    ]
    print_table(["Slip", "Programs", "Wrong node found", "Named first", "Only others named"], rows)


if __name__ == "__main__":
    time_explain()
    time_model()
    rate_slips()
