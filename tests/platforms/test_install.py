"""The package as a user installs it: outside the checkout, with nothing else on the PATH."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]
LESSONS = sorted(path.name for path in ROOT.glob("notebooks/*.ipynb"))

DRAW_AND_STEP = """
import numpy as np, autodiff as ad
tape = ad.record(lambda x1, x2: np.log(x1) + x1 * x2 - np.sin(x2), 2, 5)
ad.draw(tape, show="both").save("graph.png")
ad.view(tape).save("stepper.html")
"""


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
def test_it_installs_cleanly_and_draws_and_steps(origin, tmp_path, page):
    uv = os.environ.get("UV") or shutil.which("uv")

    def run(*command, **options):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    def succeed(*command, **options):
        result = run(*command, **options)
        assert result.returncode == 0, result.stderr

    package = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        succeed(uv, "build", "--out-dir", "dist", ROOT)
        (package,) = tmp_path.glob("dist/*.whl")
    succeed(uv, "venv", "--python", sys.executable, "env")
    scripts = tmp_path / "env" / "bin"
    succeed(uv, "pip", "install", "--python", scripts / "python", package)

    bare = {"PATH": str(scripts)}
    succeed("python", "-c", DRAW_AND_STEP, env=bare)
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")
    page.goto((tmp_path / "stepper.html").as_uri())
    page.keyboard.press("End")
    expect(page.get_by_text("1.7163").first).to_be_visible()

    succeed("autodiff", "lessons", "course", env=bare)
    assert sorted(path.name for path in tmp_path.glob("course/*.ipynb")) == LESSONS
    refusal = run("autodiff", "lab", env=bare).stderr
    assert "pip install" in refusal and '"jupyterlab' in refusal
