"""From tape to program: `trace` records one call of a function, and writes it out as NumPy.

A function goes through the files in this order:

1. `capture` runs it under a `tracer`, whose records become a `graph` with the learner's names.
2. `passes` and `loops` optimise the graph, and `lowering` picks the quickest call for each op.
3. `expressions` spells each op, and `statements` plans the lines and their memory.
4. `source` writes the text, with the names and copied kernels of a `namespace`.
5. `function` checks a call's `arguments` and runs that text. Under a tape, `program` replays ops.
"""

from autodiff.tracing.function import Function, trace

__all__ = ["Function", "trace"]
