import numpy as np
import scipy.stats

from autodiff.scipy import stats
from tests.ops.case import Case, between, normal, positive


def method(family, name, *args, **options):
    ours, theirs = (getattr(getattr(module, family), name) for module in (stats, scipy.stats))
    return Case(ours, *args, reference=theirs, name=f"{family}.{name}", float32=False, **options)


def of_counts(family, name, counts, *args):
    """The counts stay out of the table's arguments, since their neighbours are impossible."""
    ours, theirs = (getattr(getattr(module, family), name) for module in (stats, scipy.stats))
    return Case(
        lambda *args: ours(counts, *args),
        *args,
        reference=lambda *args: theirs(counts, *args),
        name=f"{family}.{name}",
        float32=False,
    )


def covariance(size):
    """Not symmetric, so that reading the wrong triangle shows."""
    return 0.2 * normal(size, size) + 2 * np.eye(size)


# Every formula is checked against SciPy in tests/scipy/test_stats.py. These cover the modes.
CASES = [
    method("norm", "logpdf", normal(3), normal(), positive(2, 1)),
    method("norm", "cdf", normal(3), normal(), positive()),
    method("norm", "ppf", between(0.1, 0.9, 3), normal(), positive()),
    method("norm", "entropy", normal(), positive()),
    method("t", "logpdf", normal(3), 3 * positive(), normal(), positive()),
    method("gamma", "pdf", np.array([-1.0, 0.7, 2.0]), positive(), 0, positive()),
    method("gamma", "logsf", positive(2), positive()),
    method("beta", "logpdf", between(0.1, 0.9, 3), positive(), positive()),
    of_counts("poisson", "logpmf", [0, 1, 4], positive()),
    of_counts("binom", "cdf", [0, 2, 5], 5, between(0.3, 0.6)),
    method("multivariate_normal", "logpdf", normal(4, 3), normal(3), covariance(3)),
    method("multivariate_normal", "pdf", normal(2), [0, 1], positive(2)),
    method("multivariate_normal", "logpdf", normal(3), normal(), positive()),
    method("multivariate_normal", "entropy", None, covariance(2)),
    method("multivariate_t", "logpdf", normal(3, 2), normal(2), covariance(2), 3 * positive()),
    method("dirichlet", "logpdf", between(0.2, 0.4, 2, 4), positive(3)),
    Case(stats.zscore, normal(4, 2), ddof=1),
    *[
        Case(f, normal(5, 2), bias=bias, float32=False)
        for f in (stats.skew, stats.kurtosis)
        for bias in (True, False)
    ],
    Case(lambda x: stats.gaussian_kde(x).logpdf([0, 1]), normal(4), name="kde", float32=False),
    Case(
        lambda x, y: stats.linregress(x, y).pvalue,
        normal(5),
        normal(5),
        name="linregress",
        float32=False,
    ),
    Case(lambda x: stats.trim_mean(x, 0.25), normal(5), name="trim_mean"),
    Case(stats.entropy, positive(3, 2), reference=scipy.stats.entropy),
    Case(stats.entropy, positive(3), positive(3), base=2, float32=False),
]
