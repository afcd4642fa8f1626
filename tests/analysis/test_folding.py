import numpy as np
import pytest

import autodiff as ad
from tests.display import programs
from tests.display.reading import node_text, texts_of


def operations(tape, **options):
    return " | ".join(texts_of(ad.draw(tape, **options)))


def test_a_loop_of_calls_rolls_up_under_the_functions_name():
    drawing = ad.draw(programs.rnn())
    assert "= cell × 100 400 ops" in node_text(drawing, "h⁽¹⁰⁰⁾")
    assert node_text(drawing, "100 constants")
    assert "400 ops are folded" in drawing.svg


def test_a_short_loop_is_shown_in_full():
    assert operations(programs.rnn(steps=3)).count("tanh") == 3


def test_max_nodes_opens_a_loop_and_long_edges_become_stubs():
    texts = texts_of(ad.draw(programs.rnn(steps=30), max_nodes=200))
    assert sum("tanh" in text for text in texts) == 30
    assert texts.count("W") > 20
    assert texts.count("U") > 20


def test_nested_loops_in_one_function():
    def f(x):
        for _ in range(7):
            for _ in range(20):
                x = np.sin(x) + 1
            x = x / 2
        return x

    tape = ad.record(f, 1.0)
    assert "loop × 7" in operations(tape)
    assert "loop × 20" in operations(tape, inside=41)


def test_a_while_loop_with_branches():
    def f(x):
        n = 0
        while n < 60:
            n += 1
            if n % 3 == 0:
                x = np.cos(x)
                continue
            x = np.sin(x)
            x = x * 2
        return x

    assert len(texts_of(ad.draw(ad.record(f, 1.0)))) <= 4


@pytest.mark.parametrize(
    "f",
    [
        lambda w: sum((w * i - 1) ** 2 for i in range(90)),
        lambda w: sum([(w * i - 1) ** 2 for i in range(90)]),
        lambda w: np.stack([np.sin(w * i) for i in range(90)]).sum(),
    ],
)
def test_comprehensions_roll_up(f):
    text = operations(ad.record(f, 1.0))
    assert "× 90" in text
    assert text.count("|") < 5


def test_deep_recursion():
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    tape = ad.record(lambda x: power(x, 500), 1.0)
    assert "x grad 500" in texts_of(ad.draw(tape, "backward"))
    assert ad.view(tape).html


def test_inside_takes_a_functions_name_or_an_ops_number():
    tape = programs.transformer()
    assert "block × 6" in operations(tape)
    assert "weights⁽¹⁾" in operations(tape, inside="attention")
    assert "h⁽⁵⁰⁾ = tanh" in operations(programs.rnn(), inside=200)


def test_one_click_opens_one_level():
    scenes = ad.view(programs.transformer(2)).contents["tape"]["scenes"]

    def folds(scene):
        return [(n["operation"], scenes[n["scene"]]) for n in scene["nodes"] if "scene" in n]

    top = dict(folds(scenes[0]))
    assert list(top) == ["block × 2", "softmax"]
    blocks = dict(folds(top["block × 2"]))
    assert list(blocks) == ["block #1", "block #2"]
    layers = folds(blocks["block #2"])
    assert [name for name, _ in layers] == ["layer_norm", "attention", "layer_norm", "feed_forward"]
    assert not folds(layers[0][1])


def test_a_function_too_long_to_fit_is_folded_by_statement():
    text = operations(programs.lstm(), inside="cell")
    assert "c⁽¹⁾ = f * c + i * g 3 ops" in text
    assert text.count("= sigmoid(x @") == 3


def test_code_with_no_structure_and_no_file_is_cut_into_runs():
    assert "ops 1–167" in operations(programs.unstructured())


@pytest.mark.slow
@pytest.mark.parametrize(
    "make", [programs.scalar_loop, programs.unstructured, programs.transformer]
)
def test_large_tapes_stay_under_two_megabytes(make):
    assert len(make()._repr_mimebundle_()["text/html"].encode()) < 2_000_000


def test_a_tape_past_the_limit_is_refused():
    tape = programs.baydin()
    tape.entries *= 50_000
    with pytest.raises(ad.InputError, match="at most 200,000"):
        ad.view(tape)


def test_a_layer_goes_by_the_name_of_its_class():
    class Layer:
        def __call__(self, x):
            return np.tanh(x * 2)

    tape = ad.record(lambda x: Layer()(x) + 1, 1.0)
    assert "= Layer 2 ops" in operations(tape, max_nodes=2)
    assert operations(tape, inside="Layer") == operations(tape, inside="__call__")
