"""The tutor. Each function returns a report: print it, or leave it last in a notebook's cell."""

from collections.abc import Callable, Mapping
from typing import Any

from autodiff.core.tape import Tape
from autodiff.core.tree import Tree
from autodiff.guards.registry import GradientRegistry
from autodiff.transforms.arguments import Argnums
from autodiff.tutor import backward_check, grad_check, memory, wrong
from autodiff.tutor import explain as diagnosis
from autodiff.tutor.reports.checks import BackwardReport, GradReport
from autodiff.tutor.reports.explanation import ExplanationReport
from autodiff.tutor.reports.teaching import MemoryReport, WrongSweepReport

__all__ = ["check_backward", "check_grad", "explain", "memory_plot", "wrong_sweep"]


def explain(
    tape: Tape, target: Tree = None, source: Tree = None, *, index: Any = None
) -> ExplanationReport:
    """Say why a gradient is NaN, infinite, zero, tiny, huge or missing, or where it comes from.

    `target` and `source` are tensors or their names; by default, those last differentiated. Of
    several sources, the most troubled is explained. `index` asks about one element of the source.
    """
    return ExplanationReport(**vars(diagnosis.explain(tape, target, source, index)), tape=tape)


def check_grad(
    f: Callable[..., Any],
    *args: Any,
    backward: Any = grad_check.ENGINE,
    gradient: Any = grad_check.ENGINE,
    argnums: Argnums | None = None,
    order: int = 1,
    registry: GradientRegistry | None = None,
    rtol: float = 1e-5,
    seed: int = 0,
) -> GradReport:
    """Check a gradient of `f` at `args` against central differences in float64.

    By default it is the engine's, in both modes, and with `order=2` its own derivative too.
    `backward` checks a plain NumPy layer: `backward(dout, cache)` if `f` returns `(out, cache)`,
    else `backward(dout, *args)`. `gradient` checks `gradient(*args)`, or a ready value.
    """
    found = grad_check.check_grad(f, args, backward, gradient, argnums, order, registry, rtol, seed)
    return GradReport(**vars(found))


def check_backward(
    tape: Tape,
    gradients: Mapping[Any, Any],
    target: Tree = None,
    *,
    rtol: float | None = None,
    reveal: bool = True,
) -> BackwardReport:
    """Check gradients derived by hand, given by variable name, and name the likely slip.

    An answer of None or `...` counts as not answered yet. `reveal=False` keeps the right
    numbers out of the report, for exercises.
    """
    found = backward_check.check_backward(tape, gradients, target, rtol)
    return BackwardReport(found.verdicts, reveal)


def wrong_sweep(tape: Tape, mistake: str = "overwrite", target: Tree = None) -> WrongSweepReport:
    """Run a backward pass that is wrong on purpose, beside the right one.

    `mistake` is "overwrite", or a bad order: "depth_first", "breadth_first" or "forward_order".
    """
    return WrongSweepReport(**vars(wrong.wrong_sweep(tape, mistake, target)), tape=tape)


def memory_plot(
    f: Callable[..., Any], *args: Any, argnums: Argnums | None = None, segments: int | None = None
) -> MemoryReport:
    """Plot the memory that differentiating `f(*args)` holds, with and without `ad.recompute`.

    If `f` does not use `recompute`, or `segments` is given, it shows what equal segments would do.
    """
    return MemoryReport(**vars(memory.memory_profile(f, args, argnums, segments)))
