"""The lessons print what their prose states, and keep their other promises."""

import inspect
import re
import sys

import pytest

import autodiff as ad
from autodiff.core import accumulate, backward, tensor
from tests.lessons.running import SOLUTIONS, answers, execute, read, run, text_of

pytestmark = pytest.mark.slow

PRINTED = {
    "01-three-ways": [
        "h = 1e-16 0.000000000000",
        "on numbers: 908.641018",
        "the formula: 908.641018",
        "ad.grad: 908.641018",
        "difference in float32: 0.000000",
        "(-12.35355, 10.25699, 0.0625)",
    ],
    "02-ops-and-attributes": [
        "tensor([[0., 1., 0.], [0., 0., 1.]])",
        "axis=1: shape (2, 3), rows add up to [1. 1.]",
    ],
    "03-the-tape": [
        "Mul(6.283, 3) = 18.85 Add(3, 4) = 7 Mul(18.85, 7) = 131.9",
        "the tape gives 1.0, calculus 0.5",
        "x * x.item() has slope 3.0",
    ],
    "04-forward-mode": [
        "y = 11.652 tangent 5.5",
        "Dual(value=14.0, tangent=15.0)",
        "tangent 1.716 finite difference 1.716",
        "7.216",
    ],
    "05-reverse-mode": [
        "gradient of x: -4 gradient of y: -4 gradient of z: 3",
        "All 6 gradients are correct",
        "missing upstream gradient",
    ],
    "06-fan-out": [
        "sum over paths: 42 backward pass: 42.0",
        "30 ops, 60 edges, 1,073,741,824 paths",
        "> h 21 20",
        "h 21 21 > x 42 2",
        "(2.0596, 1.5922)",
    ],
    "07-arrays": [
        "tensor([11., 22., 33.])",
        "tensor([ 10., 0., 101., 0.])",
        "All 5 gradients are correct",
        "wrong axis",
        "+= [ 10. 0. 100. 0.]",
    ],
    "08-jacobians": [
        "[[ 3. 2. 0.] [ 1. 16. 24.]]",
        "forward: -125.5 reverse: -125.5 matrix: -125.5",
        "tape.gradient: [ 4. 18. 24.] sum of the rows: [ 4. 18. 24.]",
    ],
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
        "0 * inf",
        "gradient: 1.0",
        "Other engines would give NaN",
        "> x 1 NaN",
        "gradient of input of squared_distance: found nan",
        "1.0 0.25",
        "Dead relu",
        "Finite differences > w -2 2",
        "is huge",
        "by_halves [1.0, 0.0, 1.0] with_shortcut [1.0, 0.0, 1.0]",
        "Finite differences > x 0 1",
    ],
    "11-train-a-network": [
        "18 characters",
        "first loss 2.89, log 18 = 2.89",
        "OK: The gradient agrees with finite differences",
        "is tiny",
    ],
    "12-higher-derivatives": [
        "derivative 3: 6 derivative 4: 0",
        "second derivative 0.2391, by calculus 0.2391",
        "the value goes from 0.838 to 1.000 curvatures at the end: [-4. 2.]",
        "The second derivative cannot be computed",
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
    "17-your-own-engine": [
        "sub = 11.652",
        "PROBLEM: Depth first",
        "16 ops: 131,071 visits",
        "Mul: a gets 0.997, making 0.997 Mul: b gets 1.500, making 1.500",
        "Sin: a gets 0.106, making 1.104",
        "x gets 3.311, making 3.311 ad.grad gives 3.311",
    ],
    "18-simulations": [
        "[ 0. 40. 30.]",
        "value 37, gradient [ 2. 36.]",
        "D = 0.61, k = 3.9",
        "The gradient agrees with finite differences",
        "Write `import autodiff.numpy as np`",
        "value -0.3 derivative -3 copy=False value 0.0 derivative 0",
    ],
    "19-solvers": [
        "from the tape 0.000000 finite differences -0.324205",
        "implicit differentiation -0.324205",
        "through brentq -0.324205",
        "adjoint equation [-0.1333 0.7864] unrolled Runge-Kutta [-0.1333 0.7864]",
        "sensitivity equations [-0.1333 0.7864] finite differences [-0.1333 0.7864]",
        "the program -0.065 implicit, before convergence -0.355",
        "a = 1e-10: dx/da = 50,000",
    ],
}


def printed(lesson):
    return " ".join(text_of(*run(lesson).cells).split())


@pytest.mark.parametrize("lesson", PRINTED)
def test_the_figures_are_printed(lesson):
    assert [words for words in PRINTED[lesson] if words not in printed(lesson)] == []


def test_the_convnet_reads_unseen_digits():
    accuracy = re.search(r"([\d.]+)% right", printed("11-train-a-network"))
    assert float(accuracy[1]) > 94


def test_the_model_that_is_updated_in_place_learns():
    assert float(re.search(r"linear model gets ([\d.]+)%", printed("11-train-a-network"))[1]) > 90


@pytest.mark.parametrize(
    "function, landmarks",
    [
        (tensor.dispatch, ["execute(record)", "record.output"]),
        (ad.Tape.execute, ["self.parent.execute", "self.entries.append"]),
        (backward.sweep, ["for record in newest_first", "rule", "needed", "gradients.accumulate"]),
        (accumulate.Gradients.accumulate, ["totals", "+ contribution", "self._fitted"]),
        (accumulate.unbroadcast, ["added = g.ndim - len(shape)"]),
    ],
)
def test_the_guided_read_points_to_lines_that_exist(function, landmarks):
    prose = " ".join(cell.source for cell in read("17-your-own-engine").cells)
    for code in landmarks:
        assert f"`{code}`" in prose and code in inspect.getsource(function)


def test_data_parallelism_needs_no_dask(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    code = [cell.source for cell in read("15-data-parallelism").cells if cell.cell_type == "code"]
    (with_dask,) = [source for source in code if "distributed" in source or "dask" in source]
    execute(f"{code[0]}\n{with_dask}", {})
    assert "Dask is not installed" in capsys.readouterr().out


def test_the_engine_fits_in_fifty_lines():
    lesson = "17-your-own-engine"
    (recorder,) = [cell for cell in read(lesson).cells if "class Var" in cell.source]
    lines = "\n".join(each.source for each in [recorder, *answers(SOLUTIONS, lesson)]).splitlines()
    assert len([line for line in lines if line and not line.startswith("check.")]) <= 50
