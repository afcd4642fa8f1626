"""Reports in a real browser."""

import numpy as np
import pytest

import autodiff as ad

pytestmark = [pytest.mark.browser, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

HOSTILE = "<img src=x onerror=alert(1)><b>"


def reports():
    x = ad.tensor(0.0, name=HOSTILE)
    with ad.Tape() as tape:
        y = np.sqrt(x + x) * len("<b>in the source</b>")
    healthy = ad.record(lambda a: a * a + a, 3.0)
    return [
        ad.explain(tape, y, x),
        ad.explain(healthy),
        ad.check_backward(tape, {x: 1.0, y: 1.0}),
        ad.check_grad(np.sin, 1.0, gradient=np.sin),
        ad.check_grad(abs, 0.0),
        ad.wrong_sweep(healthy, "overwrite"),
        ad.memory_plot(lambda a: np.sin(np.sin(a)).sum(), np.ones(1000)),
    ]


def test_names_and_source_stay_text_and_pictures_load(page):
    page.set_content("".join(report.html for report in reports()))
    assert page.locator(".ad-report").count() == 7
    assert HOSTILE in page.locator(".heading").first.inner_text()
    assert page.locator("b").count() == 0
    assert page.locator("mark").first.inner_text() == "np.sqrt(x + x)"
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) == 3 and min(widths) > 100


LOWEST_CONTRAST = """background => {
  const canvas = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const luminance = (...layers) => {
    for (const colour of layers) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(v => (v / 255) ** 2.2);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  return Math.min(...[...document.querySelectorAll(".ad-report :is(p, td, code)")].map(element => {
    const ratio = luminance(background, getComputedStyle(element).color) / luminance(background);
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.mark.parametrize(("background", "text"), [("#fff", "#212121"), ("#111", "#eee")])
def test_text_is_readable_in_both_themes(page, background, text):
    body = "".join(report.html for report in reports())
    page.set_content(f'<body style="background:{background};color:{text}">{body}')
    assert page.evaluate(LOWEST_CONTRAST, background) >= 4.5


def test_a_saved_report_stands_alone_and_fits_a_narrow_window(page, tmp_path):
    reports()[0].save(tmp_path / "report.html")
    page.set_viewport_size({"width": 420, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    assert "✗ The gradient" in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth") <= 420
