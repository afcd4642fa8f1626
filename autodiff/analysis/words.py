"""Numbers and counts as text, for pictures and reports alike."""

import math
from typing import Any

import numpy as np


def number(value: Any, digits: int = 4) -> str:
    """So many significant digits, in characters that can be typed."""
    if not isinstance(value, float) and np.iscomplexobj(value):
        real, imaginary = number(value.real, digits), number(value.imag, digits)
        return f"{real}{'' if imaginary.startswith('-') else '+'}{imaginary}j"
    text = f"{float(value) + 0.0:.{digits}g}"  # Adding 0.0 turns -0.0 into 0.0.
    if "e" in text:
        mantissa, exponent = text.split("e")
        return f"{mantissa}e{int(exponent)}"
    return "NaN" if text == "nan" else text


def count_of(count: int, noun: str) -> str:
    if count >= 10**9:
        return f"about 10^{round(math.log10(count))} {noun}s"
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
