"""How soon a tape is on screen, how much it weighs, and how quick a step is.

Run as `python -m tests.benchmarks.stepper`. The step's timing needs Playwright and Chromium.
"""

import shutil
import statistics
import subprocess
import sys
import time

import numpy as np
from playwright.sync_api import sync_playwright

import autodiff as ad
from autodiff.display import wrapping
from tests.benchmarks.timing import print_table
from tests.display import programs

# The work of a step: the handler, then the style and layout that the browser must do to paint it.
STEP = """() => {
    const root = document.querySelector("main").shadowRoot;
    const start = performance.now();
    root.querySelector(".icon.next").click();
    root.querySelector(".layer").getBoundingClientRect();
    return performance.now() - start;
}"""
SWAP_PICTURE = """svg => {
    const start = performance.now();
    document.body.innerHTML = svg;
    document.body.firstElementChild.getBoundingClientRect();
    return performance.now() - start;
}"""
FIRST_STEPPER = """import numpy as np, autodiff as ad
ad.record(lambda a, b: np.log(a) + a * b - np.sin(b), 2.0, 5.0)._repr_mimebundle_()"""


def layers(count):
    """A graph of `count` nodes: four inputs, and layers of four ops that each take two values."""

    def f(*row):
        for _ in range(count // 4 - 1):
            row = [row[i] + row[i - 1] if i % 2 else row[i] - row[i - 1] for i in range(4)]
        return row[0]

    return ad.record(f, 0.9, 0.7, 0.4, 0.2)


def check_gradients(tape):
    """The stepper's gradients must be the tape's own."""
    document = ad.view(tape).contents["tape"]
    gradients = tape.gradient(tape.target, tape.sources, unconnected="zeros")
    ending = document["scenes"][0]["steps"][-1]["terms"]
    for (_, shown), gradient in zip(ending, gradients, strict=False):
        text = document["arrays"][shown[0]]["brief"] if isinstance(shown, list) else shown
        size = abs(float(text.removeprefix("norm ").replace("−", "-")))
        np.testing.assert_allclose(size, np.linalg.norm(gradient.numpy()), rtol=1e-4, atol=1e-150)


def time_display(tape, rounds):
    seconds = []
    for _ in range(rounds):
        wrapping.layout_of.cache_clear()  # A new graph each time, with Graphviz already running.
        start = time.perf_counter()
        output = tape._repr_mimebundle_()["text/html"]
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), len(output.encode())


def first_stepper():
    """In a fresh process, with the imports and the start of Graphviz."""
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", FIRST_STEPPER], check=True)
        seconds.append(time.perf_counter() - start)
    time_taken = f"{statistics.median(seconds) * 1e3:,.0f} ms"
    return ["The first, in a fresh process", "5", time_taken, "", "500 ms"]


def displays():
    cases = [
        ("20 nodes", layers(20), 9, "100 ms"),
        ("10,000-op loop", programs.scalar_loop(10_002), 3, "2 s, 2 MB"),
        ("1,000 ops with no structure", programs.unstructured(1000), 3, "2 s, 2 MB"),
        ("6-block transformer", programs.transformer(6), 3, "2 s, 2 MB"),
    ]
    rows = [first_stepper()]
    for name, tape, rounds, goal in cases:
        check_gradients(tape)
        seconds, size = time_display(tape, rounds)
        rows.append(
            [name, f"{len(tape):,}", f"{seconds * 1e3:,.0f} ms", f"{size / 1e6:.2f} MB", goal]
        )
    print_table(["Tape", "Ops", "Time to display", "Output", "Goal"], rows)


def steps():
    tape = layers(200)
    check_gradients(tape)
    with sync_playwright() as playwright:
        executable = shutil.which("chromium") or shutil.which("google-chrome")
        page = playwright.chromium.launch(executable_path=executable).new_page()
        page.set_content(ad.view(tape, max_nodes=200, step=150).html)
        assert page.locator("g.box").count() == 200
        ours = statistics.median(page.evaluate(STEP) for _ in range(100))
        redraws = []
        for record in tape.records[:9]:
            start = time.perf_counter()
            svg = ad.draw(tape, "both", max_nodes=200, mark={record.output.serial: "here"}).svg
            redraws.append((time.perf_counter() - start) * 1e3 + page.evaluate(SWAP_PICTURE, svg))
    redraw = statistics.median(redraws)
    print_table(
        ["One step at 200 nodes", "Time", "Relative"],
        [
            ["The stepper", f"{ours:.1f} ms", "1x"],
            ["Redrawing through dot", f"{redraw:.0f} ms", f"{redraw / ours:.0f}x"],
        ],
    )


if __name__ == "__main__":
    displays()
    steps()
