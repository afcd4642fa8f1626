"""Statistics of samples and composed special functions, against SciPy and finite differences."""

import pickle

import numpy as np
import pytest
import scipy.special as sp
import scipy.stats
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff.scipy import stats

X, Y = np.random.default_rng(0).uniform(0.5, 3, (2, 7, 3))


def check(function, x):
    """`function(module, x)` gives an array or several, and each element's gradient is checked."""

    def flat(module, x):
        result = function(module, x)
        parts = result if isinstance(result, tuple) else [result]
        return np.concatenate([np.ravel(part) for part in parts]), [np.shape(y) for y in parts]

    (found, shapes), (expected, their_shapes) = flat(stats, ad.tensor(x)), flat(scipy.stats, x)
    assert shapes == their_shapes
    assert_allclose(found, expected, 1e-11, 1e-14)
    finite = np.isfinite(expected)
    step = 1e-6 * np.random.default_rng(1).normal(size=np.shape(x))
    ahead, behind = (flat(scipy.stats, x + way * step)[0][finite] for way in (1, -1))
    jacobian = ad.jacobian(lambda x: flat(stats, x)[0][finite])(x)
    assert_allclose(np.tensordot(jacobian, step, step.ndim), (ahead - behind) / 2, 1e-5, 1e-13)


def with_extras(result):
    return (*result, *result.confidence_interval(0.9), getattr(result, "df", 0))


@pytest.mark.parametrize("axis", [0, -1, None])
@pytest.mark.parametrize(
    "statistic",
    [
        lambda s, x, axis: s.gmean(x, axis),
        lambda s, x, axis: s.gmean(Y, axis, weights=x),
        lambda s, x, axis: s.trim_mean(x, 0.2, axis),
        lambda s, x, axis: s.sem(x, axis),
        lambda s, x, axis: s.sem(x, axis, ddof=0),
        lambda s, x, axis: s.iqr(x, axis),
        lambda s, x, axis: s.iqr(x, axis, (90, 20), "normal"),
        lambda s, x, axis: s.median_abs_deviation(x, axis, scale="normal"),
        lambda s, x, axis: s.median_abs_deviation(x, axis, np.mean, 2),
        lambda s, x, axis: s.moment(x, [0, 1, 2, 3], axis),
        lambda s, x, axis: s.moment(x, order=3, axis=axis, center=0.5),
        lambda s, x, axis: s.boxcox(x, x[0, 0] - 1),
        lambda s, x, axis: with_extras(s.pearsonr(x, Y, axis=axis)),
        lambda s, x, axis: with_extras(s.pearsonr(Y, x, alternative="greater", axis=axis)),
        lambda s, x, axis: with_extras(s.ttest_1samp(x, 1.5, axis)),
        lambda s, x, axis: with_extras(s.ttest_1samp(Y, x[0, 0], axis, alternative="less")),
        lambda s, x, axis: with_extras(s.ttest_ind(x, Y, axis=axis)),
        lambda s, x, axis: with_extras(s.ttest_ind(x, Y, axis=axis, equal_var=False)),
    ],
)
def test_a_statistic_along_an_axis(statistic, axis):
    check(lambda s, x: statistic(s, x, axis), X)


def test_samples_of_different_sizes_and_a_mean_for_each_column():
    check(lambda s, x: s.ttest_ind(x, Y[:4], equal_var=False, alternative="greater"), X)
    check(lambda s, x: s.ttest_ind([x[0], x[1], 2.0], Y[:, 0]), X[:, 0])
    check(lambda s, x: s.ttest_1samp(x, Y[0]), X)


def test_linregress():
    def line(s, x):
        result = s.linregress(x[:, 0], x[:, 1])
        return (*result, result.intercept_stderr)

    check(line, X)


def test_a_perfect_fit_has_a_gradient():
    x = np.arange(4.0)
    assert_allclose(ad.grad(lambda y: stats.linregress(x, y).slope)(3 * x), (x - 1.5) / 5)
    assert_allclose(stats.pearsonr(ad.tensor(x), 0.3 * x), (1, 0), atol=1e-15)


@pytest.mark.parametrize("name", ["iqr", "median_abs_deviation", "trim_mean"])
def test_sorting_does_not_hide_a_nan(name):
    extra = [0.25] * (name == "trim_mean")
    assert np.isnan(getattr(stats, name)(ad.tensor([1, 2, 3, 4, 5, np.nan]), *extra))


