"""The ops, a file per topic. Importing a file declares its ops and their NumPy names."""

from autodiff.ops import (  # noqa: F401
    arithmetic,
    einsum,
    flat,
    identity,
    indexing,
    joining,
    linalg,
    network,
    piecewise,
    products,
    reductions,
    shapes,
    transcendental,
)
