import numpy as np

import autodiff as ad
from tests.ops.case import Case, normal

device = ad.ParallelDevice(2)


@ad.custom_gradient
def scaled_sine(x, scale):
    sine = np.sin(x)
    return scale * sine, lambda g: (g * scale * np.cos(x), g * sine)


def on_replicas(a, b, shared, op):
    return device.unpack(ad.all_reduce(device.pack([a, b]) * shared, op))[1]


def plainly(a, b, shared, op):
    return getattr(np, op)(np.stack([a, b]) * shared, axis=0)


CASES = [
    Case(scaled_sine, normal(3), normal(3)),
    *[
        Case(on_replicas, normal(3), normal(3), normal(3), op, reference=plainly, name=op)
        for op in ("sum", "mean", "prod", "min", "max")
    ],
]
