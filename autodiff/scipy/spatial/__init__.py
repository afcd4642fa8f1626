"""SciPy's spatial algorithms. Of these, only distances are differentiated."""

from autodiff.scipy.mirroring import mirror

__getattr__, __dir__ = mirror(__name__)
