"""Random programs: every way of taking a derivative gives the same one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff.core.rules import Joint, Scattered
from tests.ops.programs import random_program


def of_one_vector(program):
    """The program as a function of all its arguments laid end to end, and that vector."""
    edges = np.cumsum([x.size for x in program.args])[:-1]

    def f(vector):
        parts = zip(np.split(vector, edges), program.args, strict=True)
        return program.function(*[part.reshape(x.shape) for part, x in parts])

    return f, np.concatenate(program.args, axis=None)


def local_derivatives_are_finite(program):
    for record in ad.record(program.function, *program.args):
        y, *inputs = ad.tree_map(
            lambda x: x.numpy() if isinstance(x, ad.Tensor) else x, (record.output, *record.inputs)
        )
        if isinstance(record.op.gradient, Joint):  # Only joining ops, whose slopes are 1.
            continue
        for rule, x in zip(record.op.gradient, record.inputs, strict=False):
            if rule is not None and isinstance(x, ad.Tensor):
                slope = rule(np.ones_like(y), y, *inputs, **record.attr_values)
                if not isinstance(slope, Scattered) and not np.isfinite(slope).all():
                    return False
    return True


def assert_modes_agree(program):
    f, x = of_one_vector(program)
    value, gradient = ad.value_and_grad(f)(x)
    assert_allclose(value, f(x), rtol=1e-9, atol=1e-9)

    with ad.Tape() as tape:
        y = f(source := ad.tensor(x))
        recorded = tape.gradient(y, source)
    others = {
        "tape": tape.gradient(y, source),
        "recorded sweep": recorded,
        "forward": ad.jacobian(f, mode="forward")(x),
        "vmap of grad": ad.vmap(ad.grad(f))(np.stack([x, x]))[1],
        "grad of vmap": ad.grad(lambda xs: ad.vmap(f)(xs).sum())(np.stack([x, x]))[1],
        "recompute": ad.grad(ad.recompute(f))(x),
    }
    for mode, other in others.items():
        message = f"{mode}\n{program.source}"
        assert_allclose(other, gradient, 1e-8, 1e-8, equal_nan=False, err_msg=message)


def test_a_seed_names_one_program():
    first, again, other = random_program(1), random_program(1), random_program(2)
    assert first.source == again.source != other.source
    assert first.function(*first.args) == again.function(*again.args)


@pytest.mark.parametrize("seed", range(100))
def test_modes_agree(seed):
    assert_modes_agree(random_program(seed))


@pytest.mark.parametrize("seed", range(100, 200))
def test_smooth_programs_match_finite_differences(seed):
    program = random_program(seed, kinks=False)
    f, x = of_one_vector(program)
    direction = np.random.default_rng(seed).standard_normal(x.shape)
    step = 1e-6 * direction

    slope = (f(x + step) - f(x - step)) / 2e-6
    assert_allclose(ad.grad(f)(x) @ direction, slope, 1e-5, 1e-6, err_msg=program.source)
    hessian = ad.hessian(f)(x)
    change = (ad.grad(f)(x + step) - ad.grad(f)(x - step)) / 2e-6
    assert_allclose(hessian @ direction, change, 1e-4, 1e-5, err_msg=program.source)
    assert_allclose(ad.jacobian(ad.grad(f))(x), hessian, 1e-8, 1e-8, err_msg=program.source)


def test_modes_agree_at_ties_and_zeros_wherever_local_derivatives_are_finite():
    programs = [random_program(seed, hazards=True) for seed in range(200)]
    with np.errstate(all="ignore"):
        finite = list(filter(local_derivatives_are_finite, programs))
    assert 100 < len(finite) < len(programs)
    for program in finite:
        assert_modes_agree(program)
