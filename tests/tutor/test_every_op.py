"""The tutor has an answer for all kinds of op, at ordinary points and at awkward ones."""

import numpy as np
import pytest

import autodiff as ad
from tests.ops.case import all_cases
from tests.ops.test_table import is_differentiable, of_floats

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
CASES = [
    case
    for case in all_cases()
    if is_differentiable(case) and not repr(case).startswith(("transforms", "scipy_solvers"))
][::12]


@pytest.mark.parametrize("factor", [1, 0, 900, np.nan])
def test_each_report_has_the_true_symptom_and_a_cause(factor):
    explained = 0
    for case in CASES:
        f, arrays = of_floats(case)
        try:
            tape = ad.record(f, *[np.asarray(factor * x) for x in arrays])
            gradient = tape.gradient(tape.target, x := tape.sources[0]).numpy()
        except (ValueError, ad.AutodiffError):  # The op refuses this point.
            continue
        if gradient.size:
            report = ad.explain(tape, source=x)
            is_bad = report.symptom in ("nan", "infinite")
            assert is_bad == (not np.isfinite(gradient).all()), case
            assert report.cause != "unclear" and str(report).isascii(), case
            explained += 1
        if factor == 1 and gradient.size:
            assert not ad.check_backward(tape, {x: 2 * abs(gradient) + 1}).ok, case
    assert explained > len(CASES) / 2
