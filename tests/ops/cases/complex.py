"""Real arrays in, and complex values on the way. See also `test_complex.py`."""

import numpy as np
from numpy import fft, linalg

import autodiff as ad
from autodiff.scipy import fft as scipy_fft
from autodiff.scipy import linalg as scipy_linalg
from tests.ops.case import Case, normal, positive


def in_parts(function, *args, name=None, **options):
    """A function of real arrays whose complex results are split, for the table to check."""

    def parts(*args):
        results = function(*args, **options)
        results = results if isinstance(results, tuple) else [results]
        return [(np.real(y), np.imag(y)) for y in results]

    return Case(parts, *args, name=name or function.__name__)


def of_complex(function, *shape, **options):
    def joined(a, b):
        return function(a + 1j * b, **options)

    return in_parts(joined, normal(*shape), normal(*shape), name=function.__name__)


SPIRAL = np.array([[1.0, -2, 0.3], [1.5, 0.5, 0.2], [0.1, 0.4, 3]])
NORMS = (None, "ortho", "forward")

CASES = [
    *[of_complex(f, 3) for f in (np.conj, np.abs, np.angle, np.sign, np.iscomplex, np.isreal)],
    of_complex(np.angle, 2, deg=True),
    Case(np.unwrap, np.array([[0.1, 3.0, -3.0, -0.5, 9.0]])),
    *[of_complex(f, 2, 3) for f in (fft.fft, fft.ifft, fft.irfft, fft.hfft, fft.fft2, fft.ifft2)],
    *[in_parts(fft.rfft, normal(n, 2), axis=0, norm=norm) for n in (1, 4, 5) for norm in NORMS],
    *[of_complex(fft.irfft, 3, 2, n=n, axis=0, norm=norm) for n in (3, 4, 7) for norm in NORMS],
    in_parts(fft.fft, normal(4), n=6, norm="ortho"),
    in_parts(fft.ifft, normal(4, 2), n=3, axis=0),
    in_parts(fft.ihfft, normal(4)),
    in_parts(fft.rfft2, normal(3, 4)),
    in_parts(fft.rfftn, normal(2, 3, 2), s=(4, 2), axes=(0, 1)),
    *[of_complex(f, 2, 2, 3) for f in (fft.fftn, fft.ifftn, fft.irfftn, fft.irfft2)],
    Case(fft.fftshift, normal(3, 4)),
    Case(fft.ifftshift, normal(3, 4), 0),
    in_parts(linalg.eig, SPIRAL),
    in_parts(linalg.eigvals, np.stack([SPIRAL, SPIRAL.T + 1])),
    in_parts(scipy_linalg.eig, SPIRAL),
    in_parts(scipy_linalg.eigvals, SPIRAL),
    in_parts(scipy_fft.rfft, normal(2, 4), n=5),
    in_parts(scipy_fft.ifft2, normal(2, 3)),
    Case(scipy_fft.fftshift, normal(3)),
    *[
        Case(transform, normal(3, 2), kind, axis=0, norm=norm)
        for transform, norm in [(scipy_fft.dct, None), (scipy_fft.idst, None)]
        for kind in (1, 2, 3, 4)
    ],
    Case(scipy_fft.idctn, normal(3, 2), norm="ortho"),
    Case(scipy_fft.dstn, normal(3, 2), s=(2, 3), norm="forward"),
    # These ops otherwise appear only in backward passes.
    Case(ad.op_def("InternalAbsSlope"), normal(3), reference=np.sign),
    Case(ad.op_def("InternalDivisor"), positive(3), reference=np.copy),
    Case(ad.op_def("Root"), positive(3), reference=np.sqrt),
    Case(
        ad.op_def("InternalNormSlope"),
        normal(2, 3),
        positive(2, 1),
        axis=1,
        reference=lambda x, y, axis: x / y,
    ),
]
