"""A graph as a NumPy module, and the running of that text."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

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
        parts = [part for each in statements if each.value for part in each.value.parts]
        self._calls_scipy = any(type(part) is str and part.startswith("scipy.") for part in parts)

    def text(self, with_data: bool = True) -> str:
        """The whole module. Large constants are long, and may be left out for reading."""
        imports, definitions = self.helpers.imports_and_definitions()
        imports.add("import numpy as np")
        short, bulky = [], []
        for name, x in self.constants.items():
            if x.fill is not None or x.size <= terms.MAX_LISTED:
                short.append(f"{name} = {terms.array_term(x.value, x.fill).text()}")
            elif with_data:
                bulky.append(f"{name} = {terms.array_term(x.value).text()}")
            else:
                bulky.append(f"{name} = ...  # {x.dtype} {x.shape}; .source has the values")
        if any("base64.b64decode(" in line for line in short + bulky):
            imports.add("import base64")
        if self._calls_scipy:
            imports.add("import scipy")
        top = "\n".join([*sorted(imports), "", *short]).rstrip()
        sections = [top, self.definition, *definitions, "\n".join(bulky)]
        return "\n\n\n".join(filter(None, sections)) + "\n"

    def compiled(self) -> Callable[..., Any]:
        """The function that the text defines. Constants are handed over as they are, not parsed."""
        namespace = {"np": np, "scipy": sys.modules.get("scipy"), **self.helpers.bindings}
        exec(compile(self.definition, f"<trace of {self.name}>", "exec"), namespace)
        namespace |= {name: x.value for name, x in self.constants.items()}
        return namespace[self.name]  # type: ignore[no-any-return]
