"""The disk tier. A new file system stands for a restarted kernel."""

import errno
import os
import random
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from cache import CachingFileSystem, DiskCache
from tests.cache.server import noise

KiB, MiB = 2**10, 2**20
OLD, NEW = noise(MiB, 1), noise(MiB, 2)
OPENING = 64 * KiB


def bytes_on_disk(folder):
    return sum(path.stat().st_size for path in folder.glob("*/*/*"))


@pytest.mark.parametrize("options", [{}, {"max_bytes": 100 * KiB}, {"block_size": 50_000}])
def test_a_restart_fetches_only_the_opening_request(server, options):
    url = server.put("a", OLD)
    assert CachingFileSystem(**options).cat(url) == OLD
    server.requests.clear()
    fs = CachingFileSystem()
    assert fs.cat(url) == OLD
    assert (server.bytes_sent, fs.stats.bytes_from_disk) == (OPENING, MiB)


def test_a_read_across_regions_fetches_only_what_is_missing(server):
    data = OLD * 17
    url, edge = server.put("a", data), 16 * MiB
    CachingFileSystem().cat_file(url, edge - 64 * KiB, edge + 64 * KiB)
    server.requests.clear()
    wanted = slice(edge - 64 * KiB, edge + 128 * KiB)
    assert CachingFileSystem().cat_file(url, wanted.start, wanted.stop) == data[wanted]
    assert server.bytes_sent == OPENING + 64 * KiB


def test_a_new_version_is_never_served_the_old_bytes(server):
    url = server.put("a", OLD)
    CachingFileSystem().cat(url)
    server.put("a", OLD[:OPENING] + NEW[OPENING:])
    assert CachingFileSystem().cat(url) == OLD[:OPENING] + NEW[OPENING:]
    server.files["/a"] = (NEW, server.files["/a"][1])  # An ETag made of the size and the second.
    assert CachingFileSystem().cat(url) == NEW


def test_the_query_chooses_the_file_but_a_signature_does_not(server):
    url = server.put("a", OLD)
    fetched = []
    for query in ("id=1&X-Amz-Signature=a", "id=1&X-Amz-Signature=b", "id=2"):
        fs = CachingFileSystem()
        fs.cat(f"{url}?{query}")
        fetched.append(fs.stats.bytes_fetched)
    assert fetched == [MiB, OPENING, MiB]


def test_a_whole_download_is_kept_whole(server):
    server.honours_range = False
    url = server.put("a", OLD)
    CachingFileSystem().cat_file(url, 0, 10)
    fs = CachingFileSystem()
    assert (fs.cat(url), fs.stats.bytes_fetched) == (OLD, 0)


def test_it_is_private_and_holds_no_credential(server, disk_folder):
    url = server.put("share/pathsecret/a", OLD).replace("//", "//me:hunter2@") + "?key=s3cret"
    usual = os.umask(0)
    try:
        CachingFileSystem(headers={"Authorization": "Bearer t0ken"}).cat(url)
    finally:
        os.umask(usual)
    paths = list(disk_folder.rglob("*"))
    assert len(paths) > 3
    for path in paths:
        assert path.stat().st_mode & 0o077 == 0
        stored = bytes(path.relative_to(disk_folder)) + (
            path.read_bytes() if path.is_file() else b""
        )
        assert not any(word in stored for word in (b"hunter2", b"s3cret", b"t0ken", b"pathsecret"))


def test_another_users_folder_is_not_used(server, monkeypatch):
    url = server.put("a", OLD)
    CachingFileSystem().cat(url)
    someone_else = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: someone_else)
    fs = CachingFileSystem()
    assert (fs.cat(url), fs.stats.bytes_from_disk) == (OLD, 0)
    assert "another user" in fs.disk.problem


