"""The one index of a tape that pictures and reports read."""

import tracemalloc

import numpy as np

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
