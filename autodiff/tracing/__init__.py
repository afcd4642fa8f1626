"""From tape to program: `trace` records one call of a function, and writes it out as NumPy.

A function goes through the files in this order:

1. `capture` runs it under a `tracer`, while `chance` and `entropy` look out for randomness.
2. `builder` makes a `graph` of the records, and `naming` adds the learner's names.
3. `passes` and `simplify` optimise it, and `lowering` drops what only derivatives need.
4. `kernels`, with `terms` and `helpers`, spells each op; `statements` plans lines and memory.
5. `writer`, with `scope`, and `source` make the text.
6. `function` checks a call's `arguments`, and runs that text or, under a tape, a `replay`.
"""

from autodiff.tracing.function import Function, trace

__all__ = ["Function", "trace"]
