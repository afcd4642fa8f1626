import json
import multiprocessing
import operator
import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from autodiff import checkpoint
from cache import CachingFileSystem, FileChangedError, NotFoundError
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
    assert "8192 x 256" in repr(opened) and "8.0 MiB" in opened._repr_html_()
    assert "table" in opened and opened.tensors["table"].shape == table.shape
    assert len(server.requests) == 1
    assert_same_tree(opened.slice("table")[[7000, 900]], table[[7000, 900]])
    assert server.bytes_sent <= (64 + 2 * 96) * 1024


def test_an_unknown_name_gets_a_suggestion(cubes):
    with pytest.raises(KeyError, match="Did you mean 'array'"):
        cubes[0]["aray"]


def test_get_looks_for_no_suggestion(cubes, monkeypatch):
    monkeypatch.delattr("difflib.get_close_matches")
    assert (cubes[0].get("aray"), cubes[0].get("aray", 5)) == (None, 5)
    assert_same_tree(cubes[0].get("array"), CUBE)


@pytest.mark.slow
def test_the_summary_shows_a_name_as_it_is(tmp_path):
    checkpoint.save(path := tmp_path / "a.safetensors", {"q × k": np.zeros((2, 3))})
    with checkpoint.open(path) as opened:
        assert "q × k  2 x 3" in repr(opened)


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
    with pytest.raises(NotFoundError, match="lists the shard three, which is not beside it"):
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


def test_a_large_npz_member_is_read_whole_only_once(tmp_path):
    table = np.arange(2.0**20).reshape(-1, 16)
    np.savez(tmp_path / "a.npz", table=table)
    fs = CachingFileSystem(max_bytes=0)
    opened = checkpoint.open(tmp_path / "a.npz", fs)
    assert_same_tree(opened.slice("table", verify=False)[[5, 40_000]], table[[5, 40_000]])
    assert fs.stats.bytes_fetched < table.nbytes / 20
    for row in (7, 30_000, 60_000):
        assert_same_tree(opened.slice("table")[row], table[row])
    assert fs.stats.bytes_fetched < table.nbytes * 1.1


def test_a_replacement_that_the_server_does_not_announce_is_not_mixed_in(server):
    def publish(value):
        return server.put("model", safetensors.numpy.save({"w": np.full(100_000, value)}))

    server.etag = None
    opened = checkpoint.open(publish(0.0), CachingFileSystem())
    publish(1.0)
    with pytest.raises(FileChangedError):
        opened["w"]


def test_a_checkpoint_needs_no_length_from_its_server(server):
    server.honours_range = server.gives_length = server.head_gives_length = False
    server.etag = None
    url = server.put("model", safetensors.numpy.save({"w": CUBE}))
    assert_same_tree(checkpoint.load(url), {"w": CUBE})
    server.faults.append("cut")
    with pytest.raises(checkpoint.DamagedFileError, match="truncated"):
        checkpoint.load(url)


def test_bytes_that_were_damaged_on_the_way_leave_both_tiers(path, server):
    checkpoint.save(path, CUBE)
    data = path.read_bytes()
    url = server.put("model", data)
    etag = server.files["/model"][1]
    server.files["/model"] = (data[:-1] + b"?", etag)
    with pytest.raises(checkpoint.ChecksumError):
        checkpoint.load(url, CachingFileSystem())
    server.files["/model"] = (data, etag)
    assert_same_tree(checkpoint.load(url, CachingFileSystem()), CUBE)


def test_a_first_open_is_a_miss(path, server):
    checkpoint.save(path, CUBE)
    for where in (path, server.put("model", path.read_bytes())):
        fs = CachingFileSystem()
        checkpoint.open(where, fs)
        assert (fs.stats.hits, fs.stats.misses) == (0, 1)


def test_dtype_converts_floats_and_nothing_else(path):
    every_bfloat16 = np.arange(2**16, dtype=np.uint16).view(ml_dtypes.bfloat16).reshape(-1, 4)
    floats = {"bf": every_bfloat16, "f8": CUBE.astype(ml_dtypes.float8_e4m3fn), "f64": CUBE}
    others = {"steps": np.arange(3), "z": np.ones(2, np.complex64), "lr": 0.1, "exact": CUBE * 1j}
    checkpoint.save(path, floats | others)
    converted = {name: array.astype(np.float32) for name, array in floats.items()}
    assert_same_tree(checkpoint.load(path, dtype=np.float32), converted | others)
    assert_same_tree(checkpoint.open(path, dtype="f4").slice("bf")[4000], converted["bf"][4000])
    assert_same_tree(checkpoint.open(path, dtype="bfloat16")["f64"], CUBE.astype("bfloat16"))
    with pytest.raises(TypeError, match="other floats"):
        checkpoint.load(path, dtype=int)


