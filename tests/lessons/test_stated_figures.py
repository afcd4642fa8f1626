"""Lessons 1 to 8 print the figures that their prose states."""

import pytest

from tests.lessons.running import run, text_of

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
        "sum over paths: 42 the sweep: 42.0",
        "30 ops, 60 edges, 1,073,741,824 paths",
        "✗ h 21 20",
        "✓ h 21 21 ✗ x 42 2",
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
}


@pytest.mark.parametrize("lesson", PRINTED)
def test_the_figures_are_printed(lesson):
    result = run(lesson)
    cells = [*result.cells, *[solution.cell for solution in result.solutions]]
    printed = " ".join(text_of(*cells).split())
    assert [figure for figure in PRINTED[lesson] if figure not in printed] == []
