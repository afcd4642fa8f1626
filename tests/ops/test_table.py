"""Every case in `cases/`, in every mode, against NumPy, finite differences or a loop."""

import numpy as np
import pytest

import autodiff as ad
from autodiff.core import tensor as dispatch
from autodiff.core.tree import leaves
from autodiff.guards import retention
from autodiff.interop import protocols as interop
from tests.ops.case import Case, all_cases

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

STEP = 1e-6
BATCH = 5


def each_case(condition=lambda case: True):
    return pytest.mark.parametrize("case", list(filter(condition, all_cases())), ids=repr)


def is_numpys(case):
    return not (getattr(case.function, "__module__", "") or "").startswith(("autodiff", "builtins"))


def is_differentiable(case):
    return case.smooth and case.floats


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tensors(arrays):
    return [ad.tensor(x) for x in arrays]


def random_like(arrays, rng):
    return [rng.standard_normal(np.shape(x)) for x in arrays]


def assert_close(actual, expected, tolerance, same_dtype=False):
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert got.shape == wanted.shape
        assert got.dtype == wanted.dtype or not same_dtype
        if wanted.dtype.kind == "f":
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            if not np.allclose(got, wanted, 0, tolerance * scale, equal_nan=True):
                np.testing.assert_allclose(got, wanted, 0, tolerance * scale)
        else:
            assert np.array_equal(got, wanted)


def of_floats(case, arrays=None):
    """The case as a function from its float arrays to its float results, and where to take it."""
    arrays = case.arrays if arrays is None else arrays

    def f(*floats):
        given = dict(zip(case.floats, floats, strict=True))
        inputs = [given.get(i, x) for i, x in enumerate(arrays)]
        result = case(*[x if isinstance(x, ad.Tensor) else ad.tensor(x) for x in inputs])
        return [y for y in leaves(result) if isinstance(y, ad.Tensor) and y.dtype.kind == "f"]

    return f, [arrays[i] for i in case.floats]


def difference(f, point, direction):
    """The central difference of each result of `f`."""
    above = f(*[x + STEP * dx for x, dx in zip(point, direction, strict=True)])
    below = f(*[x - STEP * dx for x, dx in zip(point, direction, strict=True)])
    pairs = zip(above, below, strict=True)
    return [(np.asarray(a) - np.asarray(b)) / (2 * STEP) for a, b in pairs]


def inner(xs, ys):
    return sum((np.sum(x * y) for x, y in zip(xs, ys, strict=True)), 0.0)


def curved_loss(f, point, rng):
    """A scalar whose seed depends on the point, so that even a linear op's rule is recorded."""
    weights = random_like(f(*point), rng)
    return lambda *xs: inner(weights, [y + 0.1 * y * y for y in f(*xs)])


def gradient_of(loss, point):
    return ad.grad(loss, tuple(range(len(point))))


@each_case()
def test_value(case):
    assert_close(case(*tensors(case.arrays)), case.expected(*case.arrays), 1e-12, same_dtype=True)


@each_case(is_differentiable)
def test_reverse_mode(case, rng, monkeypatch):
    # `grad` drops the large values that no rule reads. Let it take every value for large.
    monkeypatch.setattr(retention, "LARGE", 0)
    f, point = of_floats(case)
    seeds = random_like(f(*point), rng)
    gradients = gradient_of(lambda *xs: inner(seeds, f(*xs)), point)(*point)
    for i, (x, gradient) in enumerate(zip(point, gradients, strict=True)):
        assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
        direction = [dx * (j == i) for j, dx in enumerate(random_like(point, rng))]
        expected = inner(seeds, difference(f, point, direction))
        assert_close(inner(gradients, direction), expected, case.tolerance)


@each_case(is_differentiable)
def test_forward_mode(case, rng):
    f, point = of_floats(case)
    direction = random_like(point, rng)
    _, tangents = ad.jvp(f, point, direction)
    assert_close(tangents, difference(f, point, direction), case.tolerance)