@pytest.mark.slow
def test_a_local_checkpoint_needs_none_of_the_slow_libraries(path):
    checkpoint.save(path, {"w": np.ones(2, ml_dtypes.bfloat16)})
    script = """
import sys
sys.modules.update(dict.fromkeys(["ml_dtypes", "fsspec", "urllib3", "ssl", "asyncio"]))
import autodiff as ad
ad.checkpoint.save(sys.argv[1], ad.checkpoint.load(sys.argv[1], dtype="float32"))
"""
    subprocess.run([sys.executable, "-c", script, path], check=True)
    assert_same_tree(checkpoint.load(path), {"w": np.ones(2, np.float32)})


def test_a_models_folder_opens(tmp_path, server):
    with pytest.raises(NotFoundError, match="holds no"):
        checkpoint.open(tmp_path)
    write_shards(tmp_path, {"a": "one.safetensors", "b": "two 2.safetensors"})
    (tmp_path / "training_args.bin").write_bytes(b"not weights")
    for file in tmp_path.iterdir():
        server.put(f"dir/{file.name}", file.read_bytes())
    for where in (tmp_path, f"{server.url}/dir/"):
        assert_same_tree(checkpoint.load(where), {"a": CUBE, "b": CUBE[0]})
    with pytest.raises(NotFoundError, match="usual name"):
        checkpoint.open(f"{server.url}/other/")
    checkpoint.save(tmp_path / "run" / "1.safetensors", 1)
    assert checkpoint.load(tmp_path / "run") == 1
    checkpoint.save(tmp_path / "run" / "2.safetensors", 2)
    with pytest.raises(checkpoint.CheckpointError, match="2 checkpoints"):
        checkpoint.load(tmp_path / "run")


@pytest.mark.parametrize("folder", ["", "/", "@main", "/unet", "/unet/"])
def test_a_repository_on_the_hub_opens(server, tmp_path, monkeypatch, folder):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    server.headers["X-Repo-Commit"] = commit = "c" * 40
    name = "unet/diffusion_pytorch_model" if "unet" in folder else "model"
    for revision in ("main", commit):
        data = safetensors.numpy.save({"w": CUBE})
        server.put(f"me/model/resolve/{revision}/{name}.safetensors", data)
    fs = CachingFileSystem(storage_options={"hf": {"endpoint": server.url, "token": False}})
    assert_same_tree(checkpoint.load(f"hf://me/model{folder}", fs), {"w": CUBE})


@pytest.mark.parametrize("covers_the_folder", [True, False])
def test_shards_behind_a_signed_query(tmp_path, server, covers_the_folder):
    index = write_shards(tmp_path, {"a": "one.safetensors"})
    urls = {file: server.put(file.name, file.read_bytes()) for file in tmp_path.iterdir()}
    if not covers_the_folder:
        server.faults.extend([None, 403])
    assert_same_tree(checkpoint.load(urls[index] + "?sig=a%2Fb"), {"a": CUBE})
    query = "?sig=a%2Fb" if covers_the_folder else ""
    assert server.requests[-1].target == f"/one.safetensors{query}"


@pytest.mark.slow
def test_an_open_checkpoint_goes_to_a_spawned_worker(cubes, tmp_path, path, server):
    checkpoint.save(path, CUBE)
    sharded = checkpoint.open(write_shards(tmp_path, {"a": "one.safetensors"}))
    remote = checkpoint.open(server.put("m", path.read_bytes()), CachingFileSystem())
    stale = checkpoint.open(path)
    jobs = [*((each, "array") for each in (*cubes, remote, stale)), (sharded, "a")]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for array in pool.starmap_async(operator.getitem, jobs).get(60):
            assert_same_tree(array, CUBE)
        checkpoint.save(path, -CUBE)
        with pytest.raises(FileChangedError):
            pool.apply_async(operator.getitem, (stale, "array")).get(60)
    assert len(pickle.dumps(remote)) < 5000
