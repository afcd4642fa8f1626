"""Saved functions: the format, its version, and files that are not what they should be."""

import ast
import json
from pathlib import Path

import numpy as np
import pytest

import autodiff as ad
from cache import CachingFileSystem
from tests.cache.server import Server
from tests.tracing.agreement import assert_same

VERSION_1 = Path(__file__).with_name("version_1.safetensors")
PARAMS = {"W": np.array([[0.5, -1.0], [2.0, 0.25], [1.0, 1.5]]), "b": np.array([0.1, -0.2])}
X = np.array([[1.0, 2.0, -1.0], [0.5, 0.0, 3.0]], np.float32)


@ad.custom_gradient
def clipped(x):
    return x, lambda g: np.clip(g, -0.1, 0.1)


def model(params, x):
    """What version_1.safetensors holds. That file is never to be written again."""
    h = np.tanh(clipped(x @ params["W"]) + params["b"])
    scores = np.minimum(h[::-1, [1, 0]] * np.array([2.0, 3.0]), np.inf)
    return (scores * ad.stop_gradient(h)).sum(), [h.astype(np.float32).mean(axis=0), None]


def test_version_1_still_loads():
    fn = ad.Function.load(VERSION_1)
    assert_same(fn(PARAMS, X), model(PARAMS, X))
    assert_same(ad.grad(fn, has_aux=True)(PARAMS, X), ad.grad(model, has_aux=True)(PARAMS, X))
    assert "scores" in ad.draw(fn).svg


@pytest.mark.parametrize("optimize", [True, False])
def test_the_source_survives(tmp_path, optimize):
    fn = ad.trace(ad.grad(model, has_aux=True), PARAMS, X, optimize=optimize)
    fn.save(tmp_path / "f.safetensors")
    assert ad.Function.load(tmp_path / "f.safetensors").source == fn.source


def test_the_examples_are_not_saved(tmp_path):
    private = np.random.default_rng(0).normal(size=4)
    ad.trace(ad.grad(lambda x: (x * x).sum()), private).save(tmp_path / "f.safetensors")
    assert private[:1].tobytes() not in (tmp_path / "f.safetensors").read_bytes()


def altered(tmp_path, change=lambda program: None, version="1"):
    file = ad.checkpoint.open(VERSION_1)
    program = json.loads(file.metadata["autodiff.function"])
    change(program)
    metadata = {"autodiff.function": json.dumps(program), "autodiff.function.version": version}
    ad.checkpoint.save(tmp_path / "altered.safetensors", file.read(), metadata)
    return tmp_path / "altered.safetensors"


def test_other_files_are_named_for_what_they_are(tmp_path):
    with pytest.raises(ad.checkpoint.UnsupportedFormatError, match=r"format '2'\. Upgrade"):
        ad.Function.load(altered(tmp_path, version="2"))
    ad.checkpoint.save(tmp_path / "weights.safetensors", PARAMS)
    with pytest.raises(ad.checkpoint.UnsupportedFormatError, match="no function"):
        ad.Function.load(tmp_path / "weights.safetensors")
    with pytest.raises(ad.UnknownOpError, match="define it first"):
        ad.Function.load(altered(tmp_path, lambda p: p["graph"]["nodes"][0].update(op="Mine")))


@pytest.mark.parametrize(
    "change",
    [
        lambda program: program.pop("graph"),
        lambda program: program.update(argument_names=["x"]),
        lambda program: program.update(result=0),
        lambda program: program["graph"].update(results=[-1, 0]),
        lambda program: program["graph"]["nodes"].reverse(),
        lambda program: program["graph"]["nodes"][0].update(inputs=[0]),
        lambda program: program["graph"]["nodes"][0].update(inputs=[0, {"str": "x"}]),
        lambda program: program["graph"]["nodes"][0].update(outputs=[]),
        lambda program: program["graph"]["nodes"][0].update(attrs={"x=1": {"int": 1}}),
        lambda program: program["graph"]["parameters"][0].update(dtype="object"),
        lambda program: program["graph"]["parameters"][0].update(shape=["n"]),
    ],
)
def test_a_malformed_program_is_refused(tmp_path, change):
    with pytest.raises(ad.checkpoint.DamagedFileError, match=r"not what Function\.save writes"):
        ad.Function.load(altered(tmp_path, change))


@pytest.mark.parametrize("text", ["x\nmarker()", "x\r    marker()", "x=marker()", "'+marker()+'"])
def test_no_text_in_a_file_becomes_code(tmp_path, text):
    def everywhere(program):
        program.update(name=text, argument_names=[text, text])
        program["arguments"]["tuple"][0]["dict"][0][0] = text
        graph = program["graph"]
        for node in graph["nodes"]:
            node.update(line=text, is_backward=True)
            for value in (*node["outputs"], *graph["parameters"], *graph["constants"]):
                value["name"] = text

    fn = ad.Function.load(altered(tmp_path, everywhere))
    called = [node.func for node in ast.walk(ast.parse(fn.source)) if isinstance(node, ast.Call)]
    assert "marker" not in map(ast.unparse, called)
    assert_same(fn({text: PARAMS["W"], "b": PARAMS["b"]}, X), model(PARAMS, X))


def test_a_users_op_is_saved_by_name(tmp_path):
    attrs = {"by": ad.Attr("float")}
    shift = ad.define_op("Shift", lambda x, by: x + by, lambda g, y, x, by: g, attrs=attrs)
    ad.trace(lambda x: shift(x, by=2.0), 0.0).save(tmp_path / "f.safetensors")
    assert ad.Function.load(tmp_path / "f.safetensors")(1.0) == 3


@pytest.mark.parametrize("name", ["Fft", "Conj", "Real", "Eig", "Copy", "Divisor", "Erf"])
def test_ops_that_we_added_leave_users_their_names(tmp_path, name):
    own = ad.define_op(name, lambda x: 3 * x, lambda g, y, x: 3 * g)
    ad.trace(lambda x: own(x), 0.0).save(tmp_path / "f.safetensors")
    assert ad.value_and_grad(ad.Function.load(tmp_path / "f.safetensors"))(2.0) == (6, 3)


def test_loading_from_a_url_with_credentials():
    fs = CachingFileSystem(headers={"Authorization": "Bearer token"})
    with Server() as server:
        loaded = ad.Function.load(server.put("model", VERSION_1.read_bytes()), fs)
    assert server.requests[0].headers["Authorization"] == "Bearer token"
    assert_same(loaded(PARAMS, X), ad.trace(model, PARAMS, X)(PARAMS, X))