def test_the_least_recently_used_file_goes_first(server, disk_folder):
    urls = {name: server.put(name, noise(MiB, ord(name))) for name in "abcd"}
    disk = DiskCache(max_bytes=7 * MiB // 2)
    for name in "abcad":
        CachingFileSystem(disk=disk).cat(urls[name])
        assert bytes_on_disk(disk_folder) <= disk.bytes_used <= disk.max_bytes
    assert [file[:2] for file in disk.files()] == [(urls[name], MiB) for name in "dac"]


def test_a_read_above_the_budget_pushes_nothing_out(server):
    disk = DiskCache(max_bytes=MiB // 2)
    fs = CachingFileSystem(disk=disk, max_request=64 * KiB)
    small = server.put("small", OLD[:1000])
    fs.cat(small), fs.cat(server.put("large", OLD))
    assert [file.label for file in disk.files()] == [small]


def test_clearing_spares_open_files_and_other_things_in_the_folder(server, disk_folder):
    (disk_folder / "thesis.tex").write_text("mine")
    fs = CachingFileSystem(max_bytes=100 * KiB)
    file = fs.open(server.put("a", OLD))
    file.read()
    assert str(disk_folder) in repr(fs.disk)
    fs.disk.clear()
    assert (fs.disk.bytes_used, fs.disk.files(), bytes_on_disk(disk_folder)) == (0, [], 0)
    assert file.read_ranges([(0, MiB)]) == [OLD]
    assert (disk_folder / "thesis.tex").read_text() == "mine"


def test_switching_it_off(server, disk_folder, tmp_path, monkeypatch):
    url = server.put("a", OLD)
    (tmp_path / "local").write_bytes(OLD)
    CachingFileSystem().cat(tmp_path / "local")
    for options in ({"disk": False}, {"max_bytes": 0}, {"max_staleness": 60}):
        CachingFileSystem(**options).cat(url)
    monkeypatch.setenv("AUTODIFF_CACHE_BYTES", "0")
    CachingFileSystem().cat(url)
    assert list(disk_folder.iterdir()) == []
    monkeypatch.setenv("AUTODIFF_CACHE_BYTES", "lots")
    with pytest.raises(ValueError, match="AUTODIFF_CACHE_BYTES"):
        CachingFileSystem()
    with pytest.raises(TypeError, match="disk takes"):
        CachingFileSystem(disk=5)


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is Linux's convention")
def test_the_default_is_the_users_cache_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("AUTODIFF_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert DiskCache().folder == tmp_path / "autodiff-lab"


def test_no_damaged_byte_is_served_and_the_damage_is_mended(server, disk_folder):
    data = OLD[: 200 * KiB]
    url, rng = server.put("a", data), random.Random(0)
    CachingFileSystem().cat(url)
    for _ in range(40):
        path = rng.choice(sorted(path for path in disk_folder.rglob("*") if path.is_file()))
        stored = bytearray(path.read_bytes())
        at = rng.choice([rng.randrange(len(stored) + 1), max(len(stored) - rng.randrange(90), 0)])
        stored[at : rng.choice([at, at + 1, None])] = rng.randbytes(rng.randrange(2))
        path.write_bytes(stored)
        assert CachingFileSystem().cat(url) == data
    fs = CachingFileSystem()
    fs.cat(url)
    assert fs.stats.bytes_from_disk == len(data)


def test_intact_bytes_in_the_wrong_place_are_not_served(server, disk_folder):
    urls = [server.put("a", OLD), server.put("b", NEW)]
    CachingFileSystem(max_request=256 * KiB).cat(urls)
    paths = sorted(disk_folder.glob("*/*/*"))
    contents = [path.read_bytes() for path in paths]
    for shift in (1, 4):
        for path, content in zip(paths, contents[shift:] + contents[:shift], strict=True):
            path.write_bytes(content)
        assert list(CachingFileSystem(max_request=256 * KiB).cat(urls).values()) == [OLD, NEW]


@pytest.mark.parametrize("trouble", ["nearly full", "full", "not a folder"])
def test_a_disk_that_cannot_be_written_costs_only_a_refetch(server, tmp_path, monkeypatch, trouble):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "The disk is full")

    if trouble == "nearly full":
        monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=MiB))
    elif trouble == "full":
        monkeypatch.setattr(os, "replace", no_room)
    else:
        (tmp_path / "disk").touch()
    fs = CachingFileSystem(disk=tmp_path / "disk")
    assert fs.cat(server.put("a", OLD)) == OLD
    assert fs.disk.problem and fs.disk.files() == []
    assert not list(tmp_path.rglob("unfinished"))


READ_FOR_EVER = """
import random, sys
from cache import DiskCache
from cache.opener import FileOpener
from tests.cache.server import noise

files = [(url, noise(2**20, seed)) for seed, url in enumerate(sys.argv[1:])]
while True:
    url, data = random.choice(files)
    at = random.randrange(2**20)
    file = FileOpener(disk=DiskCache(max_bytes=2**20), max_request=2**16).open(url)
    assert file.read_ranges([(at, 200_000)]) == [data[at : at + 200_000]]
    print(flush=True)
"""


@pytest.mark.slow
def test_several_kernels_that_are_stopped_and_killed(server, disk_folder):
    files = [noise(MiB, seed) for seed in range(3)]
    urls = [server.put(str(seed), data) for seed, data in enumerate(files)]
    command = [sys.executable, "-c", READ_FOR_EVER, *urls]
    kernels = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    try:
        for kernel in kernels:
            assert kernel.stdout.read(20) == b"\n" * 20
        for kernel in kernels:  # Each is caught at some point of its work, perhaps with the lock.
            kernel.send_signal(signal.SIGSTOP)
            assert CachingFileSystem(disk=DiskCache(max_bytes=MiB)).cat(urls[0]) == files[0]
            assert kernel.poll() is None
            kernel.kill()
            time.sleep(0.1)
    finally:
        for kernel in kernels:
            kernel.kill()
            kernel.communicate()
    assert 0 < bytes_on_disk(disk_folder) <= DiskCache().bytes_used <= MiB
    fs = CachingFileSystem()
    assert list(fs.cat(urls).values()) == files
    assert fs.disk.problem is None


def test_a_long_read_from_disk_makes_no_second_copy_in_memory(server):
    url, first, restarted = server.put("a", OLD * 9), CachingFileSystem(), CachingFileSystem()
    for fs in (first, first, restarted):
        assert fs.cat(url) == OLD * 9
    assert (first.cache.bytes_used, first.stats.bytes_from_disk) == (9 * MiB, 0)
    assert (restarted.cache.bytes_used, restarted.stats.bytes_from_disk) == (0, 9 * MiB)
