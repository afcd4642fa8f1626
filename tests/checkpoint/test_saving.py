import errno
import os
import resource
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import autodiff as ad
from autodiff import checkpoint
from cache import CachingFileSystem
from tests.checkpoint.helpers import assert_same_tree

MATRIX = np.arange(12.0).reshape(3, 4)
DTYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8"]
VERSION_1_TREE = {
    "layers": [{"w": MATRIX, "b": np.array([1.5, -2], ml_dtypes.bfloat16)}],
    "plain": (None, True, -(2**100), 0.1, 1 + 2j, "é", b"\x00", np.int16(3)),
    (1, "key"): np.zeros((0, 2), np.uint8),
}

plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
arrays = hnp.arrays(st.sampled_from(DTYPES), hnp.array_shapes(min_dims=0, min_side=0, max_side=3))
keys = st.text('abé <"', min_size=1) | st.integers() | st.none() | st.tuples(st.booleans())
trees = st.recursive(
    plain | arrays | st.complex_numbers(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=12,
)


@settings(max_examples=40)
@given(tree=trees)
def test_any_tree_comes_back(tmp_path_factory, tree):
    path = tmp_path_factory.getbasetemp() / "tree.safetensors"
    checkpoint.save(path, tree)
    assert_same_tree(checkpoint.load(path), tree)
    safetensors.deserialize(path.read_bytes())


def test_version_1_still_opens():
    with checkpoint.open(Path(__file__).with_name("version-1.safetensors")) as opened:
        assert_same_tree(opened.tree(), VERSION_1_TREE)
        assert opened.metadata == {"note": "version 1"}


def test_training_state(path):
    rng = np.random.default_rng(0)
    checkpoint.save(path, {"layers": [{"w": ad.tensor(MATRIX)}], "rng": rng.bit_generator.state})
    loaded = checkpoint.load(path)
    assert_same_tree(loaded, {"layers": [{"w": MATRIX}], "rng": rng.bit_generator.state})
    assert list(checkpoint.open(path)) == ["layers.0.w"]


def test_any_layout_and_byte_order_agrees_with_the_official_library(path):
    tree = {
        "transposed": MATRIX.T,
        "a.strided": MATRIX[::-1, ::2],
        "broadcast": np.broadcast_to(1.5, (2, 3)),
        "big-endian": MATRIX.astype(">f4"),
        "0-d": np.array(3),
        **{dtype: MATRIX.astype(dtype) for dtype in DTYPES},
    }
    checkpoint.save(path, tree, {"step": "3"})
    for loaded in (checkpoint.load(path), safetensors.numpy.load_file(path)):
        for name, array in tree.items():
            assert_same_tree(loaded[name], array.astype(array.dtype.newbyteorder("=")))
    assert safetensors.safe_open(path, "np").metadata()["step"] == "3"


def test_we_read_the_official_library(path):
    tensors = {dtype: MATRIX.astype(dtype) for dtype in [*DTYPES, "bfloat16"]}
    safetensors.numpy.save_file(tensors, path, {"by": "them"})
    opened = checkpoint.open(path)
    assert_same_tree(opened.read(tensors), tensors)
    assert opened.metadata == {"by": "them"}


@pytest.mark.parametrize(
    ("dtype", "code"),
    [("bfloat16", "BF16"), ("float8_e4m3fn", "F8_E4M3"), ("float8_e5m2", "F8_E5M2")],
)
def test_narrow_floats(path, dtype, code):
    array = MATRIX.astype(getattr(ml_dtypes, dtype)).T
    checkpoint.save(path, {"x": array})
    assert_same_tree(checkpoint.load(path)["x"], array)
    assert_same_tree(checkpoint.open(path).slice("x")[1:3], array[1:3])
    assert safetensors.deserialize(path.read_bytes())[0][1]["dtype"] == code


def test_overwriting_leaves_loaded_arrays_alone_and_gives_new_values(path):
    fs = CachingFileSystem()
    checkpoint.save(path, {"w": np.zeros(50_000)})
    stale = checkpoint.open(path, fs)
    checkpoint.save(path, {"w": np.ones(50_000)})
    assert (stale["w"] == 0).all()
    first = checkpoint.load(path, fs)["w"]
    first += 1
    misses = fs.stats.misses
    assert (checkpoint.load(path, fs)["w"] == 1).all()
    assert fs.stats.misses == misses
    checkpoint.save(path, {"w": first + 1})
    assert (first == 2).all() and (checkpoint.load(path, fs)["w"] == 3).all()


def containing_itself():
    tree = []
    tree.append(tree)
    return tree


@pytest.mark.parametrize(
    ("tree", "metadata", "message"),
    [
        ({"a.b": MATRIX, "a": {"b": MATRIX}}, None, r"tree\['a.b'\] and tree\['a'\]\['b'\]"),
        ({1: MATRIX, "1": MATRIX}, None, "both"),
        ({"__metadata__": MATRIX}, None, "reserves"),
        ({"f": [len]}, None, r"tree\['f'\]\[0\]"),
        ({frozenset(): 1}, None, "frozenset"),
        ({"x": np.array([None])}, None, "no dtype object"),
        ({"x": np.array(["a"], "T")}, None, "no dtype"),
        ({"x": np.ma.masked_less(MATRIX, 1)}, None, "mask"),
        ({"\ud800": MATRIX}, None, "UTF-8"),
        (containing_itself(), None, "contains itself"),
        ({}, {"step": 3}, "strings"),
        ({}, {"autodiff.tree": ""}, "belongs to the format"),
    ],
)
def test_a_refused_save_leaves_the_old_file(path, tree, metadata, message):
    path.write_bytes(b"old")
    with pytest.raises(checkpoint.CheckpointError, match=message):
        checkpoint.save(path, tree, metadata)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_the_deepest_tree_that_saves_also_loads(path):
    tree = {(): MATRIX}
    for _ in range(63):
        tree = {"k": tree}
    checkpoint.save(path, tree)
    assert_same_tree(checkpoint.load(path), tree)
    with pytest.raises(checkpoint.LimitError):
        checkpoint.save(path, [tree])


def test_bad_paths(path):
    for where, message in [
        ("memory://a", "local path"),
        *((path.with_suffix(end), "safetensors") for end in (".npz", ".pt", ".PTH", ".bin")),
        (path.parent, "folder"),
        ({"w": MATRIX}, "path comes first"),
    ]:
        with pytest.raises(checkpoint.CheckpointError, match=message):
            checkpoint.save(where, {})
    with pytest.raises(FileNotFoundError, match=path.name):
        checkpoint.load(path)


def test_running_out_of_room_leaves_the_old_file(path):
    checkpoint.save(path, MATRIX)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**23, usual[1]))
    try:
        with pytest.raises(checkpoint.WriteError) as caught:
            checkpoint.save(path, np.zeros(2**21))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert caught.value.errno == errno.EFBIG
    assert_same_tree(checkpoint.load(path), MATRIX)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.slow
