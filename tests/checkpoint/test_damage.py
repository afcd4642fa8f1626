import io
import pickle
import random
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from autodiff import checkpoint
from autodiff.checkpoint import CheckpointError, ChecksumError, LimitError
from tests.checkpoint.helpers import assert_same_tree, mutate, open_bytes, safetensors_bytes

ARRAYS = {"w": np.arange(6.0).reshape(2, 3), "b": np.arange(3, dtype=np.int8)}
THEIRS = safetensors.numpy.save(ARRAYS)


def written_by(save, *args, **kwargs):
    stream = io.BytesIO()
    save(stream, *args, **kwargs)
    return stream.getvalue()


def zipped(name, data=b""):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    return stream.getvalue()


def entry(begin=0, end=4, shape=(1,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


HUGE_NPY = written_by(
    np.lib.format.write_array_header_1_0,
    {"descr": "<f8", "fortran_order": False, "shape": (2**40,)},
)
BAD_FILES = {
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 5\n",
    "HTML": b"\n<!DOCTYPE html><html>Sign in</html>",
    "is a pickle": pickle.dumps(ARRAYS),
    "pickle is malformed": zipped("archive/data.pkl"),
    "tar archive": bytes(257) + b"ustar",
    "not an .npz": zipped("model.safetensors"),
    "pickled Python objects": written_by(np.save, np.array([{}])),
    "'x'.*pickled": written_by(np.savez, x=np.array([{}])),
    "no weight_map": b'{"model_type": "gpt2"}',
    "empty": b"",
    "not a safetensors": b"step,loss\n1,0.5\n",
    "truncated, with": THEIRS[:-1],
    "truncated inside": THEIRS[:30],
    "too long": THEIRS + b"\n",
    "zip directory": written_by(np.savez, **ARRAYS)[:-30],
    "truncated, with 128": HUGE_NPY,
    "does not match its size": zipped("x.npy", HUGE_NPY),
    "limit is 100,000,000": (10**8 + 1).to_bytes(8, "little") + b'{"a"',
    "nested too deeply": safetensors_bytes(b'{"a":' + b"[" * 100_000),
    "not valid JSON": safetensors_bytes(b'{"\xff":1}'),
    "occurs twice": safetensors_bytes(b'{"a":1,"a":2}'),
    "strings to strings": safetensors_bytes({"__metadata__": {"a": 1}}),
    "overlaps": safetensors_bytes({"a": entry(), "b": entry()}, bytes(4)),
    "gap": safetensors_bytes({"a": entry(4, 8)}, bytes(8)),
    "which is not F32": safetensors_bytes({"a": entry(shape=[2])}, bytes(4)),
    "valid dtype, shape": safetensors_bytes({"a": entry(shape=[True])}, bytes(4)),
    "lacks a valid": safetensors_bytes({"a": entry(0, 0, [0, 2**62])}),
    "unknown dtype": safetensors_bytes({"a": entry(dtype="F33")}, bytes(4)),
    "packs several": safetensors_bytes({"a": entry(shape=[8], dtype="F4")}, bytes(4)),
    "Upgrade": safetensors_bytes({"__metadata__": {"autodiff.version": "3"}}),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_told_apart(message):
    with pytest.raises(CheckpointError, match=message):
        open_bytes(BAD_FILES[message]).tree()


def test_the_inflated_size_is_limited():
    data = written_by(np.savez_compressed, x=np.zeros(1000))
    with pytest.raises(LimitError, match="max_inflated_bytes"):
        open_bytes(data, max_inflated_bytes=7999)["x"]
    assert open_bytes(data, max_inflated_bytes=8000)["x"].sum() == 0


def test_a_flipped_byte_names_its_tensor_and_spares_the_rest(path):
    table = np.arange(100_000.0).reshape(1000, 100)
    checkpoint.save(path, {"bias": np.ones(3), "table": table})
    data = bytearray(path.read_bytes())
    data[-5] ^= 1
    opened = open_bytes(data)
    for read in (opened.tree, lambda: opened.slice("table")[-1], lambda: opened["table"]):
        with pytest.raises(ChecksumError, match="'table'"):
            read()
    assert_same_tree(opened.slice("table")[:900], table[:900])
    assert opened["bias"].sum() == 3
    assert (open_bytes(data, verify=False).tree()["table"] != table).sum() == 1


def test_no_flipped_byte_of_our_file_goes_unnoticed(path):
    checkpoint.save(path, {**ARRAYS, "step": 7}, {"note": "x"})
    original = path.read_bytes()
    for position in range(len(original)):
        data = bytearray(original)
        data[position] ^= 1 << position % 8
        with pytest.raises(CheckpointError):
            open_bytes(data).tree()


def test_a_file_rewritten_with_our_metadata_can_be_salvaged(path):
    checkpoint.save(path, ARRAYS)
    metadata = safetensors.safe_open(path, "np").metadata()
    data = safetensors.numpy.save({"w": ARRAYS["b"]}, metadata)
    with pytest.raises(ChecksumError, match="verify=False"):
        open_bytes(data)
    assert_same_tree(open_bytes(data, verify=False).tree(), {"w": ARRAYS["b"]})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["ours", "theirs", "npy", "npz", "deflated"])
def test_mutated_files_raise_only_our_errors(path, kind):
    checkpoint.save(path, ARRAYS)
    original = {
        "ours": path.read_bytes(),
        "theirs": THEIRS,
        "npy": written_by(np.save, ARRAYS["w"]),
        "npz": written_by(np.savez, **ARRAYS),
        "deflated": written_by(np.savez_compressed, **ARRAYS),
    }[kind]
    rng = random.Random(0)
    refused = 0
    for _ in range(1000):
        try:
            opened = open_bytes(mutate(original, rng))
            arrays = opened.read()
            repr(opened)
        except CheckpointError:
            refused += 1
        else:
            if kind not in ("theirs", "npy"):  # Those two have no checksums.
                assert_same_tree(arrays, ARRAYS)
    assert refused > 500


def test_a_damaged_zip_directory_cannot_hide_a_member():
    data = bytearray(written_by(np.savez, **ARRAYS))
    data[data.index(b"PK\x01\x02") + 32] = 200  # The first comment now swallows the second entry.
    with pytest.raises(checkpoint.DamagedFileError, match="lists 1 of 2 members"):
        open_bytes(data)


def test_a_slice_of_an_npz_member_is_checked():
    data = bytearray(written_by(np.savez, **ARRAYS))
    data[data.index(ARRAYS["w"].tobytes()) + 7] ^= 0x40
    with pytest.raises(ChecksumError, match="'w'"):
        open_bytes(data).slice("w")[0]
    assert open_bytes(data, verify=False).slice("w")[1].tolist() == [3, 4, 5]


@pytest.mark.parametrize("index", [np.s_[:, :5], 2**15, [0, 2**15], np.s_[2**15 - 9 : 2**15 + 9]])
def test_a_slice_of_a_large_npz_member_is_checked(index):
    data = bytearray(written_by(np.savez, table=np.zeros((2**16, 16))))
    data[len(data) // 2] ^= 0x40
    with pytest.raises(ChecksumError, match="'table'"):
        open_bytes(data).slice("table")[index]


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2fnuz"])
def test_narrow_floats_that_lost_their_type_must_be_named(name):
    array = np.array([[1.5, -2], [0.25, 3]], getattr(ml_dtypes, name))
    data = written_by(np.save, array)
    for options in ({}, {"dtype": np.float32}, {"stored_dtype": np.float64}):
        with pytest.raises(checkpoint.UnsupportedFormatError, match="stored_dtype="):
            open_bytes(data, **options).tree()
    assert_same_tree(open_bytes(data, stored_dtype=name).tree(), array)
    archive = written_by(np.savez, x=array, y=np.ones(2))
    opened = open_bytes(archive, stored_dtype={"x": name}, dtype=np.float32)
    assert_same_tree(opened.slice("x")[1], np.float32([0.25, 3]))
    assert open_bytes(archive)["y"].tolist() == [1, 1]


def test_float8_e5m2_keeps_its_type_in_numpy_files():
    array = np.array([1.5, -2], ml_dtypes.float8_e5m2)
    assert_same_tree(open_bytes(written_by(np.save, array)).tree(), array)
    assert_same_tree(open_bytes(written_by(np.savez_compressed, x=array)).tree(), {"x": array})


def test_one_odd_member_spares_the_rest_of_an_npz_file():
    stream = io.BytesIO(written_by(np.savez, objects=np.array([{}]), **ARRAYS))
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("notes/", "")
        archive.writestr("notes/config.json", "{}")
        archive.writestr("packed.npy", "x", zipfile.ZIP_BZIP2)
    tree = open_bytes(stream.getvalue(), skip_unknown=True).tree()
    assert_same_tree({name: tree[name] for name in ARRAYS}, ARRAYS)
    assert (tree["notes/config.json"], tree["objects"]) == (b"{}", "<array of object>")
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("broken.npy", "not an array")
    opened = open_bytes(stream.getvalue())
    assert_same_tree(opened.read(ARRAYS), ARRAYS)
    for name, message in [("broken", "damaged"), ("packed", "compressed"), ("objects", "pickled")]:
        with pytest.raises(CheckpointError, match=message):
            opened[name]
