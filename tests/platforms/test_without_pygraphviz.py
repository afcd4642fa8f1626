"""Where pygraphviz has no wheel, the engine works, and pictures use the system's Graphviz."""

import shutil
import sys

import numpy as np
import pytest

import autodiff as ad
from autodiff.display import layout
from tests.conftest import require


@pytest.fixture
def tape(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    return ad.record(lambda x, θ: np.sin(x * θ) + θ, 2.0, 5.0)


def test_with_no_graphviz_at_all_drawing_says_what_to_get(tape, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ad.AutodiffError, match=r"graphviz\.org/download.*`dot` command"):
        ad.draw(tape).svg  # noqa: B018
    assert "sin" in str(ad.table(tape))
    assert str(ad.explain(tape))


def test_the_dot_command_draws_and_lays_out_the_stepper(tape, tmp_path):
    require(shutil.which("dot"), "needs Graphviz's dot on the PATH")
    assert "θ" in ad.draw(tape, "both").svg
    assert ad.view(tape).html
    ad.draw(tape).save(tmp_path / "graph.png")
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")


def test_the_dot_command_is_given_up_or_quoted(tape, monkeypatch):
    require(shutil.which("dot"), "needs Graphviz's dot on the PATH")
    with pytest.raises(layout.LayoutError, match="syntax error"):
        layout.render("digraph {", "svg")
    monkeypatch.setattr(layout, "TIME_LIMIT", 1e-6)
    with pytest.raises(layout.LayoutError, match="max_nodes"):
        ad.draw(tape).svg  # noqa: B018
