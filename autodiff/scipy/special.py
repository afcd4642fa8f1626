"""Special functions. SciPy's own ufuncs reach these ops, so they take tensors with no edit."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.special as sp

from autodiff import nn
from autodiff.core.errors import NoGradientError
from autodiff.core.op import Singularity
from autodiff.core.tensor import Array
from autodiff.interop.protocols import UFUNCS, Unsupported, implements
from autodiff.ops.arguments import as_array, as_dtype
from autodiff.ops.define import elementwise, flat
from autodiff.ops.elementwise import activations, arithmetic, transcendental
from autodiff.ops.elementwise.cones import abs_slope
from autodiff.ops.elementwise.identity import stop
from autodiff.scipy import kernels
from autodiff.scipy.mirroring import mirror, replaces, setting

__getattr__, __dir__ = mirror(__name__)

UFUNCS[sp.expm1], UFUNCS[sp.log1p] = transcendental.expm1, transcendental.log1p
UFUNCS[sp.exp2], UFUNCS[sp.cbrt] = transcendental.exp2, arithmetic.cbrt

_PROBABILITY = Singularity((0, 1), domain=(0, 1))
_AT_ZERO = Singularity((0,), domain=(0, np.inf))
_POLE = Singularity((0,))


def _no_rule(what: str) -> Callable[..., Array]:
    def rule(*arguments: Array) -> Array:
        raise NoGradientError(
            f"There is no derivative with respect to {what}. If it is meant as a constant, "
            "apply ad.stop_gradient to it."
        )

    return rule


# The error function and the normal distribution.

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_SQRT_2PI = math.sqrt(2 * math.pi)


def _inverse_mills_ratio(x: Array) -> Array:
    """The normal density over the distribution function. Far to the left, both underflow."""
    is_left = np.real(x) < 0
    left, right = np.where(is_left, x, 0), np.where(is_left, 0, x)
    ratio = np.where(
        is_left,
        2 / sp.erfcx(left / -math.sqrt(2)),
        np.exp(-0.5 * right * right) / sp.ndtr(right),
    )
    return ratio / _SQRT_2PI


elementwise("SciPyErf", sp.erf, lambda g, y, x: g * (_ERF_SLOPE * np.exp(-x * x)), saturates=True)
elementwise(
    "SciPyErfc", sp.erfc, lambda g, y, x: g * (-_ERF_SLOPE * np.exp(-x * x)), saturates=True
)
elementwise("SciPyErfcx", sp.erfcx, lambda g, y, x: g * (2 * x * y - _ERF_SLOPE))
elementwise("SciPyErfi", sp.erfi, lambda g, y, x: g * (_ERF_SLOPE * np.exp(x * x)))
elementwise("SciPyDawson", sp.dawsn, lambda g, y, x: g * (1 - 2 * x * y))
elementwise("SciPyFaddeeva", sp.wofz, lambda g, y, z: g * (_ERF_SLOPE * 1j - 2 * z * y))
elementwise(
    "SciPyErfInv",
    sp.erfinv,
    lambda g, y, x: g * (np.exp(y * y) / _ERF_SLOPE),
    singularity=Singularity((-1, 1), (-1, 1)),
)
elementwise(
    "SciPyErfcInv",
    sp.erfcinv,
    lambda g, y, x: g * (np.exp(y * y) / -_ERF_SLOPE),
    singularity=Singularity((0, 2), (0, 2)),
)
elementwise(
    "SciPyNdtr", sp.ndtr, lambda g, y, x: g * (np.exp(-0.5 * x * x) / _SQRT_2PI), saturates=True
)
elementwise(
    "SciPyLogNdtr", sp.log_ndtr, lambda g, y, x: g * _inverse_mills_ratio(x), saturates=True
)
elementwise(
    "SciPyNdtri",
    sp.ndtri,
    lambda g, y, x: g * (_SQRT_2PI * np.exp(0.5 * y * y)),
    singularity=_PROBABILITY,
)
elementwise("SciPyNdtriExp", sp.ndtri_exp, lambda g, y, x: g / _inverse_mills_ratio(y))


@implements(sp.voigt_profile)
def _voigt_profile(x: Array, sigma: Array, gamma: Array) -> Array:
    # Far from the peak the derivatives of wofz cancel badly, and those of its series do not.
    z = x + 1j * gamma
    is_far = (np.abs(z) > 40 * sigma) & (sigma >= 0) & (gamma >= 0)
    far, width = np.where(is_far, z, 1), np.where(is_far, 1, sigma)
    series: Array = 1.0
    for k in range(11, 0, -2):
        series = 1 + series * k * (sigma / far) ** 2
    near = sp.wofz(z / (width * math.sqrt(2))) / (width * _SQRT_2PI)
    return np.real(np.where(is_far, 1j / np.pi * series / far, near))


# The logistic function, entropies, and the Box-Cox transform.

UFUNCS[sp.expit] = activations.sigmoid
elementwise("SciPyLogit", sp.logit, lambda g, y, x: g / (x * (1 - x)), singularity=_PROBABILITY)


@implements(sp.log_expit)
def _log_expit(x: Array) -> Array:
    return -activations.softplus(-x)


def _ratio(a: Array, b: Array) -> Array:
    """a / b, where 0 / 0 is 0: with a = 0, a * log(b) is 0 whatever b is."""
    return a / np.where((a == 0) & (b == 0), 1, b)


elementwise(
    "SciPyXLogY", sp.xlogy, lambda g, y, a, b: g * np.log(b), lambda g, y, a, b: g * _ratio(a, b)
)
elementwise(
    "SciPyXLog1pY",
    sp.xlog1py,
    lambda g, y, a, b: g * np.log1p(b),
    lambda g, y, a, b: g * _ratio(a, 1 + b),
)
elementwise("SciPyEntr", sp.entr, lambda g, y, x: -g * (np.log(x) + 1), singularity=_AT_ZERO)
elementwise(
    "SciPyRelEntr",
    sp.rel_entr,
    lambda g, y, a, b: g * (np.log(a / b) + 1),
    lambda g, y, a, b: -g * _ratio(a, b),
)


@implements(sp.kl_div)
def _kl_div(x: Array, y: Array) -> Array:
    return sp.rel_entr(x, y) - x + y


@implements(sp.exprel)
def _exprel(x: Array) -> Array:
    # Near 0 the derivatives of expm1(x) / x cancel badly, and those of its series do not.
    is_small = np.abs(x) < 0.1
    small, large = np.where(is_small, x, 0), np.where(is_small, 1, x)
    series: Array = 1.0
    for k in range(12, 1, -1):
        series = 1 + series * small / k
    return np.where(is_small, series, np.expm1(large) / large)


@implements(sp.boxcox)
def _boxcox(x: Array, power: Array) -> Array:
    return _boxcox_of_log(np.log(x), power)


@implements(sp.boxcox1p)
def _boxcox1p(x: Array, power: Array) -> Array:
    return _boxcox_of_log(np.log1p(x), power)


def _boxcox_of_log(log: Array, power: Array) -> Array:
    """(x ** power - 1) / power, in a form that is smooth where the power passes through 0."""
    at_zero = (log == -np.inf) & (power > 0)
    log = np.where(at_zero, 0, log)
    return np.where(at_zero, -1 / np.where(at_zero, power, 1), log * _exprel(power * log))


# The gamma and beta functions.


_zeta: Any = elementwise(
    "SciPyZeta",
    kernels.hurwitz_zeta,
    _no_rule("the exponent of zeta, or the order of polygamma"),
    lambda g, y, s, q: g * (-s * _zeta(s + 1, q)),
    label="zeta",
)
elementwise(
    "SciPyDigamma", sp.psi, lambda g, y, x: g * _zeta(2.0, x), label="digamma", singularity=_POLE
)
elementwise("SciPyGamma", sp.gamma, lambda g, y, x: g * (y * sp.psi(x)), singularity=_POLE)
elementwise("SciPyGammaLn", sp.gammaln, lambda g, y, x: g * sp.psi(x), singularity=_POLE)
elementwise("SciPyLogGamma", sp.loggamma, lambda g, y, x: g * sp.psi(x), singularity=_AT_ZERO)
flat("SciPyGammaSign", sp.gammasgn)
elementwise(
    "SciPyBeta",
    sp.beta,
    lambda g, y, a, b: g * (y * (sp.psi(a) - sp.psi(a + b))),
    lambda g, y, a, b: g * (y * (sp.psi(b) - sp.psi(a + b))),
)
elementwise(
    "SciPyBetaLn",
    sp.betaln,
    lambda g, y, a, b: g * (sp.psi(a) - sp.psi(a + b)),
    lambda g, y, a, b: g * (sp.psi(b) - sp.psi(a + b)),
)
elementwise(
    "SciPyPochhammer",
    sp.poch,
    lambda g, y, a, b: g * (y * (sp.psi(a + b) - sp.psi(a))),
    lambda g, y, a, b: g * (y * sp.psi(a + b)),
)
elementwise(
    "SciPyBinomial",
    sp.binom,
    lambda g, y, a, b: g * (y * (sp.psi(a + 1) - sp.psi(a - b + 1))),
    lambda g, y, a, b: g * (y * (sp.psi(a - b + 1) - sp.psi(b + 1))),
)
elementwise("SciPyRGamma", sp.rgamma, lambda g, y, x: -g * (y * sp.psi(x)))


@replaces(sp.zeta)
def zeta(x: Array, q: Array = None) -> Array:
    if q is None:
        raise Unsupported("no q")
    return _zeta(x, q)


@replaces(sp.polygamma)
def polygamma(n: Array, x: Array) -> Array:
    n = np.asarray(setting(n, "n"))
    order = np.maximum(n, 1.0)
    higher = (-1.0) ** (order + 1) * sp.gamma(order + 1) * _zeta(order + 1, x)
    return np.where(n == 0, sp.psi(x), higher) if np.any(n == 0) else higher


@replaces(sp.multigammaln)
def multigammaln(a: Array, d: int) -> Array:
    halves = as_array(a)[..., None] - np.arange(d) / 2
    total = sp.gammaln(np.where(halves > 0, halves, np.nan)).sum(axis=-1)
    return total + d * (d - 1) / 4 * math.log(math.pi)


# The incomplete gamma and beta functions are distribution functions. The slope with respect to x
# is the density. The slope with respect to a shape parameter has no closed form: it is the integral
# over one tail of the density's own slope. We take that by a fixed double-exponential quadrature,
# written in ops, so that it has derivatives in turn.

_STEP = 0.1
_GRID = np.arange(-3.6, 24, _STEP)
_NODES = np.exp(_GRID - np.exp(-_GRID))
_WEIGHTS = _STEP * _NODES * (1 + np.exp(-_GRID))


def _per_node(*values: Array) -> list[Array]:
    return [as_dtype(x, float)[..., None] for x in values]


def _in_range(shape: Array) -> Array:
    """Beyond these limits the nodes end too soon, or rounding drowns the density."""
    return np.where((shape > 1e-8) & (shape < 1e9), shape, np.nan)


def _gamma_density(a: Array, x: Array) -> Array:
    return np.exp(sp.xlogy(a - 1, x) - x - sp.gammaln(a))


def _gamma_shape_slope(a: Array, x: Array) -> Array:
    """The derivative of gammainc(a, x) with respect to a, as an integral over z = log(t)."""
    a, x = _per_node(_in_range(a), x)
    is_end = (x == 0) | (x == np.inf)
    x = np.where(is_end, 1, x)
    step = stop(np.where(x < a + 1, -1, 1) / (1 + np.abs(a - x) + np.sqrt(x)))
    z = np.minimum(np.log(x) + step * _NODES, 300)
    slopes = (z - sp.psi(a)) * np.exp(a * z - np.exp(z) - sp.gammaln(a))
    return (slopes * np.where(is_end, 0, -step)) @ _WEIGHTS


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    return np.exp(sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b))


def _beta_shape_slope(a: Array, b: Array, log_odds: Array) -> Array:
    """The derivative of betainc(a, b, x) with respect to a, as an integral over z = logit(t)."""
    a, b, start = _per_node(_in_range(a), _in_range(b), log_odds)
    is_end = np.isinf(start)
    start = np.where(is_end, 0, start)
    x = sp.expit(start)
    width = 1 / (1 + np.abs(a - (a + b) * x) + np.sqrt((a + b) * x * (1 - x)))
    step = stop(np.where(x < (a + 1) / (a + b + 2), -width, width))
    z = start + step * _NODES
    log_t = sp.log_expit(z)
    density = np.exp(a * log_t + b * sp.log_expit(-z) - sp.betaln(a, b))
    slopes = (log_t - sp.psi(a) + sp.psi(a + b)) * density
    return (slopes * np.where(is_end, 0, -step)) @ _WEIGHTS


def _declare_distribution(
    name: str, lower: Any, upper: Any, inverses: tuple[Any, Any], *slopes: Callable[..., Array]
) -> None:
    """Declare both tails of a distribution, and their inverses, from the lower tail's slopes.

    Each function takes the shape parameters and then x, so the last slope is the density. An
    inverse keeps the tail fixed, which gives its rules by implicit differentiation.
    """
    *shape_slopes, density = slopes

    def tail_rule(slope: Any, sign: int, g: Array, y: Array, *inputs: Array) -> Array:
        return g * (sign * slope(*inputs))

    def shape_rule(slope: Any, g: Array, y: Array, *inputs: Array) -> Array:
        return -g * (slope(*inputs[:-1], y) / density(*inputs[:-1], y))

    def probability_rule(sign: int, g: Array, y: Array, *inputs: Array) -> Array:
        return g * (sign / density(*inputs[:-1], y))

    shapes = "ab"[: len(shape_slopes)]
    for suffix, sign, tail, inverse in ("", 1, lower, inverses[0]), ("C", -1, upper, inverses[1]):
        rules = [partial(tail_rule, slope, sign) for slope in slopes]
        elementwise(name + suffix, tail, *rules, inputs=(*shapes, "x"))
        rules = [partial(shape_rule, slope) for slope in shape_slopes]
        rules.append(partial(probability_rule, sign))
        elementwise(f"{name}{suffix}Inv", inverse, *rules, inputs=(*shapes, "p"))


_declare_distribution(
    "SciPyGammaInc",
    sp.gammainc,
    sp.gammaincc,
    (sp.gammaincinv, sp.gammainccinv),
    _gamma_shape_slope,
    _gamma_density,
)
_declare_distribution(
    "SciPyBetaInc",
    sp.betainc,
    sp.betaincc,
    (sp.betaincinv, sp.betainccinv),
    lambda a, b, x: _beta_shape_slope(a, b, sp.logit(x)),
    lambda a, b, x: -_beta_shape_slope(b, a, -sp.logit(x)),
    _beta_density,
)


def _student_density(df: Array, t: Array) -> Array:
    return np.exp(-(df + 1) / 2 * np.log1p(t * t / df) - sp.betaln(df / 2, 0.5)) / np.sqrt(df)


def _student_shape_slope(df: Array, t: Array) -> Array:
    """Each tail of Student's t holds betainc(df / 2, 1 / 2, df / (df + t * t)) / 2."""
    is_flat = (t == 0) | np.isinf(t)
    t = np.where(is_flat, 1, t)
    through_shape = np.sign(t) * _beta_shape_slope(df / 2, 0.5, np.log(df / (t * t))) / 4
    return np.where(is_flat, 0, -through_shape - t * _student_density(df, t) / (2 * df))


