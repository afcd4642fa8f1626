"""Probability distributions, and statistics of samples."""

from autodiff.scipy.mirroring import mirror
from autodiff.scipy.stats.continuous import *  # noqa: F403
from autodiff.scipy.stats.descriptive import *  # noqa: F403
from autodiff.scipy.stats.discrete import *  # noqa: F403
from autodiff.scipy.stats.inference import *  # noqa: F403
from autodiff.scipy.stats.kernel_density import gaussian_kde as gaussian_kde
from autodiff.scipy.stats.multivariate import *  # noqa: F403

__getattr__, __dir__ = mirror(__name__)
