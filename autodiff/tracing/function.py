"""`trace`, and the `Function` that it returns."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from autodiff.core.contexts import innermost, is_eager
from autodiff.core.errors import InputError, LeavesTapeError
from autodiff.core.op import OpDef, register_op
from autodiff.core.rules import FLAT
from autodiff.core.tensor import (
    EAGER,
    Array,
    Tensor,
    as_tensor,
    as_version,
    current,
    for_user,
    version_of,
)
from autodiff.core.tree import Tree, children, is_leaf, leaves, rebuild, tree_map
from autodiff.guards.connections import computed_from
from autodiff.interop.placeholders import Placeholder
from autodiff.tracing import saving
from autodiff.tracing.arguments import checked, quick_check
from autodiff.tracing.capture import capture, example_value
from autodiff.tracing.graph import Constant, Graph, Signature, structure_of
from autodiff.tracing.loops import vectorize_loops
from autodiff.tracing.namespace import identifier
from autodiff.tracing.passes import fold_constants, remove_dead_code, share_subexpressions, simplify
from autodiff.tracing.program import Pass, Program, replay
from autodiff.transforms.call import composite
from autodiff.transforms.reverse import argument_names

PASSES = (fold_constants, simplify, share_subexpressions, remove_dead_code, vectorize_loops)


def trace(
    f: Callable[..., Any], *example_args: Tree, optimize: bool = True, name: str | None = None
) -> Function:
    """A snapshot of `f` for arguments with the shapes and dtypes of the examples.

    The arguments become placeholders, and all else that `f` uses is copied in as a constant.
    `f` runs at least twice, to make sure that those constants are constant.
    """
    if not callable(f):
        raise InputError(f"trace takes a function and then examples, not a {type(f).__name__}.")
    if name is None:
        name = getattr(f, "__name__", "").replace("<lambda>", "") or "traced"
    names = argument_names(f, len(example_args))
    examples = [example_value(x) for x in leaves(example_args)]
    graph, result = capture(f, example_args, examples, names)
    signature = Signature(identifier(str(name)), names, structure_of(example_args), result)
    return Function(graph, signature, optimize, examples)


class Function(Program):
    """A traced function. Make one with `ad.trace` or `Function.load`.

    On plain values it runs its `source`. Under a tape or a transform it runs the ops as they were
    traced, before any optimisation, so that its derivatives are those of the original.
    """

    def __init__(
        self,
        graph: Graph,
        signature: Signature,
        optimize: bool,
        examples: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(graph, signature, examples, PASSES if optimize else (), bool(optimize))
        self._arguments = signature.without_dataclasses().arguments  # As the source takes them.
        self._are_ready = quick_check(rebuild(self._arguments, graph.parameters))
        self.__name__ = signature.name

    def __call__(self, *args: Tree) -> Tree:
        if current.get() is EAGER and self._are_ready(args):
            return self._run(*args)
        values = list(map(version_of, checked(self._signature, self._captured.parameters, args)))
        if not is_eager() or any(isinstance(x, Placeholder) for x in values):
            results = replay(self._captured, list(map(as_tensor, values)))
            return rebuild(self._signature.result, [for_user(as_version(y)) for y in results])
        arrays = [x._value if isinstance(x, Tensor) else x for x in values]
        result = self._run(*rebuild(self._arguments, arrays))
        if tensors := [x for x in values if isinstance(x, Tensor)]:
            tensors += _closed_over(self._captured)
            return tree_map(lambda y: for_user(computed_from(Tensor.wrap(y[()]), tensors)), result)
        return result

    @cached_property
    def _run(self) -> Callable[..., Tree]:
        run, structure = self._module.compiled(), self._signature.result
        if _has_own_classes(structure):  # The source cannot know the learner's classes.
            return lambda *args: rebuild(structure, leaves(run(*args)))
        return run

    @property
    def __signature__(self) -> inspect.Signature:
        names = dict.fromkeys(map(identifier, self._signature.argument_names))
        kind = inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(name, kind) for name in names])

    @property
    def passes(self) -> list[Pass]:
        """Each step of the optimiser, with the program before and after it."""
        if not self._passes:
            return []
        stages = [
            Program(self._captured, self._signature, self._examples, PASSES[:count], False)
            for count in range(len(PASSES) + 1)
        ]
        names = [*(each.__name__ for each in PASSES), "reuse_temporaries"]
        pairs = pairwise([*stages, self])
        return [Pass(name, *pair) for name, pair in zip(names, pairs, strict=True)]

    # As an op, whose inputs and outputs are the leaves of the arguments and the result.

    @cached_property
    def op(self) -> OpDef:
        """This function as a single op, which is what a function attribute holds."""
        return self._as_op(self.name)

    def register(self, name: str | None = None) -> OpDef:
        """Make it known by name, as in `ad.Operation(name)`. Registering again replaces."""
        if name is not None:
            self.op = self._as_op(str(name))
        return register_op(self.op)

    def _as_op(self, name: str) -> OpDef:
        graph, signature = self._captured, self._signature
        count = len(graph.results)
        closed_over = _closed_over(graph)

        def flat(results: Sequence[Array]) -> Any:
            return results[0] if count == 1 else tuple(results)

        def kernel(*inputs: Array) -> Any:
            if any(map(innermost().differentiates, closed_over)):
                raise LeavesTapeError(
                    f"{name} closes over a tensor that is being differentiated, and as an op it "
                    "has gradients for its inputs alone. Call it directly, make that tensor an "
                    "argument, or apply ad.stop_gradient to it."
                )
            arrays = checked(signature, graph.parameters, rebuild(signature.arguments, inputs))
            return flat([y[()] for y in leaves(self._run(*rebuild(self._arguments, arrays)))])

        def expand(*inputs: Array) -> Any:
            return flat(leaves(self(*rebuild(signature.arguments, inputs))))

        inputs = [identifier(graph.names.get(x, "x")) for x in graph.parameters]
        return composite(name, inputs, {}, kernel, expand, outputs=count, label=name)

    # Files.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the ops and constants to a safetensors file. The examples are not saved."""
        saving.save(path, self._captured, self._signature, self._reuses_temporaries)

    @classmethod
    def load(cls, path: str | os.PathLike[str], fs: Any = None) -> Function:
        """Read a function from a path or a URL. The file holds no code, and none is run.

        `fs` is a `cache.CachingFileSystem`, for a URL that needs credentials.
        """
        return cls(*saving.load(path, fs))

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_data, saving.to_data(self._captured, self._signature, self._reuses_temporaries)


def _closed_over(graph: Graph) -> list[Tensor]:
    """The tensors from before the trace that a gradient could reach."""
    used = [x for node in graph.nodes if node.op.gradient != FLAT for x in node.inputs]
    constants = [x for x in used + graph.results if isinstance(x, Constant)]
    return [x.tensor for x in constants if x.is_closed_over and x.dtype.kind == "f"]


def _from_data(text: str, arrays: saving.Arrays) -> Function:
    return Function(*saving.from_data(text, arrays))


def _has_own_classes(tree: Tree) -> bool:
    if is_leaf(tree) or tree is None:
        return False
    is_plain = type(tree) in (dict, list, tuple)
    return not is_plain or any(map(_has_own_classes, children(tree).values()))
