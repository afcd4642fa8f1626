"""Files that PyTorch really wrote (see pytorch/make.py), and pickles that it never would."""

import io
import os
import pickle
import random
import struct
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from autodiff import checkpoint
from autodiff.checkpoint import CheckpointError, DamagedFileError, LimitError
from cache import CachingFileSystem
from tests.checkpoint.helpers import assert_same_tree, mutate, open_bytes

FILES = Path(__file__).with_name("pytorch")
CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
VIEWS = {
    "cube": CUBE,
    "tied": CUBE,
    "row": CUBE[1],
    "strided": CUBE[:, 1:, ::2],
    "transposed": CUBE[0].T,
    "permuted": CUBE.transpose(1, 0, 2),
    "expanded": np.float32([[0, 1, 2], [0, 1, 2]]),
    "conjugate": np.complex64([1 - 2j]),
    "negated": np.float32([-2]),
    "scalar": np.array(2.5, np.float32),
    "empty": np.zeros((0, 3), np.float32),
    "parameter": np.ones(2, np.float32),
    "noted": np.ones(2, np.float32),
}


def archive(members, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as writer:
        for name, data in members.items():
            writer.writestr(name, data)
    return stream.getvalue()


def members_of(name):
    with zipfile.ZipFile(FILES / name) as reader:
        return {each: reader.read(each) for each in reader.namelist()}


def pushed(value):
    """The instructions that put a plain value on the stack."""
    return pickle.dumps(value, 2)[2:-1]


def tensor(shape, strides, offset=0, key="0", count=4):
    storage = b"(" + pushed("storage") + b"ctorch\nFloatStorage\n" + pushed(key) + b"N"
    layout = pushed(count) + b"tQ" + pushed(offset) + pushed(shape) + pushed(strides)
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + layout + b"\x89NtR"


def with_pickle(program, **members):
    stored = {"0": np.arange(4, dtype="<f4").tobytes(), **members}
    stored = {f"a/data/{key}": data for key, data in stored.items()}
    return archive({"a/data.pkl": b"\x80\x02" + program + b".", **stored})


@pytest.mark.parametrize("name", ["tensors.pt", "tensors-legacy.bin", "deflated"])
def test_every_dtype_and_layout(name):
    if name == "deflated":
        data = archive(members_of("tensors.pt"), zipfile.ZIP_DEFLATED)
    else:
        data = (FILES / name).read_bytes()
    opened = open_bytes(data)
    dtypes = {each: getattr(ml_dtypes, each, each) for each in opened if each not in VIEWS}
    expected = {each: np.arange(6).reshape(2, 3).astype(dtype) for each, dtype in dtypes.items()}
    assert len(dtypes) == (12 if "legacy" in name else 17)
    tree = opened.tree()
    assert_same_tree(tree, expected | VIEWS)
    assert not np.shares_memory(tree["cube"], tree["tied"])
    for each, array in (expected | VIEWS).items():
        assert tree[each].flags.writeable
        assert_same_tree(open_bytes(data)[each], array)
        if array.size and array.ndim:
            assert_same_tree(open_bytes(data).slice(each)[-1], array[-1])


@pytest.mark.parametrize("name", ["training", "training-legacy", "training-protocol-5"])
def test_a_training_checkpoint(name):
    with checkpoint.open(FILES / f"{name}.pth") as opened:
        assert (opened.format, opened.tensors["model.0.weight"].shape) == ("pytorch", (2, 3))
        state = opened.tree()
    np.testing.assert_allclose(state["model"]["0.weight"], np.full((2, 3), 0.25), rtol=1e-6)
    np.testing.assert_allclose(state["optimizer"]["state"][0]["exp_avg"], 0.1, rtol=1e-6)
    assert state["optimizer"]["param_groups"][0]["betas"] == (0.9, 0.999)
    assert state["scheduler"]["milestones"] == {3: 1, 5: 1}
    plain = [None, True, -(2**70), 0.1, 1 + 2j, "é", b"\xff", b"", {(1, "a"): {2}}]
    numpy = [np.float64(0.75), np.arange(6, dtype=np.int16).reshape(2, 3).T, np.array(["ab"])]
    assert_same_tree([state["plain"], state["numpy"]], [plain, numpy])
    assert state["torch"] == [(2, 3), "torch.float16", "cuda:1"]


def test_a_sharded_folder_a_file_without_crcs_and_big_endian_storages():
    with checkpoint.open(FILES) as opened:
        assert (opened.format, list(opened)) == ("sharded pytorch", ["cube", "int8"])
        assert_same_tree(opened["cube"], CUBE)
    assert_same_tree(checkpoint.load(FILES / "no-crc.pt"), np.ones(2, np.float32))
    program = b"\x80\x02" + tensor((4,), (1,)) + b"."
    data = np.arange(4, dtype=">f4").tobytes()
    swapped = archive({"a/data.pkl": program, "a/byteorder": "big", "a/data/0": data})
    assert_same_tree(open_bytes(swapped).tree(), np.arange(4, dtype=np.float32))


def test_a_remote_file_opens_lazily(server):
    count = 2**17
    program = b"(" + b"".join(tensor((count,), (1,), 0, f"k{n}", count) for n in range(20)) + b"t"
    storages = {f"k{n}": np.full(count, n, "<f4").tobytes() for n in range(20)}
    url = server.put("model.bin", with_pickle(program, **storages))
    opened = checkpoint.open(url, CachingFileSystem())
    assert len(opened) == 20 and len(server.requests) <= 3
    assert (opened["7"] == 7).all()
    assert server.bytes_sent < 2 * 4 * count


def test_a_legacy_file_with_long_pickles():
    start = b"".join(pickle.dumps(each, 2) for each in (0x1950A86A20F9469CFC6C, 1001, {}))
    root = b"\x80\x02" + pushed(list(range(50_000))) + tensor((4,), (1,)) + b"\x86."
    data = start + root + pickle.dumps(["0"], 2) + struct.pack("<q4f", 4, 1, 2, 3, 4)
    assert_same_tree(open_bytes(data).tree(), (list(range(50_000)), np.float32([1, 2, 3, 4])))
    for length in (100_000, len(data) - 1):
        with pytest.raises(DamagedFileError, match="truncated"):
            open_bytes(data[:length])


def test_a_damaged_storage_fails_all_its_views_and_spares_the_rest():
    data = bytearray((FILES / "tensors.pt").read_bytes())
    data[data.index(CUBE.tobytes()) + 90] ^= 1
    opened = open_bytes(data)
    for read in (lambda: opened["cube"], lambda: opened["row"], lambda: opened.slice("cube")[1]):
        with pytest.raises(checkpoint.ChecksumError):
            read()
    assert opened["scalar"] == 2.5


def test_objects_are_refused_by_name_or_skipped():
    with pytest.raises(checkpoint.UnsupportedFormatError, match=r"linear\.Linear.*state_dict"):
        checkpoint.open(FILES / "whole-model.pt")
    with pytest.raises(checkpoint.UnsupportedFormatError, match=r"argparse\.Namespace.*skip_unk"):
        checkpoint.open(FILES / "objects.pt")
    expected = {
        "w": np.ones(2, np.float32),
        "args": "<argparse.Namespace>",
        "sparse": "<torch._utils._rebuild_sparse_tensor>",
    }
    assert_same_tree(checkpoint.load(FILES / "objects.pt", skip_unknown=True), expected)
    with pytest.raises(checkpoint.UnsupportedFormatError, match="TorchScript"):
        open_bytes(archive({"a/data.pkl": b"", "a/constants.pkl": b""}))


@pytest.mark.parametrize("protocol", [2, 5])
def test_nothing_in_the_file_is_called(tmp_path, protocol):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    data = archive({"a/data.pkl": pickle.dumps([MakesAFolder(), np.array([{}])], protocol)})
    with pytest.raises(checkpoint.UnsupportedFormatError, match="mkdir"):
        open_bytes(data)
    tree = open_bytes(data, skip_unknown=True).tree()
    assert tree == [f"<{os.name}.mkdir>", "<numpy.dtype(O8)>"]
    assert list(tmp_path.iterdir()) == []


DOUBLING = b"Nq\x00" + b"h\x00h\x00\x86q\x00" * 60
HOSTILE = {
    "deep lists": (b"]" * 1000 + b"a" * 999, "nested"),
    "a list in itself": (b"]q\x00h\x00a", "nested"),
    "a deep key": (b"}N" + b"\x85" * 20_000 + b"Ns", "parts"),
    "a key that doubles": (DOUBLING + b"}h\x00Ns", "parts"),
    "a tree that doubles": (DOUBLING, "steps"),
    "bytes copied again and again": (
        b"c_codecs\nencode\nq\x09"
        + pushed(("x" * 10**5, "latin1"))
        + b"q\x08"
        + b"h\x09h\x08R" * 99,
        "steps",
    ),
    "a long name": (b"}" + pushed("x" * 2000) + tensor((4,), (1,)) + b"s", "characters"),
    "one element shown for ever": (tensor((2**40,), (0,)), "inflate"),
    "past the end": (tensor((4,), (1,), offset=1), "beyond"),
    "a long stride": (tensor((2,), (2**62,)), "beyond"),
    "a negative stride": (tensor((2,), (-1,), offset=3), "malformed"),
    "a storage that lies": (tensor((8,), (1,), count=8), "wrong size"),
    "another codec": (b"c_codecs\nencode\n" + pushed(("x", "rot13")) + b"R", "malformed"),
    "a huge buffer": (b"cbuiltins\nbytearray\n" + pushed((2**40,)) + b"R", "malformed"),
    "an instance": (b"(ios\nsystem\n", "INST"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_pickle_is_refused(case, monkeypatch):
    monkeypatch.setattr("autodiff.checkpoint.formats.pickles.MAX_STEPS", 50_000)
    program, message = HOSTILE[case]
    with pytest.raises(CheckpointError, match=message):
        open_bytes(with_pickle(program)).tree()


def test_a_pickle_past_the_limit_is_not_inflated(monkeypatch):
    monkeypatch.setattr("autodiff.checkpoint.formats.pytorch.MAX_PICKLE_BYTES", 1000)
    with pytest.raises(LimitError, match="pickle"):
        open_bytes(archive({"a/data.pkl": bytes(1001)}, zipfile.ZIP_DEFLATED))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("part", ["archive", "pickle"])
@pytest.mark.parametrize("name", ["tensors.pt", "training-protocol-5.pth", "training-legacy.pth"])
def test_mutated_files_raise_only_our_errors(name, part):
    original, rng = (FILES / name).read_bytes(), random.Random(0)
    is_zip = "legacy" not in name
    members = members_of(name) if is_zip else {}
    expected, refused = open_bytes(original).read(), 0
    rounds = int(os.environ.get("FUZZ_ROUNDS", 250))
    for _ in range(rounds):
        pickled = next(iter(members.values()), original)
        if part == "pickle":  # Instructions are moved about, behind a valid CRC.
            at, to, length = (
                rng.randrange(len(pickled)),
                rng.randrange(len(pickled)),
                rng.randrange(9),
            )
            data = pickled[:to] + pickled[at : at + length] + pickled[to + rng.randrange(4) :]
            data = archive(members | {next(iter(members)): data}) if is_zip else data
        else:
            data = mutate(original, rng)
        try:
            opened = open_bytes(data, skip_unknown=rng.random() < 0.5)
            repr(opened), opened.tree()
            arrays = opened.read()
        except CheckpointError:
            refused += 1
        else:
            if is_zip and part == "archive":
                assert_same_tree(arrays, expected)
    assert refused > rounds / 3


def test_random_views_against_pytorch_itself():
    torch, rng = pytest.importorskip("torch"), random.Random(0)
    for is_zip in (True, False):
        base, views = torch.randn(40, 30, 50), []
        for _ in range(100):
            view = rng.choice([base, base.clone(), base.double()]).permute(rng.sample(range(3), 3))
            parts = [slice(rng.randrange(9), None, rng.randint(1, 3)), slice(None), 7, None]
            views.append(view[tuple(rng.choice(parts) for _ in range(2))])
        stream = io.BytesIO()
        torch.save(views, stream, _use_new_zipfile_serialization=is_zip)
        opened = open_bytes(stream.getvalue())
        assert_same_tree(opened.tree(), [view.numpy() for view in views])
        for name, view in zip(opened, views, strict=True):
            assert_same_tree(opened.slice(name)[1:9:3], view.numpy()[1:9:3])


def test_a_live_state_dict_saves(path):
    torch = pytest.importorskip("torch")
    for name in ("tensors.pt", "training.pth"):
        live = torch.load(FILES / name, weights_only=False)
        wanted = [key for key in live if key not in ("complex128", "plain", "numpy", "torch")]
        checkpoint.save(path, {key: live[key] for key in wanted})
        stored = checkpoint.load(FILES / name)
        assert_same_tree(checkpoint.load(path), {key: stored[key] for key in wanted})
    for odd in (torch.eye(2).to_sparse(), torch.empty(2, device="meta")):
        with pytest.raises(checkpoint.UnsavableError, match="no plain array"):
            checkpoint.save(path, {"x": odd})


def test_refusing_an_object_does_not_cost_the_download(server):
    url, fs = server.put("a", (FILES / "objects.pt").read_bytes()), CachingFileSystem()
    checkpoint.load(url, fs, skip_unknown=True)
    with pytest.raises(checkpoint.UnsupportedFormatError):
        checkpoint.load(url, fs)
    assert [file.label for file in fs.disk.files()] == [url]
