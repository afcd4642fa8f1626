"""The graders that teachers use in assignments of their own."""

import numpy as np
import pytest

import autodiff as ad
from autodiff.course import grade_function, grade_gradients, student_rng


def two_numbers(rng):
    return tuple(rng.uniform(1, 3, size=2))


def chain(a, b):
    c = a * b
    d = np.sin(c)
    e = 3 * d
    return e


NAMES = ["d", "c", "a", "b"]


def derivation(d_bar=3.0, **replaced):
    def answer(a, b):
        c_bar = d_bar * np.cos(a * b)
        return {"d": d_bar, "c": c_bar, "a": c_bar * b, "b": c_bar * a} | replaced

    return answer


@pytest.mark.parametrize(
    "answer, verdict, earned",
    [
        (derivation(), "right", "dcab"),
        (lambda a, b: tuple(derivation()(a, b).values()), "right", "dcab"),
        (derivation(d_bar=1.0), "wrong", "cab"),  # An inherited error costs once.
        (derivation(d_bar=1.0, b=5.0), "wrong", "ca"),
        (derivation(d_bar=0.0), "wrong", ""),  # Zeros follow from zeros, but show no work.
        (derivation(d_bar=np.nan), "wrong", ""),
        (derivation(a=...), "unanswered", "dcb"),
        (lambda a, b: {"d": 3}, "unanswered", "d"),
        (lambda a, b: {}, "unanswered", ""),
        (lambda a, b: None, "unanswered", ""),
        (..., "unanswered", ""),
        (lambda a, b: (3, 1), "wrong", ""),
        (lambda a, b: 1 / 0, "wrong", ""),
        (derivation(b="cos(c)"), "wrong", "dca"),
    ],
)
def test_each_gradient_is_a_part(answer, verdict, earned):
    feedback = grade_gradients(answer, chain, two_numbers, NAMES)
    assert feedback.verdict == verdict
    assert feedback.parts == {name: name in earned for name in NAMES}
    assert feedback.score == len(earned) / 4


def test_an_answer_that_is_right_at_one_point_only_fails():
    point = two_numbers(np.random.default_rng(0))
    constant = derivation()(*point)
    assert grade_gradients(constant, chain, point, NAMES)
    assert not grade_gradients(lambda a, b: constant, chain, two_numbers, NAMES)


def test_numbers_from_paper_may_be_rounded_but_code_may_not():
    assert grade_gradients({"c": 2.88}, chain, (2.0, 3.0), ["c"])
    assert not grade_gradients({"c": 2.87}, chain, (2.0, 3.0), ["c"])
    assert not grade_gradients(lambda a, b: 2.88, chain, (2.0, 3.0), ["c"])


def test_a_layers_backward_pass_gets_an_upstream_gradient():
    def grade(backward):
        def draw(rng):
            return rng.normal(size=(4, 3)), rng.normal(size=(3, 2))

        return grade_gradients(backward, lambda X, W: X @ W, draw, ["X", "W"])

    assert grade(lambda g, X, W: (g @ W.T, X.T @ g))
    assert grade(lambda g, X, W: (g @ W.T, X.T @ np.ones((4, 2)))).parts == {"X": True, "W": False}


def test_the_engine_may_not_do_the_work():
    def through_a_helper(a, b):
        return ad.vjp(chain, a, b)[1](1.0)

    for answer in [ad.grad(chain, (0, 1)), through_a_helper]:
        feedback = grade_gradients(answer, chain, two_numbers, ["a", "b"])
        assert feedback.score == 0 and "rules out" in feedback.message
    softmax = {"solution": ad.nn.softmax, "inputs": (np.arange(3.0),)}
    assert grade_function(lambda x: ad.nn.softmax(x), **softmax)
    assert not grade_function(lambda x: ad.nn.softmax(x), **softmax, without=[ad.nn.softmax])


@pytest.mark.parametrize("given", [1.25, 2 * 3 * np.cos(6.0), -3 * np.cos(6.0) * 3])
def test_the_right_numbers_can_be_hidden(given):
    for grade in [
        lambda **options: grade_gradients({"a": given}, chain, (2.0, 3.0), ["a"], **options),
        lambda **options: grade_function(given, ad.grad(chain), (2.0, 3.0), **options),
    ]:
        assert " 8.64" in str(grade()).replace("`", "")
        for text in grade(reveal=False)._repr_mimebundle_().values():
            assert "8.64" not in text.replace("-8.64", "").replace("−8.64", "")


def test_a_function_is_graded_in_parts_on_copies_of_its_inputs():
    def answer(x):
        x += 1
        return x.min() - 1, x.max()

    feedback = grade_function(answer, lambda x: (x.min(), x.max()), lambda rng: (rng.random(5),))
    assert feedback.parts == {"1": True, "2": False}


@pytest.mark.parametrize(
    "grade, words",
    [
        (lambda: grade_gradients(derivation(), chain, two_numbers, ["q"]), "q"),
        (lambda: grade_gradients(derivation(), chain, two_numbers, []), "at least one"),
        (lambda: grade_gradients(1.0, np.sin, (np.ones(2),), ["x"]), "one number"),
        (lambda: grade_function(np.sin, np.sin, lambda rng: rng.random(3)), "tuple"),
        (lambda: grade_function(np.sin, np.sin, (1.0,), trials=0), "at least 1"),
        (lambda: grade_function(np.sin, lambda x: np.nan, (1.0,)), "NaN"),
        (lambda: grade_function(np.sin, np.sin, (1.0,), without=[np.sin]), "written in Python"),
        (lambda: student_rng(" "), "student ID"),
        (lambda: student_rng(...), "student ID"),
    ],
)
def test_a_teachers_mistake_is_an_error_and_not_a_mark(grade, words):
    with pytest.raises(ad.AutodiffError, match=words):
        grade()


def test_each_student_has_numbers_that_never_change():
    assert student_rng("ada", "one").randint(100, size=3).tolist() == [39, 50, 28]
    draws = [student_rng(*key).rand() for key in [("ada",), (" Ada ",), ("bob",), ("ada", "two")]]
    assert draws[0] == draws[1] and len(set(draws)) == 3
