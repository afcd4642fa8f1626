"""Optimisers over nested parameters, which may be arrays or tensors.

    optimizer = ad.optim.Adam(lr=0.01)
    state = optimizer.init(params)
    params, state = optimizer.step(params, gradients, state)

`step` changes nothing in place and the optimiser remembers nothing. So saving `params` and `state`
is enough to resume a run, and a step can be traced or differentiated like any other function.
For a model that holds its own tensors, `update` writes the new values into them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.core.errors import AttrValueError, InputError, ShapeError
from autodiff.core.tensor import Array, Tensor, Variable, tensor
from autodiff.core.tree import Tree, leaves, leaves_with_paths, matching, path_name, rebuild
from autodiff.guards.questions import as_tree
from autodiff.interop.operands import conjugate
from autodiff.ops.arguments import as_array, as_double, as_dtype
from autodiff.ops.elementwise.cones import root

__all__ = ["SGD", "Adam", "AdamW", "clip_by_norm"]

State = dict[str, Any]


@dataclass
class Optimizer:
    """Walks the trees. A subclass names its `slots` and says in which `direction` to step."""

    lr: Any  # A number, or a tensor to differentiate by. Assign to it to follow a schedule.

    @property
    def slots(self) -> tuple[str, ...]:
        """The running averages that are kept for each parameter."""
        return ()

    def direction(self, p: Array, g: Array, count: Array, *averages: Array) -> tuple[Array, ...]:
        """What to subtract from `p`, before scaling by `lr`; then the new averages."""
        raise NotImplementedError

    def init(self, params: Tree) -> State:
        """The state before the first step: a count, and a tree of zeros for each slot."""
        params = as_tree(params)
        state: State = {"step": np.array(0)}
        for slot in self.slots:
            arrays = map(as_array, leaves(params))
            state[slot] = rebuild(params, [np.zeros(p.shape, _working_dtype(p)) for p in arrays])
        return state

    def step(self, params: Tree, gradients: Tree, state: State) -> tuple[Tree, State]:
        """The next parameters and the next state."""
        _check_range("lr", self.lr)
        params = as_tree(params)
        if not isinstance(state, dict) or state.keys() != {"step", *self.slots}:
            raise InputError(
                f"The state of {self} is a dict with keys {['step', *self.slots]}. "
                "Start from optimizer.init(params), or resume with the same kind of optimiser."
            )
        count = as_array(state["step"]) + 1
        gradients = _per_parameter(params, gradients, "The gradient")
        slots = [_per_parameter(params, state[slot], f"The state's {slot}") for slot in self.slots]
        updated = [
            self._moved(p, g, count, averages)
            for p, g, *averages in zip(leaves(params), gradients, *slots, strict=True)
        ]
        new_state = {"step": count}
        for position, slot in enumerate(self.slots, start=1):
            new_state[slot] = rebuild(params, [parts[position] for parts in updated])
        return rebuild(params, [parts[0] for parts in updated]), new_state

    def update(self, params: Tree, gradients: Tree, state: State) -> State:
        """Like `step`, but in place, as for `model.parameters()`. Gives the next state."""
        params = as_tree(params)
        for path, p in leaves_with_paths(params):
            if not isinstance(p, (Variable, np.ndarray)) or p.dtype.kind not in "fc":
                raise InputError(
                    f"{path_name('params', path)} is not a float array, so it cannot be updated "
                    "in place. Make it with ad.tensor(1.0), or use optimizer.step."
                )
        moved, state = self.step(params, gradients, state)
        for p, new in zip(leaves(params), leaves(moved), strict=True):
            p[...] = new
        return state

    def _moved(self, p: Array, g: Array, count: Array, averages: list[Array]) -> list[Array]:
        p = as_array(p)
        dtype = _working_dtype(p)
        direction, *averages = self.direction(p, as_dtype(g, dtype), count, *averages)
        moved = as_dtype(p - self.lr * direction, p.dtype if p.dtype.kind == "f" else dtype)
        if isinstance(p, Tensor) and p.name:
            moved = tensor(moved, name=p.name)
        return [moved, *[as_dtype(average, dtype) for average in averages]]


@dataclass
class SGD(Optimizer):
    """Gradient descent. With momentum: velocity = momentum * velocity + g; p -= lr * velocity."""

    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        _check_range("lr", self.lr)
        _check_range("momentum", self.momentum, below=1)
        _check_range("weight_decay", self.weight_decay)

    @property
    def slots(self) -> tuple[str, ...]:
        return () if _is_off(self.momentum) else ("velocity",)

    def direction(self, p: Array, g: Array, count: Array, *averages: Array) -> tuple[Array, ...]:
        g = _decayed(g, p, self.weight_decay)
        if not averages:
            return (g,)
        velocity = self.momentum * averages[0] + g
        return (g + self.momentum * velocity if self.nesterov else velocity), velocity


@dataclass
class Adam(Optimizer):
    """Steps along the gradient's running mean, divided by the root of its running mean square."""

    lr: Any = 1e-3
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        for name in ("lr", "eps", "weight_decay"):
            _check_range(name, getattr(self, name))
        _check_range("beta1", self.beta1, below=1)
        _check_range("beta2", self.beta2, below=1)

    @property
    def slots(self) -> tuple[str, ...]:
        return ("mean", "mean_square")

    def direction(self, p: Array, g: Array, count: Array, *averages: Array) -> tuple[Array, ...]:
        return self._adapt(_decayed(g, p, self.weight_decay), count, *averages)

    def _adapt(self, g: Array, count: Array, mean: Array, mean_square: Array) -> tuple[Array, ...]:
        mean = self.beta1 * mean + (1 - self.beta1) * g
        mean_square = self.beta2 * mean_square + (1 - self.beta2) * np.real(g * conjugate(g))
        # The averages started at zero, so early on they are too small by these factors.
        mean_bias = as_dtype(1 - self.beta1**count, g.dtype)
        square_bias = as_dtype(1 - self.beta2**count, g.dtype)
        return (
            mean / mean_bias / (root(np.real(mean_square / square_bias)) + self.eps),
            mean,
            mean_square,
        )