elementwise(
    "SciPyStudentCdf",
    sp.stdtr,
    lambda g, y, df, t: g * _student_shape_slope(df, t),
    lambda g, y, df, t: g * _student_density(df, t),
    inputs=("df", "t"),
)
elementwise(
    "SciPyStudentQuantile",
    sp.stdtrit,
    lambda g, y, df, p: -g * (_student_shape_slope(df, y) / _student_density(df, y)),
    lambda g, y, df, p: g / _student_density(df, y),
    inputs=("df", "p"),
)


# A noncentral t variable is (Z + nc) / S, where Z is normal and df * S ** 2 is chi-squared. So its
# distribution function is the mean of ndtr(t * S - nc), and each slope is an integral over S.
# Outside the range of df that the nodes serve, the result is NaN.

_SPAN_STEP = 0.05
_SPAN = np.arange(-5, 3, _SPAN_STEP)


def _noncentral_terms(df: Array, nc: Array, t: Array) -> tuple[Array, Array]:
    """Nodes s around the integrand's peak, and the log of normal_pdf(t * s - nc) pdf(s) ds."""
    df, nc, t = _per_node(np.where((df >= 0.5) & (df <= 1e6), df, np.nan), nc, t)
    a, b = df + t * t, t * nc
    peak = (b + np.sqrt(b * b + 4 * a * (df + 1))) / (2 * a)
    width = stop(1 / np.sqrt(df + 1 + a * peak * peak))
    log_s = stop(np.log(peak)) + 2 * width * np.sinh(_SPAN)
    s = np.exp(log_s)
    log_density = df / 2 * (np.log(df / 2) + 2 * log_s - s * s) - sp.gammaln(df / 2)
    log_weights = np.log(4 * _SPAN_STEP * width * np.cosh(_SPAN) / _SQRT_2PI)
    return s, log_density - (t * s - nc) ** 2 / 2 + log_weights


