"""The windows whose shape has a parameter."""

from typing import Any

import numpy as np
import scipy.signal
from scipy.special import i0

from autodiff.core.tensor import Array
from autodiff.interop.operands import holds_tensor
from autodiff.interop.protocols import Unsupported
from autodiff.scipy.mirroring import mirror, replaces

__getattr__, __dir__ = mirror(__name__)


def _offsets(M: int, sym: bool) -> tuple[Array, float]:
    """Each sample's offset from the middle, and half the width. A periodic window is one wider."""
    if int(M) != M or M < 0:
        raise ValueError(f"The length M of a window must be a non-negative integer, not {M}.")
    if M <= 1:
        return np.zeros(int(M)), 1.0
    half = (M - 1 if sym else M) / 2
    return np.arange(M) - half, half


@replaces(scipy.signal.windows.gaussian)
def gaussian(M: int, std: Array, sym: bool = True) -> Array:
    return np.exp(-0.5 * (_offsets(M, sym)[0] / std) ** 2)


@replaces(scipy.signal.windows.kaiser)
def kaiser(M: int, beta: Array, sym: bool = True) -> Array:
    offsets, half = _offsets(M, sym)
    return i0(beta * np.sqrt(1 - (offsets / half) ** 2)) / i0(beta)


@replaces(scipy.signal.windows.exponential)
def exponential(M: int, center: Array = None, tau: Array = 1.0, sym: bool = True) -> Array:
    if sym and center is not None:
        raise ValueError("A symmetric window has its center in the middle. Pass sym=False.")
    offsets, half = _offsets(M, sym)
    return np.exp(-abs(offsets if center is None or M <= 1 else offsets + half - center) / tau)


@replaces(scipy.signal.windows.tukey)
def tukey(M: int, alpha: Array = 0.5, sym: bool = True) -> Array:
    offsets, half = _offsets(M, sym)
    from_edge, taper = 1 - abs(offsets) / half, np.minimum(alpha, 1)
    rise = np.sin(np.pi / 2 * from_edge / np.where(taper > 0, taper, 1)) ** 2
    return np.where(from_edge < taper, rise, 1)


_BY_NAME = {window.__name__: window for window in (gaussian, kaiser, exponential, tukey)}


@replaces(scipy.signal.get_window)
def get_window(window: Any, Nx: int, fftbins: bool = True) -> Array:
    if not holds_tensor(window):
        return scipy.signal.get_window(window, int(Nx), fftbins)
    name, *parameters = window if isinstance(window, tuple) else ("kaiser", window)
    if name not in _BY_NAME:
        raise Unsupported(f"the window {name!r}")
    return _BY_NAME[name](Nx, *parameters, sym=not fftbins)
