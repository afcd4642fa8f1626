import numpy as np
import scipy.special as sp

from autodiff.scipy import special
from tests.ops.case import Case, between, normal, positive


def ufuncs(names):
    return [getattr(sp, name) for name in names.split()]


def ours(name, *args, **options):
    return Case(getattr(special, name), *args, reference=getattr(sp, name), **options)


ANYWHERE = "erf erfc erfcx erfi dawsn ndtr log_ndtr expit log_expit expm1 exp2 cbrt j0 j1 i0 i1"
POSITIVE = "gamma gammaln loggamma rgamma psi log1p entr y0 y1 k0 k1 k0e k1e exp1 expi"
PAIRS = "xlogy xlog1py rel_entr kl_div beta betaln poch binom boxcox boxcox1p gammainc gammaincc"

CASES = [
    *[Case(f, normal(3)) for f in ufuncs(f"{ANYWHERE} i0e i1e gammasgn")],
    *[Case(f, positive(3)) for f in ufuncs(POSITIVE)],
    *[Case(f, between(0.1, 0.9, 3)) for f in ufuncs("erfinv erfcinv ndtri logit ellipk ellipe")],
    *[Case(f, positive(2, 1), positive(3)) for f in ufuncs(PAIRS)],
    *[Case(f, np.array([-2.5, -0.4])) for f in ufuncs("gamma gammaln psi")],
    Case(lambda x: sp.wofz(x).imag + sp.wofz(x + 0.5j).real, normal(3)),
    Case(sp.ndtri_exp, -positive(3)),
    Case(sp.log_ndtr, np.array([-40.0, 0.0, 40.0])),
    Case(sp.exprel, np.array([-1.0, 0.0, 0.05, 2.0])),
    Case(sp.boxcox, positive(3), np.float64(0)),
    *[Case(f, positive(2), between(0.1, 0.9, 2)) for f in ufuncs("gammaincinv gammainccinv")],
    *[
        Case(f, positive(2), positive(), np.array([0.2, 0.8]))
        for f in ufuncs("betainc betaincc betaincinv betainccinv")
    ],
    Case(sp.stdtr, 3 * positive(3), np.array([-1.5, 0.3, 2.0])),
    Case(sp.nctdtr, 2 + positive(2), normal(), normal(2), tolerance=1e-4),
    Case(sp.voigt_profile, np.array([0.3, 90.0]), positive(), positive(), float32=False),
    *[
        Case(getattr(sp, f"eval_{family}"), 3, normal(3))
        for family in ("legendre", "laguerre", "hermite", "hermitenorm", "chebyt", "chebyu")
    ],
    Case(sp.stdtrit, 3 * positive(2), np.array([0.1, 0.7]), tolerance=1e-4),
    *[Case(f, 1.5, positive(3)) for f in ufuncs("jv yv iv kv ive kve")],
    *[Case(f, 2, positive(3), float32=False) for f in ufuncs("yn kn")],
    ours("zeta", 3.0, positive(3)),
    ours("polygamma", [0, 1, 2], positive(3), float32=False),
    ours("multigammaln", 2 + positive(2), 3, float32=False),
    ours("softmax", normal(2, 3)),
    ours("log_softmax", normal(2, 3), axis=1),
    ours("logsumexp", normal(2, 3)),
    ours("logsumexp", normal(2, 3), 1, positive(3), True),
    ours("logsumexp", normal(2, 3), 0, normal(2, 3), return_sign=True),
]
