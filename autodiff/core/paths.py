"""What a tape's tensors lead to, and what they come from."""

from collections.abc import Iterable, Mapping, Sequence

from autodiff.core.record import Entry, Record, as_tuple
from autodiff.core.rules import FLAT, Gradient
from autodiff.core.tensor import Tensor


def descendants(
    entries: Iterable[Entry | Record], sources: Iterable[int], overrides: Mapping[str, Gradient]
) -> set[int]:
    """The sources and all that depends on them other than through a flat op."""
    found = set(sources)
    for entry in entries:
        for x in entry[1]:
            if getattr(x, "serial", None) in found:
                op, output = entry[0], entry[3]
                if (overrides.get(op.name, op.gradient) if overrides else op.gradient) is FLAT:
                    pass
                elif type(output) is tuple:
                    found.update([y.serial for y in output])
                else:
                    found.add(output.serial)
                break
    return found


def ancestors(entries: Sequence[Entry | Record], targets: Iterable[Tensor]) -> set[int]:
    """The serial numbers of the targets and of all that they were computed from."""
    found = {y.serial for y in targets}
    for _, inputs, _, output, *_ in reversed(entries):
        if any(y.serial in found for y in as_tuple(output)):
            found.update(x.serial for x in inputs if isinstance(x, Tensor))
    return found
