"""A value and its gradient through SciPy and the FFT: ours beside autograd, on one thread.

Run as `python -m tests.benchmarks.scientific [WORKLOAD ...]`.
"""

import importlib
import statistics
import sys
from types import SimpleNamespace

import autograd
import numpy
from threadpoolctl import threadpool_limits

import autodiff as ad
from tests.benchmarks.timing import print_table, time_in_turn

rng = numpy.random.default_rng(0)


def library(np, scipy, **differing):
    names = ("special", "stats", "linalg", "signal", "integrate")
    modules = {name: importlib.import_module(f"{scipy}.{name}") for name in names}
    return SimpleNamespace(np=importlib.import_module(np), **modules, **differing)


OURS = library("numpy", "autodiff.scipy", value_and_grad=ad.value_and_grad, pack=tuple)
AUTOGRAD = library(
    "autograd.numpy",
    "autograd.scipy",
    value_and_grad=autograd.value_and_grad,
    pack=importlib.import_module("autograd.builtins").tuple,
)


def robust_regression():
    """Student's t likelihood with normal and gamma priors, on 500 points."""
    x, y = rng.standard_normal((500, 5)), rng.standard_normal(500)

    def loss(lib, p):
        scale, df = lib.np.exp(p[5]), 2 + lib.np.exp(p[6])
        prior = lib.stats.norm.logpdf(p[:5], 0, 3).sum() + lib.stats.gamma.logpdf(df, 2)
        return prior + lib.stats.t.logpdf(y, df, x @ p[:5], scale).sum()

    return loss, 0.1 * rng.standard_normal(7)


def negative_binomial():
    """A likelihood written with `gammaln` and `expit`, on 1,000 counts."""
    counts = rng.negative_binomial(5, 0.4, 1000)

    def loss(lib, p):
        np, gammaln = lib.np, lib.special.gammaln
        r, q = np.exp(p[0]), lib.special.expit(p[1])
        return np.sum(gammaln(counts + r) - gammaln(r) + counts * np.log(q) + r * np.log(1 - q))

    return loss, numpy.array([1.0, 0.2])


def gaussian_mixture():
    """Five full-covariance components, on 500 points in 3 dimensions."""
    x = rng.standard_normal((500, 3))

    def loss(lib, p):
        np, logpdf = lib.np, lib.stats.multivariate_normal.logpdf
        parts = [logpdf(x, m[0], m[1:] @ m[1:].T + np.eye(3)) for m in p]
        return lib.special.logsumexp(np.stack(parts), axis=0).sum()

    return loss, rng.standard_normal((5, 4, 3))


def gaussian_process():
    """The marginal likelihood of 100 points, by a Cholesky factor and a triangular solve."""
    x, y = numpy.linspace(0, 5, 100), rng.standard_normal(100)
    distances = (x[:, None] - x) ** 2

    def loss(lib, p):
        np = lib.np
        kernel = np.exp(p[0] - distances * np.exp(p[1])) + np.exp(p[2]) * np.eye(100)
        factor = np.linalg.cholesky(kernel)
        whitened = lib.linalg.solve_triangular(factor, y, lower=True)
        return np.sum(whitened**2) / 2 + np.sum(np.log(np.diag(factor)))

    return loss, numpy.zeros(3)


def deblurring():
    """A 64 by 64 image and its 5 by 5 blur, through `signal.convolve`."""
    seen = rng.standard_normal((60, 60))

    def loss(lib, p):
        return lib.np.sum((lib.signal.convolve(p[:64], p[64:, :5], mode="valid") - seen) ** 2)

    return loss, rng.standard_normal((69, 64))


def predator_and_prey():
    """Four rates of the Lotka-Volterra equations, fitted at 30 times with `odeint`."""
    times = numpy.linspace(0, 10, 30)

    def loss(lib, p):
        def slope(y, t, p):
            return lib.np.stack([y[0] * (p[0] - p[1] * y[1]), y[1] * (p[2] * y[0] - p[3])])

        y = lib.integrate.odeint(slope, numpy.array([2.0, 1.0]), times, lib.pack((p,)))
        return lib.np.sum((y - 1) ** 2)

    return loss, numpy.array([1.0, 0.6, 0.5, 1.2])


def spectrum_fit():
    """The magnitudes of a windowed real FFT of 1,024 samples."""
    window, target = numpy.hanning(1024), rng.random(513)

    def loss(lib, x):
        return lib.np.sum((lib.np.abs(lib.np.fft.rfft(window * x)) - target) ** 2)

    return loss, rng.standard_normal(1024)


def phase_retrieval():
    """The intensity behind a 64 by 64 phase mask, through `fft2`."""
    target = rng.random((64, 64))

    def loss(lib, phase):
        np = lib.np
        return np.sum((np.abs(np.fft.fft2(np.exp(1j * phase))) ** 2 / 4096 - target) ** 2)

    return loss, rng.standard_normal((64, 64))


def spectral_steps():
    """Twenty pseudo-spectral steps of Burgers' equation on 128 points."""
    k = numpy.arange(65)

    def loss(lib, u):
        fft = lib.np.fft
        for _ in range(20):
            u = fft.irfft(numpy.exp(-1e-3 * k**2) * (fft.rfft(u) - 5e-3j * k * fft.rfft(u * u)))
        return lib.np.sum(u**2)

    return loss, numpy.sin(numpy.linspace(0, 2 * numpy.pi, 128, endpoint=False))


WORKLOADS = [
    *[robust_regression, negative_binomial, gaussian_mixture, gaussian_process],
    *[deblurring, predator_and_prey, spectrum_fit, phase_retrieval, spectral_steps],
]


def timed(workload):
    loss, point = workload()

    def run_with(lib):
        value_and_grad = lib.value_and_grad(lambda p: loss(lib, p))
        return lambda: value_and_grad(point)

    runs = {"ours": run_with(OURS), "autograd": run_with(AUTOGRAD)}
    for found, expected in zip(runs["ours"](), runs["autograd"](), strict=True):
        numpy.testing.assert_allclose(found, expected, atol=1e-4 * numpy.abs(expected).max())
    return time_in_turn(runs)


def main(names):
    rows, gains = [], []
    for workload in [each for each in WORKLOADS if each.__name__ in names or not names]:
        seconds = timed(workload)
        gains.append(seconds["autograd"] / seconds["ours"])
        times = [f"{1e3 * each:.3g}" for each in seconds.values()]
        rows.append([workload.__name__.replace("_", " "), *times, f"{gains[-1]:.1f}x"])
    rows.append(["geometric mean", "", "", f"**{statistics.geometric_mean(gains):.1f}x**"])
    print_table(["Workload", "Ours (ms)", "autograd (ms)", "Gain"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1:])
