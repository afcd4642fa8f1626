"""The one namer. Pictures, reports and traced source call a value what the learner called it.

    h = np.tanh(W @ x)

Here the result of `tanh` is `h`, and its gradient `∇h`. In a loop they are h⁽¹⁾, h⁽²⁾ and so on.
The product has no name, so a picture labels it `v1`, and a report describes it as `W @ x`.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count, filterfalse, groupby
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from autodiff.core.errors import InputError, suggest
from autodiff.core.record import Record, Step, as_tuple
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves, leaves_with_paths, path_name
from autodiff.notation import Printer, leaf
from autodiff.provenance.sites import Site
from autodiff.provenance.syntax import (
    assigned_name,
    calls_sum,
    operand_name,
    unpacked_row,
    written_array,
)

if TYPE_CHECKING:
    from autodiff.core.tape import Tape

Key = TypeVar("Key")

_LONGEST_QUOTE = 36
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_AS_TYPED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁽", "0123456789#", "⁾")


def key_of(x: Any) -> int:
    """What identifies an input: a tensor's serial number, or minus a copied array's address."""
    return x.serial if isinstance(x, Tensor) else -id(x)


def variable_names(tape: Tape, also: Iterable[Tensor] = ()) -> dict[int, str]:
    """Return the learner's names for the values of a tape, by `key_of`. A loop repeats a name."""
    records = tape.entries
    names = names_in_source(records)  # Each kind of evidence overwrites the weaker ones before it.
    for path, source in leaves_with_paths(tape.sources):
        if path and isinstance(path[0], str):
            names[source.serial] = path_name("", path)
    used = [x for record in records for x in (*record.inputs, *record.outputs)]
    for x in [*used, *leaves(tape.sources), *leaves(tape.target), *also]:
        if name := given_name(x):
            names[x.serial] = name
    return names


def names_in_source(records: Sequence[Record]) -> dict[int, str]:
    """Return the names that the lines which ran these ops give to their inputs and outputs."""
    seen = {y.serial for record in records for y in record.outputs}
    names: dict[int, str] = {}
    # The dispatch may run an op on an operand first, as when `w * x` replicates `w` for a parallel
    # `x`. The learner did not write that op, so the line's names are not meant for its result.
    as_written: dict[int, Array] = {}
    for record in filter(_prepares_an_operand, records):
        x = as_written.get(key_of(record.inputs[0]), record.inputs[0])
        as_written |= {y.serial: x for y in record.outputs}
    written = filterfalse(_prepares_an_operand, records)
    # An expression such as np.var(x) may run several ops; the last one is its value.
    for (site, _), group in groupby(written, key=_expression_run):
        *earlier, last = run = list(group)
        if site is None:
            continue
        is_one_call = site.call is not last.call
        for record in [] if is_one_call and earlier else run:
            for position, x in enumerate(record.inputs):
                x = as_written.get(key_of(x), x)
                is_new_input = isinstance(x, (Tensor, np.ndarray)) and key_of(x) not in seen
                if is_new_input and (name := operand_name(site, record, position)):
                    names[key_of(x)] = name
                    seen.add(key_of(x))
        for record in [last] if is_one_call or calls_sum(site) else run:
            several = len(record.outputs) > 1
            for position, y in enumerate(record.outputs):
                path = (position,) if several else ()
                if name := unpacked_row(site, record) or assigned_name(site, path):
                    names[y.serial] = name
        for record in run:
            if record.op.writes and record.output.overwrites:
                _name_write(record, site, names)
    return names


def _prepares_an_operand(record: Record) -> bool:
    call = record.site and record.site.library_call
    return call is not None and call.code.co_name == "_prepare"  # The hook of a placeholder.


def _name_write(record: Record, site: Site, names: dict[int, str]) -> None:
    """After `u[1:] = 2 * v` the array is still `u`, and the product has no name of its own."""
    array, part = written_array(site)
    known = names.get(record.output.overwrites.previous)
    if known and part and f"{part}[".startswith(f"{known}["):
        known = None  # It was taken from this very line, and may be that of a view such as `u.T`.
    if name := known or array:
        names[record.output.serial] = names[record.output.overwrites.previous] = name
    if part and names.get(key_of(record.inputs[1])) == part:
        del names[key_of(record.inputs[1])]


