import shutil
import subprocess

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


def test_tangents_follow_the_rules_of_the_registry():
    registry = ad.GradientRegistry()
    registry.register("Floor", lambda g, y, x: g)
    registry.register("Mul", lambda g, y, a, b: (g * b, 2 * g * a))
    registry.register_not_differentiable("Sin")
    x = ad.tensor(1.5)
    with ad.Tape(registry=registry) as tape:
        y = np.floor(x) * x + np.sin(x)
    table = ad.table(tape)
    assert table["y"].tangent == table["x"].adjoint == tape.gradient(y, x).item() == 3.5
    assert "cos" not in table.text and "disagree" not in table.text


@pytest.mark.parametrize(("factor", "is_clipped"), [(3.0, True), (0.25, False)])
def test_a_rule_that_clips_is_named_when_the_modes_disagree(factor, is_clipped):
    @ad.custom_gradient
    def clipped(x):
        return x, lambda g: np.clip(g, -0.5, 0.5)

    tape = ad.record(lambda x: factor * clipped(x), 2.0)
    for shown in (ad.table(tape).text, ad.view(tape).html):
        assert ("The two modes disagree across clipped" in shown) == is_clipped


def test_rows_say_which_output_they_are_and_what_a_folded_call_was_given():
    text = ad.table(ad.record(lambda A: np.var(np.linalg.eigh(A)[1]), np.diag([1.0, 2.0]))).text
    assert "v1 = eigh(A)[0]" in text and "v2 = eigh(A)[1]" in text and "y = var(v2)" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("formulas", [True, False])
def test_the_latex_compiles_and_fits_a_page(tmp_path, formulas):
    def f(θ, Δ_t, step_2):
        return np.sqrt(θ) / Δ_t + np.abs(step_2) ** 2

    odd = ad.record(lambda p: -p["<a>&$_{%}#"], {"<a>&$_{%}#": np.inf})
    tapes = [programs.baydin(), ad.record(f, 2.0, 3.0, 1e-9), odd]
    body = "\n\n".join(ad.table(tape, formulas=formulas).latex for tape in tapes)
    document = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "tables.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "tables.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0 and "Overfull" not in run.stdout, run.stdout


def test_an_adjoint_includes_what_arrives_inside_the_fold_that_made_it():
    def pair(x):
        h = 3 * x
        return h, 10 * h + 1

    def f(x):
        h, k = pair(x)
        return h * 2 + h + k

    table = ad.table(ad.record(f, 1.0), max_nodes=4)
    assert table["h"].partial_sums == [1, 3, 13]
    (line,) = [line for line in table.text.splitlines() if line.startswith("h = pair")]
    assert line.endswith("1, then 3, then 13")
    assert "bar(h) =" not in line  # The terms in sight would not add up to it.


def test_the_formula_of_a_target_that_is_used_again_has_its_seed():
    x = ad.tensor(2.0)
    with ad.Tape() as tape:
        a = x * 3
        y = a * 5
    table = ad.table(tape, [a, y])
    assert table["a"].adjoint == 6
    assert "bar(a) = seed + bar(y) · 5" in table.text


def test_a_product_with_a_rules_own_matrix_is_written_as_elementwise():
    table = ad.table(ad.record(lambda A: np.linalg.eigh(A)[0], np.diag([1.0, 2.0])))
    assert "⊙ [[0.5, 0], [1, 0.5]]" in table.text
