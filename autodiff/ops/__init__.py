"""The ops, a file per topic. Importing a file declares its ops and their NumPy names."""

from autodiff.ops import (  # noqa: F401
    arithmetic,
    flat,
    identity,
    indexing,
    joining,
    network,
    piecewise,
    products,
    reductions,
    shapes,
    transcendental,
)
