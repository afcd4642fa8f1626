"""Feedback names a pattern in the wrong numbers only if it holds for every input."""

import numpy as np
import pytest

from autodiff.course import grade_function, lesson05


def rule(g, x):
    return g * np.exp(x)


def message(answer, **options):
    def draw(rng):
        return tuple(rng.normal(size=(2, rng.integers(5, 9))))

    return grade_function(answer, rule, draw, **options).message


@pytest.mark.parametrize(
    "answer, pattern",
    [
        (lambda g, x: rule(g, x + 1e-5), "That is close, but only an approximation."),
        (lambda g, x: -rule(g, x), "The sign is flipped."),
        (lambda g, x: abs(rule(g, x)), "The sizes are right, but the signs are lost."),
        (lambda g, x: 0 * x, "You give 0 whatever the input."),
        (lambda g, x: 1 / rule(g, x), "That is the reciprocal of the right answer."),
        (lambda g, x: rule(g, x) / 4, "That is 0.25 times the right answer."),
        (lambda g, x: rule(g, x) + 3, "That is the right answer plus 3."),
        (lambda g, x: np.exp(x), "A factor of `g` is missing."),
        (lambda g, x: x * x * rule(g, x), "There is an extra factor of `x**2`."),
        (lambda g, x: rule(g, x) / len(x), "A factor of `len(g)` is missing."),
        (lambda g, x: rule(g, abs(x)), "It is right where `x` is positive, and wrong where"),
        (lambda g, x: rule(g, -abs(x)), "It is right where `x` is negative, and wrong where"),
        (lambda g, x: np.pad(rule(g, x)[1:-1], 1), "It is right if you leave out the first and"),
        (lambda g, x: rule(g, x)[:, None], "The numbers are right, but not their shape."),
    ],
)
def test_a_pattern_is_named(answer, pattern):
    assert message(answer).startswith(pattern)


@pytest.mark.parametrize(
    "answer",
    [
        lambda g, x: g * np.cos(x),
        lambda g, x: 1e-30 * np.cos(x),  # Tiny numbers are near to every multiple of 0.
        lambda g, x: np.nan * x,
        lambda g, x: np.inf * x,
        lambda g, x: rule(g, x) * (-1 if len(x) % 2 else 3),  # It holds for some inputs only.
    ],
)
def test_no_pattern_is_invented(answer):
    assert message(answer).startswith("For `g = ")


def test_a_transpose_is_named():
    feedback = grade_function(np.transpose, np.copy, lambda rng: (rng.normal(size=(2, 3)),))
    assert feedback.message.startswith("That is the transpose")


def test_parts_in_the_wrong_order_are_named_unless_it_may_be_chance():
    def solution(x):
        return x + 1, x * x

    def answer(x):
        return solution(x)[::-1]

    feedback = grade_function(answer, solution, lambda rng: (rng.normal(),))
    assert feedback.score == 0 and "is right for part `2`" in feedback.message
    assert "part `2`" not in grade_function(answer, solution, (3,), reveal=False).message


def test_one_input_shows_no_pattern():
    assert grade_function(6, lambda x: x, (3,)).message.startswith("For `x = 3`")


@pytest.mark.parametrize("answer", [lambda g, x: 7.25 * rule(g, x), lambda g, x: 7.25 + rule(g, x)])
def test_a_pattern_does_not_give_away_hidden_numbers(answer):
    assert "7.25" in message(answer)
    assert "a constant" in message(answer, reveal=False)
    assert "7.25" not in message(answer, reveal=False)


def test_no_line_of_a_graders_own_source_is_quoted():
    def backward(w, b, x, t):
        y = np.tanh(w * x + b)
        return (y - t) ** 2 / 2, {"y": y - t, "z": 1 - y**2}

    text = str(lesson05.backward_pass(backward))
    assert "Look again at `z`" in text and "line " not in text
