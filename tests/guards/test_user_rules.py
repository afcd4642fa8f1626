import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad
import autodiff.numpy as anp

X = np.array([0.5, -1.0, 2.0])


@pytest.mark.parametrize("family", ["general", "elementwise"])
def test_one_declaration_serves_every_mode(family):
    power = ad.define_op(
        "ScaledCube",
        lambda x, scale: scale * x**3,
        lambda g, y, x, scale: g * 3 * scale * x**2,
        attrs={"scale": ad.Attr("float", 1.0)},
        family=family,
    )

    def f(x):
        return power(x, scale=2)

    assert_allclose(power(X), X**3)
    assert_allclose(ad.vmap(ad.grad(f))(X), 6 * X**2)
    assert_allclose(ad.jacobian(f, mode="forward")(X), np.diag(6 * X**2))
    assert_allclose(ad.hessian(lambda x: f(x).sum())(X), np.diag(12 * X))
    assert_allclose(ad.Operation("ScaledCube").add_input(X).execute()[0], X**3)


def test_several_outputs_and_one_rule_for_all_inputs():
    def rule(g, y, a, b):
        by_sum, by_product = (0 if part is None else part for part in g)
        return by_sum + by_product * b, by_sum + by_product * a

    both = ad.define_op("SumAndProduct", lambda a, b: (a + b, a * b), rule, outputs=2)
    assert ad.grad(lambda a, b: both(a, b)[1], (0, 1))(2.0, 3.0) == (3, 2)
    assert ad.jvp(both, (2.0, 3.0), (1.0, 10.0))[1] == (11, 23)


def test_old_tapes_keep_the_old_definition():
    x = ad.tensor(1.0)
    with ad.Tape() as tape:
        y = ad.define_op("Again", lambda x: 2 * x, lambda g, y, x: 2 * g)(x)
    ad.define_op("Again", lambda x: 3 * x, lambda g, y, x: 3 * g)
    assert (tape.gradient(y, x), ad.op_def("Again")(x)) == (2, 3)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("Sin", np.sin), {}, "built-in"),
        (("Mine", np.sin), {"family": "elementwize"}, "mean 'elementwise'"),
        (("Mine", np.sin), {"attrs": {"k": 1.0}}, "ad.Attr"),
        (("Mine", np.sin, print, print), {}, "2 rules"),
    ],
)
def test_bad_definitions_are_refused(arguments, options, message):
    with pytest.raises(ad.OpDefinitionError, match=message):
        ad.define_op(*arguments, **options)


@pytest.mark.parametrize("derive", [ad.grad, lambda f: ad.jacobian(f, mode="forward")])
def test_a_missing_rule_matters_only_when_a_gradient_needs_it(derive):
    mystery = ad.define_op("Mystery", lambda x: x + 1)
    assert derive(lambda x: (mystery(x), x * mystery(ad.stop_gradient(x)))[1])(2.0) == 3
    with pytest.raises(ad.NoGradientError, match="Mystery"):
        derive(lambda x: x + np.sin(mystery(x)))(2.0)


@pytest.mark.parametrize("family", ["general", "elementwise"])
@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda g, y, x: g.sum(), r"Faulty.*shape \(\).*\(3,\)"),
        (lambda g, y, x: np.ones((2, 3)), r"Faulty.*shape \(2, 3\)"),
        (lambda g, y, x: (g, g), "Faulty returned 2"),
        (lambda g, y, x: None, "Faulty returned None"),
    ],
)
def test_a_faulty_rule_is_named(family, rule, message):
    faulty = ad.define_op("Faulty", lambda x: x, rule, family=family)
    with pytest.raises(ad.RuleError, match=message):
        ad.grad(lambda x: faulty(x).sum())(X)