def test_a_kill_leaves_the_old_file(path):
    checkpoint.save(path, MATRIX)
    script = """
import os, signal, sys
from autodiff import checkpoint
os.fsync = lambda descriptor: signal.raise_signal(signal.SIGKILL)
checkpoint.save(sys.argv[1], [1, 2, 3])
"""
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert_same_tree(checkpoint.load(path), MATRIX)


def test_modes_links_and_folders(tmp_path):
    path, link = tmp_path / "new" / "a.safetensors", tmp_path / "latest"
    usual = os.umask(0o027)
    try:
        checkpoint.save(path, 1)
        assert path.stat().st_mode & 0o777 == 0o640
        path.chmod(0o664)
        link.symlink_to(path)
        checkpoint.save(link, 2)
    finally:
        os.umask(usual)
    assert (path.stat().st_mode & 0o777, link.is_symlink()) == (0o664, True)
    assert checkpoint.load(path) == 2


def test_a_large_load_needs_little_more_memory_than_its_data(path):
    checkpoint.save(path, [np.ones(2**18)] * 16)
    tracemalloc.start()
    loaded = checkpoint.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * sum(array.nbytes for array in loaded)


def test_arrays_of_mixed_sizes_are_aligned_and_independent(path):
    sizes = [2**19 + 1, 3, 2**22 - 1, 2**22, *[3 * 2**20 + 5] * 6]
    saved = [np.full(size, index, np.uint8) for index, size in enumerate(sizes)]
    saved.append(np.arange(2.0**17).reshape(4, -1))
    checkpoint.save(path, saved)
    loaded = checkpoint.load(path)
    for array in loaded:
        assert array.flags.aligned
        array += 1
    assert_same_tree(loaded, [array + 1 for array in saved])


