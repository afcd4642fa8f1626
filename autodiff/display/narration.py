"""What is said at each moment of a scene. The stepper and the slides use the same words."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from autodiff.analysis.arrays import as_shown, is_parallel, value_of
from autodiff.analysis.flows import Moment, RunningSum, upstream_of
from autodiff.analysis.formulas import Formula, Formulas, Symbol
from autodiff.analysis.graph import Graph, Value
from autodiff.analysis.local import Crossing, kinks_of, skipping_inputs
from autodiff.analysis.scene import Node, Scene
from autodiff.analysis.words import count_of
from autodiff.core.record import Record
from autodiff.core.tensor import Array
from autodiff.core.tree import leaves
from autodiff.display.captions import caption
from autodiff.display.notations import Text
from autodiff.display.text import listed, number
from autodiff.display.typeset import Typesetter
from autodiff.notation import Binds
from autodiff.ops.arrays.indexing import set_at_op

_ACCENTS = {"upstream": "bar", "tangent": "dot"}
SKIPPED = (
    "a NaN is skipped. The result never selected that element, so it gets no gradient at all. "
    "An engine that multiplies by a zero instead gives NaN."
)

_MOST_OUTPUTS = 4  # A fold with more outputs than this gets no local derivatives.
_COMPLEX = (
    "The gradient of a complex value is ∂/∂Re + j ∂/∂Im, so each derivative enters conjugated."
)


class Remark(NamedTuple):
    tone: Literal["aside", "alarm"]
    text: str


class Derivative(NamedTuple):
    """One output's share in a backward step: its upstream gradient, and the way to the input."""

    upstream: RunningSum
    crossing: Crossing | None
    factor: Array | None  # What multiplies the upstream gradient, if the Jacobian is that simple.


class Narrator:
    def __init__(self, formulas: Formulas, scene: Scene) -> None:
        self.graph, self.formulas, self.scene = formulas.graph, formulas, scene
        self._kinks: dict[Node, dict[Value, str]] = {}
        self._skipping: dict[Node, set[tuple[Value, int | None]]] = {}

    def heading(self, moment: Moment) -> list[str]:
        """The phase, and then words and code in alternation."""
        if moment.node is None:
            seed = "Seed" if self.scene.is_whole else "Upstream"
            return [{"start": "Inputs", "seed": seed, "end": "Result"}[moment.kind]]
        words = caption(self.graph, moment.node)
        if moment.edge:
            tail = caption(self.graph, moment.edge.tail).name
            return ["Backward", "through ", words.statement, " to ", tail]
        return ["Backward op" if words.role == "backward" else "Forward", "", words.statement]

    def remarks(self, moment: Moment) -> list[Remark]:
        if moment.kind == "seed":
            return [Remark("aside", self._seed_words())]
        if moment.kind == "end":
            return [Remark("aside", text) for text in self._end_words()]
        if moment.node is None:
            return []
        return [*self._on_a_write(moment), *(self._on_a_crossing(moment) if moment.edge else [])]

    def derivatives(self, moment: Moment) -> list[Derivative]:
        """For a backward step to one value: a term for each output that has a gradient."""
        assert moment.node and moment.edge
        upstream = upstream_of(self.graph, moment.node)
        terms = []
        for each in upstream:
            crossing = factor = None
            if len(upstream) <= _MOST_OUTPUTS:
                crossing = Crossing.of(self.graph, moment.edge, moment.flows[0].value, each)
            with suppress(Exception):  # A learner's rule may refuse a gradient of our making.
                factor = crossing and crossing.derivative()
            terms.append(Derivative(each, crossing, factor))
        return terms

    def results(self) -> Iterator[tuple[Value, Array]]:
        """The gradients that the backward pass of this scene ends with."""
        graph, scene = self.graph, self.scene
        if not scene.is_whole:
            sums = (RunningSum.from_later_ops(graph, x, scene.part.start) for x in scene.inputs)
            yield from ((each.value, each.total) for each in sums if each.exists)
        elif graph.seeds:
            for value in [*graph.sources, *self._unused_sources()]:
                zeros = np.broadcast_to(0.0, value.data.shape)
                yield value, as_shown(graph.gradients.get(value.key, zeros))

    def _unused_sources(self) -> list[Value]:
        unused = [x for x in leaves(self.graph.tape.sources) if not self.graph.find(x.serial)]
        return [Value(x.serial, x, "input", name=self.graph.names.describe(x)) for x in unused]

    def _seed_words(self) -> str:
        if not self.scene.is_whole:
            return "These gradients have arrived from the ops that ran later."
        return (
            f"A bar marks a gradient: the derivative of {objective(self.graph)} with respect to "
            "that value. The backward pass starts here."
        )

    def _end_words(self) -> Iterator[str]:
        graph = self.graph
        if not self.scene.is_whole:
            if next(self.results(), None):
                yield "The sums so far, as the backward pass leaves this fold."
        elif all(y.data.dtype.kind not in "fc" for y in graph.targets):
            yield "The result is not a float, so it has no gradient."
        elif names := [x.name for x, _ in self.results() if x.key not in graph.gradients]:
            yield (
                f"No gradient reaches {listed(names)} along the recorded ops, "
                f"so the tape gives {'it' if len(names) == 1 else 'them'} 0."
            )

    def _on_a_write(self, moment: Moment) -> Iterator[Remark]:
        node = moment.node
        if not (node and node.record) or (mask := written_elements(node.record)) is None:
            return
        old, new = (x and x.name for x in node.operands[:2])
        which = f"{np.count_nonzero(mask):,} of the {count_of(mask.size, 'element')} of {old}"
        is_added = node.record.op is not set_at_op
        if moment.edge is None:
            yield Remark("aside", f"The write {'adds to' if is_added else 'replaces'} {which}.")
        elif moment.edge.position == 0 and is_added:
            yield Remark("aside", f"The write only added to {old}, which gets the whole gradient.")
        elif moment.edge.position == 0:
            yield Remark("aside", f"The write replaced {which}. Their gradient is cleared.")
        else:
            yield Remark("aside", f"The gradient at the written elements goes to {new}.")

    def _on_a_crossing(self, moment: Moment) -> Iterator[Remark]:
        node, edge = moment.node, moment.edge
        assert node and node.part and edge
        if node not in self._kinks:
            self._kinks[node] = kinks_of(self.graph, node.part)
            self._skipping[node] = skipping_inputs(self.graph, node.part)
        kinks = self._kinks[node]
        for convention in dict.fromkeys(kinks[f.value] for f in moment.flows if f.value in kinks):
            # Two kinks may cancel, as those of max do in a softmax, so less is known of a fold.
            where = "No true derivative here"
            if node.is_fold:
                where = "An op on the way has no true derivative"
            yield Remark("alarm", f"{where}: {convention}.")
        if any((flow.value, edge.position) in self._skipping[node] for flow in moment.flows):
            yield Remark("alarm", f"{'In this fold' if node.is_fold else 'Here'} {SKIPPED}")
        if any(x.data.dtype.kind == "c" for x in (*edge.values, *node.values)):
            yield Remark("aside", _COMPLEX)
        if names := [g.value.name for g in upstream_of(self.graph, node) if not g.is_complete]:
            yield Remark(
                "aside",
                f"The fold also uses {listed(names)} itself. The upstream gradient is only what "
                "came from later ops, since the derivative through the fold counts the rest.",
            )