def test_user_code_cannot_corrupt_values_or_gradients():
    scratch = np.zeros(3)

    def doubling(g, y, x):
        g *= 2
        return g

    reusing = ad.define_op("Reusing", lambda x: np.multiply(x, 2, out=scratch), doubling)
    first = reusing(ad.tensor(X))
    reusing(ad.tensor(-X))
    assert_allclose(first, 2 * X)
    with pytest.raises(ValueError, match="read-only"):
        ad.grad(lambda x: (reusing(x) + x).sum())(X)


def test_a_registry_changes_one_tape_only():
    registry = ad.GradientRegistry()
    registry.register("Floor", lambda g, y, x: g)
    registry.register_not_differentiable("Exp")
    x = ad.tensor(1.5)
    with ad.Tape() as usual, ad.Tape(registry=registry) as swapped:
        y = 3 * np.floor(x) + np.exp(x)
    assert (swapped.gradient(y, x), usual.gradient(y, x)) == (3, np.exp(1.5))
    assert registry.lookup("Mul")[0](2.0, 12.0, 3.0, 4.0) == 8
    with pytest.raises(ad.OpDefinitionError, match="already has a rule for Exp"):
        registry.register("Exp", lambda g, y, x: g)
    with pytest.raises(ad.NoGradientError, match="Ruleless"):
        registry.lookup(ad.define_op("Ruleless", np.sin).name)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_a_rule_sees_outer_arrays_as_its_kernel_did(mode):
    factor = np.zeros(())
    scale = ad.define_op("ScaleByOuter", lambda x: x * factor, lambda g, y, x: g * factor)

    def f(x):
        for value in 2, 3:
            factor[...] = value
            x = scale(x)
        factor[...] = 5
        return x

    assert ad.jacobian(f, mode=mode)(1.0) == 6


def test_add_at_cannot_get_past_the_protection():
    def rule(g, y, x):
        np.add.at(g, [0], g[1])
        return g

    op = ad.define_op("AddsAt", lambda x: x + np.array([0, x[0], 0]), rule)
    assert ad.grad(lambda x: ((op(x) + x) * X).sum())(X).tolist() == [0, -2, 4]


def test_a_kernel_that_writes_to_its_input_is_refused():
    op = ad.define_op("Sorting", lambda x: x.sort() or x)
    with pytest.raises(ad.RuleError, match=r"kernel of Sorting.*change a copy"):
        op(ad.tensor(X))


def test_a_kernel_sees_plain_numpy():
    kinds = set()

    def kernel(x):
        y = anp.zeros(3)
        kinds.add(type(y))
        y[1:] = x[:-1] ** 2
        return y

    def rule(g, y, x):
        dx = anp.zeros(3)
        dx[:-1] = 2 * x[:-1] * g[1:]
        return dx

    op = ad.define_op("ShiftedSquare", kernel, rule)
    assert_allclose(ad.grad(lambda x: op(x).sum())(X), [1, -2, 0])
    assert_allclose(ad.hessian(lambda x: op(x).sum())(X), np.diag([2, 2, 0]))
    assert kinds == {np.ndarray}


def test_a_kernel_may_not_close_over_what_is_being_differentiated():
    with pytest.raises(ad.LeavesTapeError):
        ad.grad(lambda w: ad.define_op("Closes", lambda x: x * w, lambda g, y, x: g * w)(w))(2.0)


@pytest.mark.parametrize("door", ["general", "elementwise", "custom_gradient"])
def test_a_complex_rule_takes_no_conjugates(door):
    if door == "custom_gradient":
        cube = ad.custom_gradient(lambda z: (z**3, lambda g: g * 3 * z**2))
    else:
        cube = ad.define_op("Cubed", lambda z: z**3, lambda g, y, z: g * 3 * z**2, family=door)
    z = 1 + 2j
    expected = ad.grad(lambda z: abs(z**3 - 1j))(z)
    assert_allclose(ad.grad(lambda z: abs(cube(z) - 1j))(z), expected)
    assert_allclose(ad.jvp(cube, (z,), (1j,))[1], 3j * z**2)
