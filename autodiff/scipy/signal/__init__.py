"""Signal processing: convolution, filters and their design, spectra, windows and peaks."""

# ruff: noqa: F401
from autodiff.scipy.mirroring import mirror
from autodiff.scipy.signal.convolution import (
    convolve,
    convolve2d,
    correlate,
    correlate2d,
    fftconvolve,
    oaconvolve,
)
from autodiff.scipy.signal.design import (
    bessel,
    bilinear,
    butter,
    cheby1,
    cheby2,
    ellip,
    firwin,
    iirfilter,
    iirnotch,
    iirpeak,
)
from autodiff.scipy.signal.filters import (
    decimate,
    detrend,
    filtfilt,
    freqz,
    freqz_sos,
    lfilter,
    lfilter_zi,
    medfilt,
    resample,
    resample_poly,
    savgol_filter,
    sosfilt,
    sosfilt_zi,
    sosfiltfilt,
    sosfreqz,
)
from autodiff.scipy.signal.peaks import (
    argrelextrema,
    argrelmax,
    argrelmin,
    find_peaks,
    peak_prominences,
    peak_widths,
)
from autodiff.scipy.signal.spectra import (
    chirp,
    coherence,
    csd,
    hilbert,
    istft,
    periodogram,
    spectrogram,
    stft,
    welch,
)
from autodiff.scipy.signal.windows import get_window

__getattr__, __dir__ = mirror(__name__)
