import asyncio
import gc
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad


def test_work_before_the_tape_is_an_error_that_gives_both_lines():
    x = ad.tensor(2.0)
    h = x * x
    with ad.Tape() as tape:
        y = h * x
        z = ad.stop_gradient(h) * x
    with pytest.raises(ad.UnseenWorkError, match=r"`y = h \* x`.*`h = x \* x`.*stop_gradient"):
        tape.gradient(y, x)
    assert (tape.gradient(z, x), tape.gradient(y, h)) == (4, 2)


def test_work_between_two_openings_or_before_watch():
    x = ad.tensor(2.0)
    with ad.Tape() as reopened:
        h = x * 1
    h = h * x
    with reopened:
        y = h * x
    with ad.Tape(watch_all=False) as late:
        k = x * x
        late.watch(x)
        z = k * x
    for tape, target in (reopened, y), (late, z):
        with pytest.raises(ad.UnseenWorkError, match="could not see"):
            tape.gradient(target, x, unconnected="zeros")


@pytest.mark.parametrize(
    "work",
    [
        lambda x: ad.grad(lambda x: np.sum(x**3))(x),
        lambda x: ad.jvp(np.sin, (x,), (np.ones(2),))[1],
        lambda x: ad.jacobian(np.sin)(x)[0],
        ad.vmap(np.sin),
        lambda x: ad.trace(np.sin, x)(x),
        lambda x: x.copy(),
        lambda x: x[::-1],
    ],
)
def test_the_results_of_transforms_remember_too(work):
    x = ad.tensor([1.0, 2.0])
    h = work(x)
    with ad.Tape() as tape:
        y = h * x
    with pytest.raises(ad.UnseenWorkError):
        tape.gradient(y, x)


def test_a_tape_inside_grad_notices_earlier_work():
    def f(x):
        h = x * x
        with ad.Tape() as tape:
            y = h * x
        return tape.gradient(y, x)

    with pytest.raises(ad.UnseenWorkError):
        ad.grad(f)(2.0)
    assert ad.grad(on_a_tape)(2.0) == 2


def test_a_long_history_is_not_forgotten_and_siblings_are_unrelated():
    root = ad.tensor(1.0)
    h = x = root * 2
    sibling = root * 3
    for _ in range(10_000):
        h = h + 1
    with ad.Tape() as tape:
        y, z = h * x, sibling * x
    assert tape.gradient(z, x) == 3
    with pytest.raises(ad.UnseenWorkError):
        tape.gradient(y, x)


def test_two_models_can_take_turns():
    a, b, velocity = ad.tensor(0.0), ad.tensor(0.0), 0
    for _ in range(60):
        with ad.Tape() as tape:
            loss = (a - b - 1) ** 2
        velocity = 0.1 * velocity + tape.gradient(loss, a)
        a -= 0.2 * velocity
        with ad.Tape() as tape:
            loss = (a - 2 * b) ** 2
        b = b - 0.1 * tape.gradient(loss, b)
    assert_allclose([a, b], [2, 1], atol=1e-2)


TRAINING_LOOP = """
import tracemalloc, numpy as np, autodiff as ad

w = ad.tensor([0.0, 1.0])
tracemalloc.start()
for steps in 1500, 4500:
    for _ in range(steps):
        with ad.Tape() as tape:
            loss = np.sum(np.sin(w) ** 2)
        w = w - 0.01 * tape.gradient(loss, w)
    print(tracemalloc.get_traced_memory()[1])
"""


@pytest.mark.slow
def test_a_training_loop_keeps_no_history():
    """In a new process, since the history may grow as large as an earlier tape has made it."""
    early, late = map(int, subprocess.check_output([sys.executable, "-c", TRAINING_LOOP]).split())
    assert late < 1.5 * early


def test_another_task_may_read_while_a_tape_is_open():
    w = ad.tensor(3.0)

    async def train():
        with ad.Tape() as tape:
            y = w * w
            await asyncio.sleep(0)
            y = y * await asyncio.create_task(scaled())
        return tape.gradient(y, w).item()

    async def scaled():
        return w * 2

    async def log():
        return float(w)

    async def both():
        return await asyncio.gather(train(), log())

    assert asyncio.run(both()) == [54, 3]


def on_a_tape(x):
    x = ad.tensor(x)
    with ad.Tape() as tape:
        y = x * x
    return tape.gradient(y, x)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs an interval timer")
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "run",
    [
        ad.grad(lambda x: x * x),
        on_a_tape,
        lambda x: ad.jvp(lambda x: x * x + x, (x,), (x,)),
        lambda x: ad.hessian(ad.vmap(np.sin))(np.ones(2)),
    ],
)
def test_an_interrupt_is_never_swallowed_and_leaves_nothing_open(run):
    fired = []

    def interrupt(*_):
        fired.append(True)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    gc.collect()
    gc.disable()  # Other libraries' finalisers would swallow interrupts.
    try:
        for delay in np.random.default_rng(0).uniform(1e-5, 3e-4, 2000):
            fired.clear()
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while not fired:
                    run(2.0)
                pytest.fail("The interrupt was swallowed.")
            except KeyboardInterrupt:
                assert type(ad.grad(np.sin)(0.0)) is np.ndarray
    finally:
        gc.enable()
        signal.signal(signal.SIGALRM, previous)
