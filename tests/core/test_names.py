import numpy as np

import autodiff as ad
from autodiff.provenance.names import key_of, variable_names


def named(tape):
    names = variable_names(tape)
    return [names.get(record.outputs[0].serial) for record in tape]


def named_inputs(tape):
    names = variable_names(tape)
    return [[names.get(key_of(x)) for x in record.inputs] for record in tape]


def test_results_take_the_names_that_they_are_assigned_to():
    x = ad.tensor([1.0, 2.0])
    with ad.Tape() as tape:
        total = np.sin(x) + x
        a, (b, _) = x * 2, (x * 3, x * 4)
        total += a
        größe: ad.Tensor = b.sum(
            axis=0,
        )
        parts = {"x": größe * 2}
        parts["second"] = sum([a, b])
    assert named(tape) == [None, "total", "a", "b", None, "total", "größe", None, None, "second"]


def test_a_returned_value_is_named_by_the_caller():
    def cell(h):
        gate = np.tanh(h)
        return gate * h, -h

    with ad.Tape() as tape:
        _h, _c = cell(ad.tensor(1.0))
    assert named(tape) == ["gate", "_h", "_c"]


def test_a_loop_names_its_items():
    xs = ad.tensor([1.0, 2.0])
    with ad.Tape() as tape:
        for x in xs:
            _h = np.tanh(x)
    assert named(tape) == ["x", "_h", "x", "_h"]


def test_a_comparison_inside_max_is_not_its_result():
    with ad.Tape() as tape:
        _largest = max(ad.tensor(1.0), ad.tensor(2.0))
    assert named(tape) == [None]


def test_inputs_are_named_where_they_were_made_or_used():
    weights = {"W": ad.tensor([1.0])}.pop("W")
    given = ad.tensor([1.0], name="θ")
    data, earlier = np.ones(1), weights * 2
    with ad.Tape() as tape:
        np.multiply(weights, given)
        data @ earlier
    assert named_inputs(tape) == [["W", "θ"], ["data", "earlier"]]


def test_code_without_source_has_no_names():
    scope = {"ad": ad}
    exec("x = ad.tensor(1.0)\nwith ad.Tape() as tape:\n    y = x * x", scope)
    assert variable_names(scope["tape"]) == {}


def test_operands_that_our_functions_add_get_no_name():
    matrix, times = ad.tensor(np.ones((2, 2))), 2
    with ad.Tape() as tape:
        np.tril(matrix)
        np.repeat(matrix, times, axis=0)
    assert set(variable_names(tape).values()) == {"matrix"}


def test_unpacking_a_tensor_names_its_rows():
    with ad.Tape() as tape:
        _q, _k = ad.tensor([1.0, 2.0]) * 2
    assert named(tape) == [None, "_q", "_k"]


def test_an_array_keeps_its_name_when_it_is_written_to():
    def f(x):
        u = 2 * x
        u[1:] = np.sin(x[1:])
        row = u[:2]
        row += 1.0
        return u.sum()

    tape = ad.record(f, np.ones(3))
    names = variable_names(tape)
    by_op = [(record.op.name, names.get(record.output.serial)) for record in tape.entries]
    assert [name for op, name in by_op if op in ("Mul", "SetAt")] == ["u", "u", "u"]
    assert ("Sin", None) in by_op


def test_an_implicit_replicate_takes_no_name_from_its_line():
    x = ad.ParallelDevice(2).pack([1.0, 2.0])
    [w] = [ad.tensor(value) for value in [3.0]]
    with ad.Tape() as tape:
        y = x * w
        z = w + y  # noqa: F841
    assert named(tape) == [None, "y", None, "z"]
    assert named_inputs(tape) == [["w"], ["x", None], ["w"], [None, "y"]]


def test_finding_names_does_not_hash_the_function_for_each_op():
    """A hash reads all of a function's code, so one for each op would take quadratic time."""
    hashes = []

    class Constant:
        def __hash__(self):
            hashes.append(self)
            return 0

    def f(x):
        for _ in range(50):
            x = np.sin(x)
        return x

    f.__code__ = f.__code__.replace(co_consts=(*f.__code__.co_consts, Constant()))
    tape = ad.record(f, 1.0)
    hashes.clear()
    assert named(tape)[-1] == "x"
    assert not hashes
