import io
import os
import sys
import tracemalloc
import zipfile

import fsspec
import h5py
import numpy as np
import pandas as pd
import pytest

from cache import (
    CacheError,
    CachingFileSystem,
    FileChangedError,
    MissingDriverError,
    NotFoundError,
    OutOfRangeError,
)
from tests.cache.server import noise

OLD, NEW = noise(200_000, 1), noise(200_000, 2)


@pytest.fixture
def path(tmp_path):
    file = tmp_path / "odd ?#name"
    file.write_bytes(OLD)
    return file


def test_each_construction_is_a_new_cache(path):
    first, second = CachingFileSystem(), CachingFileSystem()
    assert isinstance(first, fsspec.AbstractFileSystem)
    assert first.cat_file(path) == first.cat_file(path.as_uri()) == OLD
    assert (first.stats.hits, first.stats.misses, second.stats.misses) == (7, 7, 0)
    assert first != second


def test_it_behaves_like_a_file(path):
    with CachingFileSystem().open(path) as file:
        assert file.seek(-10, io.SEEK_END) == len(OLD) - 10
        assert (file.read(99), file.read(1)) == (OLD[-10:], b"")
        file.seek(10**7)
        assert file.read() == b""
        file.seek(0)
        assert list(file) == list(io.BytesIO(OLD))
        with pytest.raises(OutOfRangeError):
            file.read_spans([(len(OLD), memoryview(bytearray(1)))])
    with pytest.raises(ValueError, match="closed"):
        file.read()


def test_listing_and_ranges(path, server):
    fs, url = CachingFileSystem(), server.put("a", NEW)
    assert fs.ls(path.parent, detail=False) == fs.glob(f"{path.parent}/odd*") == [str(path)]
    assert (fs.size(path), fs.size(url), fs.exists(url + "x")) == (len(OLD), len(NEW), False)
    *parts, error = fs.cat_ranges([url, path, url, url + "x"], [1, -5, 9, 0], [4, None, 11, 1])
    assert parts == [NEW[1:4], OLD[-5:], NEW[9:11]]
    assert isinstance(error, NotFoundError)


def overwrite_and_restore_the_time(path):
    before = path.stat()
    path.write_bytes(NEW)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def rename_over(path):
    path.with_name("next").write_bytes(NEW)
    path.with_name("next").replace(path)


@pytest.mark.parametrize(
    "replace", [overwrite_and_restore_the_time, lambda path: os.truncate(path, 50)]
)
def test_a_local_file_overwritten_while_open(path, replace):
    fs = CachingFileSystem()
    file = fs.open(path)
    assert file.read(10) == OLD[:10]
    replace(path)
    with pytest.raises(FileChangedError):
        file.read()
    assert fs.cat_file(path) == path.read_bytes()
    assert fs.cache.bytes_used == path.stat().st_size


def test_writes_in_quick_succession_are_told_apart(path):
    fs = CachingFileSystem()
    for number in range(10):
        path.write_bytes(bytes([number]))
        assert fs.cat_file(path) == bytes([number])


def test_reading_without_preadv_as_on_windows(path, monkeypatch):
    monkeypatch.delattr(os, "preadv")
    assert CachingFileSystem().cat_file(path, 40_000) == OLD[40_000:]


def test_a_long_read_is_not_copied(path):
    path.write_bytes(OLD * 100)
    tracemalloc.start()
    data = CachingFileSystem().cat_file(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data == OLD * 100
    assert peak < 1.1 * len(data)


def test_other_libraries_read_through_it(server, tmp_path):
    array = np.arange(400_000.0).reshape(1000, 400)
    frame = pd.DataFrame(array[:, :2], columns=["a", "b"])
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "a.npz", x=array)
    frame.to_csv(tmp_path / "a.csv", index=False)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = array
    urls = {each.suffix: server.put(each.name, each.read_bytes()) for each in tmp_path.iterdir()}
    fs = CachingFileSystem()
    with h5py.File(fs.open(urls[".h5"])) as file:
        np.testing.assert_array_equal(file["x"][500], array[500])
    assert server.bytes_sent < array.nbytes / 10
    np.testing.assert_array_equal(np.load(fs.open(urls[".npy"])), array)
    np.testing.assert_array_equal(np.load(fs.open(urls[".npz"]))["x"], array)
    np.testing.assert_array_equal(np.load(fs.open(tmp_path / "a.npy")), array)
    for mode in ("r", "rb"):
        pd.testing.assert_frame_equal(pd.read_csv(fs.open(urls[".csv"], mode)), frame)


