"""A saved stepper and a quiz, in Firefox."""

import numpy as np
import pytest
from marionette_driver.keys import Keys

import autodiff as ad
from tests.display import programs
from tests.platforms.firefox import started

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with started(tmp_path_factory.mktemp("firefox")) as firefox:
        yield firefox


@pytest.fixture
def show(firefox, tmp_path):
    def show(view):
        view.save(tmp_path / "page.html")
        firefox.driver.navigate((tmp_path / "page.html").as_uri())
        firefox.find(".counter")

    return show


def derivative(name):
    return f'g.box[data-name="{name}"] .number.derivative'


def test_keys_and_buttons_step_to_the_gradient(firefox, show):
    show(ad.view(programs.baydin()))
    firefox.press(Keys.ARROW_RIGHT)
    firefox.expect_text('g.box[data-name="v1"] .number.value', "0.69315")
    firefox.click('[aria-label="Last step"]')
    firefox.expect_text(derivative("x1"), "5.5")
    firefox.expect_text(derivative("x2"), "1.7163")
    firefox.press(Keys.ARROW_LEFT)
    firefox.expect_text("mark", "np.log(x1)")


def test_a_click_on_a_node_shows_its_elements(firefox, show):
    def f(weights):
        return np.sum(weights**2)

    show(ad.view(ad.record(f, np.array([1.25, -3.5])), step=-1))
    firefox.click('g.box[data-name="weights"]')
    firefox.expect_text(".inspector", "2.5")


def test_a_whole_quiz(firefox, show):
    show(ad.quiz(programs.baydin()))
    values = ["0.693", "10", "10.69", "-0.959", "11.65"]
    gradients = ["1", "-1", "-0.284", "1", "1", "5", "2", "1.716", "1/2", "5.5"]
    for answer in values + gradients:
        firefox.press(Keys.END)
        firefox.find(".step input").send_keys(answer, Keys.RETURN)
    firefox.press(Keys.END)
    firefox.expect_text(".step .verdict", "Score 15 of 15")
