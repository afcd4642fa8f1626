"""An op declares how it is written, and one printer places the brackets."""

import ast
import random

import numpy as np
import pytest

import autodiff as ad
from autodiff.display.notations import Latex, MathML
from autodiff.notation import Expression, Printer, leaf, write_op


def test_a_users_op_declares_its_notation():
    cube = ad.define_op(
        "Cube", lambda x: x**3, lambda g, y, x: 3 * g * x * x, notation=lambda x: x**3
    )
    table = ad.table(ad.record(lambda a: cube(a), 2.0))
    assert "y = a^3" in table.text and "{a}^{3}" in table.latex
    assert write_op(cube, ["a + b"], {}) == "(a + b) ** 3"


@pytest.mark.parametrize(
    ("f", "operands", "expected"),
    [
        (lambda x: x * x, ["-1", "1e-05"], "(-1) * 1e-05"),
        (np.log, ["-1"], "log(-1)"),
        (lambda x: -x, ["f(a - b)"], "-f(a - b)"),
        (lambda x: x.T, ["a + b"], "(a + b).T"),
        (lambda x: x[1:, [0]], ["x", "rows"], "x[1:, rows]"),
        (lambda x: x.sum(axis=0), ["x"], "sum(x, axis=0)"),
        (lambda x: x.at[0].set(1.0), ["x", "1"], "x.at[0].set(1)"),
    ],
)
def test_an_op_on_finished_text(f, operands, expected):
    record = ad.record(f, np.ones((2, 2))).records[-1]
    assert write_op(record.op, operands, record.attr_values) == expected


def test_python_reads_back_the_tree_that_was_written():
    rng = random.Random(0)

    def random_tree(depth):
        if depth == 0:
            return leaf("x"), "x"
        (a, first), (b, second) = random_tree(depth - 1), random_tree(rng.randrange(depth))
        symbol = rng.choice(["+", "-", "*", "/", "//", "%", "@", "**", "&", "|", "^", "<", "=="])
        return rng.choice(
            [
                (Expression("operator", symbol, (a, b)), f"({first}) {symbol} ({second})"),
                (Expression("operator", symbol, (b, a)), f"({second}) {symbol} ({first})"),
                (Expression("operator", symbol, (-2, a)), f"(-2) {symbol} ({first})"),
                (-a, f"-({first})"),
                (a[b].T, f"({first})[{second}].T"),
            ]
        )

    for _ in range(300):
        tree, bracketed = random_tree(4)
        assert ast.dump(ast.parse(Printer().write(tree))) == ast.dump(ast.parse(bracketed))


@pytest.mark.parametrize("name", ["ℓ", "θ′", "∂L", "ŷ", "x₁", "σ²", "größe", "权重", "h⁽²⁾"])
def test_a_name_in_latex_needs_no_special_font(name):
    assert Latex().name(name, "bar").isascii()


def test_a_name_in_mathml_stays_text():
    assert MathML().name("<b>2⁽¹⁾") == (
        '<mrow class="plain-name"><msubsup><mtext class="word">&lt;b&gt;</mtext>'
        "<mn>2</mn><mn>(1)</mn></msubsup></mrow>"
    )
