"""How the solution of y' = f(t, y, p) changes with its parameters p and its starting state.

The sensitivity s = dy/dp obeys an equation of its own, s' = (df/dy) s + df/dp, whose right-hand
side is a JVP of f. SciPy solves for y and s together. For a second derivative, the same is done
to that larger system.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import scipy.integrate
import scipy.sparse

from autodiff.core.contexts import Context, unobserved
from autodiff.core.errors import AutodiffError, InputError, NoGradientError, NumericsError
from autodiff.core.op import OpDef
from autodiff.core.record import Record
from autodiff.core.rules import FLAT
from autodiff.core.tensor import Array, Tensor, as_tensor, run
from autodiff.core.tree import tree_map
from autodiff.ops.elementwise.arithmetic import fmod, power, remainder, sqrt
from autodiff.ops.elementwise.cones import abs_slope, absolute, hypot, root
from autodiff.ops.elementwise.identity import stop
from autodiff.ops.elementwise.piecewise import copysign, heaviside
from autodiff.ops.linalg.norms import norm_op, normalize
from autodiff.scipy.solvers import Function, answer, order_wanted, value_of
from autodiff.tracing import trace
from autodiff.transforms.batching import vmap
from autodiff.transforms.forward import jvp
from autodiff.transforms.jacobian import jacobian

MAX_EQUATIONS = 5_000_000
_EXPLICIT = ("RK23", "RK45", "DOP853")

_JUMPS: dict[OpDef, Function] = {
    heaviside: lambda a, b: np.sign(a),
    copysign: lambda a, b: np.sign(b),
    remainder: lambda a, b: a // b,
    fmod: lambda a, b: np.trunc(a / b),
    abs_slope: np.sign,
    normalize: lambda x, length: np.real(x) > 0,
}
"""The ops that jump although they are not flat, each with the flat result that tells where."""

_LENGTHS = (absolute, hypot, root, sqrt, norm_op)
"""These may have a kink where they touch 0, and a quotient such as y / abs(y) may jump there."""


class Sensitivities:
    """The derivatives of a solution, with respect to whatever is being differentiated.

    That may be `y0`, or any of the tensors that `slope(t, y)` has `used`. They are found at the
    given `times` or, with `dense_until`, at every time up to that one. With `method="quad"` the
    slope must not depend on y, and is integrated up to the one time given, which may be infinite.
    """

    def __init__(
        self,
        slope: Function,
        start: float,
        y0: Array,
        used: Iterable[Tensor],
        times: np.ndarray,
        dense_until: float | None = None,
        **options: Any,
    ) -> None:
        parameters = [x for x in used if _is_differentiated(x)]
        moving = [y0, *parameters] if _is_differentiated(y0) else parameters
        self.size, self.orders = y0.size, 0
        if not moving:
            return
        flat = np.concatenate([x.reshape(-1) for x in moving])
        self.orders, self.count = order_wanted(flat), flat.size
        if self.orders == 0:
            return
        self._check_size(flat)
        self.change = flat - value_of(flat)
        with unobserved():
            system = _System(slope, parameters, np.array(y0), self.count, self.orders)
            if options["method"] == "quad":
                self.solution = system.integrate(start, times[0], options["points"])
            else:
                self.solution = system.solve(start, times, dense_until, **options)

    def _check_size(self, flat: Array) -> None:
        if flat.dtype.kind == "c":
            raise InputError(
                "An ODE with a complex parameter or starting state cannot be differentiated. Pass "
                "real tensors, and combine them inside the function."
            )
        equations = self.size * (1 + self.count) ** self.orders
        if equations > MAX_EQUATIONS:
            raise NoGradientError(
                f"The derivatives of {self.size:,} states with respect to {self.count:,} "
                f"parameters take {equations:,} equations, and the limit is {MAX_EQUATIONS:,}. "
                "Solve for fewer states at a time, or write the steps of a Runge-Kutta method as "
                "a loop."
            )

    def states(self, times: np.ndarray, values: np.ndarray) -> Array:
        """The `values` that SciPy found, with a row for each time, given their derivatives."""
        if self.orders == 0:
            return Tensor.wrap(np.array(values))
        shape = (len(times), *[1 + self.count] * self.orders, self.size)
        blocks = self.solution(times).T.reshape(shape)
        # The Taylor series in the change of the parameters. On each axis, 0 means "no derivative".
        expansion: Array = 0
        for order in range(1, self.orders + 1):
            term = blocks[:, *[0] * (self.orders - order), *[slice(1, None)] * order]
            for _ in range(order):
                term = self.change @ term
            expansion = term if order == 1 else expansion + term / math.factorial(order)
        return answer(values, expansion, orders=self.orders)


def _is_differentiated(x: Array) -> bool:
    return isinstance(x, Tensor) and x.dtype.kind in "fc" and x._is_differentiated()


def _is_root(exponent: Array) -> bool:
    return not isinstance(exponent, Tensor) and bool(np.any(np.real(exponent) % 1))


class _Substitution(Context):
    """Gives ops other tensors in place of those that a function closes over."""

    def __init__(self, replacements: dict[int, Tensor]) -> None:
        self.replacements = replacements
        self.decisions: list[Tensor] = []  # Comparisons and the like, of what is differentiated.
        self.lengths: list[Tensor] = []
        self.writes_outside = False  # The function has written to an array that outlives its call.

    def execute(self, record: Record) -> bool:
        op, inputs = record.op, tuple(map(self._replaced, record.inputs))
        record.output = run(self.parent, op, inputs, record.attr_values)
        self.writes_outside |= op.writes and getattr(inputs[0], "serial", math.inf) < self.opened_at
        if op in _JUMPS:
            _JUMPS[op](*inputs)
        if op.gradient is FLAT and op is not stop and any(map(_is_differentiated, inputs)):
            self.decisions.append(record.output)
        is_length = op in _LENGTHS or (op is power and _is_root(inputs[1]))
        if is_length and _is_differentiated(record.output):
            self.lengths.append(record.output)
        return False

    def differentiates(self, tensor: Tensor) -> bool:
        return bool(self.parent.differentiates(self._replaced(tensor)))

    def _replaced(self, x: Array) -> Array:
        return self.replacements.get(x.serial, x) if isinstance(x, Tensor) else x


class _System:
    """An equation together with those of its sensitivities, in `count` directions."""

    def __init__(
        self, slope: Function, parameters: list[Tensor], y0: np.ndarray, count: int, orders: int
    ) -> None:
        self.slope, self.serials = slope, [x.serial for x in parameters]
        self.values = [np.array(x, float) for x in parameters]
        self.size, self.count, self.orders = y0.size, count, orders
        self.free = count - sum(x.size for x in parameters)  # The directions that move y0.
        self.writes_outside = False
        self.previous: Any = None  # The last point that was checked for a jump.

        self.extended: Function = self._pure
        self.start = y0.astype(np.result_type(y0, float))
        for _ in range(orders):
            self.extended = self._with_sensitivities(self.extended, self.start)
            moved = np.zeros((count, self.start.size))
            moved[range(self.free), range(self.free)] = 1
            self.start = np.concatenate([self.start, moved.ravel()])

    def _pure(self, t: float, y: Array, parameters: list[Array]) -> Array:
        """The user's function, with the tensors that it closes over as an argument."""
        replacements = dict(zip(self.serials, map(as_tensor, parameters), strict=True))
        with _Substitution(replacements) as substitution:
            result = +as_tensor(self.slope(t, y))
        self.writes_outside = substitution.writes_outside
        return result

    def _with_sensitivities(self, f: Function, start: np.ndarray) -> Function:
        size, count, free = start.size, self.count, self.free

        def by_columns(t: float, y: Array, s: Array, parameters: list[Array]) -> Any:
            def along(dy: Array, dp: list[Array]) -> Any:
                return jvp(lambda y, p: f(t, y, p), (y, parameters), (dy, dp))

            return vmap(along, out_axes=(None, 0))(s, directions)

        def by_rows(t: float, y: Array, s: Array, parameters: list[Array]) -> Any:
            by_y, by_p = jacobian(f, (1, 2))(t, y, parameters)
            forcing = [np.zeros((free, size)), *[block.reshape(size, -1).T for block in by_p]]
            return f(t, y, parameters), s @ by_y.T + np.concatenate(forcing)

        # Forward mode costs a pass for each direction, and reverse mode one for each state.
        goes_forward = count <= 4 * size or np.iscomplexobj(start)
        directions, offset = [], free
        for x in self.values if goes_forward else []:
            directions.append(np.eye(count, x.size, -offset).reshape(count, *x.shape))
            offset += x.size

        def extended(t: float, states: Array, parameters: list[Array]) -> Array:
            y, s = states[:size], states[size:].reshape(count, size)
            dy, ds = (by_columns if goes_forward else by_rows)(t, y, s, parameters)
            return np.concatenate([dy, ds.reshape(-1)])

        return extended

    def solve(
        self,
        start: float,
        times: np.ndarray,
        dense_until: float | None,
        method: Any,
        rtol: Any = 1e-3,
        atol: Any = 1e-6,
        **options: Any,
    ) -> Function:
        """A function from times to all the states and sensitivities, a column for each time."""
        stops = np.unique([start, *times, *([] if dense_until is None else [dense_until])])
        if len(stops) == 1:
            return lambda times: np.repeat(self.start[:, None], len(times), axis=1)
        way = 1 if stops[0] == start else -1
        if method not in _EXPLICIT and not np.iscomplexobj(self.start):
            is_small = self.start.size <= 300  # LSODA is quick, but its Jacobian is dense.
            method = "LSODA" if is_small else "BDF"
            options["jac"] = None if is_small else self._block_jacobian
        # A sensitivity to a large parameter is small, and needs a tolerance to match.
        largest = max([np.abs(x).max(initial=1) for x in self.values], default=1)
        result = scipy.integrate.solve_ivp(
            self._right_hand_side(start),
            (start, stops[::way][-1]),
            self.start,
            method,
            t_eval=stops[::way],
            dense_output=dense_until is not None,
            rtol=min(np.min(rtol), 1e-6),
            atol=min(np.min(atol), 1e-8) / largest,
            **options,
        )
        if not result.success:
            raise NumericsError(f"The derivatives of this ODE could not be found. {result.message}")
        return result.sol or (lambda times: result.y[:, ::way][:, np.searchsorted(stops, times)])

    def integrate(self, start: float, end: float, points: Any) -> Function:
        """Like `solve`, for a slope that depends on the time alone."""
        low, high = sorted([start, end])
        inside = np.clip(0.5, low + min(high - low, 1) / 3, high - min(high - low, 1) / 3)
        slopes = self._right_hand_side(inside)
        total, _, report = scipy.integrate.quad_vec(
            lambda t: slopes(t, self.start), start, end, 1e-12, points=points, full_output=True
        )
        if report.status == 1:
            raise NumericsError(f"This integral's derivatives could not be found. {report.message}")
        return lambda times: total[:, None]

    def _block_jacobian(self, t: float, states: np.ndarray) -> Any:
        """Each sensitivity has the Jacobian of y itself. Newton's method needs no more."""
        block = jacobian(self._pure, 1)(t, states[: self.size], self.values)
        return scipy.sparse.kron(scipy.sparse.identity(len(states) // self.size), block, "csc")

    def _right_hand_side(self, start: float) -> Function:
        """Tracing makes it many times quicker, but not every function can be traced."""

        def evaluate(t: float, states: Array) -> Array:
            return self.extended(t, states, self.values)

        point = np.array([start, *self.start[: self.size]])
        probe: Function = self._probe
        slopes: Function = evaluate
        can_jump = bool(probe(point)[1])
        if not self.writes_outside:
            with suppress(AutodiffError, TypeError):
                slopes = trace(evaluate, np.float64(start), self.start)
                if not can_jump:
                    return slopes
                probe = trace(probe, point)

        def watchfully(t: float, states: np.ndarray) -> np.ndarray:
            self._check_for_jump(probe, np.array([t, *states[: self.size]]))
            return np.asarray(slopes(t, states))

        return watchfully

    def _probe(self, point: Array) -> tuple[Array, list[Array]]:
        """The slope at a point (t, *y), and the outcomes of the decisions that led to it.

        A kink in the slope is a jump in the equation of its sensitivities. So if those are
        differentiated again, the slope comes with its derivatives in some fixed direction.
        A length makes no decision, but its derivative changes sign where it touches 0.
        """
        primals, watcher = (point[1:], self.values), _Substitution({})

        def direction(seed: int) -> Any:
            random = np.random.default_rng(seed)
            return tree_map(lambda x: random.uniform(1, 2, x.shape).astype(x.dtype), primals)

        def slopes(y: Array, p: list[Array], order: int) -> Array:
            if order == 1:
                return self._pure(point[0].real, y, p)
            return np.concatenate(jvp(partial(slopes, order=order - 1), (y, p), direction(order)))

        def watched(y: Array, p: list[Array]) -> Array:
            with watcher:
                return slopes(y, p, self.orders), watcher.lengths

        (slope, _), (_, growth) = jvp(watched, primals, direction(1))
        return slope, [*watcher.decisions, *[np.real(rate) > 0 for rate in growth]]

    def _check_for_jump(self, probe: Function, point: np.ndarray) -> None:
        """If the slope jumps at a place that can move, the sensitivities would miss the effect."""

        def examined(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[bytes]]:
            with np.errstate(all="ignore"):
                slope, outcomes = probe(point)
            return point, np.asarray(slope), [np.asarray(each).tobytes() for each in outcomes]

        there = examined(point)
        here, self.previous = self.previous or there, there
        if here[2] == there[2]:
            return
        scale = np.abs(here[1]) + np.abs(there[1])
        for _ in range(40):
            probed = examined(here[0] + 0.49 * (there[0] - here[0]))
            if np.isnan(probed[1]).any():
                break  # This is the very place, 0 / 0. Splitting off-center makes it come late.
            here, there = (probed, there) if probed[2] == here[2] else (here, probed)
        rounding = 1e-12 * (scale.max() + np.abs(point[1:]).max())
        if np.any(np.abs(here[1] - there[1]) > 1e-5 * scale + rounding):
            fault = "jumps" if self.orders == 1 else "jumps, or has a derivative that jumps,"
            raise NoGradientError(
                f"The function being integrated {fault} near t = {here[0][0].real:.6g}, at a place "
                "that depends on the state or on a parameter. Smooth the jump, or stop there with "
                "a limit or an event, and start a second solve from that time."
            )
