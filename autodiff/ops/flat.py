"""Ops whose derivative is zero: comparisons, logic and rounding."""

import numpy as np

from autodiff.ops.define import flat

flat("Less", np.less)
flat("LessEqual", np.less_equal)
flat("Greater", np.greater)
flat("GreaterEqual", np.greater_equal)
flat("Equal", np.equal)
flat("NotEqual", np.not_equal)
flat("And", np.bitwise_and)
flat("Or", np.bitwise_or)
flat("Xor", np.bitwise_xor)
flat("Invert", np.invert)
flat("Sign", np.sign)
flat("Floor", np.floor)
flat("FloorDiv", np.floor_divide)
