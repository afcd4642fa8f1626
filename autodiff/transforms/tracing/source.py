"""A graph as a NumPy module, and the running of that text."""

from collections.abc import Callable
from typing import Any

from autodiff.transforms.tracing import terms
from autodiff.transforms.tracing.graph import Graph, Signature
from autodiff.transforms.tracing.helpers import Helpers
from autodiff.transforms.tracing.passes import remove_dead_code, without_markers
from autodiff.transforms.tracing.statements import (
    reuse_memory,
    statements_of,
)
from autodiff.transforms.tracing.writer import Writer


class Module:
    """The source of a graph. Unless it reuses temporaries, each op has a line and a name."""

    def __init__(self, graph: Graph, signature: Signature, reuses_temporaries: bool) -> None:
        graph = without_markers(graph)
        graph = remove_dead_code(graph) if reuses_temporaries else graph
        self.helpers = Helpers()
        self.name = self.helpers.claim(signature.name)
        statements = statements_of(graph, self.helpers, nest=reuses_temporaries)
        if reuses_temporaries:
            reuse_memory(statements, graph)
        writer = Writer(self.name, graph, statements, self.helpers)
        self.definition = writer.function(signature)
        self.constants = writer.constants

    def text(self, with_data: bool = True) -> str:
        """The whole module. Large constants are long, and may be left out for reading."""
        imports, lines = set(self.helpers.imports), []
        for name, x in self.constants.items():
            if with_data or x.fill is not None or x.size <= terms.MAX_LISTED:
                lines.append(f"{name} = {terms.array_term(x.value, x.fill).text()}")
            else:
                lines.append(f"{name} = ...  # {x.dtype} {x.shape}; .source has the values")
        if any("base64.b64decode(" in line for line in lines):
            imports.add("import base64")
        sections = ["\n".join(sorted(imports)), self.definition, *self.helpers.definitions]
        return "\n\n\n".join([*sections, *(["\n".join(lines)] if lines else [])]) + "\n"

    def compiled(self) -> Callable[..., Any]:
        """The function that the text defines. Constants are handed over as they are, not parsed."""
        code = [*self.helpers.imports, *self.helpers.definitions, self.definition]
        namespace: dict[str, Any] = {}
        exec(compile("\n".join(code), f"<trace of {self.name}>", "exec"), namespace)
        namespace |= self.helpers.bindings
        namespace |= {name: x.value for name, x in self.constants.items()}
        return namespace[self.name]  # type: ignore[no-any-return]
