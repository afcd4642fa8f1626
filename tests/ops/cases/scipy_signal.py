"""Filter design, spectra, windows and peaks. On plain arrays, each function is SciPy's."""

import numpy as np

from autodiff.core.tree import leaves
from autodiff.scipy import ndimage, signal
from autodiff.scipy.signal import windows
from tests.ops.case import Case, normal, positive


def case(function, *args, skip=0, vmap=True, float32=False, **options):
    """The results in real parts, without the first `skip`, such as frequencies and times."""

    def parts(*args):
        args = [x[()] if type(x) is np.ndarray else x for x in args]  # SciPy wants fs as a scalar.
        results = leaves(function(*args, **options))[skip:]
        return [(y.real, y.imag) if y.dtype.kind == "c" else y for y in results]

    made = Case(parts, *args, vmap=vmap, float32=float32)
    made.name = f"scipy_signal-{function.__name__}"
    return made


def on_values(function, *args, **options):
    return case(function, *args, vmap=False, **options)


def number(x):
    return np.float64(x)


BAND = np.array([0.2, 0.55])
SECTIONS = np.array([[0.3, 0.5, 0.2, 1, -0.5, 0.2], [1, -1, 0.4, 1, 0.3, 0.1]])
HILLS = np.array([0.1, 1.3, 0.6, 0.9, 2.4, 1.7, -0.3, 0.35, 1.1, 0.8, 1.0, -0.6])


def with_unit_lead(function):
    """SciPy insists that each denominator starts with exactly 1."""

    def call(free, **options):
        return function(np.hstack([free[:, :3], np.ones((2, 1)), free[:, 4:]]), **options)

    call.__name__ = function.__name__
    return call


def kaiser_firwin(cutoff, beta):
    return signal.firwin(8, cutoff, window=("kaiser", beta), fs=4)


def gaussian_stft(x, std):
    return signal.stft(x, window=("gaussian", std), nperseg=6)


def inverse_stft(real, imag, **options):
    return signal.istft(real + 1j * imag, **options)


def complex_welch(real, imag):
    return signal.welch(real + 1j * imag, nperseg=5, return_onesided=False)


def peak_properties(x):
    found = signal.find_peaks(x, height=0.95, threshold=0.01, width=0.1)[1]
    return [y for _, y in sorted(found.items()) if y.dtype.kind == "f"]


def widths(x, rel_height):
    return signal.peak_widths(x, [1, 4, 8], rel_height)


CASES = [
    on_values(signal.butter, 3, number(0.3)),
    on_values(signal.butter, 3, BAND, "bandstop", output="sos"),
    on_values(signal.cheby1, 2, 1, number(2), "high", False, "zpk", number(10)),
    on_values(signal.cheby2, 3, 30, BAND, "band", analog=True),
    on_values(signal.ellip, 3, 1, 30, number(0.4), output="sos"),
    on_values(signal.bessel, 2, BAND, "band", output="zpk", norm="mag"),
    on_values(signal.iirfilter, 2, BAND),
    on_values(signal.iirnotch, number(2), number(5), number(10)),
    on_values(signal.iirpeak, number(0.3), number(5)),
    on_values(signal.bilinear, positive(2), positive(3), number(1.5)),
    on_values(kaiser_firwin, number(0.7), number(3)),
    on_values(signal.firwin, 7, BAND, pass_zero=False),
    on_values(signal.firwin, 7, BAND, width=0.3, scale=False),
    on_values(signal.firwin, 5, number(0.4), pass_zero="highpass"),
    case(signal.lfilter_zi, normal(2), np.array([2.0, -0.6, 0.3]), float32=True),
    case(with_unit_lead(signal.sosfilt_zi), SECTIONS),
    case(with_unit_lead(signal.sosfreqz), SECTIONS, worN=4, fs=3, skip=1),
    case(signal.medfilt, normal(7), float32=True),
    case(signal.medfilt, normal(4, 3), (3, 1)),
    case(windows.gaussian, 5, number(1.2)),
    case(windows.kaiser, 6, number(4), sym=False),
    case(windows.exponential, 5, number(1.3), number(2), False),
    case(windows.tukey, 8, number(0.7)),
    case(signal.get_window, number(3), 5),
    case(signal.stft, normal(13), nperseg=6, skip=2, float32=True),
    case(
        signal.stft, normal(9, 2), number(2), positive(4), 4, 3, 5, "linear", False, "odd", axis=0
    ),
    case(gaussian_stft, normal(9), number(1.5), skip=2),
    case(inverse_stft, normal(4, 3), normal(4, 3), skip=1, float32=True),
    case(inverse_stft, normal(2, 3, 4), normal(2, 3, 4), nperseg=5, noverlap=3, skip=1),
    case(inverse_stft, normal(4, 3), normal(4, 3), input_onesided=False, scaling="psd", skip=1),
    case(signal.spectrogram, normal(20), nperseg=8, skip=2, float32=True),
    case(signal.spectrogram, normal(12, 2), nperseg=5, axis=0, mode="magnitude", skip=2),
    case(signal.csd, normal(2, 12), normal(2, 10), nperseg=6, skip=1),
    case(signal.coherence, normal(14), normal(14), nperseg=5, skip=1, float32=True),
    case(complex_welch, normal(9), normal(9), skip=1),
    *[
        case(signal.chirp, positive(4), number(1), number(2), number(1.5), method, number(30))
        for method in ("linear", "quadratic", "log", "hyperbolic")
    ],
    case(signal.chirp, positive(4), number(1), 2, number(3), "quad", vertex_zero=False),
    on_values(peak_properties, HILLS),
    *[on_values(widths, HILLS, number(rel_height)) for rel_height in (0.4, 1.2)],
    on_values(ndimage.gaussian_filter, normal(4, 5), np.array([1.0, 0.7]), (0, 1), mode="mirror"),
    on_values(ndimage.gaussian_filter1d, normal(4, 2), number(1.3), 0, 3, float32=True),
    case(ndimage.gaussian_filter1d, normal(6), number(1.3), radius=2, mode="constant", cval=2),
    case(ndimage.correlate1d, normal(2, 5), normal(4), mode="nearest", origin=1, float32=True),
]
