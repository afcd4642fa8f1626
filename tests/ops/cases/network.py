from functools import partial

import numpy as np
from scipy import special

from autodiff import nn
from tests.nn import reference
from tests.nn.reference import standardized
from tests.ops.case import Case, normal, positive

LABELS = np.array([[0, 3, 1], [3, 3, 2]])
MASK = np.array([[True, False, True], [False, True, True]])

loss = partial(Case, nn.cross_entropy, reference=reference.cross_entropy)

CASES = [
    Case(nn.silu, np.array([-3.0, 0.0, 0.7]), reference=lambda x: x * special.expit(x)),
    Case(
        nn.rms_norm,
        *[np.array([[1.0, -2, 2], [0.3, 0, 0.4]]), np.array([1.0, 2, 3])],
        reference=lambda x, scale: scale * x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6),
    ),
    *[
        Case(
            lambda logits, labels, how: nn.cross_entropy(logits, labels, how, ignore_index=-100),
            *[np.arange(12.0).reshape(4, 3) ** 0.5, np.array([2, -100, 0, 1]), how],
            reference=lambda logits, labels, how: reference.cross_entropy(
                logits[labels >= 0], labels[labels >= 0], how
            ),
            name="ignore_index",
        )
        for how in ("mean", "sum")
    ],
    Case(nn.relu, normal(2, 3), reference=lambda x: x * (x > 0)),
    Case(nn.leaky_relu, normal(2, 3), reference=lambda x: np.maximum(x, x / 100)),
    Case(nn.leaky_relu, normal(), -0.5, reference=lambda x, slope: max(x, slope * x)),
    Case(nn.sigmoid, 3 * normal(2, 3), reference=special.expit),
    Case(nn.sigmoid, normal(), reference=special.expit),
    Case(nn.sigmoid, np.array([0, 3], np.uint8), reference=lambda x: special.expit(x / 1)),
    Case(nn.softplus, 3 * normal(2, 3), reference=lambda x: np.log(1 + np.exp(x))),
    Case(nn.softplus, np.zeros(2), reference=lambda x: np.log(1 + np.exp(x))),
    Case(nn.gelu, 2 * normal(2, 3), reference=reference.gelu),
    Case(nn.gelu, normal(), reference=reference.gelu),
    Case(nn.gelu, 2 * normal(2, 3), approximate=True, reference=reference.gelu),
    Case(nn.softmax, normal(2, 3), reference=partial(special.softmax, axis=-1)),
    *[Case(nn.softmax, normal(2, 3, 2), axis, reference=special.softmax) for axis in (0, (0, 2))],
    Case(nn.softmax, normal(2, 3), None, reference=special.softmax),
    Case(nn.log_softmax, normal(2, 3), reference=partial(special.log_softmax, axis=-1)),
    Case(nn.log_softmax, normal(2, 3), axis=0, reference=special.log_softmax),
    Case(nn.logsumexp, normal(2, 3), reference=special.logsumexp),
    Case(nn.logsumexp, normal(), reference=lambda x: x),
    Case(nn.logsumexp, normal(2, 3), axis=-1, reference=special.logsumexp),
    Case(nn.logsumexp, normal(2, 3, 2), axis=(0, 2), keepdims=True, reference=special.logsumexp),
    Case(nn.one_hot, LABELS, 4, reference=lambda labels, classes: np.eye(classes)[labels]),
    loss(normal(3, 4), LABELS[0]),
    loss(normal(4), np.int64(2)),
    loss(normal(4), np.int64(2), "none"),
    *[loss(normal(2, 3, 4), LABELS, reduction) for reduction in ("mean", "sum", "none")],
    *[loss(normal(2, 4), positive(2, 4) / 4, reduction) for reduction in ("mean", "none")],
    Case(nn.bias_add, normal(2, 2, 3), normal(3), reference=np.add),
    Case(nn.bias_add, normal(2, 3, 2), normal(3), "NCHW", reference=lambda x, b, _: x + b[:, None]),
    Case(nn.layer_norm, normal(2, 4), reference=partial(standardized, axis=-1)),
    Case(nn.layer_norm, normal(2, 3, 2), axis=(1, 2), eps=0.1, reference=standardized),
    Case(
        nn.layer_norm,
        *[normal(2, 2, 4), normal(4), normal(4)],
        reference=lambda x, scale, shift: standardized(x, -1) * scale + shift,
    ),
    Case(nn.batch_norm, normal(4, 3), reference=partial(standardized, axis=0)),
    Case(
        nn.batch_norm,
        *[normal(2, 3, 3), normal(3), normal(3)],
        reference=lambda x, scale, shift: standardized(x, (0, 2)) * scale[:, None] + shift[:, None],
    ),
    Case(
        lambda x, mean, variance: nn.batch_norm(x, statistics=(mean, variance), axis=-1),
        *[normal(2, 2, 3), normal(3), positive(3)],
        reference=lambda x, mean, variance: (x - mean) / np.sqrt(variance + 1e-5),
        name="batch_norm",
    ),
    Case(
        nn.batch_statistics,
        normal(4, 3),
        reference=lambda x: (x.mean(0), x.var(0, ddof=1)),
        smooth=False,
    ),
    Case(
        lambda x, mask: nn.dropout(x, 0.25, mask=mask),
        *[normal(2, 3), MASK],
        reference=lambda x, mask: np.where(mask, x / 0.75, 0),
        name="dropout",
    ),
]
