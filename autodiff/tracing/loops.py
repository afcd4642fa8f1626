"""Vectorising the loops that tracing has unrolled.

    for x in xs:
        h = np.tanh(x @ Wx + h @ Wh)

Each `h @ Wh` has to wait for the iteration before it. No `x @ Wx` has to, so one product can do
for them all. The nodes that one place in the code made are a *statement* of the loop, and any
statement that does not depend on itself, even by way of others, can run once under `vmap`.

An accumulation such as `dWh += h.T @ dz` does depend on itself, so it first becomes the sum
of a stack.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from autodiff.core.tensor import Array
from autodiff.interop.indices import Slot
from autodiff.ops.arrays.indexing import add_at_op, get_item
from autodiff.ops.arrays.joining import stack_op
from autodiff.ops.elementwise.arithmetic import add, mul, sub
from autodiff.ops.elementwise.identity import identity
from autodiff.ops.linalg.products import matmul
from autodiff.ops.reductions.basic import sum_op
from autodiff.tracing.capture import graph_of
from autodiff.tracing.graph import Constant, Graph, Node, Value, kind_of, stacks_rows
from autodiff.tracing.passes import remove_dead_code, share_subexpressions, simplify
from autodiff.transforms.batching import batched

_FEWEST_ITERATIONS = 4
_LARGEST_VALUE = 32 * 1024  # Bytes. The work on a larger array hides the cost of a call.
_MOST_BYTES = 64 * 2**20  # The values of all iterations may be alive at once.
_MOST_NODES = 8  # A batch rule that takes more is a loop.


def vectorize_loops(graph: Graph) -> Graph:
    """Do the independent work of all iterations at once, and regroup the sums over them."""
    counts = Counter(node.origin for node in graph.nodes)
    counts[None] = 0
    repeated = [node for node in graph.nodes if counts[node.origin] >= _FEWEST_ITERATIONS]
    if not any(x.ndim for node in repeated for x in node.inputs[:2] if type(x) is Value):
        return graph
    regrouped = _Accumulations(graph).regrouped()
    repeated = [node for node in regrouped.nodes if counts[node.origin] >= _FEWEST_ITERATIONS]
    sizes = [y.nbytes for node in repeated for y in node.outputs]
    if max(sizes, default=0) > _LARGEST_VALUE or sum(sizes) > _MOST_BYTES:
        return graph
    return remove_dead_code(share_subexpressions(simplify(_Vectorizer(regrouped).vectorized())))


class _Builder:
    """Makes the nodes of a new graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.names = graph, dict(graph.names)
        self.nodes: list[Node] = []
        self.producers, self.uses = graph.producers(), graph.uses()
        self._uses_by_origin = Counter((n.origin, x) for n in graph.nodes for x in n.inputs[:2])

    def statement_of(self, node: Node) -> Hashable:
        """Return a key that is equal for the iterations of one statement."""
        if node.origin is None:
            return node.outputs
        # Layers that run the same code are told apart by their weights.
        shared = [
            x if self._uses_by_origin[node.origin, x] >= _FEWEST_ITERATIONS else None
            for x in node.inputs[:2]
        ]
        axis = _row_axis(node)
        if axis is not None and (node.op is add_at_op or shared[0] is not None):
            node = node._replace(attrs={"axis": axis})
        return node.origin, kind_of(node), *shared

    def emit(self, like: Node, op: Any, inputs: Sequence[Any], y: Value, **attrs: Any) -> Value:
        node = Node(op, tuple(inputs), attrs, (y,), like.line, like.is_backward, like.site)
        self.nodes.append(node)
        return y

    def emit_stack(self, like: Node, values: Sequence[Value]) -> Value:
        if all(type(x) is Constant for x in values):
            return Constant(np.stack([x.value for x in values]))  # type: ignore[attr-defined]
        stack = Value((len(values), *values[0].shape), values[0].dtype)
        return self.emit(like, stack_op, values, stack, axis=0)

    def emit_code(self, like: Node, f: Callable[..., Array], *inputs: Value) -> Value:
        """Add the ops that `f` runs, and return its result."""
        examples = [x.value if type(x) is Constant else np.zeros(*x.outline)[()] for x in inputs]
        with np.errstate(all="ignore"):
            graph = graph_of(f, examples)
        if len(graph.nodes) > _MOST_NODES:
            raise NotImplementedError
        given: dict[Any, Value] = dict(zip(graph.parameters, inputs, strict=True))
        for node in graph.nodes:
            operands = [given.get(x, x) for x in node.inputs]
            self.emit(like, node.op, operands, *node.outputs, **node.attrs)
        return given.get(graph.results[0], graph.results[0])

    def finished(self) -> Graph:
        return replace(self.graph, nodes=self.nodes, names=self.names)


