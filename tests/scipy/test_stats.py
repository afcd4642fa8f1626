"""Every formula of every distribution, against SciPy's value and its finite differences."""

import numpy as np
import pytest
import scipy.special as sp
import scipy.stats
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff.scipy import special, stats

CONTINUOUS = {
    **dict.fromkeys(["norm", "cauchy", "logistic", "laplace", "gumbel_r", "uniform"], ()),
    **dict.fromkeys(["halfnorm", "halfcauchy", "expon", "rayleigh"], ()),
    **dict.fromkeys(["t", "skewnorm", "vonmises", "gamma", "chi2", "invgamma"], (2.6,)),
    **dict.fromkeys(["lognorm", "weibull_min", "pareto"], (1.3,)),
    **dict.fromkeys(["genextreme", "genpareto"], (0.4,)),
    **dict.fromkeys(["chi", "fisk", "invgauss"], (1.8,)),
    **dict.fromkeys(["beta", "f", "exponweib", "nct"], (1.7, 2.4)),
    "gumbel_l": (),
    "truncnorm": (0.1, 1.5),
}
DISCRETE = {
    "poisson": (2.5,),
    "bernoulli": (0.3,),
    "geom": (0.3,),
    "binom": (5, 0.3),
    "nbinom": (2.5, 0.3),
    "betabinom": (5, 1.5, 2.5),
}
POINTS = np.array([-3.0, -0.4, 0.5, 1.1, 2.9, 6.0])
COUNTS = np.array([-1, 0, 1, 1.5, 2, 5, 7])


def formulas(families):
    names = ("logpdf", "pdf", "logpmf", "pmf", "cdf", "sf", "logcdf", "logsf", "ppf", "isf")
    return [
        (family, name)
        for family in families
        for name in names
        if getattr(getattr(stats, family), name, len).__module__.startswith("autodiff")
    ]


def check(family, name, *args):
    """Each float among the arguments is differentiated, wherever the value is finite."""
    ours, theirs = (getattr(getattr(module, family), name) for module in (stats, scipy.stats))
    expected = theirs(*args)
    finite = np.isfinite(expected)
    for i in [i for i, x in enumerate(args) if np.result_type(x).kind == "f"]:
        if i == 0 and family in DISCRETE:
            continue

        def moved(function, step, i=i):
            return function(*args[:i], args[i] + step, *args[i + 1 :])

        assert_allclose(moved(ours, ad.tensor(0.0)), expected, 1e-9, 1e-14)
        slopes = (moved(theirs, 1e-6)[finite] - moved(theirs, -1e-6)[finite]) / 2e-6
        found = ad.grad(lambda step: moved(ours, step)[finite].sum())(0.0)
        assert_allclose(found, slopes.sum(), 1e-5, 1e-7)


@pytest.mark.parametrize(("family", "name"), formulas(CONTINUOUS))
def test_continuous(family, name):
    x = np.array([0.03, 0.4, 0.9]) if name in ("ppf", "isf") else POINTS
    check(family, name, x, *CONTINUOUS[family], 0.2, 1.4)


@pytest.mark.parametrize("shape", [-0.4, 0.0, 3.0])
@pytest.mark.parametrize(("family", "name"), formulas(["genextreme", "genpareto"]))
def test_a_shape_that_decides_the_support(family, name, shape):
    x = np.array([0.03, 0.4, 0.9]) if name in ("ppf", "isf") else POINTS
    check(family, name, x, shape, 0.2, 1.4)


@pytest.mark.parametrize(("family", "name"), formulas(DISCRETE))
def test_discrete(family, name):
    check(family, name, COUNTS, *DISCRETE[family])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("family", CONTINUOUS)
def test_the_ends_of_the_support_have_scipys_values(family):
    x = np.array([0.0, 1.0, np.nan])
    for _, name in formulas([family]):
        ours, theirs = (getattr(getattr(module, family), name) for module in (stats, scipy.stats))
        shapes = CONTINUOUS[family]
        assert_allclose(ours(ad.tensor(x), *shapes), theirs(x, *shapes), 1e-9, 1e-14, err_msg=name)


def test_a_parameter_out_of_range_gives_nan_in_value_and_gradient():
    assert np.isnan(ad.value_and_grad(lambda a: stats.gamma.logpdf(1.0, a))(-0.5)).all()
    assert np.isnan(ad.value_and_grad(lambda s: stats.norm.cdf(1.0, scale=s))(-1.0)).all()


def test_frozen_distributions():
    prior = stats.norm(1, scale=2)
    assert (prior.mean(), prior.interval(0)) == (1, (1, 1))
    assert ad.grad(prior.logpdf)(3.0) == -0.5
    assert ad.grad(lambda mean: stats.norm(mean, 2).logpdf(3))(1.0) == 0.5
    assert_allclose(
        ad.grad(lambda m: stats.multivariate_normal(m).logpdf([1, 2]))(np.zeros(2)), [1, 2]
    )
    with pytest.raises(TypeError, match="a, loc, scale"):
        stats.gamma.pdf(ad.tensor(1.0), shape=2)


