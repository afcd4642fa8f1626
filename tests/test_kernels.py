"""The kernels that traced source copies need nothing of this package."""

import ast
import inspect
import sys
from pathlib import Path

import pytest

import autodiff

MODULES = [Path(autodiff.__file__).parent / name for name in ("kernels.py", "scipy/kernels.py")]
TREES = [ast.parse(path.read_text()) for path in MODULES if path.exists()]


def test_they_import_only_numpy_and_the_standard_library():
    imported = set()
    for node in ast.walk(TREES[0]):
        if isinstance(node, ast.Import):
            imported |= {alias.name.split(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add(node.module.split(".")[0])
    assert imported - sys.stdlib_module_names == {"numpy"}


def test_no_two_share_a_name():
    names = [node.name for tree in TREES for node in tree.body if type(node) is ast.FunctionDef]
    assert len(names) == len(set(names))


@pytest.mark.parametrize("name", ["softmax", "minus_max", "math"])
def test_a_function_may_have_the_name_of_one(name):
    x = autodiff.tensor([1.0, 2.0]).numpy()
    fn = autodiff.trace(lambda x: autodiff.nn.gelu(autodiff.nn.softmax(x)), x, name=name)
    exec(fn.source, namespace := {})
    assert (namespace[fn.name](x) == fn(x)).all()
    assert inspect.getdoc(namespace["_softmax"]) == "exp(x) / sum(exp(x)) along an axis."