def log_noncentral_student_density(df: Array, nc: Array, t: Array) -> Array:
    s, log_terms = _noncentral_terms(df, nc, t)
    return nn.logsumexp(log_terms + np.log(s), -1)


def _noncentral_shape_slope(df: Array, nc: Array, t: Array) -> Array:
    """As df grows, each quantile s of S moves, and t * s moves with it."""
    s, log_terms = _noncentral_terms(df, nc, t)
    a = _per_node(df)[0] / 2
    x = a * s * s
    density = np.maximum(x * _gamma_density(a, x), 1e-300)  # Far nodes would give 0 / 0.
    moves = -s / 4 * (_gamma_shape_slope(a, x) / density + 1 / a)
    return t * (moves * np.exp(log_terms)).sum(axis=-1)


elementwise(
    "SciPyNoncentralStudentCdf",
    sp.nctdtr,
    lambda g, y, df, nc, t: g * _noncentral_shape_slope(df, nc, t),
    lambda g, y, df, nc, t: -g * np.exp(_noncentral_terms(df, nc, t)[1]).sum(axis=-1),
    lambda g, y, df, nc, t: g * np.exp(log_noncentral_student_density(df, nc, t)),
    inputs=("df", "nc", "t"),
)


# Orthogonal polynomials. Each recurrence gives degree k + 1 from p and q, of degrees k and k - 1.


