"""Both widgets in a real JupyterLab, and the pictures that they leave when the kernel has gone."""

import nbformat
import pytest
from playwright.sync_api import expect

from tests.display.test_jupyter import PATIENCE, lab, run_cell  # noqa: F401

CELL = """\
import numpy as np
import autodiff as ad

ad.checkpoint.save("run/1.safetensors", {"w": np.eye(3)})
display(ad.browse("run"), ad.watch_cache())
ad.checkpoint.save("run/2.safetensors", {"w": 7 * np.eye(3)})"""


@pytest.mark.slow
@pytest.mark.browser
def test_the_widgets_answer_clicks_and_leave_their_last_pictures(lab, page):  # noqa: F811
    def shown(text):
        return page.locator(".ads:visible").get_by_text(text, exact=True).first

    lab.open(page, "storage", [nbformat.v4.new_code_cell(CELL)])
    run_cell(page, 0)
    expect(shown("Block cache")).to_be_visible(timeout=PATIENCE)
    page.get_by_role("button", name="Reload", exact=True).click()
    expect(shown("1 of 2")).to_be_visible(timeout=PATIENCE)
    page.get_by_label("Checkpoint", exact=True).fill("1")
    expect(shown("7")).to_be_visible(timeout=PATIENCE)
    expect(page.locator(".ads:visible")).to_have_count(2)
    expect(page.locator(".ads-still .ads-file")).to_have_count(2, timeout=PATIENCE)

    page.evaluate("jupyterapp.commands.execute('docmanager:save').then(() => null)")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.reload()
    expect(shown("Checkpoint 2 of 2")).to_be_visible(timeout=PATIENCE)
    expect(page.get_by_alt_text("Hit rate by budget")).to_be_visible()
