"""The equations under a slide: the formula of one moment, in names and then in numbers."""

from collections.abc import Iterable, Iterator
from itertools import islice

from autodiff.analysis.formulas import Formula, Symbol, terms
from autodiff.analysis.scene import Node
from autodiff.analysis.timeline import Moment
from autodiff.core.tensor import Array
from autodiff.display.narration import Narrator, in_names, value_in
from autodiff.display.notations import Text
from autodiff.display.text import brief
from autodiff.display.typeset import Typesetter

_MOST_LISTED = 4
_APART = ",    "


def equations_of(narrator: Narrator, moment: Moment, markup: Text) -> Iterator[str]:
    def listing(named: Iterable[tuple[str, Array]], accent: str = "") -> Iterator[str]:
        some = list(islice(named, _MOST_LISTED + 1))
        written = [markup.name(name, accent) + _is(x, markup) for name, x in some[:_MOST_LISTED]]
        if written:
            yield _APART.join([*written, *["…"] * (len(some) > _MOST_LISTED)])

    node, graph = moment.node, narrator.graph
    if moment.kind == "start":
        inputs = [x for node in narrator.scene.nodes if not node.part for x in node.values]
        yield from listing((x.name, x.data) for x in inputs)
    elif moment.kind == "seed":
        yield from listing(((each.value.name, each.total) for each in moment.sums), "bar")
    elif moment.kind == "end":
        yield from listing(((x.name, gradient) for x, gradient in narrator.results()), "bar")
    elif moment.kind == "backward" and len(moment.flows) == 1:
        yield from _backward(narrator, moment, markup)
    elif moment.kind == "backward":
        yield from listing(((f.value.name, f.after.total) for f in moment.flows), "bar")
    elif node and node.part:
        y, *others = node.values
        is_simple = not node.is_fold and not others
        if formula := is_simple and narrator.formulas.forward(graph.records[node.part.start]):
            yield f"{markup.name(y.name)} = {_worked(narrator, node, formula, y.data, markup)}"
        else:
            yield from listing((y.name, y.data) for y in node.values)


def _backward(narrator: Narrator, moment: Moment, markup: Text) -> Iterator[str]:
    assert moment.node and moment.edge
    (flow,) = moment.flows
    x, contribution = flow.value, flow.contribution
    bar = markup.name(x.name, "bar")
    if rule := moment.edge.position is not None and narrator.formulas.backward(flow.steps[0]):
        line = f"{bar} += {_worked(narrator, moment.node, rule, contribution, markup)}"
    else:
        derivatives = narrator.derivatives(moment)
        outputs = [each.upstream.value.name for each in derivatives]
        chain = [
            f"{markup.name(y, 'bar')} · ∂{markup.name(y)}/∂{markup.name(x.name)}" for y in outputs
        ]
        line = f"{bar} += {' + '.join(chain[:_MOST_LISTED] + ['…'] * (len(chain) > _MOST_LISTED))}"
        if all(each.factor is not None and not each.factor.ndim for each in derivatives):
            pairs = [(each.upstream.total, each.factor) for each in derivatives]
            line += " = " + " + ".join(
                f"{_tight(g, markup)} · {_tight(d, markup)}" for g, d in pairs
            )
        line += _is(contribution, markup)
    if flow.before.exists and not x.data.ndim:
        total = f"{_tight(flow.before.total, markup)} + {_tight(contribution, markup)}"
        line += f"{_APART}so {bar} = {total}{_is(flow.after.total, markup)}"
    yield line


def _worked(narrator: Narrator, node: Node, formula: Formula, result: Array, markup: Text) -> str:
    graph = narrator.graph

    def numbers(symbol: Symbol, is_tight: bool) -> str:
        value = value_in(graph, node, symbol)
        x = graph.gradients[value.key] if symbol.role == "upstream" else value.data
        return _tight(x, markup) if is_tight else markup.number(brief(x))

    written = in_names(graph, node, formula, markup)
    symbols = [term for term in terms(formula) if isinstance(term, Symbol)]
    if symbols and not any(value_in(graph, node, symbol).data.ndim for symbol in symbols):
        substituted = Typesetter(markup, numbers).write(formula)
        written += f" = {substituted}" * (substituted != markup.number(brief(result)))
    return written + _is(result, markup)


def _is(x: Array, markup: Text) -> str:
    """The end of an equation. An array that is too long to list gives its norm."""
    text = markup.number(brief(x))
    return f"  with {text}" if text.startswith("norm") else f" = {text}"


def _tight(x: Array, markup: Text) -> str:
    text = brief(x)
    return markup.number(
        f"({text})" if text.startswith("−") or "j" in text or "|" in text else text
    )