def _row_axis(node: Node) -> int | None:
    """If the node's index picks one row, as in `xs[t]` or `xs[:, t]`, return that axis."""
    if node.op is not get_item and node.op is not add_at_op:
        return None
    picks = [(axis, part) for axis, part in enumerate(node.attrs["index"]) if part != slice(None)]
    return picks[0][0] if len(picks) == 1 and type(picks[0][1]) is int else None


def _row_number(node: Node, axis: int) -> int:
    return int(node.attrs["index"][axis] % node.inputs[0].shape[axis])


def _as_index(rows: Sequence[int]) -> Any:
    """Return a slice if the rows are evenly spaced, since that needs no copy."""
    step = rows[1] - rows[0]
    if step == 0 or any(b - a != step for a, b in pairwise(rows)):
        return np.array(rows)
    if step > 0:
        return slice(rows[0] or None, rows[-1] + 1, step if step > 1 else None)
    return slice(rows[0], rows[-1] - 1 if rows[-1] else None, step)


class _Accumulations(_Builder):
    """Rewrites each chain of additions so that the terms of one statement are added at once."""

    def regrouped(self) -> Graph:
        nodes = self.graph.nodes
        inner = {x for node in nodes for x in node.inputs[:2] if self._continues(node, x)}
        for node in nodes:
            y = node.output
            is_end = node.op in (add, sub, add_at_op) and y.dtype.kind in "fc" and y not in inner
            if is_end and not inner.isdisjoint(node.inputs):
                total = self._scatter(node) if node.op is add_at_op else self._sum(node)
                if total is not None:
                    self.nodes[-1] = self.nodes[-1]._replace(outputs=node.outputs)
                    continue
            self.nodes.append(node)
        return remove_dead_code(self.finished())

    def _continues(self, node: Node, x: Any) -> bool:
        """Whether `x` is a partial total that only this node uses."""
        if node.op not in (add, sub, add_at_op) or self.uses[x] != 1 or x not in self.producers:
            return False
        chained = (add_at_op,) if node.op is add_at_op else (add, sub)
        is_base = node.op is not add_at_op or x is node.inputs[0]
        return is_base and self.producers[x].op in chained and x.is_like(node.output)

    def _sum(self, end: Node) -> Value | None:
        y = end.output
        terms: dict[tuple[bool, Hashable], list[Any]] = defaultdict(list)  # By sign and statement.
        pending: list[tuple[Any, bool, bool]] = [(y, False, True)]
        while pending:
            x, is_negated, is_total = pending.pop()
            node = self.producers.get(x)
            if node and is_total:
                a, b = node.inputs
                pending.append((b, is_negated != (node.op is sub), self._continues(node, b)))
                pending.append((a, is_negated, self._continues(node, a)))
            else:
                statement = self.statement_of(node) if node and y.is_like(x) else len(terms)
                terms[is_negated, statement].append(x)
        long = {key: xs for key, xs in terms.items() if len(xs) >= _FEWEST_ITERATIONS}
        if not long:
            return None
        in_forward_order = slice(None, None, -1 if end.is_backward else 1)
        signed = [(key[0], self._sum_of(xs[in_forward_order])) for key, xs in long.items()]
        signed += [(key[0], x) for key, xs in terms.items() if key not in long for x in xs]
        (is_negated, total), *others = signed
        if is_negated:
            total = self.emit_code(end, np.negative, total)
        for is_negated, x in others:
            total = self.emit(end, sub if is_negated else add, (total, x), Value(*y.outline))
            self.names[total] = self.names.get(y, "")
        return total

    def _sum_of(self, terms: list[Value]) -> Value:
        nodes = [self.producers[x] for x in terms]
        first, y = nodes[0], terms[0]
        shapes = [x.shape if isinstance(x, Value) else () for x in first.inputs]
        is_full = y.size and 0 not in shapes[0]  # A reshape cannot work out the -1 otherwise.
        is_bias = first.op is sum_op and first.attrs["axis"] in (0, (0,)) and y.ndim == 1
        is_product = first.op is matmul and len(shapes[0]) == len(shapes[1]) == 2
        is_outer = first.op is mul and y.ndim == 2 and shapes[0] == (y.shape[0], 1)
        is_outer = is_outer and shapes[1] in (y.shape[1:], (1, y.shape[1]))

        def one_sum(rows: Array) -> Array:
            return rows.reshape(-1, y.size).sum(axis=0)

        def one_product(a: Array, b: Array) -> Array:
            """A sum of products is the product of the factors laid side by side."""
            a = a.mT if is_product and not first.attrs["transpose_a"] else a
            b = b.mT if is_product and first.attrs["transpose_b"] else b
            return matmul(a.reshape(-1, y.shape[0]), b.reshape(-1, y.shape[1]), transpose_a=True)

        if not is_full or not (is_bias or is_product or is_outer):
            return self.emit_code(first, partial(np.sum, axis=0), self.emit_stack(first, terms))
        stacks = [self.emit_stack(first, column) for column in _columns(nodes)]
        return self.emit_code(first, one_sum if is_bias else one_product, *stacks)

    def _scatter(self, end: Node) -> Value | None:
        """Add all the rows of one statement, as in `dxs[t] += dx`, with one update."""
        chain = [end]
        while self._continues(chain[-1], chain[-1].inputs[0]):
            chain.append(self.producers[chain[-1].inputs[0]])
        statements = defaultdict(list)
        for node in chain:
            statements[self.statement_of(node)].append(node)
        long = [nodes for nodes in statements.values() if _adds_many_rows(nodes)]
        total: Value = chain[-1].inputs[0]
        if not long or not end.output.is_like(total):
            return None
        merged = {id(node) for nodes in long for node in nodes}
        for node in chain[::-1]:
            if id(node) not in merged:
                inputs = total, *node.inputs[1:]
                total = self.emit(node, add_at_op, inputs, Value(*total.outline), **node.attrs)
        for nodes in long:
            total = self._add_rows(total, nodes)
        return total

    def _add_rows(self, base: Value, nodes: list[Node]) -> Value:
        first, axis = nodes[0], _row_axis(nodes[0])
        stacks = [self.emit_stack(first, column) for column in _columns(nodes)[1:]]
        if axis is None:
            return self.emit_code(first, lambda x, values, i: x.at[i].add(values), base, *stacks)
        index = (slice(None),) * axis + (_as_index([_row_number(node, axis) for node in nodes]),)
        return self.emit_code(
            first, lambda x, values: x.at[index].add(np.moveaxis(values, 0, axis)), base, *stacks
        )


