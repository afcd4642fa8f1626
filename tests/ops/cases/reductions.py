import numpy as np

import autodiff as ad
from tests.ops.case import Case, newer, normal, positive

REDUCTIONS = [np.sum, np.mean, np.prod, np.max, np.min, np.var, np.std, np.median, np.ptp]
SKIPPING_NAN = [np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd, np.nanmax, np.nanmin]
SKIPPING_NAN += [np.nancumsum, np.nancumprod]
METHODS = "sum mean prod max min var std cumsum cumprod argmax argmin argsort any all"

integers = np.array([[3, 1, 2], [1, 4, 4]], np.int8)
mask = np.array([[True, False, True], [False, True, True]])
with_zeros = np.array([[0.0, 2.0, 3.0, 0.5, -1.0], [1.5, 0.0, -2.0, 0.0, 3.0], [0, 0, 0, 1, 2]])
with_nan = np.array([[0.5, np.nan, -2.0, 1.0], [np.nan, 1.5, 0.25, 3.0]])


def recurrence(a, b):
    y = b.copy()
    for i in range(1, len(y)):
        y[i] += a[i] * y[i - 1]
    return y


CASES = [
    *[Case(f, normal(2, 3)) for f in [*REDUCTIONS, np.amax, np.amin, np.average]],
    *[Case(f, normal(2, 3, 4), -2) for f in REDUCTIONS],
    *[Case(f, normal(2, 3, 2), (2, 0), keepdims=True) for f in REDUCTIONS],
    *[Case(f, normal(2, 3, 2), axis=(0, -1)) for f in (np.sum, np.prod, np.max, np.median)],
    *[Case(f, normal(3, 2), axis=0) for f in (np.mean, np.prod, np.min)],
    *[Case(f, normal(3), axis=()) for f in (np.sum, np.prod, np.max)],
    *[Case(f, normal()) for f in (np.sum, np.mean, np.prod, np.max, np.var, np.cumsum, np.argmax)],
    *[Case(f, normal(2, 0), 1) for f in (np.sum, np.prod, np.cumsum, np.cumprod, np.sort)],
    *[Case(f, normal(0, 2), 1) for f in (np.mean, np.max, np.std, np.sort)],
    *[Case(f, integers, 1) for f in [*REDUCTIONS, np.cumsum, np.cumprod, np.average]],
    *[Case(f, mask) for f in (np.sum, np.mean, np.max, np.var, np.cumsum, np.diff)],
    *[Case(f, integers, dtype=np.int8) for f in (np.sum, np.prod, np.mean, np.cumsum)],
    *[Case(f, normal(4), dtype=float) for f in (np.sum, np.mean, np.std, np.cumprod)],
    *[Case(f, normal(2, 3), 1, where=mask) for f in (np.sum, np.prod, np.mean, np.var, np.std)],
    *[Case(f, normal(2, 3), 0, initial=0.3, where=mask) for f in (np.sum, np.prod, np.max, np.min)],
    *[Case(f, mask, 0, keepdims=True) for f in (np.any, np.all, np.count_nonzero)],
    *[Case(f, mask, 1, where=np.array([True, False, True])) for f in (np.any, np.all)],
    *[Case(f, with_nan, 1) for f in SKIPPING_NAN],
    *[Case(f, integers) for f in (np.nansum, np.nanmean, np.nanmax)],
    Case(np.nanstd, with_nan, ddof=1),
    Case(np.nanmean, np.full(4, 2**62)),
    Case(lambda x: [getattr(x, name)(-1) for name in METHODS.split()], normal(2, 3)),
    Case(np.sum, normal(2, 3), 1, None, None, 1),
    Case(np.sum, normal(70, 60), 1),
    Case(np.max, normal(2, 0), 1, initial=1.0),
    Case(np.var, normal(2, 3), 1, ddof=1),
    Case(np.std, normal(2, 3), correction=1),
    Case(lambda x, centre: np.std(x, 1, mean=centre), normal(2, 3), normal(2, 1)),
    Case(np.average, normal(2, 3), 1, positive(3), True),
    Case(np.average, normal(2, 3), None, positive(2, 3), keepdims=True),
    Case(np.average, normal(2, 3, 4), (2, 0), positive(4, 2)),
    Case(np.average, normal(2, 3), 0, returned=True),
    Case(np.average, integers, 0, [1, 3]),
    Case(np.median, with_nan[:, 1:], 1, smooth=False),
    Case(np.quantile, normal(7), 0.3),
    Case(np.quantile, normal(2, 5), [0, 0.4, 1], 1, keepdims=True),
    Case(np.quantile, normal(1), 0.5),
    Case(np.percentile, normal(3, 2, 2), [[10, 90]], (0, 1)),
    Case(np.percentile, integers, 30),
    Case(np.cov, normal(2, 5)),
    Case(np.cov, normal(5), normal(5), bias=True),
    Case(np.cov, normal(5, 2), rowvar=False, ddof=2),
    Case(np.corrcoef, normal(2, 5), normal(5)),
    Case(lambda w: np.bincount([2, 0, 2], w, minlength=4), normal(3)),
    Case(np.bincount, integers[1], vmap=False),
    # Products are smooth at zeros, although the usual rules fail there.
    *[Case(f, with_zeros, axis) for f in (np.prod, np.cumprod) for axis in (None, 0, 1)],
    *[Case(f, normal(3, 4), axis) for f in (np.cumsum, np.cumprod) for axis in (None, 0, -1)],
    Case(newer("cumulative_sum"), normal(2, 3), axis=-1, include_initial=True),
    Case(newer("cumulative_prod"), normal(3), include_initial=True),
    Case(ad.op_def("Recurrence"), normal(7, 2), normal(7, 2), reference=recurrence),
    Case(np.diff, normal(2, 4)),
    Case(np.diff, normal(4, 2), 2, 0),
    Case(np.diff, normal(2), 3),
    Case(np.diff, normal(2), 0),
    Case(np.diff, normal(2, 3), 1, -1, normal(), normal(2, 2)),
    Case(np.ediff1d, normal(2, 2), to_begin=1.0),
    *[Case(np.sort, normal(3, 4), axis) for axis in (None, 0, -1)],
    *[Case(np.argsort, normal(3, 4), axis) for axis in (None, 0)],
    *[Case(f, normal(3, 4), 1, keepdims=True) for f in (np.argmax, np.argmin)],
    Case(np.argmax, normal(3, 4), keepdims=True),
    Case(np.argsort, integers, kind="stable"),
    Case(ad.op_def("Rank"), integers, reference=lambda x: np.array([[2, 0, 1], [0, 1, 1]])),
    Case(lambda x: np.partition(x, 2)[2], normal(6)),
    Case(lambda x: np.argpartition(x, -2, axis=0)[-2], normal(6, 2)),
    Case(np.searchsorted, np.arange(4.0) + 0.5, 3 * positive(2, 3), "right", smooth=False),
    Case(lambda a, v: np.searchsorted(a, v, sorter=np.argsort(a)), normal(5), normal(3)),
    *[Case(f.reduce, normal(3, 2)) for f in (np.add, np.multiply, np.maximum, np.minimum)],
    *[Case(f.reduce, mask, 1) for f in (np.logical_and, np.logical_or)],
    Case(np.add.reduce, normal(3, 2), None, keepdims=True),
    Case(np.logaddexp.reduce, normal(5, 2)),
    Case(np.logaddexp.reduce, normal(3, 2), None, keepdims=True),
    Case(np.logaddexp.reduce, normal(0, 2), smooth=False),
    *[
        Case(f.accumulate, normal(2, 5), 1)
        for f in (np.add, np.multiply, np.maximum, np.minimum, np.logaddexp)
    ],
]
