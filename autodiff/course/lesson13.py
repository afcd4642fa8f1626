"""The graders of lesson 13: memory and storage."""

import copy
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import autodiff as ad
import cache
from autodiff.course.feedback import Case, Function, Wrong, answered, exercise
from autodiff.course.marking import Mistakes, compare, compare_grads, draw_cases
from autodiff.course.shortcuts import peak_bytes


def _plain_loop(step: Function, x: Any, count: int = 100) -> Any:
    for _ in range(count):
        x = step(x)
    return np.sum(x)


@exercise
def simulate(answer: Function) -> str:
    rng = np.random.default_rng(0)
    cases = [(step, rng.normal(size=3)) for step in (np.tanh, np.sin)]
    mistakes: Mistakes = {
        f"That is the sum after {count} steps, and it should be after a hundred steps.": (
            partial(_plain_loop, count=count)
        )
        for count in range(122)
    }
    compare(answer, _plain_loop, cases, mistakes)
    compare_grads(answer, _plain_loop, cases, 1)
    yours, plain = ad.grad(answer, argnums=1), ad.grad(_plain_loop, argnums=1)
    x = np.linspace(0.1, 2, 2**15)
    peak, plain_peak = (peak_bytes(gradient, np.tanh, x) / 1e6 for gradient in (yours, plain))
    summary = f"Your gradient peaks at {peak:.1f} MB, and the plain loop's at {plain_peak:.1f} MB."
    if peak > plain_peak / 3:
        raise Wrong(
            f"{summary} `ad.recompute` keeps the input of every segment, and rebuilds a whole "
            "segment at once. The best number of segments is near the square root of 100."
        )
    return summary


def _same(a: Any, b: Any) -> bool:
    try:
        np.testing.assert_equal(a, b)
    except AssertionError:
        return False
    return True


@exercise
def pause_and_resume(pause: Function, resume: Function) -> str:
    optimizer = ad.optim.Adam(lr=0.1)
    with tempfile.TemporaryDirectory() as folder:
        # Both runs are saved before either is resumed, so each must come from its own file.
        runs = {}
        for seed in (13, 14):
            rng = np.random.default_rng(seed)
            params, gradients = ({"w": rng.normal(size=3)} for _ in range(2))
            params, state = optimizer.step(params, gradients, optimizer.init(params))
            path = Path(folder, f"run-{seed}.safetensors")
            runs[path] = copy.deepcopy((params, state, rng))
            pause(path, params, state, rng)
        for path, saved in runs.items():
            if not path.exists():
                answered(resume(path))
                raise Wrong("`pause` wrote no file at `path`.")
            _compare_runs(answered(resume(path)), saved)
    return "The resumed run will take exactly the steps of an uninterrupted one."


def _compare_runs(resumed: Any, saved: Any) -> None:
    params, state, generator = resumed
    if not _same(params, saved[0]):
        raise Wrong("The first thing that `resume` returns should be the saved `params`.")
    if not _same(state, saved[1]):
        raise Wrong("Adam has lost its step count or its running averages. Save `state` too.")
    if not isinstance(generator, np.random.Generator):
        raise Wrong("Make a generator, and assign what you saved to its `bit_generator.state`.")
    if not _same(generator.random(4), saved[2].random(4)):
        raise Wrong(
            "The new generator draws different numbers. A seed only says where it started: "
            "save and restore `generator.bit_generator.state`."
        )


def _real_hits(requests: list[int], room: int) -> int:
    blocks = cache.BlockCache(lambda name, offset, size: bytes(size), block_size=1, max_bytes=room)
    for block in requests:
        blocks.read("file", block, 1)
    return blocks.stats.hits


def _first_in_first_out(requests: list[int], room: int) -> int:
    fetched: list[int] = []
    for block in requests:
        if block not in fetched[-room:]:
            fetched.append(block)
    return len(requests) - len(fetched)


@exercise
def count_hits(answer: Function) -> str:
    def draw(rng: np.random.Generator) -> Case:
        return rng.integers(6, size=rng.integers(5, 30)).tolist(), int(rng.integers(1, 6))

    cases = [([0, 1, 2, 0, 1, 2], 2), ([0, 1, 0, 2, 0], 2), ([], 1), *draw_cases(draw, 20)]
    mistakes: Mistakes = {
        "Your cache never evicts a block, so it counts every repeated request as a hit.": (
            lambda requests, room: len(requests) - len(set(requests))
        ),
        "Your cache is first in, first out. A hit must make its block the most recently used.": (
            _first_in_first_out
        ),
        "Your cache holds one block too few. Evict only when it has more than `room`.": (
            lambda requests, room: _real_hits(requests, room - 1)
        ),
        "Your cache holds one block too many. Evict as soon as it has more than `room`.": (
            lambda requests, room: _real_hits(requests, room + 1)
        ),
        "That is the number of misses.": lambda asked, room: len(asked) - _real_hits(asked, room),
    }
    method = "every request makes its block the newest, and a full cache evicts the oldest."
    compare(answer, _real_hits, cases, mistakes, method=method)
    return f"You agree with the real cache on all {len(cases)} sequences."
