"""From tape to program: `trace` records one call of a function, and writes it out as NumPy.

A function goes through the files in this order:

1. `tracer` and `capture`, with `naming`, make a `graph`; `chance` and `entropy` notice randomness.
2. `passes` and `simplify` optimise it, and `lowering` drops what only derivatives need.
3. `kernels`, with `terms` and `helpers`, spells each op; `statements` plans lines and memory.
4. `writer` and `source` make the text, which `function` runs once `arguments` has checked them.
"""

from autodiff.transforms.tracing.function import Function, trace

__all__ = ["Function", "trace"]
