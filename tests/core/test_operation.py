import json
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autodiff as ad

A = np.arange(1.0, 10.0).reshape(3, 3)

SAMPLES = {
    "string": 'a "quoted" <word>',
    "int": -(2**62),
    "float": 0.1,
    "bool": True,
    "type": np.dtype("float32"),
    "shape": (2, -1),
    "tensor": np.array([[1.5, math.nan]], np.float32),
    "function": ad.Operation("MatMul").set_attr_bool("transpose_a", True),
}
KINDS = [*SAMPLES, *[f"{kind}_list" for kind in SAMPLES]]


@pytest.fixture
def every_kind():
    attrs = {kind: ad.Attr(kind) for kind in KINDS}
    ad.define_op("EveryKind", lambda x, **attrs: x, attrs=attrs)
    operation = ad.Operation("EveryKind")
    for kind, value in SAMPLES.items():
        assert getattr(operation, f"set_attr_{kind}")(kind, value) is operation
        getattr(operation, f"set_attr_{kind}_list")(f"{kind}_list", [value, value])
    return operation


@pytest.mark.parametrize("kind", SAMPLES)
def test_each_kind_reads_back_also_through_json(every_kind, kind):
    text = every_kind.attrs.to_json()
    json.loads(text, parse_constant=pytest.fail)
    for attrs in every_kind.attrs, ad.Attrs.from_json(text):
        assert attrs == every_kind.attrs
        values = [getattr(attrs, f"get_{kind}")(kind)]
        values += getattr(attrs, f"get_{kind}_list")(f"{kind}_list")
        assert len(values) == 3
        for value in values:
            if kind == "function":
                assert_array_equal(value(A, A), A.T @ A)
            else:
                assert_array_equal(value, SAMPLES[kind])


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("float", -math.inf),
        ("shape", None),
        ("shape", ()),
        ("int_list", []),
        ("shape_list", [None]),
    ],
)
def test_edge_values_round_trip(every_kind, kind, value):
    getattr(every_kind, f"set_attr_{kind}")(kind, value)
    attrs = ad.Attrs.from_json(every_kind.attrs.to_json())
    assert getattr(attrs, f"get_{kind}")(kind) == value


def test_json_of_version_1_still_reads():
    attrs = ad.Attrs.from_json(
        '{"version": 1, "op": "GetItem", "attrs": {"index": {"index": [[1, null, -1], "...", 0]}}}'
    )
    assert attrs.get_index("index") == np.s_[1::-1, ..., 0]


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": 2}'])
def test_other_json_is_refused(text):
    with pytest.raises(ad.AttrValueError):
        ad.Attrs.from_json(text)