@each_case(is_differentiable)
def test_second_order(case, rng):
    f, point = of_floats(case)
    loss = curved_loss(f, point, rng)
    gradient = gradient_of(loss, point)
    direction = random_like(point, rng)
    expected = difference(gradient, point, direction)

    forward_over_reverse = ad.jvp(gradient, point, direction)[1]
    reverse_over_reverse = gradient_of(lambda *xs: inner(gradient(*xs), direction), point)(*point)
    reverse_over_forward = gradient_of(lambda *xs: ad.jvp(loss, xs, direction)[1], point)(*point)
    assert_close(forward_over_reverse, expected, 10 * case.tolerance)
    assert_close(reverse_over_reverse, forward_over_reverse, 1e-9)
    assert_close(reverse_over_forward, forward_over_reverse, 1e-9)


@each_case(lambda case: is_differentiable(case) and case.mixed and len(case.arrays) > 1)
def test_one_tensor_among_plain_arrays(case, rng):
    f, point = of_floats(case)
    seeds = random_like(f(*point), rng)
    gradients = gradient_of(lambda *xs: inner(seeds, f(*xs)), point)(*point)
    for position, expected in zip(case.floats, gradients, strict=True):

        def alone(x, position=position):
            result = case(*[x if i == position else a for i, a in enumerate(case.arrays)])
            return inner(seeds, [y for y in leaves(result) if np.result_type(y).kind == "f"])

        x, dx = case.arrays[position], rng.standard_normal(expected.shape)
        assert_close(ad.grad(alone)(x), expected, 1e-10)
        assert_close(ad.jvp(alone, (x,), (dx,))[1], np.sum(expected * dx), 1e-9)


def batch_of(x, rng, shuffle):
    """Examples that stay in the function's domain: reordered elements, or nearby floats."""
    if shuffle or x.dtype.kind != "f":
        return np.stack([np.roll(x, shift) for shift in range(BATCH)])
    return x * rng.uniform(0.99, 1.01, (BATCH, *x.shape)).astype(x.dtype)


def looped(f, arrays, axes):
    pairs = list(zip(arrays, axes, strict=True))
    results = [f(*[x if axis is None else x[i] for x, axis in pairs]) for i in range(BATCH)]
    return [np.stack(parts) for parts in zip(*map(leaves, results), strict=True)]


@each_case(lambda case: case.vmap and case.arrays)
def test_vmap(case, rng):
    count = len(case.arrays)
    shuffle = not of_floats(case)[0](*of_floats(case)[1])
    one_mapped = [tuple(0 if i == j else None for i in range(count)) for j in range(count)]
    for axes in dict.fromkeys([(0,) * count, *one_mapped]):
        pairs = zip(case.arrays, axes, strict=True)
        arrays = tensors([x if axis is None else batch_of(x, rng, shuffle) for x, axis in pairs])
        expected = looped(case, arrays, axes)
        assert_close(ad.vmap(case, axes)(*arrays), expected, 1e-10, same_dtype=True)


@each_case(lambda case: case.vmap and is_differentiable(case))
def test_vmap_with_gradients(case, rng):
    weights = random_like(of_floats(case)[0](*of_floats(case)[1]), rng)

    def loss(*arrays):
        f, point = of_floats(case, arrays)
        return inner(weights, [y + 0.1 * y * y for y in f(*point)])

    gradient = ad.grad(loss, tuple(case.floats))
    arrays = [batch_of(x, rng, shuffle=False) for x in case.arrays]
    expected = looped(gradient, arrays, [0] * len(arrays))
    assert_close(ad.vmap(gradient)(*arrays), expected, 1e-9)
    total = ad.grad(lambda *xs: np.sum(ad.vmap(loss)(*tensors(xs))), tuple(case.floats))
    assert_close(total(*arrays), expected, 1e-9)


