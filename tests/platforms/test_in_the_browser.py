"""The playground and JupyterLite in Chromium, which can reach nothing but our static host."""

import base64
import re
import zlib
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.display.reading import Reader
from tests.platforms.firefox import started
from tests.platforms.static_host import built_site, hosted

pytestmark = [pytest.mark.browser, pytest.mark.network]

ROOT = Path(__file__).parents[2]
PATIENCE = 240_000  # Milliseconds, for Python to load on a busy machine.
CHROMEBOOK = {"width": 1366, "height": 650}  # What the browser leaves of 1366 by 768.
LESSONS_WITHOUT_OTHER_PACKAGES = [
    path.name
    for path in sorted(ROOT.glob("notebooks/*.ipynb"))
    if not re.search(
        r"(import|from) (matplotlib|sklearn|(autodiff\.)?scipy)", path.read_text("utf-8")
    )
]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with hosted(built_site(tmp_path_factory.mktemp("site"))) as host:
        yield host


class Playground:
    def __init__(self, page):
        self.page = page
        self.editor, self.output = page.get_by_label("Python code"), page.get_by_role("log")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def wait(self):
        expect(self.page.get_by_role("status")).to_have_text("Ready", timeout=PATIENCE)

    def start(self, code):
        self.editor.fill(code)
        self.button("Run").click()

    def run(self, code):
        self.start(code)
        self.wait()

    def picture(self, name):
        self.page.get_by_role("tab", name=name).click()
        return self.page.frame_locator(f"iframe[title={name}]")


@pytest.fixture(scope="module")
def playground(browser, host):
    """One page for many tests, since Python takes seconds to load."""
    errors, addresses = [], []
    with browser.new_context(viewport=CHROMEBOOK) as context:
        context.on("request", lambda request: addresses.append(request.url))
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.goto(f"{host.url}playground/")
        playground = Playground(page)
        playground.wait()
        yield playground
    assert not errors
    assert any(address.endswith(".whl") for address in addresses)
    assert all(address.startswith(f"{host.url}playground/") for address in addresses)


def link(host, code):
    packed = base64.urlsafe_b64encode(zlib.compress(code.encode())).decode().rstrip("=")
    return f"{host.url}playground/#v1={packed}"


def test_typed_code_steps_to_the_right_gradient(playground):
    playground.editor.fill("")
    playground.editor.press_sequentially(
        "import numpy as np\nimport autodiff as ad\n"
        "def f(a, b):\ncube = a**3\nreturn cube * np.sin(b)\n"  # The editor indents.
    )
    playground.editor.press("Shift+Tab")
    playground.editor.press_sequentially("tape = ad.record(f, 2.0, 1.0)")
    playground.editor.press("Control+Enter")
    playground.wait()
    reader = Reader(playground.picture("Stepper"), playground.page)
    reader.button("Last step").click()
    expect(reader.derivative("a")).to_have_text("10.098")  # 12 sin(1)
    expect(reader.derivative("b")).to_have_text("4.3224")  # 8 cos(1)
    reader.press("ArrowLeft", 2)
    expect(reader.derivative("cube")).to_have_text("0.84147")
    expect(reader.derivative("a")).to_have_text("")
    expect(playground.picture("Table").locator("table")).to_contain_text("10.098")
    expect(playground.picture("Tutor").locator("body")).to_contain_text("healthy")


def test_every_example_runs_and_fits_a_chromebook(playground):
    page = playground.page
    for number in range(len(list(ROOT.glob("docs/playground/examples/*.py")))):
        page.get_by_label("Example").select_option(str(number))
        playground.wait()
        expect(page.locator("#output .error")).to_have_count(0)
        for tab in page.locator("[role=tab]:enabled").all():
            frame = playground.picture(tab.text_content())
            expect(frame.locator(".stepper, table, .ad-report").first).to_be_visible()
        size = page.evaluate("[document.documentElement].map(e => [e.scrollWidth, e.scrollHeight])")
        assert size == [list(CHROMEBOOK.values())]


def test_the_tutor_finds_a_nan_and_draws_it(playground):
    playground.page.get_by_label("Example").select_option(label="Why is my gradient NaN?")
    playground.wait()
    tutor = playground.picture("Tutor")
    expect(tutor.locator("body")).to_contain_text(re.compile("NaN.*sqrt", re.DOTALL))
    assert tutor.locator("img").first.evaluate("image => image.naturalWidth") > 100


@pytest.mark.parametrize(
    ("code", "line", "message"),
    [
        ("x = 1\ny = (2 +\nz = 3", "y = (2 +", "Line 2: y = (2 +\nSyntaxError"),
        ("def f(x):\n    return x / 0\n\nf(1)", "return x / 0", "Line 4: f(1)\nLine 2:"),
        ("import math, autodiff\nautodiff.grad(lambda x: math.sin(x))(1.0)\n1", "grad", "np.sin"),
        ("x = 1\nimport torch", "import torch", "The playground has NumPy"),
        ("def f():\n    f()\nf()", "f()", "RecursionError"),
        ("x = 1\nraise SystemExit('<b>done</b>')", "raise", "SystemExit: <b>done</b>"),
        ("import autodiff as ad\nad.draw(ad.record(abs, 1.0)).save('a.png')", "save", ".svg"),
    ],
)
def test_an_error_is_shown_at_its_line(playground, code, line, message):
    playground.run(code)
    expect(playground.output).to_contain_text(message)
    expect(playground.output).not_to_contain_text("site-packages")
    expect(playground.page.locator(".cm-line:has(.cm-lintRange-error)")).to_contain_text(line)


