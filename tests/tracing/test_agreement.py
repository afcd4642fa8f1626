"""Every op case and random program: eager, traced, optimised, reloaded and standalone agree."""

import functools
from typing import NamedTuple

import numpy as np
import pytest

import autodiff as ad
from autodiff.core.tree import leaves
from autodiff.tracing import statements
from tests.ops.case import all_cases
from tests.ops.programs import random_program
from tests.tracing.agreement import assert_same, run_in_fresh_interpreter


class Subject(NamedTuple):
    name: str
    function: object
    examples: list

    @property
    def args(self):
        """Not the examples, so that a value frozen into the trace would show."""
        rng = np.random.default_rng(1)
        is_float = [x.dtype.kind == "f" for x in self.examples]
        return [
            (x * rng.uniform(0.99, 1)).astype(x.dtype) if floats else x
            for x, floats in zip(self.examples, is_float, strict=True)
        ]

    def eager(self):
        return self.function(*map(ad.tensor, self.args))


def with_gradients(function, examples):
    """The function's results, and the gradients of a loss that is curved in all of them."""
    argnums = tuple(i for i, x in enumerate(examples) if x.dtype.kind == "f")

    def loss(*args):
        result = function(*args)
        floats = [y for y in leaves(result) if np.result_type(y).kind == "f"]
        return sum((np.sum(np.sin(y)) for y in floats), 0.0), result

    return ad.grad(loss, argnums, has_aux=True)


def subjects():
    for case in all_cases():
        if case.arrays and is_traceable(case):
            is_smooth = case.smooth and case.floats
            function = with_gradients(case, case.arrays) if is_smooth else case
            yield Subject(case.name, function, case.arrays)
    for seed in range(60):
        program = random_program(seed)
        args = list(map(np.asarray, program.args))
        yield Subject(f"program-{seed}", with_gradients(program.function, args), args)


def is_traceable(case):
    """Its shapes do not depend on values, and it uses no parallel device."""
    return case.vmap and "Pack" not in ops_of(case)


def ops_of(case):
    tensors = list(map(ad.tensor, case.arrays))
    with ad.Tape() as tape:
        case(*tensors)
    return {record.op.name for record in tape}


SUBJECTS = {subject.name: subject for subject in subjects()}
each_subject = pytest.mark.parametrize("name", SUBJECTS)


@functools.cache
def optimised(name):
    return ad.trace(SUBJECTS[name].function, *SUBJECTS[name].examples)


@pytest.fixture(scope="module")
def standalone():
    calls = [(optimised(name), subject.args) for name, subject in SUBJECTS.items()]
    return dict(zip(SUBJECTS, run_in_fresh_interpreter(calls), strict=True))


@each_subject
def test_all_forms_agree(name, tmp_path, monkeypatch):
    subject = SUBJECTS[name]
    args, expected = subject.args, subject.eager()
    assert_same(ad.trace(subject.function, *subject.examples, optimize=False)(*args), expected)
    assert_same(optimised(name)(*args), expected)
    with ad.Tape():
        replayed = optimised(name)(*args)
    assert_same(replayed, expected)

    # Take every array for large, so that the reloaded function overwrites all that it may.
    monkeypatch.setattr(statements, "LARGE", 0)
    optimised(name).save(tmp_path / "f.safetensors")
    result = ad.Function.load(tmp_path / "f.safetensors")(*args)
    assert_same(result, expected)
    assert_same(args, subject.args, tolerance=0)
    arrays = [*leaves(result), *args]
    for position, y in enumerate(leaves(result)):
        assert type(y) is np.ndarray and y.flags.writeable
        assert not any(np.shares_memory(y, other) for other in arrays[position + 1 :])


@each_subject
def test_source_runs_in_a_fresh_interpreter(name, standalone):
    assert_same(standalone[name], SUBJECTS[name].eager())


@pytest.mark.parametrize("case", [c for c in all_cases() if not is_traceable(c)], ids=repr)
def test_the_other_cases_are_refused(case):
    with pytest.raises(ad.FrozenValueError):
        ad.trace(case, *case.arrays)
