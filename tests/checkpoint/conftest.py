import pytest

from tests.cache.conftest import disk_folder, server  # noqa: F401


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"