def test_each_run_starts_without_variables_and_shows_its_last_value(playground):
    playground.run("secret = 6\nsecret * 7")
    expect(playground.output).to_have_text("42")
    expect(playground.page.locator("iframe")).to_have_count(0)
    playground.run("secret")
    expect(playground.output).to_contain_text("NameError")


def test_an_endless_loop_leaves_the_page_responsive_and_can_be_stopped(playground):
    playground.start("while True:\n    print('again')")
    expect(playground.output).to_contain_text("rest of the output is not shown", timeout=PATIENCE)
    playground.editor.fill("print(6 * 7)")
    expect(playground.page.get_by_role("status")).to_contain_text("Running")
    playground.button("Stop").click()
    expect(playground.output).to_contain_text("Stopped")
    playground.button("Run").click()
    expect(playground.output).to_have_text("42", timeout=PATIENCE)


def test_a_link_carries_the_code_which_runs_only_on_a_click(playground, page):
    code = "print('<i>θ</i>', 6 * 7)"
    playground.editor.fill(code)
    playground.button("Copy link").click()
    expect(playground.page.get_by_role("alert")).to_contain_text("It carries this code")

    page.goto(playground.page.url)
    student = Playground(page)
    student.wait()
    expect(student.editor).to_have_text(code)
    expect(page.get_by_role("alert")).to_contain_text("came from a link")
    expect(page.locator("#output")).to_be_empty()
    student.button("Run").click()
    expect(student.output).to_have_text("<i>θ</i> 42", timeout=PATIENCE)


def test_typed_code_outlives_a_link_and_a_reload_and_does_not_run_by_itself(page, host):
    student = Playground(page)
    page.goto(link(host, "first = 1"))
    expect(student.editor).to_have_text("first = 1")
    student.editor.fill("mine = 2")
    page.goto(link(host, "other = 3"))
    expect(student.editor).to_have_text("other = 3")
    page.goto(f"{host.url}playground/")
    expect(student.editor).to_have_text("mine = 2")
    expect(student.button("Stop")).to_be_disabled()


def test_a_bad_link_says_so(page, host):
    for address, message in [
        (link(host, "x = 1\ny = 2")[:-3], "cut short"),
        (link(host, "#" * 200_000), "at most 100 kB"),
        (f"{host.url}playground/#v2=abc", "newer playground"),
    ]:
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text(message)


@pytest.mark.parametrize("missing", ["pyodide.asm.wasm", "viz.js"])
def test_a_file_that_does_not_arrive_is_reported(browser, host, missing, monkeypatch):
    monkeypatch.setattr(host, "withheld", {missing})
    with browser.new_page() as page:
        page.goto(f"{host.url}playground/")
        expect(page.get_by_role("log")).to_contain_text("could not start", timeout=PATIENCE)


def test_the_playground_steps_in_firefox(host, tmp_path):
    with started(tmp_path) as firefox:
        firefox.driver.navigate(f"{host.url}playground/")
        firefox.expect_text("#status", "Ready", seconds=PATIENCE / 1000)
        firefox.enter_frame("iframe[title=Stepper]")
        firefox.click('[aria-label="Last step"]')
        firefox.expect_text('g.box[data-name="x2"] .number.derivative', "1.7163")


def run_lesson(page, host, lesson):
    page.set_default_timeout(PATIENCE)
    page.goto(f"{host.url}lite/lab/index.html?path={lesson}")
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => null)")
    cells = page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    outputs = [output for cell in code for output in cell["outputs"]]
    assert not [output["traceback"] for output in outputs if output["output_type"] == "error"]
    assert all(cell["execution_count"] for cell in code)
    return cells


@pytest.mark.parametrize(
    "lesson", [name for name in LESSONS_WITHOUT_OTHER_PACKAGES if not name.startswith("05")]
)
def test_a_lesson_runs_in_jupyterlite(page, host, lesson):
    run_lesson(page, host, lesson)


def test_an_exercise_of_lesson_5_is_passed_in_jupyterlite(page, host):
    logged = []
    page.on("console", lambda message: logged.append(message.text))
    cells = run_lesson(page, host, "05-reverse-mode.ipynb")

    def go_to(words):
        index = next(i for i, cell in enumerate(cells) if words in cell["source"])
        page.evaluate("i => jupyterapp.shell.currentWidget.content.scrollToItem(i)", index)
        return page.locator(f".jp-Cell[data-windowed-list-index='{index}']")

    solutions = (ROOT / "notebooks/solutions/05-reverse-mode.py").read_text(encoding="utf-8")
    solution = re.search(r"# %% route\n(.*?)(# %%|\Z)", solutions, re.DOTALL)[1]
    exercise = go_to("check.route(")
    expect(exercise.locator(".jp-OutputArea")).not_to_contain_text("Correct")
    editor = exercise.locator(".cm-content")
    editor.click()
    editor.press("Control+End")
    page.keyboard.insert_text("\n" + solution)
    editor.press("Control+Enter")
    expect(exercise.locator(".jp-OutputArea")).to_contain_text("Correct", timeout=PATIENCE)

    explorer = go_to("ad.explore(")
    reader = Reader(explorer, page)
    reader.button("Previous step").click()  # This sends Python a null, for "no node is selected".
    reader.button("Last step").click()
    explorer.get_by_label("Drag b").fill("2")
    expect(reader.derivative("b")).to_have_text("0.25", timeout=PATIENCE)
    assert not [message for message in logged if "TraitError" in message]
    expect(page.get_by_text("TraitError")).to_have_count(0)