@dataclass
class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly, and stays out of the averages."""

    weight_decay: float = 0.01

    def direction(self, p: Array, g: Array, count: Array, *averages: Array) -> tuple[Array, ...]:
        direction, mean, mean_square = self._adapt(g, count, *averages)
        return _decayed(direction, p, self.weight_decay), mean, mean_square


def clip_by_norm(gradients: Tree, max_norm: float) -> Tree:
    """The gradients, scaled down if need be so that together they have at most this length."""
    if not max_norm > 0:
        raise AttrValueError(f"max_norm must be above 0, not {max_norm}.")
    arrays = [as_array(g) for g in leaves(gradients)]
    # In float64, since the squares of exploding float32 gradients overflow.
    squares = sum(np.real(g * conjugate(g)).sum() for g in map(as_double, arrays))
    scale = 1 / np.sqrt(np.maximum(squares / max_norm**2, 1))
    return rebuild(gradients, [g * as_dtype(scale, np.result_type(g.dtype, 1.0)) for g in arrays])


def _decayed(g: Array, p: Array, weight_decay: Any) -> Array:
    return g if _is_off(weight_decay) else g + weight_decay * p


def _is_off(setting: Any) -> bool:
    return not isinstance(setting, Tensor) and bool(setting == 0)


def _check_range(name: str, value: Any, below: float = np.inf) -> None:
    if isinstance(value, (dict, list, tuple)) or np.ndim(value):
        raise AttrValueError(
            f"{name} must be one number, not a {type(value).__name__}. "
            "The parameters go to optimizer.init(params) and optimizer.step."
        )
    if not isinstance(value, Tensor) and not 0 <= value < below:
        limit = "" if below == np.inf else f" and below {below}"
        raise AttrValueError(f"{name} must be 0 or more{limit}, not {value!r}.")


def _per_parameter(params: Tree, tree: Tree, what: str) -> list[Array]:
    """The leaves of `tree` in the order of those of `params`, whose shapes they must have."""
    arrays = [as_array(x) for x in matching(params, tree, what)]
    for (path, p), x in zip(leaves_with_paths(params), arrays, strict=True):
        if x.shape != as_array(p).shape:
            raise ShapeError(
                f"{what} for {path_name('params', path)} has shape {x.shape}, but that parameter "
                f"has shape {as_array(p).shape}. The two must be equal."
            )
    return arrays


def _working_dtype(p: Array) -> np.dtype:
    """At least float32: in float16, eps and the squares of small gradients round to 0."""
    return np.promote_types(np.result_type(p.dtype, 1.0), np.float32)