def _polynomial(family: Any, recurrence: Callable[..., Array], n: Array, x: Array) -> Array:
    n, x = setting(n, "n"), as_array(x)
    n, x = np.asarray(n), as_dtype(x, family(n, x.dtype.type(0)).dtype)
    if np.any(n % 1) or np.any(n < 0):
        raise Unsupported("a negative or fractional degree")
    p, q = 0.0 * x + 1, 0.0
    result = p * np.ones(n.shape, p.dtype)
    for k in range(int(n.max(initial=0))):
        p, q = recurrence(k, x, p, q), p
        result = np.where(n == k + 1, p, result) if k + 1 in n else result
    return result[()]


for _family, _recurrence in {
    sp.eval_legendre: lambda k, x, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1),
    sp.eval_laguerre: lambda k, x, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1),
    sp.eval_hermite: lambda k, x, p, q: 2 * (x * p - k * q),
    sp.eval_hermitenorm: lambda k, x, p, q: x * p - k * q,
    sp.eval_chebyt: lambda k, x, p, q: 2 * x * p - q if k else x * p,
    sp.eval_chebyu: lambda k, x, p, q: 2 * x * p - q,
}.items():
    implements(_family)(partial(_polynomial, _family, _recurrence))


# Bessel functions. The derivative of each is half a sum or difference of its two neighbours.

