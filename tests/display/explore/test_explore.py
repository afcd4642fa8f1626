import json

import numpy as np
import pytest

import autodiff as ad
from autodiff.display import wrapping


def gradients(explorer):
    return [
        g.numpy().tolist()
        for g in explorer.tape.gradient(explorer.tape.target, explorer.tape.sources)
    ]


def test_setting_values_runs_the_function_again():
    explorer = ad.explore(lambda a, b: a * b, 2, 5.0)
    explorer.values = {"a": 3}
    assert explorer.values == {"a": 3, "b": 5}
    assert gradients(explorer) == [5, 3]


def test_small_float_arrays_can_be_edited_and_others_are_passed_on():
    def f(params, labels, large):
        return (params["w"][labels] ** 2).sum() + large.sum()

    explorer = ad.explore(f, {"w": np.ones(2, np.float32)}, np.array([1]), np.zeros(100))
    assert explorer.values == {"w": [1, 1]}
    explorer.values = {"w": [1, 4]}
    assert gradients(explorer)[0] == [0, 8]
    assert explorer.tape.sources[0].dtype == np.float32


def test_layout_is_redone_only_when_a_branch_changes_the_graph(monkeypatch):
    layouts = []
    render = wrapping.render
    monkeypatch.setattr(wrapping, "render", lambda *args: layouts.append(args) or render(*args))
    wrapping.layout_of.cache_clear()
    explorer = ad.explore(lambda x: x * x if x > 0 else np.sin(x) + x, 1.0)
    layouts.clear()
    explorer.values = {"x": 123.456}
    assert not layouts
    explorer.values = {"x": -1}
    assert layouts


def test_an_error_is_shown_and_passes():
    def f(x):
        if x < 0:
            raise ValueError("too low")
        return x * x

    explorer = ad.explore(f, -1.0)
    assert explorer.error.startswith("ValueError at line ")
    assert explorer.error.endswith("too low")
    explorer.values = {"x": 3}
    assert (explorer.error, gradients(explorer)) == ("", [6])


def test_bad_values_and_ranges_are_refused():
    explorer = ad.explore(lambda x: x * x, 1.0)
    with pytest.raises(ad.InputError, match="No input is named 'z'"):
        explorer.values = {"z": 1}
    with pytest.raises(ad.InputError, match="shape"):
        explorer.values = {"x": [1, 2]}
    with pytest.raises(ad.InputError, match="low to high"):
        ad.explore(lambda x: x, 1.0, ranges={"x": (2, 1)})
    with pytest.raises(ad.InputError, match="low to high"):
        ad.explore(lambda x: x, 1.0, ranges={"x": 5})
    assert explorer.values == {"x": 1}


def test_a_range_may_be_an_array():
    explorer = ad.explore(lambda x: x * x, 1.0, ranges={"x": np.array([0, 5])})
    (control,) = json.loads(json.dumps(explorer.get_state()["_controls"]))
    assert control["range"] == {"min": 0, "max": 5, "step": 0.01}


def by_loop(x, n):
    result = 1.0
    for _ in range(n):
        result = result * x
    return result


def by_recursion(x, n):
    return x if n == 1 else x * by_recursion(x, n - 1)


@pytest.mark.parametrize("power", [by_loop, by_recursion])
def test_an_integer_that_is_used_as_a_count_is_one(power):
    explorer = ad.explore(power, 2.0, 3)
    assert (explorer.error, gradients(explorer)) == ("", [12])
    explorer.values = {"n": 4}
    assert gradients(explorer) == [32]
    assert explorer.get_state()["_controls"][1]["range"] == {"min": 0, "max": 6, "step": 1}
    with pytest.raises(ad.InputError, match="whole number"):
        explorer.values = {"n": 2.5}


def test_one_integer_may_be_a_number_and_another_a_count():
    explorer = ad.explore(by_loop, 2, 3)
    explorer.values = {"x": 0.5}
    assert gradients(explorer) == [0.75]
