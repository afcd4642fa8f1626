"""A traced graph at some stage of its optimisation, to read as source or to draw as a tape."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.contexts import unobserved
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.core.tree import rebuild
from autodiff.tracing.graph import Constant, Graph, Signature, Variable
from autodiff.tracing.replay import replay
from autodiff.tracing.source import Module


class Program:
    """What `passes` make of a graph. Nothing is computed until it is asked for."""

    def __init__(
        self,
        captured: Graph,
        signature: Signature,
        examples: Sequence[Any] | None,
        passes: Sequence[Callable[[Graph], Graph]],
        reuses_temporaries: bool,
    ) -> None:
        self._captured = captured
        self._signature = signature
        self._examples = examples
        self._passes = passes
        self._reuses_temporaries = reuses_temporaries

    @cached_property
    def _graph(self) -> Graph:
        graph = self._captured
        for run_pass in self._passes:
            graph = run_pass(graph)
        return graph

    @cached_property
    def _module(self) -> Module:
        return Module(self._graph, self._signature, self._reuses_temporaries)

    @property
    def name(self) -> str:
        return self._signature.name

    @property
    def ops(self) -> list[str]:
        """The name of each op, in order."""
        return [node.op.name for node in self._graph.nodes]

    @property
    def source(self) -> str:
        """A module that needs only NumPy. `str` gives the same without the bulky constants."""
        return self._module.text()

    @property
    def tape(self) -> Tape:
        """The ops, run on the examples. A loaded function has none, and gets made-up numbers."""
        graph = self._graph
        sources = list(map(Tensor.wrap, self._examples or _made_up(graph.parameters)))
        with unobserved(), np.errstate(all="ignore"), Tape() as tape:
            results = replay(graph, sources)
        for x, tensor in zip(graph.parameters + graph.results, sources + results, strict=True):
            if not isinstance(x, Constant):
                tensor._birth = (graph.names.get(x) or None, None)
        sites = [None if node.is_backward else node.site for node in graph.nodes]
        tape.entries = [
            record._replace(call=site and site.call, offset=site.offset if site else 0)
            for record, site in zip(tape.entries, sites, strict=True)
        ]
        tape.target = rebuild(self._signature.result, results)
        tape.sources = [x for x in sources if x.dtype.kind == "f"]
        tape.watch_all = False  # Only the parameters are inputs. The rest is constant.
        tape.watched -= tape.inputs.keys()
        tape.watch(tape.sources)
        return tape

    def __str__(self) -> str:
        return self._module.text(with_data=False)

    def __repr__(self) -> str:
        arguments, count = ", ".join(self._signature.argument_names), len(self.ops)
        return f"<{type(self).__name__} {self.name}({arguments}) of {count} op{'s' * (count != 1)}>"

    def _repr_markdown_(self) -> str:
        """A notebook shows the source, in a fence that no backticks in it can end."""
        text = str(self)
        fence = "`" * max(3, text.count("`") + 1)
        return f"{fence}python\n{text}{fence}"


class Pass(NamedTuple):
    """One step of the optimiser."""

    name: str
    before: Program
    after: Program

    def __repr__(self) -> str:
        return f"<{self.name}: {len(self.before.ops)} -> {len(self.after.ops)} ops>"


def _made_up(parameters: list[Variable]) -> list[Any]:
    """Floats near 1 are in the domain of most ops, and 0 is a valid index."""
    rng = np.random.default_rng(0)
    return [rng.uniform(0.5, 0.9, x.shape).round(2).astype(x.dtype)[()] for x in parameters]