def test_draws_are_reparameterised():
    draws = scipy.stats.t.rvs(3, size=4, random_state=0)
    assert_allclose(ad.jacobian(lambda s: stats.t(3, 1, s).rvs(4, random_state=0))(2.0), draws)
    with pytest.raises(ad.LeavesTapeError, match="shape parameter"):
        ad.grad(lambda a: stats.gamma.rvs(a))(2.0)


def test_multinomial():
    def log_likelihood(logits, stats=stats):
        return stats.multinomial.logpmf([[1, 2, 3], [0, 0, 6]], 6, special.softmax(logits)).sum()

    logits = np.array([0.1, -0.3, 0.5])
    value, gradient = ad.value_and_grad(log_likelihood)(logits)
    assert_allclose(value, log_likelihood(logits, scipy.stats))
    assert_allclose(gradient, np.array([1, 2, 9]) - 12 * sp.softmax(logits))


def slope_of(f, x):
    """A five-point difference, on the scale of x."""
    h = 1e-3 * np.minimum(x, 1)
    return (8 * (f(x + h) - f(x - h)) - f(x + 2 * h) + f(x - 2 * h)) / (12 * h)


@pytest.mark.parametrize("a", [1e-4, 0.03, 1.0, 7.5, 3000.0])
def test_the_incomplete_functions_have_slopes_in_their_shapes_far_into_the_tails(a):
    for tail in (1e-30, 1e-3, 0.4):
        for f, inverse in (sp.gammainc, sp.gammaincinv), (sp.gammaincc, sp.gammainccinv):
            x = inverse(a, tail)
            assert_allclose(ad.grad(f)(a, x), slope_of(lambda a: f(a, x), a), 1e-5)  # noqa: B023
        for b in (0.02, 2.5, 500.0):
            x = np.clip(sp.betaincinv(a, b, tail), 1e-200, 1 - 1e-9)
            found = ad.grad(sp.betainc, (0, 1))(a, b, x)
            by_a = slope_of(lambda a: sp.betainc(a, b, x), a)  # noqa: B023
            by_b = slope_of(lambda b: sp.betainc(a, b, x), b)  # noqa: B023
            assert_allclose(found, (by_a, by_b), 1e-4)


def test_the_order_of_a_bessel_function_is_refused():
    with pytest.raises(ad.NoGradientError, match="order of a Bessel"):
        ad.grad(sp.kv)(1.5, 2.0)


def test_a_weight_of_zero_in_logsumexp_has_a_gradient_and_hides_an_infinity():
    by_weight = ad.grad(lambda b: special.logsumexp([0.0, 1.0], b=b))(np.array([1.0, 0.0]))
    assert_allclose(by_weight, [1, np.e])
    assert ad.grad(special.logsumexp)(np.array([0, np.inf]), b=[1, 0]).tolist() == [1, 0]


@pytest.mark.parametrize("df", [0.5, 3.0, 58.0, 4000.0])
@pytest.mark.parametrize(("t", "nc"), [(0.0, 0.7), (2.0, 0.0), (-2.0, 1.5), (25.0, 20.0), (9, 2.0)])
def test_the_noncentral_t_has_slopes_over_the_range_of_a_power_analysis(df, t, nc):
    theirs, point = scipy.stats.nct, np.array([t, df, nc])
    name = "sf" if t > nc else "cdf"
    found = ad.grad(lambda p: getattr(stats.nct, name)(*p))(point)
    for slope, step in zip(found, np.diag([1e-4, 1e-4 * df, 1e-4]), strict=True):
        rise = getattr(theirs, name)(*point + step) - getattr(theirs, name)(*point - step)
        assert_allclose(slope, rise / (2 * step.sum()), 2e-5, 1e-15 if t else 1e-11)
    assert_allclose(stats.nct.pdf(ad.tensor(t), df, nc), theirs.pdf(t, df, nc), 1e-9)


@pytest.mark.parametrize("theta", [(2.0, -1.0, 1.5), (2.0, 1.0, 1.5), (2.0, -1.0, -1.5)])
def test_the_negative_log_likelihood(theta):
    x = np.array([0.5, 1.1, 2.9])
    value, gradient = ad.value_and_grad(stats.gamma.nnlf)(np.array(theta), x)
    assert_allclose(value, scipy.stats.gamma.nnlf(theta, x))
    if np.isfinite(value):
        expected = ad.grad(lambda p: -stats.gamma.logpdf(x, *p).sum())(np.array(theta))
        assert_allclose(gradient, expected)
