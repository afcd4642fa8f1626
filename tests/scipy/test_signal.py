"""What the op table's single points cannot show: every option, edge cases, and refusals."""

import itertools

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff.core.tree import leaves
from autodiff.scipy import ndimage, signal

X = np.random.default_rng(0).standard_normal(40)


def flat(result):
    values = np.concatenate([np.ravel(y) for y in leaves(result)])
    return np.concatenate([values.real, values.imag])


def assert_same_value(f, x):
    for ours, scipys in zip(leaves(f(ad.tensor(x))), leaves(f(x)), strict=True):
        assert (np.shape(ours), np.asarray(ours).dtype) == (
            np.shape(scipys),
            np.asarray(scipys).dtype,
        )
        assert_allclose(
            np.asarray(ours), scipys, 1e-10, 1e-12 * np.max(np.abs(scipys), initial=1e-3)
        )


def assert_matches_scipy(f, x, step=1e-6):
    """Compare the value with SciPy's, and the derivative with SciPy's central difference."""
    x = np.asarray(x, float)
    assert_same_value(f, x)
    dx = np.random.default_rng(1).uniform(0.5, 1.5, x.shape)
    expected = (flat(f(x + step * dx)) - flat(f(x - step * dx))) / (2 * step)
    assert_allclose(ad.jvp(lambda x: flat(f(x)), (x,), (dx,))[1], expected, 1e-5, 1e-6)


@pytest.mark.parametrize("ftype", ["butter", "cheby1", "cheby2", "ellip", "bessel"])
@pytest.mark.parametrize("btype", ["low", "high", "bandpass", "bandstop"])
def test_every_iir_design(ftype, btype):
    edges = [0.13, 0.71] if "band" in btype else 0.27
    for order, analog, output in itertools.product([1, 4, 5], [False, True], ["ba", "sos", "zpk"]):
        if (ftype, btype, order, analog, output) == ("cheby2", "bandpass", 5, True, "sos"):
            continue  # SciPy itself fails to pair these zeros.

        def design(edges, settings=(1, 40, btype, analog, ftype, output), order=order):
            return signal.iirfilter(order, edges, *settings)

        assert_same_value(design, np.array(edges))
        # Rounding decides the order of roots and sections that tie, so compare what has no order.
        merged = {"ba": lambda ba: ba, "sos": lambda sos: (sos.sum(0), (sos**2).sum(0))}.get(
            output, lambda zpk: [np.sum(np.exp(part)) for part in zpk]
        )
        assert_matches_scipy(lambda edges, f=design, g=merged: g(f(edges)), edges)


def test_a_band_whose_two_real_poles_meet():
    def design(edges):
        return signal.butter(1, edges, "band", output="sos")

    assert_matches_scipy(design, [0.25, 0.75])


def test_a_narrow_filter_of_high_order():
    assert_same_value(lambda w: signal.butter(12, w, "band", output="sos"), np.array([1e-3, 2e-3]))


@pytest.mark.parametrize("boundary", ["zeros", "even", "odd", "constant", None])
@pytest.mark.parametrize(("size", "overlap", "nfft"), [(8, None, None), (7, 5, None), (6, 0, 9)])
def test_short_time_transforms(boundary, size, overlap, nfft):
    settings = {"fs": 3, "window": "hamming", "nperseg": size, "noverlap": overlap, "nfft": nfft}

    def there_and_back(x):
        f, t, Z = signal.stft(x, boundary=boundary, scaling="psd", **settings)
        return f, t, Z, signal.istft(Z * Z, boundary=bool(boundary), scaling="psd", **settings)

    assert_matches_scipy(there_and_back, X)


@pytest.mark.parametrize("mode", ["psd", "complex", "magnitude", "angle", "phase"])
def test_every_kind_of_spectrogram(mode):
    assert_matches_scipy(lambda x: signal.spectrogram(x, 7, nperseg=9, mode=mode), X)


@pytest.mark.parametrize("method", ["logarithmic", "hyperbolic"])
@pytest.mark.parametrize("f1", [1.0, 3.0])
def test_a_chirp_with_equal_frequencies_or_past_its_singularity(method, f1):
    def chirp(f1):
        return signal.chirp(np.linspace(0, 2, 8), 1, 1, f1, method)

    assert_matches_scipy(chirp, f1, step=1e-4)


