"""Marks are true: right answers pass, wrong ones fail, and a blank is neither."""

from types import SimpleNamespace

import numpy as np
import pytest

import autodiff as ad
from tests.lessons.mutants import mutants, with_loop_limit
from tests.lessons.probes import PROBES, same
from tests.lessons.running import EXERCISES, execute, exercise

pytestmark = pytest.mark.parametrize("name", EXERCISES)


def test_the_stub_is_unanswered(name):
    task = exercise(name)
    assert task.stub.endswith(f"\n{task.check}")
    feedback = execute(task.stub, dict(task.namespace))
    assert (feedback.verdict, feedback.score) == ("unanswered", 0), feedback


def test_right_answers_pass(name):
    task = exercise(name)
    assert len(task.right) >= 2
    for source in [task.solution, *(answer.source for answer in task.right)]:
        feedback = task.grade(source)
        assert (feedback.verdict, feedback.score) == ("right", 1), f"{source}\n\n{feedback}"
        assert str(feedback).isascii()


def test_wrong_answers_are_diagnosed(name):
    task = exercise(name)
    assert task.wrong
    for answer in task.wrong:
        feedback = task.grade(answer.source)
        assert not feedback and feedback.score < 1, answer.source
        assert answer.remark and answer.remark in " ".join(str(feedback).split()), feedback
        assert feedback.message.isascii()


@pytest.mark.slow
def test_every_mutant_that_computes_something_else_fails(name, record_property):
    task = exercise(name)

    def probe(namespace):
        with np.errstate(all="ignore"):
            return PROBES[name](SimpleNamespace(**namespace))

    expected = probe(task.define(task.solution))
    graded, passed, wrongly_passed = 0, 0, []
    for mutant in mutants(task.solution):
        source, extras = with_loop_limit(mutant)
        try:
            namespace = task.define(source, **extras)
            feedback = execute(task.check, namespace)
        except (ad.AutodiffError, AttributeError, NameError, TypeError, ZeroDivisionError):
            continue  # The cell fails before it reaches the grader, which catches every error.
        graded += 1
        if feedback:
            passed += 1
            if not same(expected, probe(namespace)):
                wrongly_passed.append(mutant)
    record_property("mutants", (graded, passed))
    assert graded > passed
    assert not wrongly_passed, "\n\n".join(wrongly_passed)
