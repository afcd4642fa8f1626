"""The tour does the project's main job from end to end."""

import re

import pytest

from tests.lessons.running import LESSONS, read, run, text_of

pytestmark = pytest.mark.slow

TOUR = "00-tour"


def cell_with(code):
    (cell,) = [cell for cell in run(TOUR).cells if cell.cell_type == "code" and code in cell.source]
    return cell


def shown_by(code, kind):
    return [out.data[kind] for out in cell_with(code).outputs if kind in out.get("data", ())]


def test_an_op_is_built_by_hand():
    printed = text_of(cell_with("set_attr_bool"))
    assert "transpose_b=True" in printed
    assert "[[14., 32.], [32., 77.]]" in " ".join(printed.split())


def test_the_formula_has_its_textbook_value_and_gradient():
    assert "y = 11.652, dy/dx1 = 5.500, dy/dx2 = 1.716" in text_of(cell_with("np.log(x1)"))


def test_both_graphs_and_the_stepper_are_shown():
    (forward,) = shown_by('ad.draw(tape, "forward")', "text/html")
    (backward,) = shown_by('ad.draw(tape, "backward")', "text/html")
    assert "<img" in forward and "<img" in backward and forward != backward
    assert "<Stepper for a tape of 5 ops>" in text_of(*run(TOUR).cells)


def test_the_network_reads_held_out_digits():
    right, total = re.search(r"\((\d+) of (\d+)\)", text_of(cell_with("accuracy"))).groups()
    assert int(total) == 360
    assert int(right) / int(total) >= 0.95


def test_training_has_a_progress_bar_and_a_loss_plot():
    assert shown_by("in tqdm(", "application/vnd.jupyter.widget-view+json")
    assert shown_by('ylabel="loss"', "image/png")


def test_the_second_read_of_the_checkpoint_only_hits():
    printed = text_of(cell_with("checkpoint.load"))
    assert re.search(r"First read: [1-9]\d* hits, [1-9]\d* misses", printed)
    assert re.search(r"Second read: [1-9]\d* hits, 0 misses, 0 bytes fetched", printed)
    assert "Restored exactly: True" in printed


def test_it_ends_with_a_link_to_every_lesson():
    assert re.findall(r"\]\((.+)\.ipynb\)", read(TOUR).cells[-1].source) == LESSONS[1:]
