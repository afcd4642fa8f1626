import json

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from autodiff import checkpoint
from cache import CachingFileSystem, NotFoundError
from tests.checkpoint.helpers import assert_same_tree, open_bytes, safetensors_bytes

CUBE = np.random.default_rng(0).normal(size=(40, 30, 25))


@pytest.fixture(scope="module")
def cubes(tmp_path_factory):
    """The same array in every format and layout."""
    folder = tmp_path_factory.mktemp("cubes")
    checkpoint.save(folder / "ours", {"array": CUBE})
    safetensors.numpy.save_file({"array": CUBE}, folder / "theirs")
    np.save(folder / "big-endian", CUBE.astype(">f8"))
    np.save(folder / "fortran", np.asfortranarray(CUBE))
    np.savez(folder / "stored", other=CUBE[0], array=CUBE)
    np.savez_compressed(folder / "deflated", array=np.asfortranarray(CUBE.astype(">f8")))
    return [checkpoint.open(path) for path in folder.iterdir()]


rows = st.lists(st.integers(-40, 39), max_size=5)
indices = (
    hnp.basic_indices(CUBE.shape, allow_newaxis=True)
    | rows
    | st.tuples(rows | st.integers(-40, 39) | st.slices(40), st.slices(30), st.just([3]))
    | hnp.arrays(bool, 40)
    | hnp.arrays(np.uint8, (2, 2), elements=st.integers(0, 39))
)


@given(index=indices)
def test_slices_agree_with_numpy(cubes, index):
    for opened in cubes:
        found = opened.slice("array")[index]
        assert_same_tree(found, CUBE[index])
        assert np.isscalar(found) or found.flags.writeable


def test_whole_tensors_and_bad_rows(cubes):
    for opened in cubes:
        assert_same_tree(opened["array"], CUBE)
        for index in (40, [-41], 1.5):
            with pytest.raises(IndexError):
                opened.slice("array")[index]


def test_only_what_is_asked_for_is_fetched(path, server):
    table = np.arange(2**21, dtype=np.float32).reshape(-1, 256)
    checkpoint.save(path, {"table": table, "bias": np.ones(3)})
    opened = checkpoint.open(server.put("m", path.read_bytes()), CachingFileSystem())
    assert "8192 × 256" in repr(opened) and "8.0 MiB" in opened._repr_html_()
    assert "table" in opened and opened.tensors["table"].shape == table.shape
    assert len(server.requests) == 1
    assert_same_tree(opened.slice("table")[[7000, 900]], table[[7000, 900]])
    assert server.bytes_sent <= (64 + 2 * 96) * 1024


def test_an_unknown_name_gets_a_suggestion(cubes):
    with pytest.raises(KeyError, match="Did you mean 'array'"):
        cubes[0]["aray"]
    assert cubes[0].get("aray") is None


def test_progress(path, server, capsys):
    checkpoint.save(path, CUBE)
    checkpoint.load(path)
    assert capsys.readouterr().err == ""
    opened = checkpoint.open(server.put("m", path.read_bytes()), CachingFileSystem())
    server.latency = 1.05
    opened.read()
    assert "100%" in capsys.readouterr().err


def test_numpy_files(tmp_path):
    arrays = {
        "text": np.array(["a", "bc"]),
        "records": np.array([(1, 2.5)], "i1,f8"),
        "dates": np.array(["2020-01-01"], "M8[D]"),
        "é": np.array(1j),
        "empty": np.zeros((0, 3)),
    }
    for save in (np.savez, np.savez_compressed):
        save(tmp_path / "a.npz", **arrays)
        assert_same_tree(checkpoint.load(tmp_path / "a.npz"), arrays)
    np.save(tmp_path / "a.npy", CUBE)
    assert_same_tree(checkpoint.load(tmp_path / "a.npy"), CUBE)


@pytest.mark.parametrize("length", [0x3C, 0x7B, 0x280, 0x8B1F])
def test_a_header_length_that_looks_like_another_format(length):
    header = b'{"a":{"dtype":"I16","shape":[],"data_offsets":[0,2]}}'.ljust(length)
    assert open_bytes(safetensors_bytes(header, b"\x07\x00"))["a"] == 7


def write_shards(folder, weight_map):
    safetensors.numpy.save_file({"a": CUBE, "c": CUBE[1]}, folder / "one.safetensors")
    safetensors.numpy.save_file({"b": CUBE[0]}, folder / "two 2.safetensors")
    index = folder / "model.safetensors.index.json"
    text = json.dumps({"metadata": {"total_size": 5}, "weight_map": weight_map}, indent=2)
    index.write_text(text, encoding="utf-8-sig")
    return index


def test_sharded_models(tmp_path, server):
    shards = {"a": "one.safetensors", "b": "two 2.safetensors", "c": "one.safetensors"}
    index = write_shards(tmp_path, shards)
    urls = {file: server.put(f"dir/{file.name}", file.read_bytes()) for file in tmp_path.iterdir()}
    for where in (index, urls[index]):
        with checkpoint.open(where) as opened:
            assert_same_tree(opened.tree(), {"a": CUBE, "b": CUBE[0], "c": CUBE[1]})
            assert opened.metadata == {"total_size": "5"}


@pytest.mark.parametrize("shard", ["/a", "../a", "b/../../a", "memory://a", "C:\\a", "", 3])
def test_shards_stay_in_their_folder(tmp_path, shard):
    with pytest.raises(checkpoint.DamagedFileError, match="out of its folder"):
        checkpoint.open(write_shards(tmp_path, {"a": shard}))


def test_missing_shards_and_tensors(tmp_path):
    with pytest.raises(NotFoundError, match="three"):
        checkpoint.open(write_shards(tmp_path, {"a": "three"}))
    with pytest.raises(checkpoint.DamagedFileError, match="lacks it"):
        checkpoint.open(write_shards(tmp_path, {"b": "one.safetensors"}))


@pytest.mark.network
def test_one_tensor_of_a_real_model():
    url = "hf://distilbert/distilgpt2/model.safetensors"
    fs = CachingFileSystem()
    with checkpoint.open(url, fs) as model:
        gain = model["transformer.ln_f.weight"]
    assert (gain.shape, gain.dtype) == ((768,), np.float32)
    assert 0.5 < np.median(gain) < 3
    assert fs.stats.bytes_fetched < 0.01 * fs.size(url)


def test_npy_version_3(tmp_path):
    array = np.array([(1, 2.5), (3, 4.5)], [("θ", "i2"), ("é", "f4")])
    with pytest.warns(UserWarning, match="3.0"):
        np.save(tmp_path / "a.npy", array)
    assert_same_tree(checkpoint.load(tmp_path / "a.npy"), array)


def test_a_slice_of_a_large_npz_member_fetches_only_its_rows(tmp_path):
    table = np.arange(2.0**20).reshape(-1, 16)
    np.savez(tmp_path / "a.npz", table=table)
    fs = CachingFileSystem()
    rows = checkpoint.open(tmp_path / "a.npz", fs).slice("table")[[5, 40_000]]
    assert_same_tree(rows, table[[5, 40_000]])
    assert fs.stats.bytes_fetched < table.nbytes / 20


def test_our_checksums_catch_a_replacement_that_the_server_does_not_announce(path, server):
    server.etag = None
    checkpoint.save(path, {"w": np.zeros(100_000)})
    opened = checkpoint.open(server.put("model", path.read_bytes()), CachingFileSystem())
    checkpoint.save(path, {"w": np.ones(100_000)})
    server.put("model", path.read_bytes())
    with pytest.raises(checkpoint.ChecksumError, match="'w'"):
        opened.slice("w")[-1]
