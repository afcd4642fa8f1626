"""Run a lesson as a learner does: all of it unsolved, then back to try each exercise.

An exercise is a code cell tagged "exercise", whose id is its name and whose last line calls its
grader. An attempt is a replacement for that cell, kept as a section of a Python file that is named
after the lesson: `# %% name` in notebooks/solutions/, and `# %% name: words of the diagnosis` in
tests/lessons/wrong/.
"""

import functools
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
SOLUTIONS = NOTEBOOKS / "solutions"
WRONG = Path(__file__).parent / "wrong"
LESSONS = sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb"))


class Attempt(NamedTuple):
    exercise: str
    diagnosis: str
    cell: nbformat.NotebookNode


class Run(NamedTuple):
    cells: list
    wrong: list[Attempt]
    solutions: list[Attempt]
    files_left: set[str]


def read(lesson):
    return nbformat.read(NOTEBOOKS / f"{lesson}.ipynb", as_version=4)


def exercises(cells):
    return [cell for cell in cells if "exercise" in cell.metadata.get("tags", ())]


def attempts(folder, lesson):
    path = folder / f"{lesson}.py"
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    found = []
    for section in re.split(r"^# %% ", text, flags=re.MULTILINE)[1:]:
        heading, _, source = section.partition("\n")
        name, _, diagnosis = heading.partition(": ")
        found.append(Attempt(name, diagnosis, nbformat.v4.new_code_cell(source.strip())))
    return found


def text_of(*cells):
    """What these cells printed or showed, as plain text."""
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    return "\n".join(out.get("text") or out.data.get("text/plain", "") for out in outputs)


def feedback_of(cell):
    """The value of the cell's last line, with its line breaks undone."""
    return " ".join(cell.outputs[-1].data["text/plain"].split())


@functools.cache
def run(lesson):
    notebook = read(lesson)
    cells = list(notebook.cells)
    wrong, solutions = attempts(WRONG, lesson), attempts(SOLUTIONS, lesson)
    # Each solution follows its wrong answers, so a later exercise can build on it.
    for cell in exercises(cells):
        notebook.cells += [each.cell for each in wrong + solutions if each.exercise == cell.id]
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, timeout=600).execute(cwd=folder)
        files_left = set(os.listdir(folder))
    return Run(cells, wrong, solutions, files_left)