def _expression_run(record: Record) -> tuple[Site | None, object]:
    site = record.site
    return (None, None) if site is None else (site.learner, site.library_call)


def given_name(x: Any) -> str | None:
    """Return the `name` that a tensor was made with, or else the variable that it was made for."""
    given, born = getattr(x, "_birth", None) or (None, None)
    return given or (born and assigned_name(born, (), by_key=True))


def numbered(
    names: Mapping[Key, str], spell: Callable[[str, int], str], first: Callable[[Key], int]
) -> dict[Key, str]:
    """Tell apart the values that share a name, as those of a loop do, by counting them."""
    uses = Counter(names.values())
    counters: dict[str, Iterator[int]] = {}
    return {
        key: spell(name, next(counters.setdefault(name, count(first(key)))))
        if uses[name] > 1
        else name
        for key, name in names.items()
    }


def gradients_of(steps: Iterable[Step]) -> Iterator[tuple[Tensor, Array]]:
    """Yield each tensor of a recorded backward pass with its gradient so far, the finished last."""
    for step in steps:
        yield from zip(step.record.outputs, as_tuple(step.upstream), strict=False)
        yield step.record.inputs[step.position], step.total


def with_iteration(name: str, iteration: int) -> str:
    return f"{name}⁽{str(iteration).translate(_SUPERSCRIPTS)}⁾"


def without_iteration(text: str) -> str:
    return re.sub("⁽.*?⁾", "", text)


def as_typed(name: str) -> str:
    """Return a name in the form that a keyboard has: h⁽²⁾ is `h#2`."""
    return name.translate(_AS_TYPED)


