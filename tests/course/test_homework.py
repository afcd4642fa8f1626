"""The example assignment, released and graded by the real nbgrader and otter-grader."""

import json
import os
import shutil
import subprocess
import sys

import nbformat
import pytest

from tests.lessons.running import NOTEBOOKS

pytestmark = pytest.mark.slow

# For "ada", the circuit's inputs are a, b, c = 8, 5, 3. For "bob" they are -2, 8, -5.
RIGHT = {
    "student": 'STUDENT = "Ada"',
    "circuit-answer": 'gradients = {"q": 8, "p": 8, "b": 64, "a": 83}',
    "dense-answer": """
def dense_backward(g, X, W, bias):
    g = g / np.cosh(X @ W + bias) ** 2
    print("A stray print and a warning cost nothing.", np.log(np.zeros(1)))
    return {"X": g @ W.T, "W": X.T @ g, "bias": g.sum(0)}
""",
    "momentum-answer": """
def momentum_step(w, v, g, rate):
    v *= 0.9
    v += g
    w -= rate * v
    return w, v
""",
    "normalise-answer": """
def normalise_backward(g, x):
    return g @ (np.eye(len(x)) * (x @ x) - np.outer(x, x)) / (x @ x) ** 1.5
""",
}
PARTLY_RIGHT = {
    "student": 'STUDENT = "bob"',
    # The gradient of `q` is wrong, and the other three follow from it.
    "circuit-answer": 'gradients = {"q": 1, "p": 1, "b": -2, "a": -13}',
    "dense-answer": """
def dense_backward(g, X, W, bias):
    g = g * (1 - dense(X, W, bias) ** 2)
    return g @ W.T, X.T @ g, g.mean(0)
""",
    "momentum-answer": """
def momentum_step(w, v, g, rate):
    return w - rate * v, 0.9 * v + g
""",
    "normalise-answer": """
import autodiff as ad

def normalise_backward(g, x):
    return ad.vjp(normalise, x)[1](g)
""",
}
EXPECTED = {
    "ada": {"circuit": 4, "dense": 3, "momentum": 2, "normalise": 1},
    "bob": {"circuit": 3, "dense": 2, "momentum": 1, "normalise": 0},
    "cy": {"circuit": 0, "dense": 0, "momentum": 0, "normalise": 0},
}
SUBMISSIONS = {"ada": RIGHT, "bob": PARTLY_RIGHT, "cy": {}}


def command(folder, module, *arguments):
    environment = os.environ | {"JUPYTER_CONFIG_DIR": str(folder), "IPYTHONDIR": str(folder)}
    result = subprocess.run(
        [sys.executable, "-m", module, *arguments],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def fill_in(path, answers, target):
    notebook = nbformat.read(path, as_version=4)
    assert "0.9 * v" not in json.dumps(notebook) and "Z_bar" not in json.dumps(notebook)
    assert answers.keys() <= {cell.id for cell in notebook.cells}
    for cell in notebook.cells:
        cell.source = answers.get(cell.id, cell.source)
    target.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, target)


def test_nbgrader_gives_the_expected_grades(tmp_path):
    from nbgrader.api import Gradebook

    course = shutil.copytree(NOTEBOOKS / "assignment" / "nbgrader", tmp_path / "course")

    # A teacher may forget `.points`. nbgrader would then give full marks, whatever the answer.
    source = course / "source" / "backprop" / "backprop.ipynb"
    notebook = nbformat.read(source, as_version=4)
    last = notebook.cells[-1]
    bare = nbformat.v4.new_code_cell(last.source.removesuffix(".require()"))
    bare.metadata["nbgrader"] = {**last.metadata.nbgrader, "grade_id": "bare-test"}
    notebook.cells.append(bare)
    nbformat.write(notebook, source)

    exchange = tmp_path / "exchange"
    exchange.mkdir()
    (course / "nbgrader_config.py").write_text(
        f"c.CourseDirectory.course_id = 'autodiff'\nc.Exchange.root = {str(exchange)!r}\n"
    )
    command(course, "nbgrader", "generate_assignment", "backprop")
    command(course, "nbgrader", "release_assignment", "backprop")

    # `nbgrader submit` names a submission after the login, so we lay these out as it would.
    released = exchange / "autodiff" / "outbound" / "backprop" / "backprop.ipynb"
    for student, answers in {**SUBMISSIONS, "dee": RIGHT}.items():
        time = "2027-01-01 12:00:00.000000 UTC"
        folder = exchange / "autodiff" / "inbound" / f"{student}+backprop+{time}"
        fill_in(released, answers, folder / "backprop.ipynb")
        (folder / "timestamp.txt").write_text(time)
    command(course, "nbgrader", "collect", "backprop")
    command(course, "nbgrader", "autograde", "backprop", "--Execute.timeout=300")

    with Gradebook(f"sqlite:///{course / 'gradebook.db'}") as gradebook:
        grades = {
            submission.student.id: {
                grade.name.removesuffix("-test"): grade.score
                for grade in submission.notebooks[0].grades
            }
            for submission in gradebook.assignment_submissions("backprop")
        }
    # Dee handed in a copy of Ada's notebook, so the numbers on paper are not Dee's own.
    expected = EXPECTED | {"dee": EXPECTED["ada"] | {"circuit": 0}}
    assert grades == {name: row | {"bare": row["normalise"]} for name, row in expected.items()}


def test_otter_gives_the_expected_grades(tmp_path):
    shutil.copy(NOTEBOOKS / "assignment" / "otter" / "backprop.ipynb", tmp_path)
    command(tmp_path, "otter", "assign", "backprop.ipynb", "dist", "--no-run-tests")
    (autograder,) = tmp_path.glob("dist/autograder/*.zip")
    grades = {}
    for student, answers in SUBMISSIONS.items():
        submission = tmp_path / student / "backprop.ipynb"
        fill_in(tmp_path / "dist" / "student" / "backprop.ipynb", answers, submission)
        command(submission.parent, "otter", "run", "-a", autograder, submission)
        results = json.loads((submission.parent / "results.json").read_text(encoding="utf-8"))
        grades[student] = {
            test["name"]: test["score"] for test in results["tests"] if "score" in test
        }
    assert grades == EXPECTED
