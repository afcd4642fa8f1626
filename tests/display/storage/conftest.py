from tests.cache.conftest import disk_folder, server  # noqa: F401