class Names:
    """A distinct name for each value on a tape.

    `aliases` gives, by serial number, the tensor that stands for one that is not in `records`.
    """

    def __init__(
        self, tape: Tape, records: Sequence[Record], target: Tree, aliases: Mapping[int, Tensor]
    ) -> None:
        self._tape, self._records, self._aliases = tape, records, aliases
        self._values: dict[int, Array] = {}  # All of these dicts go by `key_of`.
        self._positions: dict[int, int] = {}  # Of the record that made each result.
        for position, record in enumerate(records):
            for x in record.inputs:
                if isinstance(x, (Tensor, np.ndarray)):
                    self._values.setdefault(key_of(x), x)
            for y in record.outputs:
                self._values[y.serial], self._positions[y.serial] = y, position
        self._targets = [y.serial for y in leaves(target)]
        self._values |= {y.serial: y for y in leaves(target) if y.serial not in self._values}
        made = {serial for step in tape.recorded_steps for serial in step.serials}
        self._backward = made & self._positions.keys()  # Made by a recorded backward pass.

        # The line that asked for a gradient names none of the values of its backward pass.
        found = variable_names(tape)
        found = {k: found[k] for k in self._values if k in found and k not in self._backward}
        self._variables = self._numbered(found)
        self._labels = dict(self._variables)
        self.seeds: set[int] = set()  # The gradients that recorded backward passes started from.
        self._label_the_rest(taken=set(found.values()))

    def variable(self, x: Array) -> str | None:
        """Return the learner's own name for a tensor or an array, if it has one."""
        key = self._key(x)
        return self._variables.get(key) if key in self._values else given_name(x)

    def label(self, x: Array) -> str:
        """Return what a picture calls a value of the tape: its variable, or one such as `v3`."""
        return self._labels[self._key(x)]

    def describe(self, x: Array) -> str:
        """Return what a report calls a value: its variable, or else the expression that made it."""
        key = self._key(x)
        if name := self.variable(x):
            return name
        if not isinstance(x, Tensor) and not np.ndim(x):
            return f"{x:.4g}"
        label = self._labels.get(key, "the source")
        if key not in self._positions or label.startswith("∇"):
            return label
        quote = None if key in self._backward else self._quote(self._positions[key])
        if quote is None and self._targets == [key]:
            return label
        record = self._records[self._positions[key]]
        name = quote or f"{record.attr_values.get('name') or record.op.label}(...)"
        serials = [y.serial for y in record.outputs]
        return name if len(serials) == 1 else f"{name}[{serials.index(key)}]"

    def element(self, x: Array, index: tuple[int, ...]) -> str:
        """Describe one element, as in `W[0, 2]` or `(a + b)[1]`."""
        whole = leaf(self.describe(x))
        return Printer().write(whole[tuple(map(int, index))] if index else whole)

    def find(self, name: str) -> Array:
        """Look up a name. `h#2` means h⁽²⁾, and `dx` means `x` if there is no `dx`."""
        known, typed = self._by_typed_name, as_typed(name)
        for wanted in (typed, typed.removeprefix("d")):
            sharers = [other for other in known if other.startswith(f"{wanted}#")]
            tensors = [known[other] for other in sharers if not self._is_constant(known[other])]
            if len(tensors) == 1:  # The others are plain arrays, which have no gradient.
                return self._values[tensors[0]]
            if sharers:
                raise InputError(
                    f"{len(sharers)} tensors on this tape are called {wanted}. Say which, from "
                    f'"{sharers[0]}" to "{sharers[-1]}", or give the tensor itself.'
                )
            if wanted in known:
                return self._values[known[wanted]]
        listed = ", ".join(map(as_typed, list(self._variables.values())[:30]))
        raise InputError(
            f"No tensor on this tape is called {name!r}.{suggest(name, known)} "
            f"Its names: {listed or 'none that its source shows'}. You can give the tensor itself."
        )

    @cached_property
    def _by_typed_name(self) -> dict[str, int]:
        return {as_typed(self._labels[key]): key for key in self._values}

    def _key(self, x: Array) -> int:
        return key_of(self._aliases.get(key_of(x), x))

    def _is_constant(self, key: int) -> bool:
        x = self._values[key]
        is_watched = isinstance(x, Tensor) and self._tape.is_watching(x)
        return key not in self._positions and not is_watched

    def _numbered(self, names: dict[int, str]) -> dict[int, str]:
        """In a loop h⁽⁰⁾ goes in, and h⁽¹⁾ comes out."""
        return numbered(names, with_iteration, first=lambda key: int(key in self._positions))

    def _label_the_rest(self, taken: set[str]) -> None:
        labels = self._labels
        result, *others = self._targets
        free = [name for name in (self._function_name(), "y") if name and name not in taken]
        if free and not others and result not in self._backward:
            labels.setdefault(result, free[0])
        numbers = {letter: count(1) for letter in "vucxg"}

        def label_by_number(keys: Iterable[int]) -> None:
            for key in keys:
                if key not in labels:
                    letter = self._letter(key)
                    candidates = (f"{letter}{n}" for n in numbers[letter])
                    labels[key] = next(name for name in candidates if name not in taken)

        # The forward values come first, since a gradient is named after its owner.
        label_by_number(key for key in self._values if key not in self._backward)
        finished = {self._key(x): key_of(g) for x, g in gradients_of(self._tape.recorded_steps)}
        gradients: dict[int, str] = {}
        for owner, key in finished.items():
            if key > 0 and key in self._values and owner in labels and key not in self._variables:
                gradients.setdefault(key, f"∇{labels[owner]}")
        labels |= self._numbered(gradients)
        self.seeds = gradients.keys() - self._positions.keys()
        label_by_number(self._values)

    def _function_name(self) -> str:
        """Return the name of the function that `ad.record` called, if the tape is one of those."""
        call = self._records[-1].call if self._records else None
        name = ""
        while call and call.parent:
            if not call.in_library:
                name = call.code.co_name
            call = call.parent
        return name if call and call.in_library and name.isidentifier() else ""

    def _letter(self, key: int) -> str:
        if key not in self._positions:
            return "c" if self._is_constant(key) else "x"
        if key in self._backward:
            return "g"
        # The learner never sees a `u`, so `v` counts without gaps.
        return "u" if self._is_inside_a_call(self._positions[key]) else "v"

    def _is_inside_a_call(self, position: int) -> bool:
        """Of the ops inside a call such as np.var(x), only the last gives that call's value."""
        sites = [record.site for record in self._records[position : position + 2]]
        call, *following = [site and site.library_call for site in sites]
        return call is not None and following == [call]

    def _quote(self, position: int) -> str | None:
        site = self._records[position].site
        if site is None or site.learner.call.in_library or self._is_inside_a_call(position):
            return None
        span = site.learner.span
        is_short = span and len(span.text) <= _LONGEST_QUOTE and "\n" not in span.text
        return span.text if span and is_short else None
