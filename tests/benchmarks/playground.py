"""The playground's download and its time to the first picture, in Chromium with an empty cache.

Run `uv run --all-groups python -m tests.benchmarks.playground`. It builds the site, unless
AUTODIFF_SITE names one. The host is on this machine, so the times leave out the network.
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.conftest import CHROMIUM_OPTIONS
from tests.platforms.static_host import built_site, hosted

REPEATS = 3
PATIENCE = 180_000


def seconds_until(locator, start):
    locator.wait_for(timeout=PATIENCE)
    return time.perf_counter() - start


def playground(page, url):
    """The seconds to the first picture, and to the picture of another example."""
    node = page.frame_locator("iframe[title=Stepper]").locator
    start = time.perf_counter()
    page.goto(f"{url}playground/")
    first = seconds_until(node('g.box[data-name="x1"]'), start)
    expect(page.get_by_role("status")).to_have_text("Ready", timeout=PATIENCE)
    start = time.perf_counter()
    page.get_by_label("Example").select_option(label="One neuron")
    return first, seconds_until(node('g.box[data-name="score"]'), start)


def jupyterlite(page, url):
    start = time.perf_counter()
    page.goto(f"{url}lite/lab/index.html?path=05-reverse-mode.ipynb")
    kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
    page.wait_for_function(f"{kernel}?.status === 'idle'", timeout=PATIENCE)
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    return (seconds_until(page.locator(".jp-OutputArea img:visible").first, start),)


def main():
    print("| Page | Download | With gzip | First picture | Next picture |\n" + "| --- " * 5 + "|")
    with (
        tempfile.TemporaryDirectory() as folder,
        hosted(built_site(Path(folder))) as host,
        sync_playwright() as playwright,
    ):
        executable = shutil.which("chromium") or shutil.which("google-chrome")
        for title, visit in {
            "Playground": playground,
            "Lesson 5 in JupyterLite": jupyterlite,
        }.items():
            host.sent.clear()
            runs = []
            for _ in range(REPEATS):
                launch = playwright.chromium.launch
                with launch(executable_path=executable, args=CHROMIUM_OPTIONS) as browser:
                    page = browser.new_page(viewport={"width": 1366, "height": 2000})
                    runs.append(visit(page, host.url))
            sizes = [f"{host.bytes_sent(compress) / 1e6:.1f} MB" for compress in (False, True)]
            times = [f"{statistics.median(each):.1f} s" for each in zip(*runs, strict=True)]
            print("|", " | ".join([title, *sizes, *times, ""][:5]), "|")


if __name__ == "__main__":
    main()
