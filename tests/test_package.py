"""The package as a user installs it: outside the checkout, with nothing else on the PATH."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import urllib3
from playwright.sync_api import expect

from autodiff.cli import main

ROOT = Path(__file__).parent.parent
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


def test_copying_the_lessons_keeps_a_learners_work(tmp_path):
    (tmp_path / LESSONS[0]).write_text("my work")
    assert main(["lessons", str(tmp_path)]) == 0
    assert sorted(path.name for path in tmp_path.glob("*.ipynb")) == LESSONS
    assert (tmp_path / LESSONS[0]).read_text() == "my work"


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit, match="Choose another folder"):
        main(["lessons", str(tmp_path / "file")])


def test_lab_serves_the_lessons(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("autodiff"), "lab", "--no-browser", f"--port={port}"]
    command += ["--ip=127.0.0.1", "--IdentityProvider.token=test"]
    environment = os.environ | {"JUPYTER_RUNTIME_DIR": str(tmp_path / "runtime")}
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as lab:
        try:
            for _ in range(300):
                with socket.socket() as probe:
                    if lab.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            reply = urllib3.request("GET", f"http://127.0.0.1:{port}/api/contents?token=test")
        finally:
            lab.kill()
    assert set(LESSONS) <= {entry["name"] for entry in json.loads(reply.data)["content"]}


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