def objective(graph: Graph) -> str:
    """The one number that all the gradients are derivatives of."""
    targets = [y for y in graph.targets if y.key in graph.seeds] or graph.targets
    names = listed([y.name for y in targets])
    seeds = [as_shown(graph.seeds[y.key]) for y in targets if y.key in graph.seeds]
    is_weighted = any(np.any(seed != 1) for seed in seeds if not is_parallel(seed))
    has_arrays = any(y.data.ndim for y in targets)
    real = "the real part of " * any(y.data.dtype.kind == "c" for y in targets)
    if len(targets) == 1 and not has_arrays:
        return real + (f"{number(value_of(seeds[0]).item())} × {names}" if is_weighted else names)
    total = f"{real}the sum of {'the elements of ' * has_arrays}{names}"
    return f"{total}, each times its seed," if is_weighted else total


def progress_of(so_far: RunningSum) -> str | None:
    if so_far.expected == 1:
        return None
    return f"{so_far.arrived:,} of {count_of(so_far.expected, 'contribution')} in"


def written_elements(record: Record) -> np.ndarray | None:
    """If the op is a write, then True for each element that it changes."""
    if not record.op.writes or any(map(is_parallel, record.inputs)):
        return None
    old, _, *index = record.inputs
    mask = set_at_op(
        np.zeros(np.shape(old), bool), True, *map(value_of, index), **record.attr_values
    )
    return np.asarray(mask)


def value_in(graph: Graph, node: Node, symbol: Symbol) -> Value:
    """The value that a symbol of an op's formula stands for, or whose derivative it stands for."""
    if symbol.role == "value":
        return graph.values[symbol.index]
    is_input = symbol.role in ("input", "tangent")
    value = (node.operands if is_input else node.values)[symbol.index]
    assert value
    return value


def in_names(
    graph: Graph, node: Node, formula: Formula, markup: Text, needs: Binds = Binds.ANYHOW
) -> str:
    def name(symbol: Symbol, is_tight: bool) -> str:
        return markup.name(value_in(graph, node, symbol).name, _ACCENTS.get(symbol.role, ""))

    return Typesetter(markup, name, node.values[0].data.ndim > 0).write(formula, needs)
