"""The engine. Read it in this order: tensor, op, dispatch, contexts, tape, sweep."""

# Tensors call the dispatch and the dispatch makes tensors; loading this one first unties them.
from autodiff.core import dispatch

__all__ = ["dispatch"]
