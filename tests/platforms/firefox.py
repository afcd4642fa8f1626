"""Stock Firefox, driven by Mozilla's own Marionette. Playwright needs a patched build."""

import shutil
import socket
from contextlib import contextmanager

from marionette_driver import By, Wait
from marionette_driver.errors import NoSuchElementException, StaleElementException
from marionette_driver.marionette import Marionette

from tests.conftest import require


class Firefox:
    def __init__(self, driver):
        self.driver = driver

    def wait_until(self, condition, message="", seconds=30):
        passing = (NoSuchElementException, StaleElementException)
        waiting = Wait(self.driver, timeout=seconds, ignored_exceptions=passing)
        return waiting.until(lambda driver: condition(), message=message)

    def find(self, selector):
        """The first element that matches, in the page or in the shadow root of its stepper."""
        script = """
            const roots = [...document.querySelectorAll("*")].map((each) => each.shadowRoot);
            const found = [document, ...roots].map((root) => root?.querySelector(arguments[0]));
            return found.find(Boolean);
        """
        return self.wait_until(lambda: self.driver.execute_script(script, [selector]), selector)

    def expect_text(self, selector, text, seconds=30):
        def has_text():
            return text in self.find(selector).get_property("textContent")

        self.wait_until(has_text, f"{selector} never said {text!r}", seconds)

    def click(self, selector):
        """Click with the mouse, since WebDriver's own click cannot find SVG in a shadow root."""
        box = self.find(selector).rect
        x, y = int(box["x"] + box["width"] / 2), int(box["y"] + box["height"] / 2)
        mouse = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(x, y).click().perform()

    def press(self, *keys):
        actions = self.driver.actions.sequence("key", "keyboard")
        for key in keys:
            actions.key_down(key).key_up(key)
        actions.perform()

    def enter_frame(self, selector):
        self.find(selector)
        self.driver.switch_to_frame(self.driver.find_element(By.CSS_SELECTOR, selector))


@contextmanager
def started(folder):
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    require(executable, "needs firefox-esr or firefox on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    driver = Marionette(
        bin=executable,
        port=port,
        headless=True,
        workspace=str(folder),
        gecko_log=str(folder / "firefox.log"),
        prefs={"network.dns.disabled": True},
    )
    try:
        driver.start_session()
        driver.set_window_rect(width=1366, height=800)
        yield Firefox(driver)
    finally:
        driver.cleanup()
