"""From tape to program: `trace` records one call of a function, and writes it out as NumPy.

A function goes through the files in this order: `tracer` and `capture` (with `naming` and
`chance`) make a `graph`; `passes` and `simplify` rewrite it; `kernels` (with `terms` and `helpers`) spells each op;
`statements` plans lines and memory; `writer` and `source` make the text; `function` runs it.
"""

from autodiff.transforms.tracing.function import Function, trace

__all__ = ["Function", "trace"]