@pytest.mark.parametrize("name", ["gaussian", "kaiser", "tukey"])
def test_short_and_periodic_windows(name):
    for size, sym, width in itertools.product([0, 1, 2, 7], [True, False], [0.6, 1.5]):
        window = getattr(signal.windows, name)
        assert_matches_scipy(lambda w, f=window, n=size, sym=sym: f(n, w, sym), width)


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap", "constant", "grid-wrap"])
@pytest.mark.parametrize("function", [ndimage.convolve1d, ndimage.correlate1d])
def test_edges_and_origins_of_image_filters(function, mode):
    for taps, origin in itertools.product([3, 4, 11], [-1, 0, 1]):
        options = {"mode": mode, "cval": 0.5, "origin": origin}
        assert_matches_scipy(lambda x, o=options: function(x[:4], x[4:], **o), X[: 4 + taps])


def test_smoothing_a_long_signal():
    assert_matches_scipy(lambda sigma: ndimage.gaussian_filter1d(np.tile(X, 200), sigma), 2.3)


def test_a_nan_in_an_image_spreads_only_as_far_as_in_scipy():
    image = np.tile(X, (30, 1))
    image[3, -1] = np.nan
    expected = ndimage.gaussian_filter(image, 1.0)
    assert_allclose(ndimage.gaussian_filter(ad.tensor(image), 1.0).numpy(), expected)


def test_peaks_are_plain_indices_and_their_properties_keep_gradients():
    def total_height(x):
        peaks, found = signal.find_peaks(x, height=x.mean(), distance=3)
        assert type(peaks) is np.ndarray
        return found["peak_heights"].sum() + x[signal.argrelmin(x)].sum()

    expected = np.zeros_like(X)
    expected[scipy.signal.find_peaks(X, height=X.mean(), distance=3)[0]] = 1
    expected[scipy.signal.argrelmin(X)] = 1
    assert_allclose(ad.grad(total_height)(X), expected)
    assert_matches_scipy(lambda x: signal.find_peaks(x, width=0, rel_height=1, wlen=7), X)
    assert_matches_scipy(lambda x: signal.find_peaks(x, height=9, width=0), X)


def test_a_root_at_zero_comes_last_and_moves():
    p = np.array([1.0, -3, 2, 0])
    assert_same_value(np.roots, p)
    assert_allclose(ad.grad(lambda p: np.roots(p)[-1])(p), [0, 0, 0, -0.5], atol=1e-12)


@pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")
@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda v: signal.cheby1(2, v, 0.3)[0], "rp="),
        (lambda v: signal.ellip(2, 0.1, 40 * v, 0.3)[0], "rs="),
        (lambda v: signal.firwin(5, 0.3, width=v), "width="),
        (lambda v: signal.get_window(("chebwin", 100 * v), 5), "chebwin"),
        (lambda v: signal.welch(v * X, nperseg=8, average="median")[1], "average="),
        (lambda v: signal.istft(v * np.ones((3, 3)), time_axis=0, freq_axis=1)[1], "_axis="),
        (lambda v: signal.bilinear([v, -2 * v], [1, 1])[0], "leading zeros"),
        (lambda v: np.roots(v * np.array([0, 1, 2])), "leading coefficient"),
        (lambda v: ndimage.gaussian_filter(X, v, axes=[0]), "axes="),
    ],
)
def test_what_has_no_derivative_here_is_refused_by_name(call, named):
    with pytest.raises(ad.LeavesTapeError, match=named):
        ad.grad(lambda v: call(v).sum())(0.5)


def test_a_design_checks_its_arguments_as_scipy_does():
    with pytest.raises(ValueError, match="0 < Wn < 1"):
        ad.grad(lambda w: signal.butter(2, w)[0].sum())(1.5)


@pytest.mark.parametrize(
    "f",
    [
        lambda v: signal.butter(2, v, output="sos"),
        lambda v: signal.find_peaks(v * X, height=0.5)[0],
        lambda v: ndimage.gaussian_filter1d(X, v),
    ],
)
def test_trace_refuses_what_depends_on_values(f):
    with pytest.raises(ad.FrozenValueError):
        ad.trace(f, 0.3)


def test_the_steady_state_ignores_leading_zeros_of_the_denominator():
    state = signal.lfilter_zi(ad.tensor([1.0, 2]), ad.tensor([0.0, 2, 1]))
    assert_allclose(state, scipy.signal.lfilter_zi([1, 2], [2, 1]))