def test_saving_and_loading_agree_on_what_a_path_means(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.makedirs("disk/run")
    os.symlink("disk/run", "latest")
    checkpoint.save("model", "another model")
    for name in ("latest/../model", "./~model"):
        checkpoint.save(name, name)
        assert checkpoint.load(name) == name


@pytest.mark.parametrize("name", ["run/", Path("https://me:secret@127.0.0.1/model")])
def test_a_folder_or_a_url_in_a_path_is_no_place_to_save(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(checkpoint.UnsavableError, match=r"names a folder|to a URL"):
        checkpoint.save(name, 1)
    assert os.listdir() == []


@pytest.mark.parametrize("has_shared_store", [False, True])
def test_the_hubs_cache_is_never_written_to(tmp_path, has_shared_store):
    repository = tmp_path / "hub" / "models--me--model"
    blob, link = repository / "blobs" / "abc", repository / "snapshots" / "1" / "model.safetensors"
    blob.parent.mkdir(parents=True), link.parent.mkdir(parents=True)
    if has_shared_store:
        blob.symlink_to(tmp_path / "store")
    blob.write_bytes(b"shared")
    link.symlink_to("../../blobs/abc")
    (tmp_path / "mine").symlink_to(link)
    (tmp_path / "folder").symlink_to(link.parent)
    for where in (link, blob, tmp_path / "mine", tmp_path / "folder" / link.name):
        with pytest.raises(checkpoint.UnsavableError, match="Hub's cache"):
            checkpoint.save(where, MATRIX)
    assert link.read_bytes() == b"shared"


def test_a_write_through_a_memory_map_is_loaded(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float64, (10,))
    mapped[0] = 1
    assert checkpoint.load(tmp_path / "a.npy")[0] == 1
    mapped[0] = 2
    mapped.flush()
    del mapped
    assert checkpoint.load(tmp_path / "a.npy")[0] == 2


@pytest.mark.parametrize("failing_rename", [None, 1, 2])
def test_saving_over_an_open_file_under_the_rules_of_windows(path, monkeypatch, failing_rename):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    def rename(old, new):
        renames.append(new)
        assert not os.path.exists(new)
        (refuse if len(renames) == failing_rename else real_rename)(old, new)

    checkpoint.save(path, MATRIX)
    opened, renames, real_rename = (
        checkpoint.open(path, CachingFileSystem(max_bytes=0)),
        [],
        os.rename,
    )
    monkeypatch.setattr("autodiff.checkpoint.atomic.ON_WINDOWS", True)
    monkeypatch.setattr(os, "replace", refuse)
    monkeypatch.setattr(os, "rename", rename)
    if failing_rename:
        with pytest.raises(checkpoint.WriteError):
            checkpoint.save(path, -MATRIX)
    else:
        checkpoint.save(path, -MATRIX)
        assert_same_tree(opened.tree(), MATRIX)
    assert_same_tree(checkpoint.load(path), MATRIX if failing_rename else -MATRIX)
    assert list(path.parent.iterdir()) == [path]


def test_complex128_is_stored_as_two_real_arrays(tmp_path):
    tree = {"z": np.array([1 + 2j, complex(3, np.inf)]), "t": ad.tensor(1j), "s": np.complex128(2j)}
    checkpoint.save(tmp_path / "z.safetensors", tree)
    loaded = checkpoint.load(tmp_path / "z.safetensors")
    assert [type(z) for z in loaded.values()] == [np.ndarray, np.ndarray, np.complex128]
    assert all(np.array_equal(loaded[name], tree[name]) for name in tree)
    with checkpoint.open(tmp_path / "z.safetensors") as file:
        assert list(file)[:2] == ["z.real", "z.imag"]
