"""What a student sees, and what a grading tool reads."""

import warnings

import numpy as np
import pytest

from autodiff.course import grade_function


def doubling(answer, **options):
    return grade_function(answer, lambda x: 2 * x, (3,), **options)


def stub(x):
    raise NotImplementedError()


@pytest.mark.parametrize(
    "answer, text",
    [
        (lambda x: x + x, "Correct."),
        (6, "Correct."),
        (lambda x: x, "Not correct yet. For `x = 3`, you give `3`, and it should be `6`."),
        (lambda x: [6], "Not correct yet. For `x = 3`, you give the shape `(1,)`"),
        (lambda x: "6", "Not correct yet. For `x = 3`, you give `'6'`, which is not a number"),
        (lambda x: np.nan, "Not correct yet. For `x = 3`, you give `nan`"),
        (6.0001, "Not correct yet. For `x = 3`, you give `6.0001`, and it should be `6`."),
        (lambda x: x / 0, "Not correct yet. Trying your answer raised ZeroDivisionError"),
        (lambda x: None, "Not answered yet. The answer is `None`."),
        (..., "Not answered yet."),
        (stub, "Not answered yet."),
        (lambda x: x * ..., "Not answered yet."),
        (lambda x: (1, {"a": np.array([...])}), "Not answered yet."),
    ],
)
def test_each_kind_of_answer_gets_its_verdict(answer, text):
    feedback = doubling(answer)
    assert str(feedback).startswith(text)
    assert feedback.score == bool(feedback) == (text == "Correct.")


def test_an_answer_stays_text_in_html():
    assert "&lt;b&gt;" in doubling(lambda x: "<b>")._repr_mimebundle_()["text/html"]


def test_points_are_a_plain_float_within_the_total(capsys):
    feedback = grade_function((1, 2, 0), lambda: (1, 2, 3), ())
    assert repr(feedback.points(np.int64(4))) == "2.67"
    assert "Credit: 2 of 3 parts." in capsys.readouterr().out
    assert doubling(6).points(2 / 3) == 2 / 3
    assert doubling(5).points(4) == 0


def test_require_raises_for_the_whole_or_for_a_part():
    feedback = grade_function({"a": 1, "b": 0}, lambda: {"a": 1, "b": 2}, ())
    feedback.require("a")
    for parts in [(), ("b",), ("a", "b")]:
        with pytest.raises(AssertionError, match="part `b`"):
            feedback.require(*parts)
    with pytest.raises(KeyError, match="no part 'c'"):
        feedback.require("c")


def test_a_right_answer_that_warns_writes_nothing_to_stderr(capsys):
    def noisy(x):
        warnings.warn("careful", stacklevel=1)
        return np.where(True, 2 * x, np.log(-1.0))

    with warnings.catch_warnings(record=True, action="always") as caught:
        assert doubling(noisy)
    assert not caught and not capsys.readouterr().err
