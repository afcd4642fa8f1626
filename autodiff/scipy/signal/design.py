"""Filter design, as a function of the cutoff frequencies.

SciPy first designs the filter from the plain values. That checks the arguments, and settles what a
small change of a cutoff leaves alone: the order of the poles, and how they pair into sections.
"""

from functools import partial, reduce
from typing import Any

import numpy as np
import scipy.signal

from autodiff.core.tensor import Array
from autodiff.interop.protocols import Unsupported
from autodiff.ops.arguments import as_double
from autodiff.scipy.mirroring import Function, on_values, replaces, setting
from autodiff.scipy.signal.filters import coefficients
from autodiff.scipy.signal.windows import get_window

# Zeros at 0, 1, -1 or infinity stay there. These are the numerators that they can give a section.
_FIXED_NUMERATORS = np.array(
    [[1, 2, 1], [1, -2, 1], [1, 0, -1], [1, 1, 0], [1, -1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1.0]]
)


def _bilinear_matrix(degree: int) -> Array:
    """The matrix that substitutes (z - 1) / (z + 1) for s in a polynomial, and clears fractions."""
    rows = [np.poly([1] * (degree - i) + [-1] * i) for i in range(degree + 1)]
    return np.reshape(rows, (degree + 1, degree + 1))


def _moved(roots: Array, edges: Array) -> Array:
    """Where the roots of the prototype, whose cutoff is 1, go. A band splits each root in two."""
    if len(edges) == 1:
        return roots * edges[0]
    middle = roots.astype(complex) * (edges[1] - edges[0]) / 2
    offset = np.sqrt(middle**2 - edges[0] * edges[1])
    return np.concatenate([middle + offset, middle - offset])


def _factors(roots: Array, edges: Array, analog: bool) -> Array:
    """The real polynomials that have the moved roots, as rows of three coefficients."""
    is_real = abs(roots.imag) <= 1e-13 * abs(roots)
    real, pairs = roots[is_real].real, _moved(roots[~is_real & (roots.imag > 0)], edges)
    rows = np.stack([np.ones(len(pairs)), -2 * pairs.real, pairs.real**2 + pairs.imag**2], axis=1)
    ones = np.ones(len(real))
    if len(edges) == 2:  # The two halves of a real root may meet, but their product stays smooth.
        last = [ones, -real * (edges[1] - edges[0]), ones * edges[0] * edges[1]]
        rows = np.concatenate([rows, np.stack(last, axis=1)])
        return rows if analog else rows @ _bilinear_matrix(2)
    lines = np.stack([ones, -real * edges[0]], axis=1)
    if not analog:
        rows, lines = rows @ _bilinear_matrix(2), lines @ _bilinear_matrix(1)
    return np.concatenate([rows, np.pad(lines, [(0, 0), (1, 0) if analog else (0, 1)])])


def _in_order_of(wanted: Array, *candidates: Array) -> Array:
    """For each root or row of SciPy's, the one of ours that equals it."""
    ours = np.concatenate(candidates)
    distances = abs(wanted[:, None] - ours)
    ours = ours[np.argmin(distances.sum(axis=2) if ours.ndim == 2 else distances, axis=1)]
    return ours if wanted.dtype.kind == "c" else ours.real


def _iir(
    N: int,
    Wn: Array,
    rp: Any = None,
    rs: Any = None,
    btype: str = "band",
    analog: bool = False,
    ftype: str = "butter",
    output: str = "ba",
    fs: Array = None,
) -> Any:
    N, rp, rs = setting(N, "N"), setting(rp, "rp"), setting(rs, "rs")
    design = partial(on_values(scipy.signal.iirfilter), N, rp=rp, rs=rs, ftype=ftype)
    scipys = partial(design, Wn, btype=btype, analog=analog, fs=fs)
    result = scipys(output=output)
    if N == 0:
        return result
    stops = btype.lower() in ("h", "hp", "high", "highpass", "bs", "bands", "bandstop", "stop")
    zeros, poles, gain = design(1, btype="high" if stops else "low", analog=True, output="zpk")

    edges = as_double(Wn).reshape(-1)[:2]
    if not analog:  # The bilinear transform warps frequencies, so start from warped ones.
        edges = np.tan(np.pi * edges / (2 if fs is None else fs))
    gain = gain * (edges[1] - edges[0] if len(edges) == 2 else edges[0]) ** (N - len(zeros))
    above, below = _factors(zeros, edges, analog), _factors(poles, edges, analog)
    if not analog:
        gain = gain * np.prod(above[:, 0]) / np.prod(below[:, 0])
        above, below = above / above[:, :1], below / below[:, :1]

    z, p, _ = scipys(output="zpk")
    if output.lower() == "zpk":
        zeros, poles = _moved(zeros, edges), _moved(poles, edges)
        if not analog:
            zeros, poles = (1 + zeros) / (1 - zeros), (1 + poles) / (1 - poles)
        return (
            _in_order_of(z, zeros, [0.0] if analog else [1.0, -1.0]),
            _in_order_of(p, poles),
            gain,
        )
    if output.lower() == "sos":
        sections = scipy.signal.zpk2sos(z, p, 1, analog=analog)
        b = _in_order_of(sections[:, :3], above, _FIXED_NUMERATORS)
        return np.hstack([np.vstack([gain * b[:1], b[1:]]), _in_order_of(sections[:, 3:], below)])
    fixed = np.atleast_1d(np.poly(z[len(edges) * len(zeros) :]))  # SciPy lists these zeros last.
    b, a = gain * reduce(np.convolve, above, fixed), reduce(np.convolve, below)
    return (b[-len(z) - 1 :], a[-len(p) - 1 :]) if analog else (b[: len(z) + 1], a[: len(p) + 1])


