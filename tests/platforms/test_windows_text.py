"""Our own text is ASCII, so that it prints to a pipe on Windows, as in an autograder."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

REPORTS = """
import numpy as np
import autodiff as ad
import cache
from autodiff.course import lesson05

def show(*things):
    for thing in things:
        print(thing, repr(thing))

def decay(x):
    for _ in range(60):
        x = np.tanh(0.3 * x)
    return x

def writes(x):
    u = x.copy()
    u[0] = u[1] - 1
    u[1] = np.sqrt(u[0])
    return u.sum()

def circuit(x, y, z, w):
    product = x * y
    larger = np.maximum(z, w)
    out = 2 * (product + larger)
    return out

for f, *args in [
    (lambda a, b: np.log(a) + a * b - np.sin(b) / -a**2, 2.0, 5.0),
    (lambda W, x: np.mean(np.maximum(W @ x, 0) * (x <= 1)), -np.ones((30, 30)), np.ones(30)),
    (lambda x: np.sqrt(x * x), 0.0),
    (lambda x: np.exp(np.exp(x)), 9.0),
    (lambda x: np.floor(x) * x.item(), 1.5),
    (decay, 1.0),
    (writes, np.ones(2)),
    (lambda x: np.arctan2(x, x), 0.0),
    (lambda x: np.arctan2(x, -1.0), 0.0),
    (lambda x: np.sqrt(ad.grad(np.cos)(x)), 0.0),
]:
    tape = ad.record(f, *args)
    show(tape, *tape.records[:5], ad.table(tape), ad.explain(tape), ad.check_grad(f, *args))

tape = ad.record(circuit, 3.0, -4.0, 2.0, -1.0)
right = {"product": 2, "larger": 2, "x": -8, "y": 6, "z": 2, "w": 0}
for answers in [right, right | {"x": 8}, dict.fromkeys(right, ...)]:
    show(lesson05.route(tape, answers))
show(ad.check_backward(tape, right), ad.check_backward(tape, right | {"x": 8}))
show(ad.check_grad(lambda x: np.sum(x**2), np.ones(3), gradient=lambda x: x))
show(ad.wrong_sweep(ad.record(lambda a: a + a, 1.0), "overwrite"), ad.memory_plot(decay, 1.0))
show(ad.draw(tape), ad.view(tape), ad.quiz(tape), ad.worksheet(tape))
show(ad.explore(circuit, 3.0, -4.0, 2.0, -1.0), *ad.op_defs())
traced = ad.trace(ad.grad(circuit), 3.0, -4.0, 2.0, -1.0)
show(traced, traced.source)

ad.checkpoint.save("model.safetensors", {"w": np.ones((2, 3))})
show(ad.checkpoint.open("model.safetensors"), ad.browse("model.safetensors"))
show(cache.CachingFileSystem().stats)
traced.save("function.safetensors")
show(ad.Function.load("function.safetensors"))
for name in ["table.txt", "table.tex", "table.html"]:
    ad.table(tape).save(name)
ad.view(tape).save("stepper.html")
ad.worksheet(tape).save("sheet.html")
ad.draw(tape).save("graph.svg")
"""


@pytest.mark.slow
def test_every_report_prints_under_cp1252_and_every_file_names_its_encoding(tmp_path):
    (tmp_path / "reports.py").write_text(REPORTS, encoding="utf-8")
    command = [sys.executable, "-X", "warn_default_encoding", "reports.py"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
    complaints = result.stderr.decode("cp1252").splitlines()
    assert result.returncode == 0, complaints[-6:]
    assert not [line for line in complaints if "EncodingWarning" in line and str(ROOT) in line]
    assert b"Correct" in result.stdout
    assert not [line for line in result.stdout.splitlines() if not line.isascii()]


def test_every_error_message_is_ascii():
    found = []
    for path in [*ROOT.glob("autodiff/**/*.py"), *ROOT.glob("cache/**/*.py")]:
        source = path.read_text(encoding="utf-8")
        nodes = () if source.isascii() else ast.walk(ast.parse(source))
        raises = [node for node in nodes if isinstance(node, ast.Raise)]
        found += [(path.name, node.lineno) for node in raises if not ast.unparse(node).isascii()]
    assert not found
