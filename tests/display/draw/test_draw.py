import io
import re
import signal
import threading
import tracemalloc

import graphviz
import numpy as np
import pytest
from matplotlib.image import imread

import autodiff as ad
from autodiff.display import layout
from tests.display import programs
from tests.display.programs import MODELS
from tests.display.reading import node_text, texts_of

HOSTILE = '<b>&"\\N\\</td>\x00\n{é}'


def test_forward_graph_has_the_learners_names_and_values():
    drawing = ad.draw(programs.baydin())
    assert node_text(drawing, "x1") == "x1 2"
    assert node_text(drawing, "y") == "y = v3 − v4 11.652"
    assert isinstance(drawing.dot, graphviz.Digraph)


def test_backward_graph_has_gradients_on_nodes_and_contributions_on_edges():
    drawing = ad.draw(programs.baydin(), "backward")
    assert node_text(drawing, "x2") == "x2 grad 1.7163"
    assert {"0.5", "5", "2", "−0.28366", "−1"} <= set(texts_of(drawing, "edge"))


def test_both_shows_values_and_gradients():
    assert node_text(ad.draw(programs.baydin(), "both"), "x1") == "x1 2 grad 5.5"


def test_a_square_has_two_edges():
    assert texts_of(ad.draw(ad.record(lambda x: x * x, 3.0), "both"), "edge") == ["3", "3"]


def test_attributes_and_shapes_are_shown():
    drawing = ad.draw(ad.record(lambda x: x.sum(axis=1, keepdims=True), np.ones((2, 3))))
    assert node_text(drawing, "y") == "y = sum(x) axis=1, keepdims=True shape (2, 1) [[3], [3]]"


def test_another_target_leaves_the_tape_as_it_was():
    x = ad.tensor(3.0)
    with ad.Tape() as tape:
        square = x * x
        y = square * x
    tape.gradient(y, x)
    assert node_text(ad.draw(tape, "backward", square), "x") == "x grad 6"
    ad.view(tape, square)
    assert tape.target is y
    assert len(tape) == 2


def test_drawing_an_open_tape_records_nothing():
    with ad.Tape() as tape:
        np.sin(ad.tensor(1.0))
        ad.view(tape)
        ad.table(tape)
    assert len(tape) == 1


def test_a_tensor_from_outside_the_tape_says_so():
    doubled = ad.tensor(1.0) * 2
    with ad.Tape() as tape:
        np.sin(doubled)
    assert "computed outside the tape" in node_text(ad.draw(tape), "doubled")


def test_a_composed_function_is_one_node_that_opens():
    tape = ad.record(lambda x: np.var(x), np.arange(3.0))
    assert len(tape) > 1
    assert len(texts_of(ad.draw(tape))) == 2
    assert node_text(ad.draw(tape), "y").startswith("y = var")
    assert len(texts_of(ad.draw(tape, inside="var"))) == len(tape) + 1


def test_a_custom_gradient_is_one_node_under_its_own_name():
    @ad.custom_gradient
    def clipped(x):
        return np.exp(x) * 2, lambda g: g * 0.25

    drawing = ad.draw(ad.record(lambda x: clipped(x) + 1, 0.0), "both")
    assert len(texts_of(drawing)) == 3
    assert "= clipped" in drawing.svg.replace("&#160;", " ")
    assert node_text(drawing, "x") == "x 0 grad 0.25"


def test_the_identities_of_transforms_are_hidden():
    drawing = ad.draw(ad.record(lambda x: ad.grad(lambda z: z * z * z)(x), 2.0), "both")
    assert "identity" not in drawing.svg
    assert node_text(drawing, "x") == "x 2 grad 12"


def test_a_gradient_taken_inside_the_block_adds_no_nodes():
    x = ad.tensor(2.0)
    with ad.Tape() as tape:
        y = np.sin(x)
        tape.gradient(y, x)
    assert len(texts_of(ad.draw(tape))) == 2


def test_backward_ops_name_their_forward_origin():
    drawing = ad.draw(programs.baydin(), "backward_ops")
    assert any("cos(x2) from v4 = sin(x2)" in text for text in texts_of(drawing))
    assert node_text(drawing, "∇x1").endswith("5.5")


def test_a_missing_rule_leaves_the_picture_and_says_why():
    op = ad.define_op("Ruleless", lambda x: x + 1)
    drawing = ad.draw(ad.record(op, 1.0), "both")
    assert node_text(drawing, "x") == "x 1"
    assert "NoGradientError" in drawing.svg


def test_recomputed_values_are_shown():
    tape = ad.record(lambda x: ad.recompute(lambda z: np.exp(z * 2))(x), 0.0)
    assert node_text(ad.draw(tape, "both"), "v1").endswith("0 grad 1")


