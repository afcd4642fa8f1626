import re
from xml.etree import ElementTree

import numpy as np
import pytest
from pypdf import PdfReader

import autodiff as ad
from tests.display import programs
from tests.display.reading import SVG, node_text, texts_of


def formula(slide):
    return texts_of(slide)[-1].replace(" ", "")


def test_a_forward_step_shows_only_what_has_been_computed():
    slide = ad.draw(programs.baydin(), "both", step=2)
    assert node_text(slide, "v2 = x1") == "v2 = x1 × x2 10"
    assert node_text(slide, "y") == "y = v3 − v4"
    assert formula(slide) == "v2=x1·x2=2·5=10"


def test_a_backward_step_has_its_formula_and_the_sum_so_far():
    slide = ad.draw(programs.baydin(), step=9)
    assert node_text(slide, "Backward") == "Backward through v4 = sin(x2) to x2 9 / 15"
    assert node_text(slide, "x2") == "x2 5 so far −0.28366"
    assert formula(slide).startswith("x2+=v4·cos(x2)=(−1)·cos(5)=−0.28366")
    assert node_text(ad.draw(programs.baydin(), step=-1), "x2") == "x2 5 grad 1.7163"


@pytest.mark.slow
@pytest.mark.parametrize("make", [programs.baydin, programs.two_blocks, programs.two_replicas])
def test_the_slides_are_the_steppers_steps_on_one_layout(make):
    tape = make()
    steps = ad.view(tape).contents["tape"]["scenes"][0]["steps"]
    layouts = set()
    for step, slide in zip(steps, ad.draw(tape, step="all"), strict=True):
        assert (
            " ".join("".join([step["heading"][0], " ", *step["heading"][1:]]).split())
            in texts_of(slide)[-2]
        )
        nodes = [
            g for g in ElementTree.fromstring(slide.svg).iter(f"{SVG}g") if g.get("class") == "node"
        ]
        outlines = [path.get("d") for node in nodes for path in node.iter(f"{SVG}path")]
        layouts.add((*outlines, re.search('transform=".*?"', slide.svg)[0]))
    assert len(layouts) == 1


def test_all_steps_save_as_a_pdf_with_a_16_by_9_page_for_each(tmp_path):
    ad.view(programs.baydin()).save(tmp_path / "steps.pdf")
    pages = PdfReader(tmp_path / "steps.pdf").pages
    assert len(pages) == 16
    ((width, height),) = {(page.mediabox.width, page.mediabox.height) for page in pages}
    assert (width, height) == pytest.approx((960, 540), abs=1)  # Graphviz rounds to whole points.
    assert "1.7163" in pages[-1].extract_text() and "1.7163" not in pages[9].extract_text()


def test_a_deck_of_one_pass():
    assert len(ad.draw(programs.baydin(), "forward", step="all")) == 6
    assert len(ad.draw(programs.baydin(), "backward", step="all")) == 10


def test_any_name_stays_text_on_a_slide():
    x = ad.tensor(np.array([1.0, 2.0]), name='<b>&"\\N</td>')
    with ad.Tape() as tape:
        (x**-2.5).sum()
    for slide in ad.draw(tape, step="all"):
        assert texts_of(slide)[0].startswith('<b>&"\\N</td>')
    assert formula(ad.draw(tape, step=-1)).startswith('<b>&"\\N</td>=[')