_bessel = partial(elementwise, inputs=("v", "x"))
_BY_ORDER = _no_rule("the order of a Bessel function")


def _scaled_iv_rule(g: Array, y: Array, v: Array, x: Array) -> Array:
    if np.iscomplexobj(x):
        raise NoGradientError(
            "ive cannot be differentiated for complex x. Write iv(v, x) * exp(-abs(x.real))."
        )
    return g * ((sp.ive(v - 1, x) + sp.ive(v + 1, x)) / 2 - y * abs_slope(x))


_bessel(
    "SciPyBesselJ", sp.jv, _BY_ORDER, lambda g, y, v, x: g * (sp.jv(v - 1, x) - sp.jv(v + 1, x)) / 2
)
_bessel(
    "SciPyBesselY", sp.yv, _BY_ORDER, lambda g, y, v, x: g * (sp.yv(v - 1, x) - sp.yv(v + 1, x)) / 2
)
_bessel(
    "SciPyBesselI", sp.iv, _BY_ORDER, lambda g, y, v, x: g * (sp.iv(v - 1, x) + sp.iv(v + 1, x)) / 2
)
_bessel(
    "SciPyBesselK",
    sp.kv,
    _BY_ORDER,
    lambda g, y, v, x: g * (sp.kv(v - 1, x) + sp.kv(v + 1, x)) / -2,
)
_bessel("SciPyScaledBesselI", sp.ive, _BY_ORDER, _scaled_iv_rule)
_bessel(
    "SciPyScaledBesselK",
    sp.kve,
    _BY_ORDER,
    lambda g, y, v, x: g * (y - (sp.kve(v - 1, x) + sp.kve(v + 1, x)) / 2),
)

