"""Read the lessons, and run them as a student does.

An exercise is a code cell tagged "exercise", whose id is its name and whose last line calls its
grader. Answers are the sections of a Python file that is named after the lesson:

- notebooks/solutions/ has `# %% name`, a whole cell to paste over the exercise's.
- right/ has `# %% name: what is different about it`.
- wrong/ has `# %% name: words of the diagnosis`.
"""

import ast
import functools
import itertools
import linecache
import os
import re
import symtable
import tempfile
from pathlib import Path
from typing import NamedTuple

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
SOLUTIONS = NOTEBOOKS / "solutions"
RIGHT, WRONG = Path(__file__).parent / "right", Path(__file__).parent / "wrong"
LESSONS = sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb"))


class Answer(NamedTuple):
    exercise: str
    remark: str
    source: str


def read(lesson):
    return nbformat.read(NOTEBOOKS / f"{lesson}.ipynb", as_version=4)


def exercises(cells):
    return [cell for cell in cells if "exercise" in cell.metadata.get("tags", ())]


def answers(folder, lesson):
    path = folder / f"{lesson}.py"
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    found = []
    for section in re.split(r"^# %% ", text, flags=re.MULTILINE)[1:]:
        heading, _, source = section.partition("\n")
        name, _, remark = heading.partition(": ")
        found.append(Answer(name, remark, source.strip()))
    return found


def solved(lesson):
    """The notebook, with each solution pasted over its exercise's cell."""
    notebook = read(lesson)
    for cell, solution in zip(exercises(notebook.cells), answers(SOLUTIONS, lesson), strict=True):
        cell.source = solution.source
    return notebook


# The whole lesson, in a kernel.


class Run(NamedTuple):
    cells: list
    unsolved: list
    files_left: set[str]


@functools.cache
def run(lesson):
    """Run the solved lesson alone in an empty folder, and then its exercises again, unsolved."""
    notebook = solved(lesson)
    cells = list(notebook.cells)
    unsolved = list(itertools.dropwhile(lambda cell: not exercises([cell]), read(lesson).cells))
    for cell in unsolved:
        cell.id += "-unsolved"
    notebook.cells += unsolved
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, timeout=600).execute(cwd=folder)
        return Run(cells, unsolved, set(os.listdir(folder)))


def text_of(*cells):
    """What these cells printed or showed, as plain text."""
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    return "\n".join(out.get("text") or out.data.get("text/plain", "") for out in outputs)


# One exercise, in this process. That is far quicker, since nothing is drawn or downloaded.

_cell_numbers = itertools.count()


def execute(source, namespace):
    """Run code as a notebook does, so that its lines can be quoted. Return its last value."""
    name = f"<cell {next(_cell_numbers)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    tree = ast.parse(source)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, name, "exec"), namespace)
    return last and eval(compile(ast.Expression(last), name, "eval"), namespace)


class Exercise:
    """An exercise, with those earlier statements of its solved lesson that an answer may need."""

    def __init__(self, lesson, name):
        self.lesson, self.name = lesson, name
        cells = [cell for cell in solved(lesson).cells if cell.cell_type == "code"]
        position = [cell.id for cell in cells].index(name)
        (self.stub,) = [cell.source for cell in exercises(read(lesson).cells) if cell.id == name]
        self.solution, _, self.check = cells[position].source.rpartition("\n")
        self.right = [each for each in answers(RIGHT, lesson) if each.exercise == name]
        self.wrong = [each for each in answers(WRONG, lesson) if each.exercise == name]
        self._earlier = "\n".join(cell.source for cell in cells[:position])

    @functools.cached_property
    def namespace(self):
        sources = [self.stub, self.solution, *(each.source for each in self.right + self.wrong)]
        defined, _ = _globals_of(self.solution)
        needed = set().union(*(_globals_of(source)[1] for source in sources)) - defined
        lines, kept = self._earlier.splitlines(), []
        for statement in reversed(ast.parse(self._earlier).body):
            start = min(node.lineno for node in ast.walk(statement) if hasattr(node, "lineno"))
            source = "\n".join(lines[start - 1 : statement.end_lineno])
            assigned, used = _globals_of(source)
            if assigned & needed:
                needed = needed - assigned | used
                kept.insert(0, source)
        namespace = {"__name__": "__main__"}
        execute("\n".join(kept), namespace)
        return namespace

    def define(self, source, **extras):
        """The namespace after an answer's own code has run."""
        namespace = self.namespace | extras
        execute(source, namespace)
        return namespace

    def grade(self, source):
        return execute(self.check, self.define(source))


def _globals_of(source):
    """The global names that some code assigns, and those that it or its functions read."""
    module = symtable.symtable(source, "<cell>", "exec")
    assigned = {s.get_name() for s in module.get_symbols() if s.is_assigned() or s.is_imported()}
    used = {s.get_name() for s in module.get_symbols() if s.is_referenced()}
    used |= set(re.findall(r"^(\w+) [+|]= ", source, flags=re.MULTILINE))
    tables = module.get_children()
    for table in tables:
        used |= {s.get_name() for s in table.get_symbols() if s.is_global()}
        tables += table.get_children()
    return assigned, used


@functools.cache
def exercise(name):
    """The exercise with a name such as "05 route"."""
    number, cell = name.split()
    (lesson,) = [lesson for lesson in LESSONS if lesson.startswith(number)]
    return Exercise(lesson, cell)


EXERCISES = [
    f"{lesson[:2]} {cell.id}" for lesson in LESSONS for cell in exercises(read(lesson).cells)
]
