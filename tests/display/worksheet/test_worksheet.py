import io
import math
import re

import numpy as np
import pytest
from pypdf import PdfReader

import autodiff as ad
from tests.display import programs

MILLIMETRE = 96 / 25.4  # In CSS pixels.


def boxes(sheet):
    return re.findall("<span>([^<]+)</span>", sheet.html)


def test_a_worksheet_gives_only_the_inputs_and_its_key_gives_all():
    sheet = ad.worksheet(programs.baydin())
    for answer in ["11.652", "1.7163", "0.69315", "0.28366"]:
        assert f"{answer}<" not in sheet.drawing.svg
        assert answer not in sheet.table.html
        assert answer in sheet.key.drawing.svg
        assert answer in sheet.key.table.html
    assert "cos" not in sheet.table.html
    assert ">5<" in sheet.drawing.svg


def test_arrays_are_given_and_answered_element_by_element():
    sheet = ad.worksheet(ad.record(lambda A: (A * A).sum(), np.arange(8.0).reshape(2, 4)))
    assert "0 1 2 3 4 5 6 7" in " ".join(boxes(sheet))
    assert "0 2 4 6 8 10 12 14" not in " ".join(boxes(sheet))
    assert "0 2 4 6 8 10 12 14" in " ".join(boxes(sheet.key))


def test_the_tasks_say_what_a_seed_of_ones_gives():
    page = ad.worksheet(ad.record(lambda w: w * w, np.ones(2))).html
    assert "when every element of w moves at speed 1" in page
    assert "the derivative of the sum of the elements of y" in page
    assert "the derivative with respect to x1" in ad.worksheet(programs.baydin()).html


@pytest.mark.browser
@pytest.mark.parametrize("paper", ["A4", "Letter"])
@pytest.mark.parametrize("make", [programs.baydin, programs.logistic, programs.two_layers])
def test_a_printed_sheet_has_type_of_9_points_and_room_to_write(page, make, paper):
    page.set_content(ad.worksheet(make()).html)
    sizes = {}

    def note(text, page_matrix, text_matrix, font, size):
        if text.strip():
            sizes[text.strip()] = (
                size * math.hypot(*page_matrix[2:4]) * math.hypot(*text_matrix[2:4])
            )

    for printed in PdfReader(io.BytesIO(page.pdf(format=paper))).pages:
        printed.extract_text(visitor_text=note)
    assert any("grad" in text for text in sizes)  # The graph's words are among those measured.
    assert min(sizes.values()) >= 8.99, min(sizes, key=sizes.get)
    blank = page.locator(".boxes span:empty").first.bounding_box()
    assert blank["width"] > 16 * MILLIMETRE and blank["height"] > 9 * MILLIMETRE
