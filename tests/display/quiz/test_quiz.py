import numpy as np
import pytest
from playwright.sync_api import expect

import autodiff as ad
from tests.display import programs
from tests.display.reading import Reader, opened

pytestmark = pytest.mark.browser


def answer(reader, *texts):
    for field, text in zip(reader.panel("input").all(), texts, strict=True):
        field.fill(text)
    reader.press("Enter")


def test_a_whole_quiz(page, tmp_path):
    reader = opened(page, ad.quiz(programs.baydin()), tmp_path)
    values = ["0.693", "10", "10.69", "-0.959", "11.65"]
    gradients = ["1", "−1", "-0.284", "1", "1", "5", "2", "1.716", "1/2", "5.5"]
    for text in values + gradients:
        reader.press("End")
        answer(reader, text)
    reader.press("End")
    expect(reader.panel(".verdict")).to_have_text("Score 15 of 15")


def test_the_answer_is_hidden_and_the_way_is_shut_until_it_is_given(page, tmp_path):
    reader = opened(page, ad.quiz(programs.baydin()), tmp_path)
    reader.button("Last step").click()
    reader.node("v1").click()
    expect(page.locator(".counter")).to_have_text("1 / 15")
    expect(page.locator(".stepper")).not_to_contain_text("0.693")
    reader.button("Show me").click()
    expect(reader.value("v1")).to_have_text("0.69315")
    expect(page.locator(".score")).to_have_text("Score 0 of 15")


def test_tolerance_feedback_and_hints(page, tmp_path):
    tape = ad.record(lambda x: np.sin(x), 1.0)
    reader = opened(page, ad.quiz(tape, ask="gradients", tolerance=0.001), tmp_path)
    for text, feedback in [("half", "Write a number"), ("-0.5403", "sign"), ("0.545", "Try again")]:
        answer(reader, text)
        expect(reader.panel(".feedback")).to_contain_text(feedback)
    for _ in range(3):
        reader.button("Hint").click()
    expect(reader.panel(".worked")).to_contain_text("1·cos(1)")
    answer(reader, "0.5403")
    expect(page.locator(".score")).to_have_text("Score 0.5 of 1")


def test_a_small_array_is_asked_element_by_element(page, tmp_path):
    reader = opened(page, ad.quiz(ad.record(lambda x: x * 2, np.array([1.0, 3.0]))), tmp_path)
    reader.press("End")
    answer(reader, "2", "5")
    expect(page.get_by_label("Answer [1]")).to_have_attribute("aria-invalid", "true")
    answer(reader, "2", "6")
    expect(reader.panel(".verdict")).to_contain_text("Right")


def test_the_still_picture_gives_nothing_away():
    assert "11.652" not in ad.quiz(programs.baydin()).still.svg


@pytest.mark.parametrize("text", ["0.00002", "0.00002464"])
def test_work_from_the_rounded_numbers_on_screen_passes(page, tmp_path, text):
    reader = opened(page, ad.quiz(ad.record(lambda x: np.tanh(x), 6.0), ask="gradients"), tmp_path)
    answer(reader, "0.000022")
    expect(reader.panel(".feedback")).to_contain_text("Not yet")
    for _ in range(3):
        reader.button("Hint").click()
    expect(reader.panel(".worked")).to_contain_text("1−0.999992")
    answer(reader, text)
    expect(reader.panel(".verdict")).to_contain_text("Right")


def test_a_quiz_with_no_questions_is_refused():
    with pytest.raises(ad.InputError, match="no questions"):
        ad.quiz(ad.record(lambda x: x * 2, np.ones(50)))


@pytest.mark.parametrize("in_a_notebook", [False, True])
def test_a_reload_keeps_the_score(page, tmp_path, in_a_notebook):
    quiz = ad.quiz(programs.baydin())
    reader = opened(page, quiz, tmp_path)
    if in_a_notebook:
        output = '<meta charset="utf-8">' + quiz._repr_mimebundle_()["text/html"]
        (tmp_path / "view.html").write_text(output, encoding="utf-8")
        page.reload()
        reader = Reader(page.frame_locator("iframe"), page)
    expect(reader.panel("input")).to_be_visible()
    answer(reader, "0.693")
    page.reload()
    expect(reader.scope.locator(".score")).to_have_text("Score 1 of 15")
    expect(reader.scope.locator(".counter")).to_have_text("2 / 15")
    reader.button("Start again").click()
    expect(reader.scope.locator(".score")).to_have_text("Score 0 of 15")
