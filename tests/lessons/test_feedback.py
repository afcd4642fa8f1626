"""What a learner sees when an answer is blank, crashes, or holds markup."""

import pytest

from autodiff.course.feedback import Wrong, close, exercise, returned


@exercise
def doubling(answer):
    if returned(answer(3)) != 6:
        raise Wrong(f"It gives `{answer(3)}`.")
    return "It doubles."


@pytest.mark.parametrize(
    "answer, text",
    [
        (lambda x: 2 * x, "✓ Correct. It doubles."),
        (lambda x: x, "✗ Not yet. It gives `3`."),
        (lambda x: None, "✗ Not yet. Your function gave `None`."),
        (lambda x: x / 0, "✗ Not yet. Trying your answer raised ZeroDivisionError"),
        (..., "○ Not answered yet."),
        (lambda x: (1, {"a": ...}), "○ Not answered yet."),
    ],
)
def test_each_kind_of_answer_gets_its_verdict(answer, text):
    assert str(doubling(answer)).startswith(text)


def test_an_answer_stays_text_in_html():
    assert "<code>&lt;b&gt;</code>" in doubling(lambda x: "<b>")._repr_html_()


def test_close_does_not_broadcast():
    assert close([1, 1], [1.0, 1.0])
    assert not close(1, [1.0, 1.0])
