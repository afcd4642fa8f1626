"""The graders of lesson 13."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

import autodiff as ad
import cache
from autodiff.course.feedback import Wrong, close, exercise, returned


def _plain_loop(step, x):
    for _ in range(100):
        x = step(x)
    return np.sum(x)


def _gradient_and_peak(simulate, x):
    tracemalloc.start()
    try:
        gradient = ad.grad(simulate, argnums=1)(np.tanh, x)
        return gradient, tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@exercise
def simulate(answer):
    x = np.linspace(0.1, 2, 2**15)
    if not close(returned(answer(np.tanh, x.copy())), _plain_loop(np.tanh, x)):
        raise Wrong("That is not the sum of the result of exactly a hundred steps.")
    gradient, peak = _gradient_and_peak(answer, x)
    expected, plain_peak = _gradient_and_peak(_plain_loop, x)
    if not close(gradient, expected):
        raise Wrong("The value is right, but the gradient is not. Keep `x` a tensor throughout.")
    summary = (
        f"Your gradient peaks at {peak:.1f} MiB, and the plain loop's at {plain_peak:.1f} MiB."
    )
    if peak > plain_peak / 3:
        raise Wrong(
            f"{summary} `ad.recompute` keeps every joint between segments, and rebuilds a whole "
            "segment at once. Use about √100 segments."
        )
    return summary


def _same(a, b):
    try:
        np.testing.assert_equal(a, b)
    except AssertionError:
        return False
    return True


@exercise
def pause_and_resume(pause, resume):
    generator, optimizer = np.random.default_rng(13), ad.optim.Adam(lr=0.1)
    params = {"w": generator.normal(size=3)}
    params, state = optimizer.step(params, {"w": generator.normal(size=3)}, optimizer.init(params))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.safetensors")
        pause(path, params, state, generator)
        if not path.exists():
            raise Wrong("`pause` wrote no file at `path`.")
        next_draws = generator.random(4)
        new_params, new_state, new_generator = returned(resume(path))
    if not _same(new_params, params):
        raise Wrong("The first thing that `resume` returns should be the saved `params`.")
    if not _same(new_state, state):
        raise Wrong("Adam has lost its step count or its running averages. Save `state` too.")
    if not isinstance(new_generator, np.random.Generator):
        raise Wrong("Make a generator, and assign what you saved to its `bit_generator.state`.")
    if not _same(new_generator.random(4), next_draws):
        raise Wrong(
            "The new generator draws different numbers. A seed only says where it started: "
            "save and restore `generator.bit_generator.state`."
        )
    return "The resumed run will take exactly the steps of an unbroken one."


def _real_hits(requests, room):
    blocks = cache.BlockCache(
        lambda name, offset, length: bytes(length), block_size=1, max_bytes=room
    )
    for block in requests:
        blocks.read("file", block, 1)
    return blocks.stats.hits


@exercise
def count_hits(answer):
    looping, returning = [0, 1, 2, 0, 1, 2], [0, 1, 0, 2, 0]
    if returned(answer(list(looping), 2)) == 3:
        raise Wrong(
            f"For `{looping}` with room for 2 you count 3 hits: your cache never drops a block."
        )
    if answer(list(returning), 2) == 1:
        raise Wrong(
            f"For `{returning}` with room for 2 you count 1 hit, and there are 2. Yours is "
            "first in, first out: a hit must make its block the most recently used."
        )
    rng = np.random.default_rng(13)
    cases = [(looping, 2), (returning, 2), (looping, 3)]
    cases += [(rng.integers(6, size=size).tolist(), size % 4 + 1) for size in range(5, 45)]
    for requests, room in cases:
        given, expected = answer(list(requests), room), _real_hits(requests, room)
        if given != expected:
            raise Wrong(
                f"For `{requests}` with room for {room}, hits are {expected}, not `{given}`."
            )
    return f"You agree with the real cache on all {len(cases)} sequences."