def _family(name: str) -> Function:
    ours = partial(_iir, btype="low", ftype=name)
    ours.__module__ = __name__
    return replaces(getattr(scipy.signal, name))(ours)


iirfilter = replaces(scipy.signal.iirfilter)(_iir)
butter, cheby1, cheby2, ellip = map(_family, ["butter", "cheby1", "cheby2", "ellip"])


@replaces(scipy.signal.bessel)
def bessel(
    N: int,
    Wn: Array,
    btype: str = "low",
    analog: bool = False,
    output: str = "ba",
    norm: str = "phase",
    fs: Array = None,
) -> Any:
    return _iir(N, Wn, None, None, btype, analog, f"bessel_{norm}", output, fs)


@replaces(scipy.signal.iirnotch)
def iirnotch(w0: Array, Q: Array, fs: Array = 2.0) -> tuple[Array, Array]:
    on_values(scipy.signal.iirnotch)(w0, Q, fs)
    angle = 2 * np.pi * as_double(w0) / fs
    gain = 1 / (1 + np.tan(angle / Q / 2))
    middle = -2 * gain * np.cos(angle)
    return np.stack([gain, middle, gain]), np.stack([1.0, middle, 2 * gain - 1])


@replaces(scipy.signal.iirpeak)
def iirpeak(w0: Array, Q: Array, fs: Array = 2.0) -> tuple[Array, Array]:
    """It passes what the notch filter stops."""
    b, a = iirnotch(w0, Q, fs)
    return a - b, a


@replaces(scipy.signal.bilinear)
def bilinear(b: Array, a: Array, fs: Array = 1.0) -> tuple[Array, Array]:
    b, a = as_double(coefficients(b)), as_double(coefficients(a))
    size = max(len(b), len(a))
    if any(len(each) != size for each in on_values(scipy.signal.bilinear)(b, a, fs)):
        raise Unsupported("leading zeros, which shorten the filter")
    matrix = (2.0 * fs) ** np.arange(size)[::-1, None] * _bilinear_matrix(size - 1)
    b, a = b @ matrix[-len(b) :], a @ matrix[-len(a) :]
    return b / a[0], a / a[0]


@replaces(scipy.signal.firwin)
def firwin(
    numtaps: int,
    cutoff: Array,
    width: Any = None,
    window: Any = "hamming",
    pass_zero: Any = True,
    scale: bool = True,
    fs: Array = None,
) -> Array:
    """The impulse response of the ideal filter, cut short by a window."""
    on_values(scipy.signal.firwin)(numtaps, cutoff, window=window, pass_zero=pass_zero, fs=fs)
    nyquist = 1 if fs is None else fs / 2
    if width is not None:
        attenuation = scipy.signal.kaiser_atten(numtaps, setting(width / nyquist, "width"))
        window = ("kaiser", scipy.signal.kaiser_beta(attenuation))
    edges = as_double(cutoff).reshape(-1) / nyquist
    from_zero = pass_zero in (True, "lowpass", "bandstop")
    to_nyquist = (len(edges) + from_zero) % 2
    edges = np.concatenate([np.zeros(int(from_zero)), edges, np.ones(to_nyquist)])
    times = np.arange(numtaps) - (numtaps - 1) / 2
    lowpasses = edges[:, None] * np.sinc(edges[:, None] * times)
    taps = (lowpasses[1::2] - lowpasses[::2]).sum(axis=0) * get_window(window, numtaps, False)
    # Scaling makes the gain 1 at this frequency of the first band.
    middle = 0 if from_zero else 1 if to_nyquist and len(edges) == 2 else edges[:2].mean()
    return taps / (taps @ np.cos(np.pi * times * middle)) if scale else taps
