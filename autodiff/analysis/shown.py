"""A graph and its formulas as pictures show them, with gradients as `tape.gradient` gives them.

That matters for complex values. A user's gradient is dL/dRe + j dL/dIm, the direction of steepest
ascent. The backward pass works with its conjugate, so that the rules are those of real numbers.
"""

from dataclasses import replace

import numpy as np

from autodiff.analysis.formulas import Apply, Constant, Formula, Formulas, Symbol, terms
from autodiff.analysis.graph import Graph
from autodiff.analysis.records import input_of
from autodiff.core.record import Step
from autodiff.core.rules import Scattered
from autodiff.core.tensor import Array
from autodiff.core.tree import tree_map
from autodiff.interop.operands import conjugate
from autodiff.interop.protocols import UFUNCS
from autodiff.ops.elementwise.arithmetic import add, div, mul, neg, sub

MOST_WRITTEN_ELEMENTS = 20_000_000

_ARITHMETIC = (add, sub, mul, div, neg)


def has_too_many_versions(graph: Graph) -> bool:
    """A picture holds the whole gradient of each version, however little its write changed."""
    written = sum(record.output.size for record in graph.records if record.op.writes)
    return written > MOST_WRITTEN_ELEMENTS


class ShownGraph(Graph):
    def _differentiate_if_possible(self) -> None:
        if has_too_many_versions(self):
            self.notes = [
                f"The versions of the written arrays have over {MOST_WRITTEN_ELEMENTS:,} elements "
                "in all, so no derivatives are shown. Record a smaller example to see them."
            ]
        else:
            super()._differentiate_if_possible()

    def _index_steps(
        self, seeds: dict[int, Array], gradients: dict[int, Array], steps: list[Step]
    ) -> None:
        if any(g.dtype.kind == "c" for g in gradients.values()):
            seeds, gradients = tree_map(conjugate, [seeds, gradients])
            steps = list(map(_conjugate_step, steps))
        super()._index_steps(seeds, gradients, steps)


def _conjugate_step(step: Step) -> Step:
    part = step.contribution
    return step._replace(
        upstream=tree_map(conjugate, step.upstream),
        contribution=Scattered(part.index, conjugate(part.values))
        if isinstance(part, Scattered)
        else conjugate(part),
        total=conjugate(step.total),
    )


class ShownFormulas(Formulas):
    def _backward(self, step: Step) -> Formula | None:
        def shown(formula: Formula) -> Formula:
            if isinstance(formula, Apply):
                return replace(formula, operands=tuple(map(shown, formula.operands)))
            if isinstance(formula, Constant):  # A rule writes False for a zero of any dtype.
                return Constant(0) if formula.value is False else formula
            is_conjugated = (
                formula.role == "upstream" and step.record.outputs[formula.index].dtype.kind == "c"
            )
            return _conjugate_of(formula) if is_conjugated else formula

        if (formula := super()._backward(step)) is None:
            return None
        return _conjugate_of(shown(formula)) if input_of(step).dtype.kind == "c" else shown(formula)


def _conjugate_of(formula: Formula) -> Formula:
    """Moved inwards through arithmetic, so that conj(conj(g) · d) is written g · conj(d)."""
    conj = UFUNCS[np.conjugate]
    if isinstance(formula, Constant):
        return Constant(np.conjugate(formula.value))
    if isinstance(formula, Apply) and formula.op is conj:
        return formula.operands[0]
    if (
        isinstance(formula, Apply)
        and formula.op in _ARITHMETIC
        and any(map(_is_upstream, terms(formula)))
    ):
        return replace(formula, operands=tuple(map(_conjugate_of, formula.operands)))
    return Apply(conj, (formula,), {})


def _is_upstream(formula: Formula) -> bool:
    return isinstance(formula, Symbol) and formula.role == "upstream"