def test_what_cannot_be_opened_is_named(path):
    fs = CachingFileSystem()
    os.mkfifo(path.with_name("pipe"))
    with pytest.raises(NotFoundError, match="absent"):
        fs.open(path.with_name("absent"))
    with pytest.raises(CacheError, match="folder"):
        fs.open(path.parent)
    with pytest.raises(CacheError, match="pipe"):
        fs.open(path.with_name("pipe"))
    with pytest.raises(CacheError, match="only reads"):
        fs.open(path, "wb")
    with pytest.raises(MissingDriverError, match="htps"):
        fs.open("htps://a/b")
    assert path.read_bytes() == OLD


def test_a_missing_driver_is_named(monkeypatch, server):
    def not_installed(url, **options):
        raise ImportError

    monkeypatch.setattr(fsspec.core, "url_to_fs", not_installed)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.delitem(sys.modules, "cache.sources.hub", raising=False)
    fs = CachingFileSystem(storage_options={"hf": {"endpoint": server.url, "token": False}})
    with pytest.raises(MissingDriverError, match="pip install gcsfs"):
        fs.open("gs://bucket/a")
    with pytest.raises(MissingDriverError, match="pip install huggingface_hub"):
        fs.open("hf://owner/model/a")


@pytest.mark.parametrize(
    "change",
    [
        rename_over,
        lambda path: path.rename(path.with_name("moved")),
        lambda path: path.chmod(0o400),
        lambda path: path.unlink(),
        lambda path: os.link(path, path.with_name("link")),
    ],
)
def test_a_local_file_reads_on_when_only_its_name_or_mode_changes(path, change):
    fs = CachingFileSystem()
    file = fs.open(path)
    assert file.read(10) == OLD[:10]
    change(path)
    assert file.read(50_000) + file.read() == OLD[10:]
    assert not path.exists() or fs.cat_file(path) == path.read_bytes()


def test_writes_through_a_memory_map_are_seen_by_the_next_open(path):
    fs = CachingFileSystem()
    mapped = np.memmap(path, np.uint8, "r+")
    for value in (1, 2, 3):
        mapped[100_000] = value
        assert fs.cat_file(path)[100_000] == value


@pytest.mark.parametrize("root", ["memory://globbed", "memory:///globbed"])
def test_glob_on_memory(root):
    fsspec.filesystem("memory").pipe({"/globbed/a.npy": b"a", "/globbed/deep/b.npy": b"b"})
    fs = CachingFileSystem()
    assert fs.glob(f"{root}/*.npy") == [f"{root}/a.npy"]
    assert fs.glob(f"{root}/**/*.npy") == fs.find(root) == [f"{root}/a.npy", f"{root}/deep/b.npy"]
    assert fs.cat(f"{root}/deep/*") == {f"{root}/deep/b.npy": b"b"}


def test_a_driver_with_no_versions_or_dates_is_read_through_one_open(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("inner", OLD)
    fs, url = CachingFileSystem(max_bytes=0), f"zip://inner::{tmp_path}/a.zip"
    assert fs.open(url).read_ranges([(5, 5), (100_000, 5)]) == [OLD[5:10], OLD[100_000:100_005]]
    assert fs.stats.fetches == 1


def test_everything_works_without_threads_as_in_a_browser(path, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("cache.threads._thread.start_new_thread", refuse)
    fs = CachingFileSystem(max_bytes=40_000, max_request=10_000, max_staleness=5)
    assert fs.cat_file(path) == OLD
    assert fs.cat_ranges([path, path], [0, 9], [3, 12]) == [OLD[:3], OLD[9:12]]