def _columns(nodes: list[Node]) -> list[tuple[Any, ...]]:
    """Return the first inputs of all the nodes, then the second ones, and so on."""
    return list(zip(*[node.inputs for node in nodes], strict=True))


def _adds_many_rows(nodes: list[Node]) -> bool:
    """Whether each adds whole rows, at an integer or at one array of integers."""
    node = nodes[0]
    (base, values, *arrays), axis = node.inputs, _row_axis(node)
    if len(nodes) < _FEWEST_ITERATIONS or not all(isinstance(x, Value) for x in node.inputs):
        return False
    if axis is not None:
        return bool(values.shape == base.shape[:axis] + base.shape[axis + 1 :])
    is_look_up = node.attrs["index"] == (Slot.ARRAY,) and arrays[0].dtype.kind != "b"
    return bool(is_look_up and values.shape == arrays[0].shape + base.shape[1:])


class _Vectorizer(_Builder):
    """Runs each statement once on stacks if it can, and picks rows for those that cannot."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.rows: dict[Any, tuple[Value, int]] = {}  # Where a value lies in a stack.
        self.stacked_only: set[Any] = set()  # The values that so far exist only there.
        self._shifted: dict[Any, Value] = {}

    def vectorized(self) -> Graph:
        for nodes, is_independent in self._in_order():
            in_forward_order = nodes[::-1] if nodes[0].is_backward else nodes
            if not is_independent or not self._vectorize(in_forward_order):
                for node in nodes:
                    self._keep(node)
        self._unstack(self.graph.results)
        return self.finished()

    def _in_order(self) -> Iterator[tuple[list[Node], bool]]:
        """Yield the nodes of each cycle of statements, or of one statement that is on no cycle."""
        nodes = self.graph.nodes
        keys = list(map(self.statement_of, nodes))
        counts = Counter(keys)
        firsts: dict[Hashable, int] = {}  # A statement goes by the position of its first node.
        statements = [
            firsts.setdefault(key, i) if counts[key] >= _FEWEST_ITERATIONS else i
            for i, key in enumerate(keys)
        ]
        made_by = {y: s for node, s in zip(nodes, statements, strict=True) for y in node.outputs}
        needs: dict[int, set[int]] = {s: set() for s in statements}
        members = defaultdict(list)
        for position, (node, s) in enumerate(zip(nodes, statements, strict=True)):
            needs[s].update([made_by[x] for x in node.inputs if x in made_by])
            members[s].append(position)
        impure = [s for node, s in zip(nodes, statements, strict=True) if not node.is_pure]
        for earlier, later in pairwise(impure):  # Their effects keep their order.
            needs[later].add(earlier)
        for cycle in _strongly_connected(needs):
            positions = sorted([position for s in cycle for position in members[s]])
            is_independent = len(positions) > 1 == len(cycle) and cycle[0] not in needs[cycle[0]]
            yield [nodes[position] for position in positions], is_independent

    def _vectorize(self, nodes: list[Node]) -> bool:
        first, outputs = nodes[0], [node.output for node in nodes]
        if first.op.batch is None or first.op.outputs != 1:
            return False
        columns = enumerate(_columns(nodes))
        varying = {i: xs for i, xs in columns if isinstance(xs[0], Value) and len(set(xs)) > 1}
        self._unstack([x for i, x in enumerate(first.inputs) if i not in varying])
        axis, rows = _row_axis(first), list(range(len(nodes)))
        if first.op is get_item and axis is not None and not varying:
            stack, rows = first.inputs[0], [_row_number(node, axis) for node in nodes]
            if axis:
                stack = self.emit_code(first, lambda x: np.moveaxis(x, axis, 0), stack)
        else:
            # Stacking scalars takes longer than computing with them.
            scalars = {x for xs in varying.values() for x in xs if type(x) is Value and not x.ndim}
            is_uniform = all(node.attrs == first.attrs for node in nodes)
            if not varying or not is_uniform or not scalars <= self.rows.keys():
                return False
            stacks = {i: self._stack(first, xs) for i, xs in varying.items()}
            try:
                stack = self._emit_batched(first, stacks, len(nodes))
            except Exception:  # The op has no good batch rule, or it fails on zeros.
                return False
            self._name(stack, outputs)
        self.rows.update({y: (stack, row) for y, row in zip(outputs, rows, strict=True)})
        self.stacked_only.update(outputs)
        return True

    def _emit_batched(self, node: Node, stacks: dict[int, Value], count: int) -> Value:
        y, inputs = node.output, [stacks.get(i, x) for i, x in enumerate(node.inputs)]
        if node.op.family == "elementwise" and all(x.ndim > y.ndim for x in stacks.values()):
            return self.emit(node, node.op, inputs, Value((count, *y.shape), y.dtype), **node.attrs)
        positions = [i for i, x in enumerate(inputs) if isinstance(x, Value)]

        def one_iteration(*arrays: Array) -> Array:
            given = dict(zip(positions, arrays, strict=True))
            return node.op(*[given.get(i, x) for i, x in enumerate(inputs)], **node.attrs)

        mapped = batched(one_iteration, tuple([0 if i in stacks else None for i in positions]))
        return self.emit_code(node, mapped, *[inputs[i] for i in positions])

    def _keep(self, node: Node) -> None:
        if node.origin is None and stacks_rows(node):
            self.emit(node, identity, [self._stack(node, node.inputs)], *node.outputs)
            return
        if node.op is add:
            node = self._with_bias_moved(node)
        self._unstack(node.inputs)
        self.nodes.append(node)
        if node.op is get_item and _row_axis(node) == 0:
            self.rows[node.output] = node.inputs[0], _row_number(node, 0)

    def _with_bias_moved(self, node: Node) -> Node:
        """Regroup `x @ Wx + h @ Wh + b`, so that `b` is added to the stack of the first terms."""
        total, bias = node.inputs
        inner, y = self.producers.get(total), node.output
        iterations = self._uses_by_origin[node.origin, bias] if isinstance(bias, Value) else 0
        if not inner or inner.op is not add or self.uses[total] != 1:
            return node
        if y.dtype.kind != "f" or iterations < _FEWEST_ITERATIONS:
            return node
        for x, other in inner.inputs, inner.inputs[::-1]:
            stack, row = self.rows.get(x, (None, 0))
            if stack and y.is_like(x) and self.uses[x] == 1 and stack.shape[0] <= 2 * iterations:
                if (stack, bias) not in self._shifted:
                    self._unstack([bias])
                    self._shifted[stack, bias] = Value(*stack.outline)
                    self.emit(node, add, (stack, bias), self._shifted[stack, bias])
                inputs = [self._shifted[stack, bias]]
                shifted = self.emit(node, get_item, inputs, Value(*y.outline), index=(row,))
                return node._replace(inputs=(shifted, other))
        return node

    def _stack(self, like: Node, values: Sequence[Any]) -> Value:
        """Return the values as one array: a part of an existing stack, or else a new one."""
        if (stack := self._existing_rows(like, values)) is not None:
            return stack
        if (later := self._existing_rows(like, values[1:])) is not None:
            # The loop states that go in are the first one, followed by those that come out.
            self._unstack([first := values[0]])
            stack = self.emit_code(like, lambda x, xs: np.concatenate([x[None], xs]), first, later)
        else:
            self._unstack(values)
            stack = self.emit_stack(like, values)
        self._name(stack, values)
        self.rows.update({x: (stack, row) for row, x in enumerate(values)})
        return stack

    def _existing_rows(self, like: Node, values: Sequence[Any]) -> Value | None:
        """Return the values as rows of one stack, if they all lie in the same one."""
        if len(values) < 2 or not all(x in self.rows for x in values):
            return None
        (stack, *others), rows = zip(*[self.rows[x] for x in values], strict=True)
        if any(other is not stack for other in others):
            return None
        is_whole = len(rows) == stack.shape[0] and rows == tuple(range(len(rows)))
        return stack if is_whole else self.emit_code(like, lambda x: x[_as_index(rows)], stack)

    def _unstack(self, values: Sequence[Any]) -> None:
        """Take out of their stacks those of the values that so far exist only there."""
        for x in values:
            if x in self.stacked_only:
                self.stacked_only.remove(x)
                stack, row = self.rows[x]
                self.emit(self.producers[x], get_item, [stack], x, index=(row,))

    def _name(self, stack: Value, values: Sequence[Value]) -> None:
        """The stack of h_0, h_1 and so on is `all_h`."""
        if values[1 % len(values)] in self.names:
            stem = self.names[values[1 % len(values)]].rstrip("0123456789").removesuffix("_")
            self.names.setdefault(stack, stem and f"all_{stem}")


def _strongly_connected(needs: dict[int, set[int]]) -> Iterator[list[int]]:
    """Yield the cycles of a graph, each after those that it needs. This is Tarjan's algorithm."""
    path: list[int] = []  # The vertices that have been met, and whose cycle is not yet complete.
    lowest: dict[int, float] = {}  # The earliest place on the path that each one leads back to.
    for root in needs:
        calls = [] if root in lowest else [(root, 0, iter(sorted(needs[root])))]
        while calls:
            vertex, place, edges = calls[-1]
            if vertex not in lowest:
                lowest[vertex] = place
                path.append(vertex)
            if (new := next((other for other in edges if other not in lowest), None)) is not None:
                calls.append((new, len(path), iter(sorted(needs[new]))))
                continue
            calls.pop()
            lowest[vertex] = min([place, *map(lowest.__getitem__, needs[vertex])])
            if lowest[vertex] == place:
                cycle, path[place:] = path[place:], []
                lowest.update(dict.fromkeys(cycle, np.inf))
                yield cycle
