"""What the solvers share. Each is differentiated through its answer, not through its iterations.

SciPy first finds the answer, out of sight of every tape. We then compute, in ordinary ops, an
expansion that has the same derivatives as the answer, up to the order that the open tapes and
transforms can ask for. A last op gives SciPy's value, and sends gradients into the expansion.

All calls of the user's function happen before the solver returns. So the function may close over
anything, and whatever happens to those variables later cannot change a gradient.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.builder.attributes import Attr
from autodiff.core.contexts import Context, is_eager, open_contexts, unobserved
from autodiff.core.errors import FrozenValueError, InputError, NoGradientError, NumericsError
from autodiff.core.op import OpDef
from autodiff.core.record import Record
from autodiff.core.tensor import EAGER, Array, Tensor, next_serial
from autodiff.core.tree import Tree, leaves, tree_map
from autodiff.ops.arguments import as_array
from autodiff.ops.define import elementwise
from autodiff.transforms.forward import jvp
from autodiff.transforms.jacobian import jacobian

Function = Callable[..., Any]


class Search(Context):
    """Hides SciPy's iterations from the contexts around it, and notes the tensors that they use."""

    def __init__(self) -> None:
        self.first_serial = next_serial()
        self.used: dict[int, Tensor] = {}  # The tensors from before the search, by serial number.
        self.saw_tensors = False

    def run(self, solver: Function, *args: Any, **kwargs: Any) -> Any:
        """SciPy's own result, with each tensor among the arguments replaced by its value."""
        args, kwargs = self.values((args, kwargs))
        if is_eager():
            return solver(*args, **kwargs)
        with self:
            return solver(*args, **kwargs)

    def callback(self, function: Any, args: tuple[Any, ...]) -> Any:
        """The user's function as SciPy needs it: with its extra arguments, and giving arrays."""
        if not callable(function):
            return function

        def plain(*leading: Any) -> Any:
            result = function(*leading, *args)
            for x in leaves(result):
                self._note(x)
            return self.values(result)

        vars(plain).update(getattr(function, "__dict__", {}))  # Such as an event's `terminal`.
        return plain

    def values(self, tree: Tree) -> Tree:
        if not any(isinstance(x, Tensor) for x in leaves(tree)):
            return tree
        self.saw_tensors = True
        return tree_map(lambda x: value_of(x) if isinstance(x, Tensor) else x, tree)

    def is_differentiated(self, *data: Any) -> bool:
        """Whether any of the data, or any tensor that the search used, is being differentiated."""
        tensors = [x for x in leaves(data) if isinstance(x, Tensor)]
        return any(order_wanted(+x) for x in [*self.used.values(), *tensors])

    def _note(self, x: Any) -> None:
        if isinstance(x, Tensor) and x.serial < self.first_serial and x.serial not in self.used:
            self.values(x)
            self.used[x.serial] = x

    def execute(self, record: Record) -> bool:
        for x in record.inputs:
            self._note(x)
        return EAGER.execute(record)


def value_of(x: Array) -> Any:
    """A copy of the value, which no derivative passes through."""
    try:
        return np.array(x._read("a solver"))[()]
    except FrozenValueError:
        raise FrozenValueError(
            "A SciPy solver needs the values of its tensors, so it cannot run under vmap or trace. "
            "Call it outside, or in a Python loop over the examples."
        ) from None


def order_wanted(x: Array) -> int:
    """How many tapes and transforms are differentiating this result, one inside the other."""
    return sum(context.owns(x) for context in open_contexts()) if isinstance(x, Tensor) else 0


def _answer(value: Array, expansion: Array, orders: int) -> Array:
    """The value that a solver found. Its first `orders` derivatives are those of the expansion."""
    return value


def _answer_rule(g: Array, y: Array, value: Array, expansion: Array, orders: int) -> Array:
    if orders == 0:
        raise NoGradientError(
            "This derivative is of a higher order than the solver computed. Use ad.hessian, or "
            "call the solver inside one nested tape per order. Times and events have first "
            "derivatives only."
        )
    if not isinstance(expansion, Tensor):
        return g
    # This adds 0, but lets the next derivative know that one order has been used up.
    return g * (1 + 0 * answer(np.zeros(y.shape, y.dtype), expansion, orders=orders - 1))


answer: OpDef = elementwise(
    "SciPyAnswer", _answer, None, _answer_rule, attrs={"orders": Attr("int", 1)}, label="answer"
)


def with_value(value: np.ndarray, formula: Array) -> Array:
    """What SciPy estimated, with the derivatives of the exact formula for it."""
    orders = order_wanted(formula)
    return answer(value, formula, orders=orders) if orders else value


def implicit(residual: Function, root: Any) -> Array:
    """The `root` of `residual`, with its derivatives by the implicit function theorem.

    If the residual changes by dr, the root moves by -inverse(slope) @ dr. That is one step of
    Newton's method from the root itself, and each further step gets one more order right.
    """
    root = np.asarray(root)[()]

    def error(x: Array) -> Array:
        r = as_array(residual(x))
        return r if r.shape == root.shape else r.reshape(root.shape)

    x, r = root, error(root)
    orders = order_wanted(r)
    if orders == 0:
        return Tensor.wrap(root)
    if np.iscomplexobj(root) or np.iscomplexobj(r):
        raise InputError(
            "A complex root cannot be differentiated. Solve for its real and imaginary parts."
        )
    with unobserved():
        correction = _newton_correction(error, root)
        if np.any(np.abs(correction(value_of(r))) > 1e-3 * (1 + np.abs(root))):
            raise NumericsError(
                "The solver's result is not a root, or not a smooth minimum, so it has no "
                "derivative. Check that the function is smooth there, or try another tolerance."
            )
    for order in range(orders):
        r = error(x) if order else r
        x = x - correction(r - value_of(r))
    return answer(root, x, orders=orders)


def _newton_correction(error: Function, root: Any) -> Function:
    """The function that divides a residual by its slope at the root. With no slope, it is NaN."""
    slope = jvp(error, (root,), (np.ones_like(root),))[1]
    probe = np.random.default_rng(0).uniform(1, 2, root.shape)
    # If each equation has its own unknown, the Jacobian is diagonal and need not be built.
    if root.size == 1 or np.allclose(jvp(error, (root,), (probe,))[1], slope * probe, 1e-12, 0):
        divisor = np.where(slope == 0, np.nan, slope)[()]
        return lambda r: r / divisor
    slopes = jacobian(error)(root).reshape(root.size, root.size)
    try:
        inverse = np.linalg.inv(slopes)
    except np.linalg.LinAlgError:
        inverse = slopes * np.nan
    return lambda r: (inverse @ r.reshape(-1)).reshape(root.shape)


def extra_arguments(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def refuse_options(solver: str, given: dict[str, Any], **defaults: Any) -> None:
    """These options change the answer in a way that its derivative would not follow."""
    for name, default in defaults.items():
        value = given.get(name, default)
        if value is not default and not (isinstance(value, str) and value == default):
            raise NoGradientError(
                f"{solver} cannot be differentiated with this {name}=. Leave it as {default!r}, or "
                "write the problem for optimize.minimize or optimize.root."
            )
