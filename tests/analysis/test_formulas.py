"""For every op, what the stepper shows must come to what the sweep computed."""

import numpy as np
import pytest

import autodiff as ad
from autodiff.analysis.arrays import as_shown, replicas, value_of
from autodiff.analysis.flows import flows_of, upstream_of
from autodiff.analysis.formulas import Constant, Formulas, Symbol
from autodiff.analysis.local import Crossing
from autodiff.analysis.records import dense_contribution
from autodiff.analysis.scene import Folding
from autodiff.analysis.shown import ShownGraph
from autodiff.core.record import as_tuple
from autodiff.core.tensor import as_tensor
from tests.ops.case import all_cases
from tests.ops.programs import random_program

CASES = [case for case in all_cases() if case.floats and case.smooth]


def evaluate(formula, step, graph):
    if isinstance(formula, Constant):
        return formula.value
    if isinstance(formula, Symbol) and formula.role == "value":
        return graph.values[formula.index].data
    if isinstance(formula, Symbol):
        record = step.record
        roles = {
            "input": record.inputs,
            "output": record.outputs,
            "upstream": list(map(as_shown, as_tuple(step.upstream))),
        }
        return as_tensor(roles[formula.role][formula.index])
    result = formula.op(
        *[evaluate(operand, step, graph) for operand in formula.operands], **formula.attrs
    )
    return as_tuple(result)[formula.output or 0]


def check_formulas(graph):
    formulas = Formulas(graph)
    for step in graph.steps:
        if formula := formulas.backward(step):
            shown = replicas(evaluate(formula, step, graph))
            real = replicas(as_shown(dense_contribution(step)))
            np.testing.assert_allclose(shown, real, rtol=1e-4, atol=1e-6)


def check_elements(graph, scene):
    for edge, flows in flows_of(graph, scene).items():
        upstream, *others = upstream_of(graph, edge.head)
        crossing = not others and Crossing.of(graph, edge, flows[0].value, upstream)
        if crossing and (feeds := crossing.terms_by_element()):
            upstream = value_of(crossing.upstream).ravel()
            sums = [sum(upstream[term.upstream] * term.weight for term in terms) for terms in feeds]
            np.testing.assert_allclose(sums, np.ravel(flows[0].contribution), rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_every_op_of_the_table():
    # One case for each set of ops is enough here; the table itself tests their rules.
    seen = set()
    for case in CASES:
        tape = ad.record(case, *case.arrays)
        ops = frozenset(record.op.name for record in tape)
        if not ops or ops in seen:
            continue
        seen.add(ops)
        try:
            graph = ShownGraph(tape)
            check_formulas(graph)
            check_elements(graph, Folding(graph, 40).scene())
            assert ad.view(tape).html
            assert ad.table(tape).latex
        except Exception as error:
            error.add_note(f"in the case {case}")
            raise
    assert len(seen) > 50


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed):
    program = random_program(seed)
    graph = ShownGraph(ad.record(program.function, *program.args))
    check_formulas(graph)
    check_elements(graph, Folding(graph, 40).scene())


@pytest.mark.parametrize("seed", range(12))
def test_programs_with_poles_and_ties_still_show(seed):
    program = random_program(seed, hazards=True)
    with np.errstate(all="ignore"):
        tape = ad.record(program.function, *program.args)
    assert "<iframe" in tape._repr_mimebundle_()["text/html"]


def test_a_new_op_gets_its_formula_from_its_rule():
    cube = ad.define_op(
        "Cube", lambda x: x**3, lambda g, y, x: g * (3 * x**2), family="elementwise"
    )
    text = ad.table(ad.record(lambda x: cube(x), 2.0)).text
    assert "bar(x) = bar(y) * 3 * x^2" in text
    assert "dot(y) = dot(x) * 3 * x^2" in text


def test_a_swapped_rule_shows_its_own_formula():
    registry = ad.GradientRegistry()
    registry.register("Sin", lambda g, y, x: g * np.tanh(x))
    x = ad.tensor(1.0)
    with ad.Tape(registry=registry) as tape:
        np.sin(x)
    assert "bar(x) = bar(y) * tanh(x)" in ad.table(tape).text


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda a, b: a / b, "bar(b) = -bar(y) * y / b"),
        (lambda a, b: np.tanh(a) * b, "bar(a) = bar(v1) * (1 - v1^2)"),
        (lambda a, b: np.cos(a) * b, "bar(a) = bar(v1) * (-sin(a))"),
        (lambda a, b: np.sqrt(a) * b, "bar(a) = bar(v1) / (2 * v1)"),
        (lambda a, b: a**-2 * b, "bar(a) = bar(v1) * (-2 * a^(-3))"),
    ],
)
def test_brackets_are_where_they_are_needed(f, expected):
    assert expected in ad.table(ad.record(f, 2.0, 3.0)).text
