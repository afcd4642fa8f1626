import numpy as np

from tests.ops.case import Case, normal, positive

CASES = [
    Case(np.polyadd, normal(3), normal(2)),
    Case(np.polysub, normal(2), normal(3)),
    Case(np.polyder, normal(4), 2),
    Case(np.polyint, normal(3), 2, normal(2), float32=False, mixed=False),
    Case(np.poly, normal(3)),
    Case(np.roots, np.array([2.0, -3, -5, 1]), vmap=False),
    Case(lambda p: np.angle(np.roots(p)), np.array([1.0, -2, 3, -1]), vmap=False),
    Case(np.polyfit, normal(5), normal(5), 2, float32=False),
    Case(np.polyfit, normal(5), normal(5, 2), 1, None, False, positive(5), float32=False),
    Case(np.geomspace, positive(), positive(2), 4, float32=False),
]
