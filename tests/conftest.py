"""Fixtures and markers that every part of the suite shares."""

import os
import shutil
import tempfile

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

IN_CI = os.environ.get("CI") == "true"
# No page, worker or service worker can look up anything but this machine.
CHROMIUM_OPTIONS = [
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
# Tests that are slow together, though most are quick alone. Each is the start of a test's id.
SLOW_TOGETHER = (
    "tests/analysis/test_formulas.py::test_every_op",
    "tests/cache/test_interrupts.py",
    "tests/interop/test_writes.py::test_random_programs",
    "tests/lessons/",
    "tests/ops/test_complex.py",
    "tests/ops/test_programs.py",
    "tests/ops/test_table.py",
    "tests/test_docs.py",
    "tests/tracing/test_agreement.py",
    "tests/transforms/test_data_parallel.py",
    "tests/transforms/test_memory.py",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """No test, and no process that a test starts, may use the real user's disk cache."""
    folder = tempfile.TemporaryDirectory(prefix="autodiff-cache-", ignore_cleanup_errors=True)
    config.add_cleanup(folder.cleanup)
    os.environ["AUTODIFF_CACHE_DIR"] = folder.name
    os.environ.pop("AUTODIFF_CACHE_BYTES", None)


def require(found, reason):
    """Pass on a program that was found. Its absence skips the test, or fails it in CI."""
    if not found:
        (pytest.fail if IN_CI else pytest.skip)(reason)
    return found


def pytest_itemcollected(item):
    waits = item.get_closest_marker("browser") or item.get_closest_marker("network")
    if waits or item.nodeid.startswith(SLOW_TOGETHER):
        item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    asked_for = IN_CI or "network" in item.config.getoption("markexpr")
    if item.get_closest_marker("network") and not asked_for:
        pytest.skip("needs the network: run with -m network")


@pytest.fixture(scope="module")
def browser():
    """Scoped to a module because Playwright's event loop would block later asyncio tests."""
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    require(executable, "needs chromium or google-chrome on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_OPTIONS)


@pytest.fixture
def page(browser):
    """A fresh page. A JavaScript error on it fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        yield page
    assert not errors
