import numpy as np

from tests.ops.case import Case, normal, positive

CASES = [
    Case(np.sin, normal(2, 3)),
    Case(np.power, positive(2, 3), normal(3)),
    Case(np.sum, normal(2, 3), axis=1),
]