@pytest.mark.parametrize(
    "density",
    [
        lambda s, x: s.gaussian_kde(x[:, 0])(Y[:, 0]),
        lambda s, x: s.gaussian_kde(Y[:, 0]).logpdf(30 * x[0, 0]),
        lambda s, x: s.gaussian_kde(Y[:, 0], x[0, 0]).pdf([1, 2]),
        lambda s, x: s.gaussian_kde(x.T, "silverman").logpdf(Y.T),
        lambda s, x: s.gaussian_kde(Y.T, weights=x[:, 0]).evaluate(x[0]),
        lambda s, x: s.gaussian_kde([x[:, 0], x[:, 1]], lambda kde: 2 / kde.n).covariance,
        lambda s, x: s.gaussian_kde(x[:, 0]).integrate_box_1d(1, 2),
    ],
)
def test_gaussian_kde(density):
    check(density, X)


def test_gaussian_kde_of_arrays_is_scipys():
    kde = pickle.loads(pickle.dumps(stats.gaussian_kde(X.T)))
    assert np.array_equal(kde(Y.T), scipy.stats.gaussian_kde(X.T)(Y.T))


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (lambda x: stats.sem(x, nan_policy="omit"), "stats.sem with nan_policy="),
        (lambda x: stats.iqr(x, keepdims=True), "keepdims="),
        (lambda x: stats.ttest_ind(x, x, trim=0.2), "trim="),
        (lambda x: stats.boxcox(x), "no lmbda"),
        (lambda x: stats.linregress(x[:2], x[:2]), "3 or more points"),
        (lambda x: stats.gaussian_kde(x).resample(2), "gaussian_kde.resample"),
        (lambda x: stats.moment(x, x[0]), "order="),
        (lambda x: sp.eval_legendre(1.5, x), "fractional degree"),
    ],
)
def test_an_option_that_we_lack_is_refused_by_name(call, option):
    with pytest.raises(ad.LeavesTapeError, match=option):
        ad.grad(call)(X[:, 0])


@pytest.mark.parametrize("sigma", [0.7, 0.03, 1e-5])
def test_voigt_profile(sigma):
    x = np.array([-30, -1, 0, 0.2, 4])
    check(lambda _, p: sp.voigt_profile(x - p[0], p[1] * sigma, p[2]), np.array([0.1, 1, 0.4]))


def test_voigt_profile_at_its_gaussian_and_lorentzian_limits():
    x = np.array([0, 1.5, 20])
    for widths in (0, 0.4), (0.7, 0):
        assert_allclose(sp.voigt_profile(ad.tensor(x), *widths), sp.voigt_profile(x, *widths))


@pytest.mark.parametrize("n", [0, 1, 9, np.arange(5)[:, None]])
@pytest.mark.parametrize(
    "family", ["legendre", "laguerre", "hermite", "hermitenorm", "chebyt", "chebyu"]
)
def test_orthogonal_polynomials(family, n):
    check(lambda _, x: getattr(sp, f"eval_{family}")(n, x), np.array([-1, 0.1, 0.6, 2.5]))


def test_samples_that_do_not_vary():
    same = ad.tensor([0.1, 0.1, 0.1])
    with pytest.raises(ValueError, match="identical"):
        stats.linregress(same, X[0])
    for statistic in stats.zscore, stats.skew, stats.kurtosis:
        assert np.isnan(statistic(same)).all()
    with np.errstate(divide="ignore"):
        result = stats.ttest_ind(0 * same, np.ones(3), equal_var=False)
    assert (result.pvalue, result.df) == (0, 1)


def test_a_moment_of_negative_order_is_refused():
    with pytest.raises(ValueError, match="not negative"):
        stats.moment(ad.tensor(X), -1)


def test_the_median_deviation_of_an_odd_sample_has_a_second_derivative():
    slopes = ad.grad(stats.median_abs_deviation)(X[:, 0])
    curvature = ad.hessian(lambda x: stats.median_abs_deviation(x) ** 2)(X[:, 0])
    assert_allclose(curvature, 2 * np.outer(slopes, slopes))


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_a_correlation_does_not_depend_on_the_scale(scale):
    r = stats.pearsonr(ad.tensor(scale * X[:, 0]), Y[:, 0]).statistic
    assert_allclose(r, scipy.stats.pearsonr(X[:, 0], Y[:, 0]).statistic)
