"""The package as a user installs it: outside the clone, beside other packages, on any system."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]
LESSONS = sorted(path.name for path in ROOT.glob("notebooks/*.ipynb"))
UV = [sys.executable, "-m", "uv"]

DRAW_AND_STEP = """
import numpy as np, autodiff as ad
tape = ad.record(lambda x1, x2: np.log(x1) + x1 * x2 - np.sin(x2), 2, 5)
ad.draw(tape, show="both").save("graph.png")
ad.view(tape).save("stepper.html")
"""
RUN_LESSON_5 = """
import nbclient, nbformat
nbclient.NotebookClient(nbformat.read("05-reverse-mode.ipynb", 4), timeout=600).execute()
"""
LIKE_COLAB = """
    anywidget==0.9.21 fsspec==2025.3.0 ipykernel==6.17.1 ipython==7.34.0 ipywidgets==7.7.1
    numpy==2.0.2 tokenizers==0.22.0 matplotlib scikit-learn nbclient pip
"""


def run(folder, *command, succeeds=True, **variables):
    environment = os.environ | {"PYTHONPATH": ""} | variables
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (result.returncode == 0) == succeeds, result.stderr
    return result


def new_environment(folder, *packages):
    run(folder, *UV, "venv", "--python", sys.executable, "env")
    scripts = folder / "env" / "bin"
    run(folder, *UV, "pip", "install", "--python", scripts / "python", *packages)
    return scripts


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built here")
    run(folder, *UV, "build", "--out-dir", ".", ROOT)
    return next(folder.glob("*.whl"))


def test_importing_loads_nothing_but_numpy():
    script = (
        "import sys, numpy; before = set(sys.modules); import autodiff; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(loaded) - sys.stdlib_module_names - {"numpy"} == {"autodiff"}


@pytest.mark.network
@pytest.mark.browser
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_installs_cleanly_and_draws_and_steps(origin, wheel, tmp_path, page):
    scripts = new_environment(tmp_path, wheel if origin == "wheel" else f"git+{ROOT.as_uri()}")
    bare = {"PATH": str(scripts)}
    run(tmp_path, "python", "-c", DRAW_AND_STEP, **bare)
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")
    page.goto((tmp_path / "stepper.html").as_uri())
    page.keyboard.press("End")
    expect(page.get_by_text("1.7163").first).to_be_visible()

    run(tmp_path, "autodiff", "lessons", "course", **bare)
    assert sorted(path.name for path in tmp_path.glob("course/*.ipynb")) == LESSONS
    refusal = run(tmp_path, "autodiff", "lab", succeeds=False, **bare).stderr
    assert "pip install" in refusal and '"jupyterlab' in refusal and '"matplotlib' in refusal


@pytest.mark.network
def test_the_set_up_cell_installs_beside_colabs_packages_and_replaces_none(wheel, tmp_path):
    python = new_environment(tmp_path, *LIKE_COLAB.split()) / "python"

    def installed():
        return set(run(tmp_path, *UV, "pip", "freeze", "--python", python).stdout.splitlines())

    before = installed()
    run(
        ROOT, sys.executable, "-m", "autodiff", "lessons", tmp_path / "all", "--install-from", wheel
    )
    alone = tmp_path / "alone"
    alone.mkdir()
    (tmp_path / "all" / "05-reverse-mode.ipynb").rename(alone / "05-reverse-mode.ipynb")
    run(alone, python, "-c", RUN_LESSON_5, IPYTHONDIR=str(tmp_path / "ipython"))
    assert before < installed()


@pytest.mark.network
@pytest.mark.parametrize(
    ("system", "has_pygraphviz"),
    [
        ("x86_64-pc-windows-msvc", True),
        ("aarch64-pc-windows-msvc", False),
        ("aarch64-apple-darwin", True),
        ("aarch64-manylinux_2_28", True),
    ],
)
def test_other_systems_need_no_compiler(system, has_pygraphviz):
    options = [f"--python-platform={system}", "--python-version=3.14", "--only-binary=:all:"]
    chosen = run(ROOT, *UV, "pip", "compile", "pyproject.toml", *options).stdout
    assert "numpy==" in chosen and ("pygraphviz==" in chosen) == has_pygraphviz


@pytest.mark.network
def test_the_first_command_installs_the_lessons_needs_and_no_tools():
    lines = run(ROOT, *UV, "export", "--no-hashes").stdout.splitlines()
    names = {line.partition("==")[0] for line in lines}
    assert {"jupyterlab", "matplotlib", "scikit-learn", "tokenizers"} <= names
    assert not {"moto", "playwright", "pytest", "sphinx"} & names
