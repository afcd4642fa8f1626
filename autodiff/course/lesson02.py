"""The graders of lesson 2: ops and their attributes."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Function, Wrong, answered, exercise
from autodiff.course.marking import Mistakes, compare, draw_cases
from autodiff.course.patterns import close


@exercise
def row_means(operation: Any, A: ad.Tensor) -> str:
    if not isinstance(operation, ad.Operation):
        raise Wrong('Give the builder, not its result. Start from `ad.Operation("Mean")`.')
    if len(operation.inputs) != 1 or not close(operation.inputs[0], A):
        raise Wrong("The op needs `A` as its one input. Use `add_input`.")

    def same_op_on(A: Any) -> Any:
        return ad.Operation(operation.name).add_input(A).add_attrs(operation.attrs).execute()[0]

    mistakes: Mistakes = {
        "The numbers are right, but the shape is (2,). Set `keepdims` as well.": (
            lambda A: A.mean(axis=1)
        ),
        "That is the mean of each column. The axis that you name is the one averaged over.": (
            lambda A: A.mean(axis=0, keepdims=operation.attrs.get_bool("keepdims"))
        ),
        "That is the mean of all six elements. Set the attribute `axis`.": (
            lambda A: A.mean(keepdims=operation.attrs.get_bool("keepdims"))
        ),
    }
    compare(
        same_op_on,
        lambda A: A.mean(axis=1, keepdims=True),
        draw_cases(lambda rng: (rng.normal(size=A.shape),)),
        mistakes if "keepdims" in operation.attrs else {},
        opening=f"Your op is `{operation.attrs}`.",
    )
    return "As a column, it lines up with the rows of `A`, ready to be subtracted from them."


@exercise
def one_op(transposed_product: Function) -> str:
    def on_tensors(P: Any, Q: Any) -> Any:
        result = transposed_product(ad.tensor(P), ad.tensor(Q))
        if isinstance(result, tuple):
            raise Wrong("`execute` returns a tuple of outputs. Return the one tensor in it.")
        if isinstance(result, ad.Operation):
            raise Wrong("That is the builder. Call `execute` to run it.")
        return result

    advice = "`MatMul` calls its first input `a` and its second `b`."
    mistakes: Mistakes = {
        f"That is `P @ Q`. {advice}": lambda P, Q: P @ Q,
        f"That is `P @ Q.T`. {advice}": lambda P, Q: P @ Q.T,
        f"That is `Q.T @ P`. {advice}": lambda P, Q: Q.T @ P,
    }
    method = '`ad.op_def("MatMul")` lists the attributes.'
    cases = draw_cases(lambda rng: tuple(rng.normal(size=(2, 3, 3))))
    compare(on_tensors, lambda P, Q: P.T @ Q, cases, mistakes, method=method)

    P, Q = map(ad.tensor, cases[0])
    with ad.Tape() as tape:
        result = transposed_product(P, Q)
    if len(tape) > 1:
        names = [record.op.name for record in tape]
        raise Wrong(f"The value is right, but you ran {len(tape)} ops: {names}. Use an attribute.")
    if not len(tape) or not all(map(np.any, tape.gradient(result, [P, Q], unconnected="zeros"))):
        raise Wrong("The value is right, but part of the work is off the tape. Use `P` and `Q`.")
    return "One op did it all, because an attribute asked for the transpose."


@exercise
def max_gradient(given: Any, A: ad.Tensor) -> str:
    def winners(axis: int) -> Any:
        return np.asarray(np.max(A, axis=axis, keepdims=True) == A)

    if np.shape(answered(given)) != A.shape:
        raise Wrong(f"A gradient has the shape of its tensor: {A.shape}, not {np.shape(given)}.")
    if close(given, winners(0)):
        return "The same op on the same input, with another attribute, has another gradient."
    if close(given, winners(1)):
        raise Wrong("That is the gradient for `axis=1`. With `axis=0`, each column has a maximum.")
    if close(given, winners(0) * A):
        raise Wrong(
            "Those are the maxima themselves. If one rises by 1, how far does the sum rise?"
        )
    raise Wrong("For each element, ask how fast the sum changes when that element alone changes.")
