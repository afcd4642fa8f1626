"""Graders for lesson 2: ops and their attributes."""

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, returned


@exercise
def row_means(operation, A):
    if not isinstance(operation, ad.Operation):
        raise Wrong('Give the builder, not its result. Start from `ad.Operation("Mean")`.')
    (given,) = operation.execute()
    if close(given, np.mean(A, axis=1, keepdims=True)):
        return "As a column, it lines up with the rows of `A`, ready to be subtracted from them."
    if close(given, np.mean(A, axis=1)):
        raise Wrong("The numbers are right, but the shape is (2,). Set `keepdims` as well.")
    if close(np.ravel(given), np.mean(A, axis=0)):
        raise Wrong("That is the mean of each column. The axis that you name disappears.")
    if close(np.squeeze(given), np.mean(A)):
        raise Wrong("That is the mean of all six elements. Set the attribute `axis`.")
    raise Wrong(f"Your op is `{operation.attrs}`, and gives {given.tolist()}. Use `Mean` on `A`.")


@exercise
def one_op(transposed_product):
    P, Q = map(ad.tensor, np.random.default_rng(0).normal(size=(2, 3, 3)))
    with ad.Tape() as tape:
        given = returned(transposed_product(P, Q))
    if isinstance(given, tuple):
        raise Wrong("`execute` gives a tuple of outputs. Return the one tensor in it.")
    if isinstance(given, ad.Operation):
        raise Wrong("That is the builder. Call `execute` to run it.")
    for spelling, product in {"P @ Q": P @ Q, "P @ Q.T": P @ Q.T, "Q.T @ P": Q.T @ P}.items():
        if close(given, product):
            raise Wrong(f"That is `{spelling}`. `MatMul` calls its first input `a`.")
    if not close(given, P.T @ Q):
        raise Wrong('That is not `P.T @ Q`. See the attributes in `ad.op_def("MatMul")`.')
    if len(tape) != 1:
        names = [record.op.name for record in tape]
        raise Wrong(f"The value is right, but you ran {len(tape)} ops: {names}. Use an attribute.")
    return "One op did it all, steered by an attribute."


@exercise
def max_gradient(given, A):
    def winners(axis):
        return np.asarray(np.max(A, axis=axis, keepdims=True) == A)

    if np.shape(given) != A.shape:
        raise Wrong(f"A gradient has the shape of its tensor: {A.shape}, not {np.shape(given)}.")
    if close(given, winners(0)):
        return "The same op on the same input, with another attribute, has another gradient."
    if close(given, winners(1)):
        raise Wrong("That is the gradient for `axis=1`. With `axis=0`, each column has a winner.")
    if close(given, winners(0) * A):
        raise Wrong("Those are the winners' values. If one rises by 1, how far does the sum rise?")
    raise Wrong("Find the largest element of each column. Only those can change the sum.")
