import numpy as np

from tests.ops.case import Case, between, normal, positive

integers = np.array([[3, 0, 2], [1, 4, 4]])
knots = np.array([-1.0, -0.3, 0.4, 1.5])

CASES = [
    *[Case(f, normal(2, 3)) for f in (np.zeros_like, np.ones_like)],
    Case(np.empty_like, normal(2), reference=np.zeros_like),
    Case(np.zeros_like, normal(2), int, shape=(2, 3)),
    Case(np.ones_like, integers, shape=4),
    Case(np.full_like, normal(2, 3), normal(3), mixed=False),
    Case(np.full_like, integers, 2.5),
    Case(np.full_like, integers, np.inf, float),
    Case(np.linspace, normal(), normal(), 4),
    Case(np.linspace, 0, normal(2), 3, False, True, axis=-1),
    *[Case(np.linspace, normal(), 1, num) for num in (0, 1)],
    Case(np.linspace, np.array(-3), np.array(4), 4, dtype=int),
    Case(np.logspace, normal(), 1, 3, base=2),
    Case(np.meshgrid, normal(2), normal(3)),
    Case(np.meshgrid, normal(2), normal(3), normal(), indexing="ij", sparse=True),
    Case(np.vander, np.array([0.0, 1.5, -2.0])),
    Case(np.vander, normal(2), 4, True),
    Case(np.polyval, normal(3), normal(2, 2)),
    Case(np.polyval, [1, 0, 2], normal()),
    Case(np.interp, between(-2, 2, 2, 4), knots, normal(4)),
    Case(np.interp, np.array([-3.0, 0.0, 3.0]), knots, normal(4), -7.0, 7.0),
    Case(np.interp, normal(), [0.0], [2.0]),
    Case(np.interp, np.array([0.5, 1.0, np.inf, np.nan]), [0, 1, 1, 2], [0, 1, 5, 6], smooth=False),
    *[
        Case(f, normal(n), normal(m), mode)
        for f in (np.convolve, np.correlate)
        for mode in ("full", "same", "valid")
        for n, m in ((5, 2), (2, 5))
    ],
    Case(np.convolve, normal(3), normal(3), "valid"),
    Case(np.convolve, normal(3), [1, 2]),
    Case(np.trapezoid, normal(2, 4), dx=0.5),
    Case(np.trapezoid, normal(4, 2), knots, axis=0),
    Case(np.trapezoid, normal(2, 3), normal(2, 3)),
    Case(np.gradient, normal(2, 4)),
    Case(np.gradient, normal(4, 3), knots, 0.5),
    Case(np.gradient, normal(2, 4), positive(), axis=-1),
    Case(np.gradient, integers[0]),
    Case(np.gradient, normal(3), np.array([5, 2, 1], np.uint8)),
    Case(np.gradient, np.array([1.0, np.nan, 2.0]), smooth=False),
    # Questions about the shape and dtype.
    Case(lambda x: x * (np.shape(x)[0] + np.ndim(x) + np.size(x) + np.size(x, 1)), normal(2, 3)),
    Case(lambda x: x.astype(np.result_type(x, 1.0, np.int8)), normal(2)),
    Case(lambda x: x * [np.iscomplexobj(x), np.isrealobj(x), np.can_cast(x, "f8")], normal(3)),
    *[
        Case(lambda x, f=f: x[f(x)], normal(3, 3), name=f.__name__)
        for f in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from)
    ],
    # Questions about the values.
    *[
        Case(f, integers.astype(float), smooth=False, vmap=False)
        for f in (np.nonzero, np.flatnonzero, np.argwhere, np.where, np.lexsort)
    ],
    *[Case(f, np.array([np.nan, 1.0, 2.0]), vmap=False) for f in (np.nanargmax, np.nanargmin)],
    *[Case(f, knots, knots, vmap=False) for f in (np.allclose, np.array_equal, np.array_equiv)],
    Case(np.allclose, knots, knots + 0.1, atol=0.01, vmap=False),
    Case(np.digitize, normal(3), knots, vmap=False),
    Case(np.isin, knots, [0.4], vmap=False),
    Case(lambda x: x.nonzero(), normal(3), vmap=False),
]
