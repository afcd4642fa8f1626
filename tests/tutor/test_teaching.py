"""Wrong sweeps go wrong as they should, and the memory plot agrees with the allocator."""

import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest

import autodiff as ad
from tests.ops.programs import random_program


def diamond(x):
    h = 2 * x
    far = 5 * (3 * h)
    y = h + far
    return y


@pytest.mark.parametrize(
    ("mistake", "first", "gradient"),
    [
        ("overwrite", "h", 30),
        ("depth_first", "x", 2),
        ("breadth_first", "x", 2),
        ("forward_order", "3 * h", 0),
    ],
)
def test_each_mistake_gives_its_own_wrong_number(mistake, first, gradient):
    report = ad.wrong_sweep(ad.record(diamond, 1.0), mistake)
    assert report.first_wrong == first
    assert (report.rows["x"].right, report.rows["x"].wrong) == (32, gradient)


def test_the_report_says_why():
    tape = ad.record(diamond, 1.0)
    assert "1 of its 2 contributions" in ad.wrong_sweep(tape, "depth_first").reason
    assert "sum of 2 contributions" in ad.wrong_sweep(tape, "overwrite").reason
    lucky = ad.wrong_sweep(ad.record(lambda x: np.sin(2 * x), 1.0), "overwrite")
    assert not lucky.differs and "gets away with it" in str(lucky)
    with pytest.raises(ad.InputError, match="Did you mean 'overwrite'"):
        ad.wrong_sweep(tape, "overwriting")


@pytest.mark.parametrize("seed", range(10))
def test_the_right_sweep_is_the_real_one(seed):
    program = random_program(seed)
    tape = ad.record(program.function, *program.args)
    for mistake in "overwrite", "depth_first", "breadth_first", "forward_order":
        report = ad.wrong_sweep(tape, mistake)
        np.testing.assert_allclose(
            report.rows["x1"].right, ad.grad(program.function)(*program.args)
        )
        assert str(report)


def tanh_block(h, w):
    for _ in range(6):
        h = np.tanh(h @ w)
    return h


def sine_block(h, w):
    for _ in range(4):
        h = np.sin(h.T).T * 0.5 + h @ w
    return h


def deep(block):
    def loss(w, h):
        for _ in range(8):
            h = block(h, w)
        return (h * h).sum()

    return loss


ARGS = np.eye(40) / 2, np.ones((1000, 40))


def traced_peak(f):
    gradient = ad.grad(f, (0, 1))
    gradient(*ARGS)
    tracemalloc.start()
    try:
        gradient(*ARGS)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("block", [tanh_block, sine_block])
def test_the_peaks_agree_with_tracemalloc(block):
    plot = ad.memory_plot(deep(ad.recompute(block)), *ARGS)
    assert plot.segments == 8 and not plot.is_what_if
    assert plot.plain.peak == pytest.approx(traced_peak(deep(block)), rel=0.1)
    temporaries = traced_peak(deep(ad.recompute(block))) - plot.recomputed.peak
    assert 0 <= temporaries <= 4 * ARGS[1].nbytes
    assert plot.recomputed.held < 0.3 * plot.plain.held


def test_a_function_without_recompute_gets_a_prediction(tmp_path):
    plot = ad.memory_plot(deep(tanh_block), *ARGS)
    assert plot.is_what_if and "prediction" in str(plot)
    assert plot.plain.held == ARGS[0].nbytes + 49 * ARGS[1].nbytes + 8
    assert plot.recomputed.peak < plot.plain.peak
    whole = ad.memory_plot(deep(tanh_block), *ARGS, segments=1)
    assert whole.recomputed.peak == pytest.approx(plot.plain.peak, rel=0.05)
    plot.save(tmp_path / "memory.svg")
    assert (
        len(ElementTree.parse(tmp_path / "memory.svg").findall("{*}path[@stroke-width='2']")) == 2
    )
