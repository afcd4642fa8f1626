"""The one index of a tape that pictures and reports read."""

import tracemalloc

import numpy as np
import pytest

import autodiff as ad
from autodiff.analysis.graph import Graph


def look_ups(table):
    return sum(np.sin(table[i]).sum() for i in range(200))


def test_look_ups_keep_no_dense_copies_of_their_table():
    table = np.ones((5000, 64))
    tape = ad.record(look_ups, table)
    for read in Graph, ad.explain:
        tracemalloc.start()
        read(tape)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 10 * table.nbytes


def test_running_totals_are_rebuilt_across_look_ups_and_dense_steps():
    tape = ad.record(lambda x: x[0] + 2 * x[1] + 4 * x.sum() + 8 * x[0] + 16 * x[1], np.ones(2))
    graph = Graph(tape)
    totals = [graph.total_after(step).tolist() for step in graph.steps_into(tape.sources[0])]
    assert totals == [[0, 16], [8, 16], [12, 20], [12, 22], [13, 22]]


def recurrence(u, steps):
    for i in range(1, steps):
        u[i] = u[i] + 0.5 * u[i - 1]
    return np.abs(u).sum()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("picture", [ad.view, ad.table, lambda tape: ad.draw(tape, "both")])
def test_pictures_of_many_small_writes_keep_no_copy_of_each_version(picture, dtype):
    u, steps = np.ones(60_000, dtype), 300
    tape = ad.record(lambda u: recurrence(u, steps), u)
    tracemalloc.start()
    picture(tape)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < steps * u.nbytes / 4


@pytest.mark.parametrize("dtype", [float, complex])
def test_each_version_of_a_large_array_shows_the_gradient_that_the_tape_gives(dtype):
    def f(u):
        for i in range(1, 5):
            u[i] = np.sin(u[i - 1]) * u[i + 1]
            np.add.at(u, [0, 0, i], u.sum() if i == 3 else u[2])
        return np.abs(u * u).sum()

    u = np.linspace(0.1, 0.2, 600) * (1 + 1j if dtype is complex else 1)
    tape = ad.record(f, u)
    versions = [record.output for record in tape.entries if record.op.writes]
    rows = ad.table(tape).rows
    shown = [row.adjoint for row in rows if row.name.startswith("u⁽")]
    expected = tape.gradient(tape.target, versions)
    np.testing.assert_allclose(shown[0], ad.grad(f)(u))
    np.testing.assert_allclose(shown[1:], [g.numpy() for g in expected])
