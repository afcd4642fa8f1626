"""The generated reference names every op, kink and NumPy function."""

from pathlib import Path

import autodiff as ad
from autodiff.interop.protocols import FUNCTIONS, UFUNCS
from docs.extensions import op_reference


def test_the_page_lists_all_that_is_defined():
    source = [(Path(__file__).parents[2] / "docs" / "ops.md").read_text(encoding="utf-8")]
    op_reference.fill_in(None, "ops", source)
    (page,) = source
    for op in ad.op_defs():
        if op.builtin:
            assert f"\n| `{op.name}`" in page
            assert op.kink is None or op.kink.convention.replace("|", r"\|") in page
    for function in [*FUNCTIONS, *UFUNCS]:
        assert f"{function.__name__}`" in page
