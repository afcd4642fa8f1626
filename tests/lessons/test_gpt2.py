"""Lesson 16's NumPy model gives the logits and the gradient that `transformers` gives.

The expected figures come from transformers 5.27.1 on PyTorch 2.13.0, with distilbert/distilgpt2
cast to float64 and in evaluation mode. The token embeddings of "I was born in France, so I speak
fluent" were passed as `inputs_embeds`, and `torch.autograd.grad` differentiated the last position's
logit for " French" by them. The lesson computes in float32.
"""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.lessons.running import run, text_of

pytestmark = [pytest.mark.network, pytest.mark.slow]

TOP_LOGITS = {
    " French": -50.72272,
    " English": -50.72801,
    " Spanish": -51.49081,
    " in": -52.79058,
    " German": -53.53292,
}
# For each token: the length of its gradient, and that gradient's dot product with its embedding.
GRADIENT = [
    ("I", 9.16107, -2.38471),
    (" was", 4.14335, 0.55980),
    (" born", 6.82030, -0.50602),
    (" in", 5.39854, -0.50851),
    (" France", 12.94390, 2.87962),
    (",", 4.83337, 0.48192),
    (" so", 7.44462, 1.58776),
    (" I", 7.30285, -1.25686),
    (" speak", 14.01874, -0.27458),
    (" fluent", 57.91085, 8.67919),
]


@pytest.fixture
def printed():
    return text_of(*run("16-inside-gpt2").cells)


def test_the_logits_match(printed):
    found = dict(re.findall(r"'(.+)' +logit (\S+)", printed))
    assert list(found) == list(TOP_LOGITS)
    assert_allclose(np.array([*found.values()], float), [*TOP_LOGITS.values()], rtol=0, atol=5e-4)


def test_the_gradient_matches(printed):
    rows = re.findall(r"^'(.+)' +([\d.]+) +([-\d.]+)$", printed, flags=re.MULTILINE)
    assert [row[0] for row in rows] == [row[0] for row in GRADIENT]
    figures = np.array([row[1:] for row in rows], float)
    assert_allclose(figures, [row[1:] for row in GRADIENT], rtol=0, atol=1e-3)


def test_both_modes_and_finite_differences_agree(printed):
    slopes = re.findall(r"^(?:\w+ mode|central difference) +(\S+)$", printed, flags=re.MULTILINE)
    length = np.linalg.norm([row[1] for row in GRADIENT])
    assert_allclose(np.array(slopes, float), [length] * 3, rtol=2e-3)


def test_the_header_and_ten_rows_come_without_the_rest(printed):
    header, rows = map(int, re.findall(r"(\d+) KiB read", printed))
    assert 0 < header < 1024
    assert 0 < rows < 1024


@pytest.mark.parametrize(
    "words",
    [
        "81,912,576 weights",
        "187 ops",
        "With the mask, 0 later tokens",
        "Without the mask, 5 later tokens",
    ],
)
def test_the_stated_figures_are_printed(printed, words):
    assert words in printed
