"""A graph as a NumPy module, and the running of that text."""

from collections.abc import Callable
from typing import Any

from autodiff.tracing import terms
from autodiff.tracing.graph import Graph, Signature
from autodiff.tracing.helpers import Helpers
from autodiff.tracing.lowering import lowered
from autodiff.tracing.statements import reuse_memory, statements_of
from autodiff.tracing.writer import Writer


class Module:
    """The source of a graph. Unless it reuses temporaries, each op has a line and a name."""

    def __init__(self, graph: Graph, signature: Signature, reuses_temporaries: bool) -> None:
        graph = lowered(graph, optimize=reuses_temporaries)
        self.helpers = Helpers()
        self.name = self.helpers.claim(signature.name)
        statements = statements_of(graph, self.helpers, nest=reuses_temporaries)
        if reuses_temporaries:
            reuse_memory(statements, graph)
        writer = Writer(self.name, graph, statements, self.helpers)
        self.definition = writer.function(signature)
        self.constants = writer.scope.constants

    def text(self, with_data: bool = True) -> str:
        """The whole module. Large constants are long, and may be left out for reading."""
        imports, short, bulky = set(self.helpers.imports), [], []
        for name, x in self.constants.items():
            if x.fill is not None or x.size <= terms.MAX_LISTED:
                short.append(f"{name} = {terms.array_term(x.value, x.fill).text()}")
            elif with_data:
                bulky.append(f"{name} = {terms.array_term(x.value).text()}")
            else:
                bulky.append(f"{name} = ...  # {x.dtype} {x.shape}; .source has the values")
        if any("base64.b64decode(" in line for line in short + bulky):
            imports.add("import base64")
        top = "\n".join([*sorted(imports), "", *short]).rstrip()
        sections = [top, self.definition, *self.helpers.definitions, "\n".join(bulky)]
        return "\n\n\n".join(filter(None, sections)) + "\n"

    def compiled(self) -> Callable[..., Any]:
        """The function that the text defines. Constants are handed over as they are, not parsed."""
        code = [*self.helpers.imports, *self.helpers.definitions, self.definition]
        namespace: dict[str, Any] = {}
        exec(compile("\n".join(code), f"<trace of {self.name}>", "exec"), namespace)
        namespace |= self.helpers.bindings
        namespace |= {name: x.value for name, x in self.constants.items()}
        return namespace[self.name]  # type: ignore[no-any-return]
