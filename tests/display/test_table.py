import numpy as np
import pytest

import autodiff as ad
from tests.display import programs


def test_the_table_of_baydin_et_al():
    table = ad.table(programs.baydin())
    expected = {
        "x1": (2, 1, 5.5),
        "x2": (5, 0, 1.716),
        "v1": (0.693, 0.5, 1),
        "v2": (10, 5, 1),
        "v3": (10.693, 5.5, 1),
        "v4": (-0.959, 0, -1),
        "y": (11.652, 5.5, 1),
    }
    assert [row.name for row in table.rows] == list(expected)
    for row in table.rows:
        assert (row.value, row.tangent, row.adjoint) == pytest.approx(expected[row.name], abs=1e-3)
    assert table["x2"].partial_sums == pytest.approx([-0.284, 1.716], abs=1e-3)


def test_wrt_chooses_the_seed():
    assert ad.table(programs.baydin(), wrt="x2")["y"].tangent == pytest.approx(2 - np.cos(5))


def test_tangents_of_arrays_agree_with_the_gradient():
    table = ad.table(programs.mlp(), wrt="W2")
    assert table["loss"].tangent == pytest.approx(table["W2"].adjoint.sum())


def test_text_html_and_latex(tmp_path):
    table = ad.table(programs.baydin())
    assert "5, then 5.5" in str(table)
    assert "<i>x</i><sub>1</sub>" in table.html
    assert r"\bar{x}_{1} = \bar{v}_{2} \cdot x_{2} + \frac{\bar{v}_{1}}{x_{1}}" in table.latex
    table.save(tmp_path / "table.tex")
    assert (tmp_path / "table.tex").read_text().strip() == table.latex


def test_without_formulas():
    lines = ad.table(programs.baydin(), formulas=False).text.splitlines()
    assert lines[-1].split() == ["y", "=", "v3", "−", "v4", "11.652", "5.5", "1"]


def test_small_numbers_in_latex():
    assert r"1.5\times 10^{-9}" in ad.table(ad.record(lambda x: -x, 1.5e-9)).latex


def test_names_stay_text():
    x = ad.tensor(1.0, name=r"<img>\input{a_b}%$")
    with ad.Tape() as tape:
        np.sin(x)
    table = ad.table(tape)
    assert "<img>" not in table.html
    assert r"\textbackslash{}input\{a\_b\}\%\$" in table.latex
    assert "<img>" not in ad.worksheet(tape, title="<img>").html


def test_a_long_loop_takes_one_row():
    table = ad.table(programs.rnn())
    assert "cell × 100" in table.text
    assert len(table.rows) == 6


def test_a_worksheet_gives_only_the_inputs_and_its_key_gives_all():
    sheet = ad.worksheet(programs.baydin())
    for answer in ["11.652", "1.7163", "0.69315", "0.28366"]:
        assert f"{answer}<" not in sheet.drawing.svg
        assert answer not in sheet.table.html
        assert answer in sheet.key.drawing.svg
        assert answer in sheet.key.table.html
    assert "cos" not in sheet.table.html
    assert ">5<" in sheet.drawing.svg


def test_a_worksheet_lists_the_given_arrays():
    sheet = ad.worksheet(ad.record(lambda A: (A * A).sum(), np.arange(8.0).reshape(2, 4)))
    assert "[[0, 1, 2, 3], [4, 5, 6, 7]]" in sheet.html
    assert "[[0, 2, 4, 6], [8, 10, 12, 14]]" not in sheet.html
    assert "[[0, 2, 4, 6], [8, 10, 12, 14]]" in sheet.key.html
