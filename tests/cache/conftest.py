import time

import pytest

from tests.cache.server import Server


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def other_server():
    with Server() as running:
        yield running


@pytest.fixture(autouse=True)
def disk_folder(tmp_path_factory, monkeypatch):
    """Each test starts with an empty disk tier."""
    folder = tmp_path_factory.mktemp("disk")
    monkeypatch.setenv("AUTODIFF_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between retries, noted instead of slept."""
    noted = []
    monkeypatch.setattr(time, "sleep", lambda seconds: seconds and noted.append(seconds))
    return noted
