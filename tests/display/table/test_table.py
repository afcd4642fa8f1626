import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from pypdf import PdfReader

import autodiff as ad
import autodiff.numpy as anp
from tests.display import programs

HAS_BEAMER = os.environ.get("CI") == "true" or (
    shutil.which("kpsewhich")
    and not subprocess.run(["kpsewhich", "beamer.cls"], capture_output=True).returncode
)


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
    assert lines[-1].split() == ["y", "=", "v3", "-", "v4", "11.652", "5.5", "1"]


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
    assert "cell x 100" in table.text
    assert len(table.rows) == 6


def test_the_text_is_ascii_and_a_row_can_be_asked_for_as_typed():
    table = ad.table(programs.rnn(3))
    assert table.text.isascii()
    assert table["h#2"] is table["h⁽²⁾"]


def test_one_pass():
    headings, _, first, *_, last = ad.table(programs.baydin(), show="adjoints").text.splitlines()
    assert headings.split() == ["Node", "Value", "Adjoint"]
    assert first.startswith("y =") and last.endswith("5, then 5.5")
    assert "Adjoint" not in ad.table(programs.baydin(), show="tangents").latex
    assert "Tangent" not in ad.table(programs.baydin(), show="values").html


@pytest.mark.parametrize("make", [programs.logistic, *programs.MODELS])
def test_every_name_in_a_formula_has_a_row(make):
    table = ad.table(make())
    name = r"<i>(.*?)\u0307?</i>(?:</span>|˙)?((?:<sub>\d+</sub>)?(?:<sup>\(\d+\)</sup>)?)"
    rows = [row.partition("<td")[2] for row in table.html.split("<tr")[2:]]
    assert set(re.findall(name, table.html)) == {re.search(name, row).groups() for row in rows}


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
    compiled(tmp_path, "{article}", body)


@pytest.mark.slow
@pytest.mark.skipif(not HAS_BEAMER, reason="needs pdflatex with Beamer")
@pytest.mark.parametrize("options", ["", "[aspectratio=169]"])
def test_the_exports_compile_in_beamer_and_fit_their_frames(tmp_path, options):
    a, b, c = [ad.tensor(2.0, name=name) for name in ("ℓ", "θ′", "∂L")]
    with ad.Tape() as named:
        a * b / c
    tables = [ad.table(tape) for tape in (programs.baydin(), named, programs.two_layers())]
    tables.append(ad.table(programs.baydin(), show="adjoints"))
    ad.draw(programs.two_layers(), "both").save(tmp_path / "graph.pdf")
    ad.view(programs.baydin()).save(tmp_path / "steps.pdf")
    size = r"width=\linewidth,height=.8\textheight,keepaspectratio"
    figures = [rf"\includegraphics[{size}{end}}}" for end in ("]{graph", ",page=10]{steps")]
    frames = [*[table.latex for table in tables], *figures]
    body = "".join(f"\\begin{{frame}}{{Title}}\n{frame}\n\\end{{frame}}\n" for frame in frames)
    pages = compiled(tmp_path, options + "{beamer}", body).pages
    assert len(pages) == len(frames)
    assert "7163" in pages[0].extract_text()


def compiled(folder, document_class, body):
    document = rf"\documentclass{document_class}\begin{{document}}{body}\end{{document}}"
    (folder / "tables.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "tables.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert run.returncode == 0 and "Overfull" not in run.stdout, run.stdout
    return PdfReader(folder / "tables.pdf")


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
    assert "bar(a) = seed + bar(y) * 5" in table.text


def test_a_product_with_a_rules_own_matrix_is_written_as_elementwise():
    table = ad.table(ad.record(lambda A: np.linalg.eigh(A)[0], np.diag([1.0, 2.0])))
    assert "⊙ [[0.5, 0], [1, 0.5]]" in table.html


def test_a_written_array_is_not_named_after_its_view():
    def f(x):
        u, w = anp.zeros((2, 2)), anp.ones(4)
        u.T[0] = x
        w[1:-1] += x
        return u.sum() * w.sum()

    rows = ad.table(ad.record(f, np.ones(2))).rows
    assert {row.name.partition("⁽")[0] for row in rows if row.value.size == 4} == {"u", "w"}