@pytest.mark.parametrize(
    ("kind", "value", "error"),
    [
        ("int", 1.5, ad.AttrKindError),
        ("int", True, ad.AttrKindError),
        ("int", 2**63, ad.AttrValueError),
        ("float", "1", ad.AttrKindError),
        ("bool", 1, ad.AttrKindError),
        ("string", 1, ad.AttrKindError),
        ("string_list", "abc", ad.AttrKindError),
        ("type", "no such type", ad.AttrKindError),
        ("type", str, ad.AttrValueError),
        ("shape", (1,) * 255, ad.AttrValueError),
        ("shape_list", [(-2,)], ad.AttrValueError),
        ("function", print, ad.AttrKindError),
        ("function", "Nothing", ad.UnknownOpError),
    ],
)
def test_a_setter_checks_at_once(every_kind, kind, value, error):
    before = every_kind.attrs
    with pytest.raises(error):
        getattr(every_kind, f"set_attr_{kind}")(kind, value)
    assert every_kind.attrs == before


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: ad.Operation("MatMull"), ad.UnknownOpError, "mean 'MatMul'"),
        (lambda: ad.op_def("multiply"), ad.UnknownOpError, "mean 'Mul'"),
        (lambda: ad.Operation("Sum").set_attr_int("axes", 0), ad.UnknownAttrError, "mean 'axis'"),
        (lambda: ad.Operation("Sum").set_attr_int("keepdims", 1), ad.AttrKindError, "attr_bool"),
        (lambda: ad.Operation("Sum").attrs.get_int("keepdims"), ad.AttrKindError, "get_bool"),
        (lambda: ad.Operation("Cast").attrs.get_type("dtype"), ad.UnknownAttrError, "no value"),
        (lambda: ad.Operation("Cast").add_input(A).execute(), ad.AttrValueError, "'dtype'"),
        (lambda: ad.Operation("Add").add_input(A).execute(), ad.InputError, r"\(a, b\).*got 1"),
        (lambda: ad.Operation("Neg").add_input(A).add_input(A), ad.InputError, "got 2"),
        (lambda: ad.Operation("Add").add_input_list([A, A]), ad.InputError, "not a list"),
        (
            lambda: ad.Operation("BiasAdd").set_attr_string("data_format", "NWHC"),
            ad.AttrValueError,
            "'NHWC', 'NCHW'",
        ),
        (
            lambda: ad.Operation("Neg").set_attr_type("T", np.float32).add_input(A).execute(),
            ad.AttrValueError,
            "float32.*float64",
        ),
    ],
)
def test_mistakes_are_named(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


def test_defaults_inference_and_replacement():
    operation = ad.Operation("Concat").add_input_list([A.astype(np.float32)] * 2)
    before = operation.attrs
    operation.set_attr_int("axis", 5).set_attr_int("axis", 1)
    assert dict(before) == {"axis": 0, "T": np.float32, "N": 2}
    assert operation.execute()[0].shape == (3, 6)


def test_add_attrs_replaces_nothing_and_reset_drops_everything():
    source = ad.Operation("Sum").add_input(A).set_attr_int_list("axis", [0, 1])
    source.set_attr_bool("keepdims", True)
    target = ad.Operation("Max").set_attr_int("axis", 1).add_attrs(source.attrs)
    assert target.add_input(A).execute()[0].tolist() == [[3], [6], [9]]
    target.reset("Mean")
    assert (target.inputs, dict(target.attrs)) == ((), {"axis": None, "keepdims": False})


def test_an_input_is_taken_as_it_was_when_added():
    data = np.ones(2)
    operation = ad.Operation("Neg").add_input(data)
    data[:] = 5
    assert operation.execute()[0].tolist() == [-1, -1]


def test_an_index_is_an_attribute_and_its_arrays_are_inputs():
    operation = ad.Operation("GetItem").add_input(A).set_attr_index("index", np.s_[1:, [2, 0]])
    assert operation.execute()[0].tolist() == [[6, 4], [9, 7]]


def test_three_doors_to_one_op():
    a = ad.tensor(A)
    with ad.Tape() as tape:
        a @ a
        np.matmul(a, a)
        ad.Operation("MatMul").add_input(a).add_input(a).execute()
    first, *others = tape.records
    assert [(r.op, r.attrs) for r in others] == [(first.op, first.attrs)] * 2


def test_attributes_reach_the_kernel_the_record_and_the_rule():
    x, bias = ad.tensor(np.zeros((1, 2, 3))), ad.tensor([1.0, 2.0])
    with ad.Tape() as tape:
        operation = ad.Operation("BiasAdd").add_input(x).add_input(bias)
        (y,) = operation.set_attr_string("data_format", "NCHW").execute()
        operation.reset("CheckNumerics").add_input(y)
        (z,) = operation.set_attr_string("message", "layer 1").execute()
    assert y.tolist() == [[[1, 1, 1], [2, 2, 2]]]
    assert tape.records[1].attrs.get_string("message") == "layer 1"
    assert tape.gradient(z, bias).tolist() == [3, 3]
    with pytest.raises(ad.NumericsError, match="gradient of layer 1"):
        tape.gradient(z, bias, seed=np.full(z.shape, np.nan))
