import numpy as np

import autodiff as ad
from autodiff import nn
from tests.nn import reference
from tests.ops.case import Case, normal


def conv(x_shape, filters_shape, options, **spelled_out):
    return Case(
        lambda x, filters: nn.conv2d(x, filters, **options),
        *[normal(*x_shape), normal(*filters_shape)],
        reference=lambda x, filters: reference.conv2d(x, filters, **spelled_out),
        name=f"conv2d{options}",
    )


def pool(name, shape, options, *spelled_out):
    return Case(
        lambda x: getattr(nn, name)(x, **options),
        normal(*shape),
        reference=lambda x: getattr(reference, name)(x, *spelled_out),
        name=f"{name}{options}",
    )


ONE = ((1, 1), (1, 1))

CASES = [
    Case(
        lambda x, filters, bias: nn.conv2d(x, filters, bias, groups=2),
        *[normal(2, 4, 3, 3), normal(6, 2, 2, 2), normal(6)],
        reference=lambda x, filters, bias: (
            reference.grouped(reference.conv2d, x, filters, 2) + bias[:, None, None]
        ),
        name="conv2d_in_groups",
    ),
    Case(
        lambda x, filters: nn.conv1d(x, filters, stride=2, padding=1, dilation=2),
        *[normal(2, 2, 7), normal(3, 2, 2)],
        reference=lambda x, filters: reference.conv2d(
            x[:, :, None], filters[:, :, None], (1, 2), ((0, 0), (1, 1)), (1, 2)
        )[:, :, 0],
        name="conv1d",
    ),
    Case(
        lambda x, filters, bias: nn.conv_transpose2d(x, filters, bias, 2, 1, 1, 2, groups=2),
        *[normal(2, 4, 2, 3), normal(4, 1, 2, 3), normal(2)],
        reference=lambda x, filters, bias: (
            bias[:, None, None]
            + reference.grouped(
                reference.conv_transpose2d, x, filters, 2, stride=2, padding=1, extra=1, dilation=2
            )
        ),
        name="conv_transpose2d",
    ),
    Case(
        nn.conv_transpose1d,
        *[normal(1, 4), normal(1, 1, 3)],
        reference=lambda x, filters: np.convolve(x[0], filters[0, 0])[None],
    ),
    conv((2, 2, 4, 5), (3, 2, 2, 3), {}),
    conv((2, 3, 2, 2), (2, 3, 1, 1), {"padding": "valid"}),
    conv((2, 1, 5, 6), (2, 1, 3, 3), {"stride": 2, "padding": 1}, stride=(2, 2), padding=ONE),
    conv((1, 2, 4, 4), (1, 2, 2, 3), {"padding": "same"}, padding=((0, 1), (1, 1))),
    conv(
        *[(1, 1, 5, 6), (1, 1, 3, 3), {"padding": "same", "stride": 2}],
        stride=(2, 2),
        padding=((1, 1), (0, 1)),
    ),
    conv(
        *[(1, 2, 5, 5), (2, 2, 2, 2), {"stride": (1, 3), "padding": (0, 2), "dilation": (2, 1)}],
        stride=(1, 3),
        padding=((0, 0), (2, 2)),
        dilation=(2, 1),
    ),
    conv((0, 2, 3, 3), (2, 2, 2, 2), {}),
    Case(
        nn.conv2d,
        *[normal(2, 3, 3), normal(3, 2, 2, 2), normal(3)],
        reference=lambda x, filters, b: reference.conv2d(x[None], filters)[0] + b[:, None, None],
    ),
    *[
        case
        for name in ("max_pool2d", "avg_pool2d")
        for case in [
            pool(name, (2, 2, 4, 4), {}, (2, 2), (2, 2)),
            pool(name, (1, 2, 5, 7), {"size": (2, 3)}, (2, 3), (2, 3)),
            pool(name, (2, 1, 5, 4), {"size": 3, "stride": 2, "padding": 1}, (3, 3), (2, 2), ONE),
        ]
    ],
    Case(nn.max_pool2d, normal(1, 2, 2), reference=lambda x: x.max(keepdims=True)),
    Case(nn.avg_pool2d, normal(1, 2, 2), reference=lambda x: x.mean(keepdims=True)),
    Case(
        ad.op_def("Col2Im"),
        normal(1, 2, 1, 2, 1),
        image=(1, 3),
        window=(1, 2),
        reference=lambda columns, **_: (
            np.pad(columns[0, 0], [(0, 0), (0, 1), (0, 0)])
            + np.pad(columns[0, 1], [(0, 0), (1, 0), (0, 0)])
        ).reshape(1, 1, 1, 3),
    ),
    Case(
        ad.op_def("Unpool"),
        normal(1, 1, 1, 1),
        np.array([False, True, True]).reshape(1, 3, 1, 1, 1),
        image=(1, 3),
        window=(1, 3),
        reference=lambda values, winners, **_: values * winners.ravel(),
    ),
    Case(
        ad.op_def("PoolWinners"),
        np.array([[[[1, 3, 3]]]]),
        np.array([[[[3]]]]),
        window=(1, 3),
        reference=lambda x, y, window: (x == y).reshape(1, 3, 1, 1, 1),
    ),
]
