"""The equations under a slide: the formula of one moment, in names and then in numbers."""

from collections.abc import Iterable, Iterator

from autodiff.analysis.flows import Moment
from autodiff.analysis.formulas import Formula, Symbol, symbols_in
from autodiff.analysis.scene import Node
from autodiff.core.tensor import Array
from autodiff.display.narration import Narrator, in_names, value_in
from autodiff.display.notations import Text
from autodiff.display.text import abridged, brief
from autodiff.display.typeset import Typesetter

_MOST_LISTED = 4
_APART = ",    "


def equations_of(narrator: Narrator, moment: Moment, markup: Text) -> Iterator[str]:
    def listing(named: Iterable[tuple[str, Array]], accent: str = "") -> Iterator[str]:
        written = (markup.name(name, accent) + _equals(x, markup) for name, x in named)
        if line := _APART.join(abridged(written, _MOST_LISTED)):
            yield line

    node = moment.node
    if moment.kind == "start":
        yield from listing((x.name, x.data) for x in narrator.scene.inputs)
    elif moment.kind == "seed":
        yield from listing(((each.value.name, each.total) for each in moment.sums), "bar")
    elif moment.kind == "end":
        yield from listing(((x.name, gradient) for x, gradient in narrator.results()), "bar")
    elif moment.kind == "backward" and len(moment.flows) == 1:
        yield from _backward(narrator, moment, markup)
    elif moment.kind == "backward":
        yield from listing(((f.value.name, f.after.total) for f in moment.flows), "bar")
    elif node:
        y, *others = node.values
        if node.record and not others and (formula := narrator.formulas.forward(node.record)):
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
        below = markup.name(x.name)
        chain = [f"{markup.name(y, 'bar')} · ∂{markup.name(y)}/∂{below}" for y in outputs]
        line = f"{bar} += {' + '.join(abridged(chain, _MOST_LISTED))}"
        if all(each.factor is not None and not each.factor.ndim for each in derivatives):
            pairs = [(each.upstream.total, each.factor) for each in derivatives]
            line += " = " + " + ".join(
                f"{_bracketed(g, markup)} · {_bracketed(d, markup)}" for g, d in pairs
            )
        line += _equals(contribution, markup)
    if flow.before.exists and not x.data.ndim:
        total = f"{_bracketed(flow.before.total, markup)} + {_bracketed(contribution, markup)}"
        line += f"{_APART}so {bar} = {total}{_equals(flow.after.total, markup)}"
    yield line


def _worked(narrator: Narrator, node: Node, formula: Formula, result: Array, markup: Text) -> str:
    graph = narrator.graph

    def numbers(symbol: Symbol, is_tight: bool) -> str:
        value = value_in(graph, node, symbol)
        x = graph.shown_gradient(value) if symbol.role == "upstream" else value.data
        return _bracketed(x, markup) if is_tight else markup.number(brief(x))

    written = in_names(graph, node, formula, markup)
    symbols = symbols_in(formula)
    if symbols and not any(value_in(graph, node, symbol).data.ndim for symbol in symbols):
        substituted = Typesetter(markup, numbers).write(formula)
        written += f" = {substituted}" * (substituted != markup.number(brief(result)))
    return written + _equals(result, markup)


def _equals(x: Array, markup: Text) -> str:
    """The end of an equation. An array that is too long to list gives its norm."""
    text = markup.number(brief(x))
    return f"  with {text}" if text.startswith("norm") else f" = {text}"


def _bracketed(x: Array, markup: Text) -> str:
    text = brief(x)
    needs_brackets = text.startswith("−") or "j" in text or "|" in text
    return markup.number(f"({text})" if needs_brackets else text)
