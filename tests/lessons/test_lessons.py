"""Every lesson runs cleanly, with its solutions pasted in and without them."""

import re

import pytest

from tests.lessons.running import (
    LESSONS,
    NOTEBOOKS,
    SOLUTIONS,
    answers,
    exercises,
    read,
    run,
    text_of,
)

each_lesson = pytest.mark.parametrize("lesson", LESSONS)
each_run = pytest.mark.parametrize(
    "lesson",
    [
        pytest.param(
            name, marks=[pytest.mark.slow] + [pytest.mark.network] * name.startswith("16-")
        )
        for name in LESSONS
    ],
)


@each_lesson
def test_it_is_stored_without_outputs(lesson):
    notebook = read(lesson)
    assert notebook.metadata.kernelspec.name == "python3"
    assert "widgets" not in notebook.metadata
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@each_lesson
def test_its_links_lead_to_lessons(lesson):
    prose = "\n".join(cell.source for cell in read(lesson).cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\(([^)]+\.ipynb)\)", prose)
    assert [link for link in links if not (NOTEBOOKS / link).exists()] == []


@each_lesson
def test_each_exercise_has_a_solution(lesson):
    names = [cell.id for cell in exercises(read(lesson).cells)]
    assert names or lesson == "00-tour"
    assert [solution.exercise for solution in answers(SOLUTIONS, lesson)] == names


@each_run
def test_it_runs_without_warnings_or_litter(lesson):
    result = run(lesson)
    outputs = [out for cell in result.cells + result.unsolved for out in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert not result.files_left


@each_run
def test_pasted_solutions_pass_and_stubs_do_not(lesson):
    for cell in exercises(run(lesson).cells):
        assert text_of(cell).startswith("Correct."), cell.id
    for cell in exercises(run(lesson).unsolved):
        assert text_of(cell).startswith("Not answered yet."), cell.id
