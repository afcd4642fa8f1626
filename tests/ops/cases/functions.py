"""Ops that run other ops: Call, and a traced function as an op."""

import numpy as np

import autodiff as ad
from tests.ops.case import Case, normal


def call(*inputs, f):
    return ad.Operation("Call").set_attr_function("f", f).add_input_list(inputs).execute()


def layer(x, weights):
    h = np.tanh(x @ weights)
    return h, (h * h).sum()


def traced_layer(x, weights):
    return ad.trace(layer, *[np.ones(each.shape, each.dtype) for each in (x, weights)])


CASES = [
    Case(call, normal(2, 3), normal(3), f="Mul", reference=lambda a, b, f: a * b),
    Case(
        lambda *args: call(*args, f=traced_layer(*args)),
        normal(2, 3),
        normal(3, 2),
        reference=layer,
        name="call_of_function",
    ),
    Case(
        lambda *args: traced_layer(*args)(*args),
        normal(2, 3),
        normal(3, 2),
        reference=layer,
        name="function",
    ),
]
