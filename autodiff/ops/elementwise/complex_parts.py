"""The parts of a complex number. These, and `abs`, are the ops that are not holomorphic.

Inside the backward pass, a gradient g of z means that the result changes by real(g * dz). The
rules follow from that: for example, imag(dz) is real(-1j * dz).
"""

import numpy as np

from autodiff.core.op import Kink
from autodiff.core.tensor import Array
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import UFUNCS, implements
from autodiff.interop.views import view
from autodiff.ops.define import elementwise
from autodiff.ops.elementwise.cones import divisor
from autodiff.ops.elementwise.flat import sign_op

real_op = elementwise("NumPyReal", np.real, lambda g, y, z: g, inputs=["z"], reads="")
imag_op = elementwise("NumPyImag", np.imag, lambda g, y, z: g * -1j, inputs=["z"], reads="")
elementwise("NumPyConj", np.conjugate, lambda g, y, z: conjugate(g), label="conj", reads="")
angle_op = elementwise(
    "NumPyAngle",
    np.angle,
    lambda g, y, z: g * -1j / z if z.dtype.kind == "c" else None,
    inputs=["z"],
    reads="z",
    kink=Kink(
        lambda y, z: (np.imag(z) == 0) & (np.real(z) <= 0),
        "the jump from π to −π is ignored; at the origin the gradient is NaN",
    ),
)


@implements(np.real)
def real(val: Array) -> Array:
    return view(real_op, val, is_writable=False) if val.dtype.kind == "c" else val


@implements(np.imag)
def imag(val: Array) -> Array:
    return view(imag_op, val, is_writable=False) if val.dtype.kind == "c" else np.zeros_like(val)


@implements(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    return np.rad2deg(angle_op(z)) if deg else angle_op(z)


del UFUNCS[np.sign]


@implements(np.sign)
def sign(x: Array, /) -> Array:
    """A real sign is flat, but a complex one turns with its number."""
    return x / divisor(np.abs(x)) if x.dtype.kind == "c" else sign_op(x)


@implements(np.iscomplex)
def iscomplex(x: Array) -> Array:
    return imag(x) != 0


@implements(np.isreal)
def isreal(x: Array) -> Array:
    return imag(x) == 0


@implements(np.unwrap)
def unwrap(
    p: Array, discont: float | None = None, axis: int = -1, *, period: float = 2 * np.pi
) -> Array:
    """It only adds whole periods, so its slope is 1."""
    steps = np.diff(p, axis=axis)
    wrapped = (steps + period / 2) % period - period / 2
    wrapped = np.where((wrapped == -period / 2) & (steps > 0), period / 2, wrapped)
    is_jump = np.abs(steps) >= (period / 2 if discont is None else discont)
    margins = [(int(i == axis % p.ndim), 0) for i in range(p.ndim)]
    return p + np.pad(np.cumsum(np.where(is_jump, wrapped - steps, 0), axis), margins)
