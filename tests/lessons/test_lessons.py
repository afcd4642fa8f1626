"""Every lesson runs cleanly, and every exercise tells a right answer from a wrong one."""

import re

import pytest

from tests.lessons.running import (
    LESSONS,
    NOTEBOOKS,
    SOLUTIONS,
    WRONG,
    attempts,
    exercises,
    feedback_of,
    read,
    run,
)

each_lesson = pytest.mark.parametrize("lesson", LESSONS)
each_run = pytest.mark.parametrize(
    "lesson",
    [
        pytest.param(name, marks=[pytest.mark.network] if name.startswith("16-") else [])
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
def test_each_exercise_has_a_solution_and_a_wrong_answer(lesson):
    names = [cell.id for cell in exercises(read(lesson).cells)]
    assert names or lesson == "00-tour"
    assert [solution.exercise for solution in attempts(SOLUTIONS, lesson)] == names
    assert {wrong.exercise for wrong in attempts(WRONG, lesson)} == set(names)


@each_run
def test_it_runs_unsolved_without_warnings_or_litter(lesson):
    result = run(lesson)
    outputs = [output for cell in result.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert not result.files_left
    for cell in exercises(result.cells):
        assert feedback_of(cell).startswith("○ Not answered yet"), cell.id


@each_run
def test_solutions_are_accepted(lesson):
    for solution in run(lesson).solutions:
        assert feedback_of(solution.cell).startswith("✓"), solution.exercise


@each_run
def test_wrong_answers_are_diagnosed(lesson):
    for wrong in run(lesson).wrong:
        feedback = feedback_of(wrong.cell)
        assert feedback.startswith("✗"), wrong.exercise
        assert wrong.diagnosis and wrong.diagnosis in feedback, wrong.exercise