@each_case(lambda case: is_differentiable(case) and sum(map(np.size, case.arrays)) <= 200)
def test_jacobians_agree(case):
    """Here only the seeds and tangents have a batch axis, and the values have none."""
    f, point = of_floats(case)
    if f(*point):
        argnums = tuple(range(len(point)))
        by_rows = ad.jacobian(f, argnums)(*point)
        assert_close(ad.jacobian(f, argnums, mode="forward")(*point), by_rows, 1e-9)


@each_case(lambda case: not case.vmap)
def test_vmap_refuses_what_depends_on_values(case, rng):
    with pytest.raises(ad.FrozenValueError):
        ad.vmap(case)(*[batch_of(x, rng, shuffle=False) for x in case.arrays])


@each_case(lambda case: case.float32 and case.floats)
def test_float32(case, rng):
    arrays = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in case.arrays]
    assert_close(case(*tensors(arrays)), case.expected(*arrays), 1e-4, same_dtype=True)
    if case.smooth:
        f, point = of_floats(case)
        gradient = gradient_of(curved_loss(f, point, rng), point)
        _, single = of_floats(case, arrays)
        assert all(g.dtype == np.float32 for g in gradient(*single))
        assert_close(gradient(*single), gradient(*point), 1e-3)


@each_case(lambda case: case.reference is case.function and case.floats and is_numpys(case))
def test_a_result_shares_elements_with_an_argument_only_as_in_numpy(case):
    def after_writes(arguments):
        results = leaves(case(*arguments))
        for position in case.floats:
            arguments[position][...] = 7
        return [np.array(y) for y in results]

    expected = after_writes([np.array(x) for x in case.arrays])
    assert_close(after_writes(tensors(case.arrays)), expected, 1e-12)


class Noting(dict):
    """A table that notes which keys are looked up."""

    def __init__(self, table):
        super().__init__(table)
        self.unused = set(table)

    def get(self, key):
        self.unused.discard(key)
        return super().get(key)

    def __getitem__(self, key):
        self.unused.discard(key)
        return super().__getitem__(key)


def test_every_op_and_numpy_function_has_a_case(monkeypatch):
    functions, ufuncs = Noting(interop.FUNCTIONS), Noting(interop.UFUNCS)
    monkeypatch.setattr(interop, "FUNCTIONS", functions)
    monkeypatch.setattr(dispatch, "UFUNCS", ufuncs)
    unused_ops = {op.name for op in ad.op_defs() if op.builtin}
    for case in all_cases():
        inputs = tensors(case.arrays)
        with ad.Tape() as tape:  # A function that falls back on NumPy's own raises here.
            case(*inputs)
        unused_ops -= {record.op.name for record in tape}
    unused_functions = map(interop.numpy_name, filter(callable, functions.unused | ufuncs.unused))
    missing = sorted([*unused_ops, *unused_functions])
    assert not missing, f"Add a case in tests/ops/cases/ for: {', '.join(missing)}"


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ({"gradient": (lambda g, y, x: g * np.sin(x),)}, test_forward_mode),
        ({"gradient": (lambda g, y, x: g * ad.stop_gradient(np.cos(x)),)}, test_second_order),
        (
            {"tangent": lambda op, tangents, y, x: 1.001 * tangents[0] * np.cos(x)},
            test_forward_mode,
        ),
        ({"batch": lambda op, mapped, x: op(x)[::-1]}, test_vmap),
    ],
)
def test_the_table_catches_a_planted_fault(fault, check, rng, monkeypatch):
    case = Case(np.sin, np.array([0.3, -1.2]))
    check(case, rng)
    for field, rule in fault.items():
        monkeypatch.setattr(ad.op_def("Sin"), field, rule)
        if field == "gradient":
            monkeypatch.setattr(ad.op_def("Sin"), "edges", tuple(enumerate(rule)))
    with pytest.raises(AssertionError):
        check(case, rng)
