"""`autodiff lab` copies the lessons, and hands its other options to JupyterLab."""

import os
import socket
import subprocess
import sys
import time

import pytest
import urllib3

from autodiff.cli import main

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("arguments", "folder", "for_jupyter"),
    [
        ("--port 8937", "autodiff-lessons", "--port 8937"),
        ("--port=8937 mine", "mine", "--port=8937"),
        ("--no-browser mine --ip 127.0.0.1", "mine", "--no-browser --ip 127.0.0.1"),
        ("--ServerApp.port 8937 -y mine", "mine", "--ServerApp.port 8937 -y"),
        ("8937 --debug", "8937", "--debug"),
    ],
)
def test_an_options_value_is_not_the_folder(arguments, folder, for_jupyter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "execv", lambda program, command: sys.exit(" ".join(command)))
    with pytest.raises(SystemExit) as launched:
        main(["lab", *arguments.split()])
    assert os.listdir() == [folder]
    assert launched.value.code.endswith(f"00-tour.ipynb {for_jupyter}")


def test_it_serves_the_lessons(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "autodiff", "lab", "--no-browser", "--port", str(port)]
    command += ["--ip=127.0.0.1", "--IdentityProvider.token=test"]
    environment = os.environ | {"JUPYTER_RUNTIME_DIR": str(tmp_path / "runtime")}
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as lab:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if lab.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            reply = urllib3.request("GET", f"http://127.0.0.1:{port}/api/contents?token=test")
        finally:
            lab.kill()
    assert "05-reverse-mode.ipynb" in {entry["name"] for entry in reply.json()["content"]}
