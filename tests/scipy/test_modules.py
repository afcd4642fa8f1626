"""`autodiff.scipy` is SciPy, and SciPy's own functions say what to use instead."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.optimize
import scipy.signal
import scipy.sparse
import scipy.spatial.distance
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff.scipy import fft, integrate, linalg, optimize, signal, sparse, special

X = np.array([0.5, 2.0])


def run(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip()


@pytest.mark.slow
def test_ufuncs_work_with_no_edit_and_scipy_is_not_imported_before():
    script = """
import sys, numpy as np, autodiff as ad
ad.grad(lambda x: np.sinc(x) + np.fabs(x))(1.0)
assert "scipy" not in sys.modules
from scipy.special import gammaln
print(round(float(ad.grad(gammaln)(1.0)), 6))
"""
    assert run(script) == "-0.577216"


@pytest.mark.slow
def test_a_saved_function_finds_its_scipy_ops(tmp_path):
    path = tmp_path / "f.safetensors"
    ad.trace(lambda a: linalg.expm(scipy.special.erf(a)), np.eye(2)).save(path)
    script = f"""
import numpy as np, autodiff as ad
try:
    ad.Function.load({str(path)!r})
except ad.UnknownOpError as error:
    print("import scipy" in str(error))
import scipy
print(ad.Function.load({str(path)!r})(np.zeros((2, 2))).trace())
"""
    assert run(script).split() == ["True", "2.0"]


def test_every_module_path_and_name_is_there():
    import autodiff.scipy.constants
    from autodiff.scipy.stats.qmc import Sobol

    from autodiff.scipy.sparse.linalg import cg
    from autodiff.scipy.spatial.distance import cosine

    assert autodiff.scipy.constants.pi == np.pi
    assert (cosine, cg) == (scipy.spatial.distance.cosine, scipy.sparse.linalg.cg)
    assert Sobol is scipy.stats.qmc.Sobol
    assert ad.scipy.optimize.linprog is scipy.optimize.linprog
    with pytest.raises(ModuleNotFoundError):
        import autodiff.scipy.nothing


@pytest.mark.parametrize(
    "name", ["fft", "integrate", "linalg", "ndimage", "optimize", "signal", "special", "stats"]
)
def test_names_and_signatures_are_scipys(name):
    ours, theirs = getattr(ad.scipy, name), getattr(scipy, name)
    for public in vars(ours).keys() & set(theirs.__all__):
        if inspect.isfunction(function := getattr(ours, public)):
            assert inspect.signature(function) == inspect.signature(getattr(theirs, public))
            assert pickle.loads(pickle.dumps(function)) is function
        elif inspect.isclass(function):
            assert issubclass(function, getattr(theirs, public))
        elif not inspect.ismodule(function):
            assert type(function).__module__.startswith("autodiff.scipy.stats")


def test_plain_arrays_get_plain_results():
    assert type(linalg.expm(np.eye(2))) is np.ndarray
    assert type(optimize.brentq(lambda x: x - 1, 0, 3)) is float
    assert type(integrate.odeint(lambda y, t: -y, 1.0, [0, 1])) is np.ndarray


@pytest.mark.parametrize(
    ("call", "equivalent"),
    [
        (lambda x: scipy.special.logsumexp(x), "special.logsumexp"),
        (lambda x: scipy.special.zeta(2, x), "special.zeta"),
        (lambda x: scipy.stats.norm.logpdf(x), "stats.norm.logpdf"),
        (lambda x: scipy.stats.gamma(2).cdf(x), "stats.gamma.cdf"),
        (lambda x: scipy.stats.multivariate_normal.pdf(x), "stats.multivariate_normal.pdf"),
        (lambda x: scipy.stats.norm(x, 1).pdf(0), "stats.norm"),
        (lambda x: scipy.linalg.expm(np.diag(x)), "linalg.expm"),
        (lambda x: scipy.linalg.cho_factor(np.diag(x)), "linalg.cho_factor"),
        (lambda x: scipy.linalg.solve(np.eye(2), x), "linalg.solve"),
        (lambda x: scipy.signal.convolve(x, x), "signal.convolve"),
        (lambda x: scipy.interpolate.CubicSpline([0, 1], x), "interpolate.CubicSpline"),
        (lambda x: scipy.sparse.eye_array(2) @ x, "sparse"),
        (lambda x: scipy.optimize.fixed_point(lambda z: x, X), "optimize.fixed_point"),
        (lambda x: scipy.integrate.odeint(lambda y, t: -x * y, X, [0, 1]), "integrate.odeint"),
        (lambda x: scipy.integrate.solve_ivp(lambda t, y: y, (0, 1), x), "integrate.solve_ivp"),
    ],
)
def test_scipys_own_function_names_our_equivalent(call, equivalent):
    with pytest.raises(ad.LeavesTapeError, match=f"autodiff.scipy.{equivalent}"):
        ad.grad(call)(X)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: scipy.special.spence(x),
        lambda x: scipy.stats.circmean(x),
        lambda x: ad.scipy.stats.vonmises.cdf(x, 1.0),
        lambda x: scipy.interpolate.Akima1DInterpolator([0, 1], x),
        lambda x: signal.czt(x),
        lambda x: signal.savgol_filter(np.tile(x, 3000), 5, 2),
        lambda x: ad.scipy.ndimage.gaussian_filter1d(x, 1, output=float),
        lambda x: linalg.qr(np.diag(x), pivoting=True),
    ],
)
def test_any_other_function_shows_the_op_to_define(call):
    with pytest.raises(ad.LeavesTapeError, match=r"ad\.define_op\(") as error:
        ad.grad(call)(X)
    assert "custom_gradient" not in str(error.value)


def test_scipys_brentq_names_our_equivalent_although_its_c_code_runs_on_after_the_error():
    with pytest.raises((ad.LeavesTapeError, SystemError)) as error:
        ad.grad(lambda a: scipy.optimize.brentq(lambda x: x - a, 0, 1))(0.5)
    assert "autodiff.scipy.optimize.brentq" in str(error.value.__cause__ or error.value)


def test_the_op_that_the_error_shows_works():
    op = ad.define_op(
        "Name", lambda x: scipy.special.spence(x), lambda g, y, x: g * np.log(x) / (1 - x)
    )
    assert_allclose(ad.grad(op)(2.0), -np.log(2))


def test_the_op_that_the_error_shows_works_for_a_class_with_two_tensors():
    def kernel(a, b):
        return scipy.interpolate.UnivariateSpline([0, 1], a, k=1, s=0)(b)

    with pytest.raises(ad.LeavesTapeError, match=r"uses scipy.interpolate.UnivariateSpline into"):
        ad.grad(kernel)(np.array([1.0, 3.0]), 0.25)
    rule_a, rule_b = lambda g, y, a, b: g * np.stack([1 - b, b]), lambda g, y, a, b: g * np.ptp(a)
    da, db = ad.grad(ad.define_op("MyOp", kernel, rule_a, rule_b), (0, 1))(np.array([1.0, 3]), 0.25)
    assert_allclose([*da, db], [0.75, 0.25, 2])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a: ad.scipy.ndimage.gaussian_filter(X, 1, truncate=a), "the setting truncate="),
        (lambda a: signal.cheby1(2, a, 0.3), "the setting rp="),
        (lambda a: signal.savgol_filter(X, 1, 0, delta=a), "the setting delta="),
        (lambda a: linalg.qr(a * np.eye(2), pivoting=True), "uses scipy.linalg.qr into"),
        (lambda a: np.percentile(a * X, 30, method="midpoint"), "uses np.percentile into"),
    ],
)
def test_a_refusal_names_the_setting_or_the_function(call, words):
    with pytest.raises(ad.LeavesTapeError, match=words) as error:
        ad.grad(call)(0.5)
    assert "import autodiff.numpy" not in str(error.value)


def test_an_option_that_we_lack_still_runs_on_constants():
    assert len(linalg.qr(ad.tensor(np.eye(2)), pivoting=True)) == 3


def test_a_picture_calls_the_ops_by_the_name_that_the_learner_wrote():
    (record,) = ad.record(lambda x: special.logsumexp(x), X)
    assert record.site.library_call.code.co_name == "logsumexp"


@pytest.mark.parametrize(
    "make",
    [
        lambda: sparse.diags([1.0, -2, 3], [-1, 0, 1], shape=(3, 3)),
        lambda: (sparse.eye(3) - 0.5 * sparse.random(3, 3, 0.5, random_state=0)).tocsc().T,
        lambda: sparse.kron(sparse.eye_array(3), [[2.0]], format="lil"),
        lambda: sparse.csr_array(scipy.sparse.coo_array(np.tri(4, 3)))[1:] @ sparse.eye_array(3),
        lambda: pickle.loads(pickle.dumps(-sparse.coo_matrix(([1, 2], ([0, 0], [2, 2])), (3, 3)))),
    ],
)
def test_however_a_sparse_matrix_is_made_it_multiplies_a_tensor(make):
    matrix = make()
    assert scipy.sparse.issparse(matrix)
    assert_allclose(ad.jacobian(lambda x: matrix @ x)(np.ones(3)), matrix.toarray())
    assert_allclose(ad.jacobian(lambda x: x @ matrix)(np.ones(3)), matrix.toarray().T)


def test_a_sparse_matrix_may_change_after_it_was_used():
    matrix = sparse.csr_matrix(np.eye(2))

    def f(x):
        y = matrix * x
        matrix.data[:] = 5
        return y.sum()

    assert ad.grad(f)(X).tolist() == [1, 1]
    with pytest.raises(ad.InputError, match="comes from autodiff"):
        ad.tensor(X) @ scipy.sparse.eye_array(2)
    assert ad.grad(lambda x: (matrix * x).toarray().sum())(2.0) == 10


@pytest.mark.parametrize("name", ["Gamma", "Erf", "Logit", "Expm", "Normalize"])
def test_an_op_of_ones_own_may_be_named_after_a_function_and_loads_as_itself(name, tmp_path):
    special.gamma(ad.tensor(X))
    double = ad.define_op(name, lambda x: 2 * x, lambda g, y, x: 2 * g)
    ad.trace(double, X).save(tmp_path / "double.safetensors")
    assert_allclose(ad.Function.load(tmp_path / "double.safetensors")(X), 2 * X)


def test_with_our_numpy_a_result_made_from_constants_can_be_written_to():
    scope = {"fft": fft}
    exec("import autodiff.numpy as np", scope)
    exec("def f(p):\n    X = fft.rfft([1.0, 2.0])\n    X *= p\n    return abs(X).sum()", scope)
    assert ad.grad(scope["f"])(2.0) == 4
