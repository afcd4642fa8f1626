import numpy as np

import autodiff as ad
from autodiff.interop.protocols import UFUNCS
from tests.ops.case import Case, between, normal, positive

ANYWHERE = """negative positive conjugate square exp exp2 expm1 sin cos arctan sinh cosh tanh
    arcsinh deg2rad radians rad2deg degrees absolute fabs sinc sign floor ceil trunc rint fix round
    around isnan isinf isfinite isposinf isneginf signbit logical_not modf copy real imag"""
POSITIVE = "sqrt cbrt reciprocal log log2 log10 log1p"
WITHIN_ONE = "tan arcsin arccos arctanh"
BINARY = """add subtract multiply maximum minimum fmax fmin hypot arctan2 logaddexp logaddexp2
    copysign heaviside less less_equal greater greater_equal equal not_equal logical_and logical_or
    logical_xor isclose"""
POSITIVE_BINARY = "divide power float_power remainder fmod floor_divide divmod"
BITWISE = [np.bitwise_and, np.bitwise_or, np.bitwise_xor]

integers = np.array([[3, 1, 2], [1, 4, 4]])
mask = np.array([[True, False, True], [False, False, True]])
with_gaps = np.array([0.5, np.nan, -2.0, np.inf, -np.inf])

NUMPYS = [ufunc for ufunc in UFUNCS if getattr(np, ufunc.__name__, None) is ufunc]


def functions(names):
    return [getattr(np, name) for name in names.split()]


def operators(a, b):
    return a + b, a - b, a * b, a / b, a**b, a % b, a // b, -a, +a, abs(a), *divmod(a, b)


def with_numbers(x):
    return 2 + x, 2 - x, 2 * x, 2 / x, 2**x, 7 % x, 7 // x, x + 1.5, x / 3, x % 0.3, 0.5**x


def outer_operands(ufunc):
    if ufunc in BITWISE:
        return integers, integers[0]
    return positive(2), integers[0] if ufunc is np.ldexp else positive(3)


def with_keywords(ufunc):
    if ufunc in (*BITWISE, np.invert):
        return Case(ufunc, *[integers] * ufunc.nin, dtype=np.int8)
    if ufunc is np.ldexp:
        return Case(ufunc, normal(3), integers, order="C")
    low, high = (1.5, 2) if ufunc is np.arccosh else (0.2, 0.8)
    operands = [between(low, high, 2, 2) for _ in range(ufunc.nin)]
    return Case(ufunc, *operands, dtype=ufunc(*operands).dtype)


CASES = [
    *[Case(f, 2 * normal(2, 3)) for f in functions(ANYWHERE)],
    *[Case(f, positive(2, 3)) for f in functions(POSITIVE)],
    *[Case(f, between(-0.8, 0.8, 2, 3)) for f in functions(WITHIN_ONE)],
    *[Case(f, normal(2, 1), normal(3)) for f in functions(BINARY)],
    *[Case(f, 3 * positive(2, 1), positive(3)) for f in functions(POSITIVE_BINARY)],
    *[Case(f, integers, integers[0]) for f in BITWISE],
    *[Case(f.outer, *outer_operands(f)) for f in NUMPYS if f.nin == 2 and not f.signature],
    # 0-d, empty and integer arrays, and Python numbers on either side.
    *[Case(f, positive()) for f in functions("sqrt exp tanh abs floor sinc")],
    *[Case(f, normal(0, 3), normal(3)) for f in functions("multiply maximum logaddexp")],
    *[Case(f, integers) for f in functions("sqrt fabs sinc modf round floor abs")],
    *[Case(f, positive(3), integers) for f in functions("power divide maximum hypot ldexp")],
    *[Case(f, integers, positive(3)) for f in functions("power remainder logaddexp")],
    *[
        Case(lambda x, f=f: (f(x, 1.1), f(2, x)), positive(3), name=f.__name__)
        for f in functions("maximum fmin hypot arctan2 logaddexp logaddexp2 fmod float_power")
    ],
    Case(operators, 3 * positive(2, 3), positive(3)),
    Case(operators, np.float64(2.3), np.float64(0.7)),
    Case(with_numbers, positive(3)),
    Case(lambda a, b: (a < b, a <= b, a > b, a >= b, a == b, a != b), integers, integers[0]),
    Case(lambda a, b: (a & b, a | b, a ^ b, ~a, True & a, np.invert(b)), mask, mask[0]),
    Case(lambda x: [x**n for n in (0, 1, 2, 3, -1, 2.0, True)], -positive(3)),
    Case(lambda x: x ** np.arange(4), normal(2, 1)),
    Case(lambda x, m: x * m + m, normal(3), mask),
    Case(np.arccosh, 1 + positive(3)),
    Case(np.cbrt, -positive(3)),
    Case(np.remainder, 3 * normal(4), -positive(4)),
    Case(np.fmod, -3 * positive(4), positive(4)),
    Case(np.sinc, np.array([0.0, 1e-9, 0.01, -0.079, 0.08])),
    Case(lambda h: np.heaviside([0.0, 1.0, -1.0], h), normal(3)),
    Case(lambda x: np.fmax(x, [np.nan, 0.0]) + np.fmin([np.nan, 0.0], x), normal(2)),
    Case(lambda x: (x.round(1), x.conj(), x.real, x.copy()), normal(3)),
    Case(round, np.float64(1.234), 2),
    Case(np.isclose, np.array([1.0, np.nan]), np.array([1.2, np.nan]), 0.5, equal_nan=True),
    Case(np.where, mask, normal(3), normal(2, 1)),
    Case(lambda x: np.where(x > 0, x, 0.1 * x) + np.where(x > 0, 1, x), normal(5)),
    Case(np.where, normal(3), normal(3), 2.0),
    Case(lambda x: np.select([x < -0.5, x < 0.5], [x * x, -x], 3), normal(8)),
    Case(np.clip, normal(8), -0.5, 0.5),
    Case(np.clip, normal(4, 3), -positive(3) / 2, positive(4, 1) / 2),
    Case(np.clip, normal(4), 0.5, -0.5),
    Case(lambda x: (x.clip(0), x.clip(max=0), np.clip(x, None, 0), x.clip(0, max=1)), normal(4)),
    Case(np.clip, integers, 2, 3),
    Case(np.nan_to_num, with_gaps, nan=1.0, posinf=2.0, neginf=-3.0),
    Case(np.nan_to_num, with_gaps, smooth=False),
    Case(np.nan_to_num, integers),
    Case(np.astype, normal(3), np.float64),
    Case(np.astype, normal(3), np.float32, smooth=False),
    Case(lambda x, n: (x.astype(int), x.astype(bool), n.astype("f4")), 5 * normal(3), integers),
    Case(ad.check_numerics, normal(3)),
    Case(ad.stop_gradient, normal(3), smooth=False),
    *map(with_keywords, NUMPYS),
    Case(np.divide, integers, 2, dtype="f4"),
    Case(np.power, 2, -integers, dtype=float, where=True, out=None),
    Case(np.add, 3 * normal(3), 1.5, dtype=int, casting="unsafe"),
    # The ops that only rules use.
    Case(ad.op_def("Step"), normal(3), normal(2, 1)),
    Case(ad.op_def("Share"), normal(3), normal(2, 1)),
    Case(ad.op_def("IdentityN"), normal(3), normal(2)),
    Case(
        ad.custom_gradient(lambda x: (x * x, lambda g: 2 * x * g)), normal(3), reference=np.square
    ),
]
