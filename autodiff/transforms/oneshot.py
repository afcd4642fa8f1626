"""The tape behind `grad` and `jacobian`, which holds as little as one backward sweep allows."""

from itertools import repeat
from typing import Any

import numpy as np

from autodiff.core.backward import sweep
from autodiff.core.contexts import AttrValues, Inputs, Values
from autodiff.core.op import OpDef
from autodiff.core.placeholders import Dropped
from autodiff.core.record import Entry, Recorder
from autodiff.core.rules import FLAT, saved_for_backward
from autodiff.core.seeds import seeds
from autodiff.core.tensor import Array, Tensor
from autodiff.core.tree import Tree, leaves

_LARGE = 8192  # Elements. Holding a smaller array costs less than working out whether to.
_SPARE = 32_768  # Bytes. So much may be copied with no search for an earlier copy to share.
_TINY = 128  # Elements. Copying so few is always cheaper than that search.


class OneShotTape(Recorder):
    """A tape that nobody will look at: it keeps only what one backward sweep will read."""

    def __init__(self, sources: Tree) -> None:
        super().__init__()
        self.followed = {x.serial for x in leaves(sources)}
        self.has_large = False
        self._spare = _SPARE

    def execute(self, op: OpDef, inputs: Inputs, attrs: AttrValues, values: Values) -> Any:
        output = self.parent.execute(op, inputs, attrs, values)
        for x in inputs:
            if getattr(x, "serial", None) in self.followed and op.gradient is not FLAT:
                break
        else:
            return output
        entry: Entry = op, inputs, attrs, output, None, 0, values
        if type(output) is tuple:
            self.followed.update([y.serial for y in output])
        else:
            self.followed.add(output.serial)
            if self.has_large or output._value.size > _LARGE:
                self.has_large = True
                entry = self._only_what_is_read(entry)
        self.entries.append(entry)
        return output

    def follows(self, tensor: Tensor) -> bool:
        return self.owns(tensor) or self.parent.follows(tensor)

    def owns(self, tensor: Tensor) -> bool:
        return tensor.serial in self.followed

    def secure(self, array: np.ndarray, op: OpDef) -> np.ndarray:
        if array.nbytes <= self._spare or array.size <= _TINY:
            self._spare -= array.nbytes
            return array.copy("K")
        if array.size > _LARGE:
            self.has_large = True
            is_read = (
                self.recomputing
                or op.takes_list
                or any(saved_for_backward(op.gradient, (True,) * len(op.inputs))[1:])
            )
            if not is_read:
                return self.parent.secure(array, op)  # As in a sum: no rule will read it.
        return super().secure(array, op)

    def sweep_from(self, target: Tree, seed: Tree = None) -> dict[int, Array]:
        """The sources' gradients by serial number. Each entry is freed as the sweep passes it."""
        gradients = seeds(target, seed)
        newest_first = map(list.pop, repeat(self.entries, len(self.entries)))
        sweep(newest_first, gradients, self.followed, kept=())
        return gradients

    def _only_what_is_read(self, entry: Entry) -> Entry:
        op, inputs, attrs, y, _, _, _ = entry
        operands = [y, *inputs]
        large = [i for i, x in enumerate(operands) if getattr(x, "size", 0) > _LARGE]
        if not large:
            return entry
        needed = [getattr(x, "serial", None) in self.followed for x in inputs]
        saved = saved_for_backward(op.gradient, needed)
        if self.recomputing:  # A replay starts from what came from outside, and remakes the rest.
            saved = [not op.builtin] + [
                not is_followed or x.serial < self.recomputing
                for x, is_followed in zip(inputs, needed, strict=True)
            ]
        for position in large:
            if not saved[position]:
                operands[position] = Dropped(operands[position])
        return op, tuple(operands[1:]), attrs, operands[0], None, 0, None
