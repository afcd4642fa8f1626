import dataclasses
import json
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytest
import safetensors

import autodiff as ad
import autodiff.numpy as anp
from autodiff import checkpoint
from tests.checkpoint.helpers import assert_same_tree

W = np.arange(6.0).reshape(2, 3)
calls = []


@dataclass(frozen=True, slots=True)
class Layer:
    w: Any
    name: str = "dense"


@dataclass
class Model:
    layers: list
    activation: Any = np.tanh
    history: list = field(default_factory=list)

    def __post_init__(self):
        calls.append("__post_init__")
        self.depth = len(self.layers)

    def __setattr__(self, name, value):
        calls.append("__setattr__")
        super().__setattr__(name, value)


def saved_as(path, module, name, /, **fields):
    """A file that claims to hold an instance of any class."""
    kind = dataclasses.make_dataclass("Temporary", list(fields))
    kind.__module__, kind.__qualname__ = module, name
    checkpoint.save(path, kind(**fields))
    checkpoint.instances._saved_classes.clear()  # As in another process.


def test_dataclasses_come_back_and_none_of_their_code_runs(path):
    checkpoint.save(path, {"model": Model([Layer(W), Layer(-W, "last")])})
    checkpoint.instances._saved_classes.clear()
    calls.clear()
    model = checkpoint.load(path)["model"]
    assert calls == []
    assert (type(model), model.depth, model.activation, model.history) == (Model, 2, np.tanh, [])
    assert [(type(each), each.name) for each in model.layers] == [(Layer, "dense"), (Layer, "last")]
    assert_same_tree(model.layers[1].w, -W)
    assert list(checkpoint.open(path)) == ["model.layers.0.w", "model.layers.1.w"]


def test_only_a_file_with_a_dataclass_has_version_2(path):
    for tree, version in [({"w": W}, "1"), (Layer(W), "2")]:
        checkpoint.save(path, tree)
        metadata = safetensors.safe_open(path, "np").metadata()
        assert metadata["autodiff.version"] == version
    assert json.loads(metadata["autodiff.tree"])[0] == "dataclass"


def test_a_class_of_a_function_comes_back_in_the_process_that_saved_it(path):
    @dataclass
    class Local:
        step: int

    checkpoint.save(path, Local(3))
    assert checkpoint.load(path) == Local(3)


def test_a_class_that_is_absent_gives_a_dict_unless_it_is_passed(path):
    saved_as(path, "this", "Layer", w=1)  # Importing this module would print a poem.
    assert checkpoint.load(path) == {"w": 1}
    assert "this" not in sys.modules
    assert checkpoint.load(path, classes=[Layer]) == Layer(1)
    with pytest.raises(TypeError, match="list of dataclasses"):
        checkpoint.load(path, classes=[dict])


@pytest.mark.parametrize(
    ("module", "name"),
    [("subprocess", "Popen"), ("_pytest.config", "Config.InvocationParams"), ("cache", "Stats")],
)
def test_a_file_cannot_pick_a_class_out_of_a_library(path, module, name):
    saved_as(path, module, name, hits=1)
    assert checkpoint.load(path) == {"hits": 1}


@pytest.mark.parametrize("fields", [{"weight": 1}, {"name": "x"}, {"w": 1, "old": 2}])
def test_changed_fields_are_named_with_a_remedy(path, fields):
    saved_as(path, __name__, "Layer", **fields)
    with pytest.raises(checkpoint.CheckpointError, match=r"now has \['w', 'name'\].*classes=\[\]"):
        checkpoint.load(path)
    assert checkpoint.load(path, classes=[]) == fields


def swish(x):
    return x / (1 + np.exp(-x))


def test_settings_come_back_but_a_file_cannot_choose_the_users_functions(path):
    settings = [np.sin, anp.tanh, ad.nn.relu, np.float32, np.dtype("f2")]
    checkpoint.save(path, Model([], settings))
    assert checkpoint.load(path).activation == settings
    for function in (swish, np.load):
        checkpoint.save(path, Model([], function))
        with pytest.raises(checkpoint.CheckpointError, match=f"{function.__name__}.*functions="):
            checkpoint.load(path)
        assert checkpoint.load(path, functions=[function]).activation is function
    for home, name in [
        ("numpy", "load"),
        ("numpy", "memmap"),
        ("autodiff.nn", "np"),
        ("os", "system"),
    ]:
        with pytest.raises(checkpoint.CheckpointError):
            checkpoint.instances.find_function(home, name, [])
    with pytest.raises(checkpoint.UnsavableError, match="activation"):
        checkpoint.save(path, Model([], lambda x: x))


def test_a_model_trains_on_from_its_checkpoint(path):
    def step(model, state):
        gradients = ad.grad(lambda m: np.sum(m.activation(m.layers[0].w)))(model)
        return optimizer.step(model, gradients, state)

    optimizer, model = ad.optim.Adam(lr=0.1), Model([Layer(W)], np.sin)
    run = step(model, optimizer.init(model))
    checkpoint.save(path, run)
    assert_same_tree(step(*checkpoint.load(path))[0].layers[0].w, step(*run)[0].layers[0].w)


def test_a_tensor_that_was_written_to_saves_its_present_values(path):
    tensor = ad.tensor(W)
    tensor[0] = 7
    checkpoint.save(path, Layer(tensor.T))
    assert checkpoint.load(path).w.tolist() == [[7, 3], [7, 4], [7, 5]]
