"""Lessons 9 to 17 print what their prose states, and keep their other promises."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.lessons.running import SOLUTIONS, attempts, read, run, text_of

PRINTED = {
    "09-your-own-rule": [
        "slope at 1000: nan slope at 1000: 1.00000",
        "alone: 0.6225, and it should be 0.6225",
        "The rule of CarelessRamp disagrees",
        "heron slope 0.353553",
        "root slope 0.353553",
        "true rule aims for 3 and ends at 0 straight through aims for 3 and ends at 3",
    ],
    "10-when-gradients-fail": [
        "at the goal: [nan nan]",
        "0 × inf = NaN",
        "Leak through where",
        "1.0 0.25",
        "Dead relu",
        "By `w` it is -2, and finite differences give 2",
        "is huge",
        "by_halves [1.0, 0.0, 1.0] with_shortcut [1.0, 0.0, 1.0]",
        "By `x` it is 0, and finite differences give 1",
    ],
    "11-train-a-network": [
        "18 characters",
        "first loss 2.89, log 18 = 2.89",
        "✓ The gradient agrees with finite differences",
        "is tiny",
    ],
    "12-higher-derivatives": [
        "derivative 3: 6 derivative 4: 0",
        "second derivative 0.2391, by calculus 0.2391",
        "the value goes from 0.838 to 1.000 curvatures at the end: [-4. 2.]",
        "✗ The second derivative by `x` disagrees",
    ],
    "13-memory-and-storage": [
        "same gradient: True",
        "W1 identical: True b1 identical: True W2 identical: True",
        "fails its checksum",
        "D miss evictions so far: 1 A hit evictions so far: 1 B miss",
    ],
    "14-tape-to-program": [
        "5 matrix products",
        "mentions autodiff: False agrees with the tape: True the same program: True",
        "`if x > 0:`",
        "but got (2, 3)",
        "the function gives 0.2, and its old trace gives 0.8",
    ],
    "15-data-parallelism": [
        "gradient: 15.0",
        "own gradient [6.0, 24.0] all-reduced [15.0, 15.0]",
        "equal to 12 decimal places: True",
        "Dask gives the same losses: True",
        "shards of 500 and 500 rows: off by 0% shards of 900 and 100 rows: off by 34%",
        "shards = 1: off by 0% shards = 2: off by 7%",
    ],
    "17-your-own-engine": ["sub = 11.652", "✗ Depth first", "16 ops: 131,071 visits"],
}


def printed(lesson):
    return " ".join(text_of(*run(lesson).cells).split())


@pytest.mark.parametrize("lesson", PRINTED)
def test_the_figures_are_printed(lesson):
    assert [words for words in PRINTED[lesson] if words not in printed(lesson)] == []


def test_the_convnet_reads_unseen_digits():
    accuracy = re.search(r"([\d.]+)% right", printed("11-train-a-network"))
    assert float(accuracy[1]) > 94


def test_data_parallelism_needs_no_dask(tmp_path):
    notebook = read("15-data-parallelism")
    hide = "import sys\nsys.modules.update(dask=None, distributed=None)"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(hide))
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    assert "equal to 12 decimal places: True" in text_of(*notebook.cells)
    assert "Dask is not installed" in text_of(*notebook.cells)


def test_the_engine_fits_in_fifty_lines():
    lesson = "17-your-own-engine"
    (recorder,) = [cell for cell in read(lesson).cells if "class Var" in cell.source]
    cells = [recorder, *(solution.cell for solution in attempts(SOLUTIONS, lesson))]
    lines = [line for cell in cells for line in cell.source.splitlines()]
    assert len([line for line in lines if line and not line.startswith("check.")]) <= 50