for _any_order, _order_0, _order_1 in [
    (sp.jv, sp.j0, sp.j1),
    (sp.yv, sp.y0, sp.y1),
    (sp.iv, sp.i0, sp.i1),
    (sp.kv, sp.k0, sp.k1),
    (sp.ive, sp.i0e, sp.i1e),
    (sp.kve, sp.k0e, sp.k1e),
]:
    implements(_order_0)(partial(_any_order, 0.0))
    implements(_order_1)(partial(_any_order, 1.0))
UFUNCS[sp.yn], UFUNCS[sp.kn] = UFUNCS[sp.yv], UFUNCS[sp.kv]


# Elliptic and exponential integrals.

elementwise("SciPyEllipK", sp.ellipk, lambda g, y, x: g * ((sp.ellipe(x) / (1 - x) - y) / (2 * x)))
elementwise("SciPyEllipE", sp.ellipe, lambda g, y, x: g * ((y - sp.ellipk(x)) / (2 * x)))
elementwise("SciPyExp1", sp.exp1, lambda g, y, x: -g * (np.exp(-x) / x))
elementwise("SciPyExpi", sp.expi, lambda g, y, x: g * (np.exp(x) / x))


# Softmax and its relatives are not ufuncs, so only these versions take tensors.


@replaces(sp.softmax)
def softmax(x: Array, axis: Any = None) -> Array:
    return nn.softmax(x, axis)


@replaces(sp.log_softmax)
def log_softmax(x: Array, axis: Any = None) -> Array:
    return nn.log_softmax(x, axis)


@replaces(sp.logsumexp)
def logsumexp(
    a: Array, axis: Any = None, b: Array = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    if b is None and not return_sign:
        return nn.logsumexp(a, axis, bool(keepdims))
    a, b = np.broadcast_arrays(as_array(a), as_array(1 if b is None else b))
    if np.iscomplexobj(a) or np.iscomplexobj(b):
        raise Unsupported("complex values")
    b = as_dtype(b, np.result_type(a, 1.0)) if b.dtype.kind != "f" else b
    # A term of weight 0 adds nothing however large it is, but the weight still has a gradient.
    largest = stop(np.max(np.where(b == 0, -np.inf, a), axis, keepdims=True))
    shift = np.where(np.isfinite(largest), largest, 0)
    is_beyond = (b == 0) & ~(a - shift < math.log(np.finfo(b.dtype).max))
    total = np.sum(b * np.exp(np.where(is_beyond, -np.inf, a - shift)), axis, keepdims=keepdims)
    with np.errstate(divide="ignore", invalid="ignore"):
        result = np.log(np.abs(total) if return_sign else total) + shift.reshape(total.shape)
    return (result, np.sign(total)) if return_sign else result
