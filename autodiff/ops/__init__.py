"""The ops, a file per topic. Importing a file declares its ops and their NumPy names."""

# ruff: noqa: F401
from autodiff.ops import fourier
from autodiff.ops.arrays import (
    creation,
    diagonals,
    indexing,
    joining,
    polynomials,
    queries,
    repeating,
    shapes,
    sorting,
    taking,
    writing,
)
from autodiff.ops.elementwise import (
    activations,
    arithmetic,
    complex_parts,
    cones,
    flat,
    identity,
    piecewise,
    transcendental,
)
from autodiff.ops.linalg import (
    decompositions,
    determinants,
    eigen,
    einsum,
    matrices,
    norms,
    products,
    solves,
)
from autodiff.ops.networks import convolution, layers, pooling, window_arguments
from autodiff.ops.reductions import (
    basic,
    cumulative,
    nan_reductions,
    numerical,
    softmax,
    statistics,
    ufunc_methods,
)
