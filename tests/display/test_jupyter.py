"""The stepper and the explorer in a real JupyterLab on loopback, and in an exported notebook."""

import base64
import json
import os
import re
import secrets
import subprocess
import sys
import time

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.display import programs
from tests.display.reading import Reader

pytestmark = pytest.mark.browser

PATIENCE = 60_000  # Milliseconds, for a server and a kernel to start on a busy machine.
TAPE_CELL = """\
import numpy as np
import autodiff as ad

x1, x2 = ad.tensor(2.0), ad.tensor(5.0)
with ad.Tape() as tape:
    y = np.log(x1) + x1 * x2 - np.sin(x2)
tape"""
EXPLORE_CELL = """\
import numpy as np
import autodiff as ad

def f(a, v):
    if a > 3:
        raise ValueError("a is too large")
    return (a * a * v).sum()

explorer = ad.explore(f, 2.0, np.array([1.0, 2.0]))
explorer"""


class Lab:
    def __init__(self, folder, url, token):
        self.folder, self.url, self.token = folder, url, token

    def open(self, page, name, cells):
        kernel = {"name": "python3", "display_name": "Python 3"}
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(notebook, self.folder / f"{name}.ipynb")
        page.set_default_timeout(PATIENCE)
        page.emulate_media(color_scheme="null")  # Or Playwright imposes its own on every frame.
        page.set_viewport_size({"width": 1400, "height": 1400})
        page.goto(f"{self.url}lab/workspaces/{name}/tree/{name}.ipynb?token={self.token}")
        page.locator(".jp-Notebook .jp-Cell").first.wait_for()


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    folder = home / "notebooks"
    folder.mkdir()
    token = secrets.token_hex()
    places = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = os.environ | {place: str(home / place) for place in places}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--port=0", "--expose-app-in-browser", "--LabApp.news_url=None"]
    command += ["--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with (home / "log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=environment | {"JUPYTER_TOKEN": token}, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + PATIENCE / 1000
        while "is running at" not in (home / "log").read_text() or not _server_files(home):
            assert server.poll() is None and time.monotonic() < deadline, (home / "log").read_text()
            time.sleep(0.2)
        yield Lab(folder, json.loads(_server_files(home)[0].read_text())["url"], token)
    finally:
        server.terminate()
        server.wait()


def _server_files(home):
    return [path for path in home.glob("*/jpserver-*.json") if path.stat().st_size]


def command(page, name, **arguments):
    page.evaluate("([n, a]) => void jupyterapp.commands.execute(n, a)", [name, arguments])


def run_cell(page, index):
    page.wait_for_function(
        "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    page.evaluate("i => { jupyterapp.shell.currentWidget.content.activeCellIndex = i }", index)
    command(page, "notebook:run-cell")


def executed_cell():
    output = nbformat.v4.new_output("display_data", programs.baydin()._repr_mimebundle_())
    return nbformat.v4.new_code_cell("tape", outputs=[output])


def test_a_tape_steps_live_follows_the_theme_and_steps_again_when_reopened(lab, page):
    lab.open(page, "live", [nbformat.v4.new_code_cell(TAPE_CELL)])
    run_cell(page, 0)
    frame = page.frame_locator(".autodiff-frame")
    reader = Reader(frame, page)
    reader.button("Last step").click()
    expect(reader.derivative("x2")).to_have_text("1.7163")
    reader.press("ArrowLeft")
    expect(frame.locator("mark")).to_have_text("np.log(x1)")
    expect(page.locator(".autodiff-still")).to_be_hidden()

    page.evaluate("jupyterapp.commands.execute('docmanager:save').then(() => null)")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.reload()
    reader.button("Last step").click()
    expect(reader.derivative("x1")).to_have_text("5.5")

    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(frame.locator(".stepper")).to_have_css("color-scheme", "dark", timeout=PATIENCE)


def test_an_untrusted_notebook_shows_the_picture(lab, page):
    lab.open(page, "untrusted", [executed_cell()])
    picture = page.get_by_alt_text("Graph of a tape of 5 ops")
    expect(picture).to_be_visible(timeout=PATIENCE)
    assert picture.evaluate("image => image.naturalWidth") > 300
    expect(page.locator(".jp-OutputArea iframe")).to_have_count(0)


def test_the_explorer_follows_its_inputs_and_shares_its_traits(lab, page):
    sources = [
        EXPLORE_CELL,
        "print('seen', explorer.step, explorer.selection, explorer.values)",
        "explorer.values = {'a': -1}\nexplorer.step = 1\nexplorer.selection = 'v'",
    ]
    lab.open(page, "explore", list(map(nbformat.v4.new_code_cell, sources)))
    run_cell(page, 0)
    reader = Reader(page, page)
    expect(reader.derivative("a")).to_have_text("12", timeout=PATIENCE)
    page.get_by_label("Drag a").fill("1.5")
    expect(reader.derivative("a")).to_have_text("9", timeout=PATIENCE)
    page.get_by_label("Drag a").fill("3.5")
    expect(page.locator(".inputs .error")).to_contain_text("a is too large", timeout=PATIENCE)
    page.get_by_label("Drag a").fill("1")
    page.get_by_label("v[1]").fill("")
    page.get_by_label("v[1]").press_sequentially("10")
    expect(reader.derivative("a")).to_have_text("22", timeout=PATIENCE)
    expect(page.locator(".inputs .error")).to_be_hidden()

    reader.node("a").click()
    reader.press("Home")
    reader.press("ArrowRight", 2)
    run_cell(page, 1)
    expect(page.get_by_text("seen 2 a {'a': 1.0, 'v': [1.0, 10.0]}")).to_be_visible(
        timeout=PATIENCE
    )
    run_cell(page, 2)
    expect(page.locator(".inspector h2")).to_have_text("v", timeout=PATIENCE)
    expect(reader.value("a")).to_have_text("−1")
    expect(page.locator(".counter")).to_contain_text("1 /")


def test_a_reopened_notebook_shows_a_widgets_last_picture(lab, page):
    lab.open(page, "reopened", [nbformat.v4.new_code_cell(EXPLORE_CELL)])
    run_cell(page, 0)
    picture = page.locator(".autodiff-last-picture img")
    page.get_by_label("Drag a").fill("1.5")
    expect(Reader(page, page).derivative("a")).to_have_text("9", timeout=PATIENCE)
    expect(picture).to_be_hidden()
    shown = "document.querySelector('.autodiff-last-picture img').src"
    page.wait_for_function(f"atob({shown}.split(',')[1]).includes('6.75')")
    page.evaluate("jupyterapp.commands.execute('docmanager:save').then(() => null)")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.reload()
    expect(picture).to_be_visible(timeout=PATIENCE)
    assert b"6.75" in base64.b64decode(picture.get_attribute("src").split(",")[1])
    expect(page.get_by_text(re.compile("model not found|Loading widget"))).to_be_hidden()


def test_an_exported_notebook_steps_offline(page, tmp_path):
    exported, _ = HTMLExporter().from_notebook_node(
        nbformat.v4.new_notebook(cells=[executed_cell()])
    )
    (tmp_path / "exported.html").write_text(exported, encoding="utf-8")
    page.context.set_offline(True)
    page.goto((tmp_path / "exported.html").as_uri())
    reader = Reader(page.frame_locator(".autodiff-frame"), page)
    reader.button("Last step").click()
    expect(reader.derivative("x1")).to_have_text("5.5")


def test_a_report_keeps_its_own_layout(lab, page):
    source = "import autodiff as ad\n\nad.check_grad(lambda x: x * x.item(), 2.0)"
    lab.open(page, "report", [nbformat.v4.new_code_cell(source)])
    run_cell(page, 0)
    expect(page.locator(".ad-report td").first).to_have_css("text-align", "left", timeout=PATIENCE)
    expect(page.locator(".ad-report pre")).not_to_have_css("margin-bottom", "0px")