def test_a_traced_function_draws():
    assert any("sin(" in text for text in texts_of(ad.draw(ad.trace(lambda x: np.sin(x), 1.0))))


def test_each_replica_has_a_lane():
    drawing = ad.draw(programs.two_replicas(), "both")
    assert texts_of(drawing, "cluster") == ["replica 0", "replica 1"]
    texts = texts_of(drawing)
    assert [text[-9:].strip() for text in texts if text.startswith("local")] == [
        "9 grad 1",
        "36 grad 1",
    ]
    assert {"pack", "replicate", "all_reduce"} <= set(texts)


def test_the_arrows_into_replicate_carry_each_replicas_gradient():
    texts = texts_of(ad.draw(programs.data_parallel(), "backward", direction="down"), "edge")
    assert [texts.count(number) for number in ("3", "12", "15")] == [3, 2, 1]


def test_a_reshape_shows_its_shape_once():
    drawing = ad.draw(ad.record(lambda x: x.reshape(2, 4), np.ones(8)))
    assert " ".join(texts_of(drawing)).count("(2, 4)") == 1


def test_marks_go_on_the_node_or_on_its_fold():
    tape = programs.rnn()
    marks = {tape.records[10].output.serial: "vanishes", tape.target.serial: "here"}
    drawing = ad.draw(tape, mark=marks)
    assert node_text(drawing, "loss").endswith("here")
    assert node_text(drawing, "h⁽¹⁰⁰⁾").endswith("vanishes")


def test_any_characters_stay_text():
    x = ad.tensor(1.0, name=HOSTILE)
    with ad.Tape() as tape:
        y = ad.check_numerics(x, HOSTILE)
    texts = texts_of(ad.draw(tape, mark={y.serial: HOSTILE}))
    assert texts[0] == '<b>&"\\N\\</td> {é} 1'
    assert texts[1].count('<b>&"\\N\\</td>') == 2


@pytest.mark.parametrize(
    ("ending", "start"),
    [("svg", b"<svg"), ("png", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")],
)
def test_saves_without_a_system_graphviz(tmp_path, monkeypatch, ending, start):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(layout, "_worker", None)  # A new one, which inherits that PATH.
    ad.draw(programs.baydin()).save(tmp_path / f"graph.{ending}")
    assert (tmp_path / f"graph.{ending}").read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tape: ad.draw(tape, "backwards"), "Did you mean 'backward'"),
        (lambda tape: ad.draw(tape.target), "needs a tape"),
        (lambda tape: ad.draw(ad.Tape()), "empty"),
        (lambda tape: ad.draw(tape, target=3.0), "must be a tensor"),
        (lambda tape: ad.draw(tape, target=ad.tensor(1.0)), "not on this tape"),
        (lambda tape: ad.draw(tape, inside="cell"), "No function named"),
        (lambda tape: ad.draw(tape, inside=6), "from 1 to 5"),
        (lambda tape: ad.draw(tape, max_nodes=0), "max_nodes"),
        (lambda tape: ad.draw(tape, mark={tape.target: "here"}), "y.serial"),
        (lambda tape: ad.draw(tape, mark={tape.target.serial: 3}), "y.serial"),
        (lambda tape: ad.draw(tape).save("graph.jpg"), ".svg, .png"),
        (lambda tape: ad.view(tape, wrt="x3"), "Nothing on this tape is named"),
        (lambda tape: ad.view(tape, theme="blue"), "theme"),
        (lambda tape: ad.quiz(tape, tolerance=5), "fraction"),
        (lambda tape: ad.draw(tape, step=16), "from 0 to 15"),
        (lambda tape: ad.draw(tape, step="every"), "from 0 to 15"),
        (lambda tape: ad.draw(tape, step="all").save("steps.png"), ".pdf"),
        (lambda tape: ad.table(tape, show="adjoint"), "Did you mean 'adjoints'"),
        (lambda tape: ad.explore(tape), "ad.view"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(ad.InputError, match=message):
        call(programs.baydin())


def slow_drawing():
    drawing = ad.draw(programs.baydin())
    pairs = np.random.default_rng(0).integers(400, size=(3000, 2))
    drawing.dot.edges((f"m{a}", f"m{b}") for a, b in pairs)
    return drawing


def test_a_slow_layout_is_given_up_and_the_next_one_works(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(layout.LayoutError, match="max_nodes"):
        patch.setattr(layout, "TIME_LIMIT", 0.2)
        slow_drawing().svg  # noqa: B018
    assert node_text(ad.draw(programs.baydin()), "x1") == "x1 2"


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_a_layout_can_be_interrupted():
    drawing = slow_drawing()
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        drawing.svg  # noqa: B018
    signal.signal(signal.SIGINT, usual)
    assert node_text(ad.draw(programs.baydin()), "x1") == "x1 2"


@pytest.mark.parametrize("show", ["forward", "backward", "both"])
@pytest.mark.parametrize("make", MODELS)
def test_a_model_fits_a_slide_without_small_type(make, show):
    svg = ad.draw(make(), show).svg
    width, height = map(float, re.findall(r'"([\d.]+)pt"', svg)[:2])
    scale = float(re.search(r"scale\(([\d.]+)", svg)[1])
    assert width <= 961 and height <= 541
    assert scale * min(map(float, re.findall(r'font-size="([\d.]+)"', svg))) >= 8.5


def test_a_wrapped_picture_has_all_that_a_straight_one_has():
    tape = programs.two_layers()
    wrapped, straight = ad.draw(tape, "both"), ad.draw(tape, "both", direction="right")
    assert sorted(texts_of(wrapped)) == sorted(texts_of(straight))
    assert len(texts_of(wrapped, "edge")) == len(texts_of(straight, "edge")) == 18


def test_the_digraph_of_a_wrapped_picture_can_be_edited():
    drawing = ad.draw(programs.two_layers(), "both")
    drawing.dot.node("note", "my note")
    assert "my note" in texts_of(drawing)


def test_the_footnote_counts_the_ops_of_every_fold():
    def square(z):
        return z * z + 1

    drawing = ad.draw(ad.record(lambda x: np.var(square(x)), np.arange(3.0)), max_nodes=2)
    counts = re.findall(r"(\d+) ops", " ".join(texts_of(drawing)))
    assert len(counts) == 2
    assert f"{sum(map(int, counts))} ops are folded" in drawing.svg


def test_a_dark_picture():
    assert 'fill="#16191f"' in ad.draw(programs.baydin(), theme="dark").svg
    assert 'fill="#16191f"' not in ad.draw(programs.baydin()).svg


@pytest.mark.browser
def test_a_picture_follows_the_theme_of_its_page(page):
    page.emulate_media(color_scheme="null")
    page.set_content(ad.draw(programs.baydin()).img)
    for theme, is_dark in [("dark", True), ("light", False)]:
        page.evaluate("theme => { document.body.dataset.theme = theme }", theme)
        pixels = imread(io.BytesIO(page.locator("img").screenshot()))
        assert (np.median(pixels[..., :3]) < 0.2) == is_dark


def test_a_tape_that_ends_in_a_comparison_differentiates_its_last_float():
    x = ad.tensor(3.0)
    with ad.Tape() as tape:
        loss = x * x
        assert loss > 0
    assert node_text(ad.draw(tape, "backward"), "x") == "x grad 6"


def test_large_weights_that_nobody_asked_about_get_no_gradient():
    weights = ad.tensor(np.ones((2100, 2000), np.float32))
    drawing = ad.draw(ad.record(lambda x: (weights @ x).sum(), np.ones(2000, np.float32)), "both")
    assert "grad" in node_text(drawing, "x")
    assert "grad" not in node_text(drawing, "weights")
    assert "Gradients are shown only" in drawing.svg


def test_showing_large_weights_does_not_copy_them():
    weights = ad.tensor(np.full((5000, 1000), -2, np.float32))
    tape = ad.record(lambda x: (x @ weights.T).sum(), np.ones(1000, np.float32))
    tracemalloc.start()
    arrays = ad.view(tape).contents["tape"]["arrays"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < weights.nbytes / 2
    large = [array for array in arrays if sorted(array["shape"]) == [1000, 5000]]
    assert [array["brief"] for array in large] == [f"norm {2 * weights.size**0.5:.5g}"] * 2
    assert large[0]["notes"] == ["all −2"]


@pytest.mark.slow
@pytest.mark.parametrize("show", [ad.view, ad.table, lambda tape: ad.draw(tape, "both").svg])
def test_look_ups_keep_no_copies_of_their_table(show):
    table = np.random.default_rng(0).normal(size=(5000, 64))
    tape = ad.record(lambda E: sum(E[i].sum() for i in range(200)), table)
    tracemalloc.start()
    show(tape)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 15 * table.nbytes


def test_the_constants_of_a_traced_function_are_not_inputs():
    slope = ad.trace(ad.grad(lambda x: np.sin(x) * ad.tensor(3.0)), 0.5).passes[0].before
    assert "outside the tape" not in ad.draw(slope).svg
    assert len(ad.view(slope).contents["tape"]["scenes"][0]["steps"][-1]["terms"]) == 1
    assert "<b>c1</b>" in ad.draw(slope).dot.source
    assert ad.table(slope)["x"].adjoint == pytest.approx(-3 * np.sin(0.5))
