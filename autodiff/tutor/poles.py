"""The singular points of our elementwise ops, and the usual ways around them."""

from typing import NamedTuple

from autodiff.analysis.records import op_label
from autodiff.core.record import Record
from autodiff.tutor.elements import Index
from autodiff.tutor.finding import is_learners_op, operands_at


class Pole(NamedTuple):
    """Where an op's value or slope is infinite."""

    points: tuple[int, ...]
    repair: str


_LOG = Pole(
    (0,),
    "Keep the argument above zero, as in `np.log(x + 1e-12)`. For the log of a softmax, "
    "use `ad.nn.log_softmax` or `ad.nn.cross_entropy`.",
)
_ARC = Pole((-1, 1), "Keep the argument inside (-1, 1), as in `np.clip(x, -1 + 1e-7, 1 - 1e-7)`.")
_ROOT = Pole((0,), "Keep the argument above zero, as in `np.sqrt(x + 1e-12)`, or leave it squared.")
_QUOTIENT = Pole((0,), "Keep the denominator away from zero, as in `a / (b + 1e-12)`.")
POLES = {
    "Pow": Pole((0,), "Keep the base above zero, as in `(x + 1e-12) ** p`."),
    "Log1p": Pole((-1,), "Keep the argument above -1."),
    **dict.fromkeys(("Sqrt", "Cbrt"), _ROOT),
    "Arccosh": Pole((1,), "Keep the argument above 1."),
    **dict.fromkeys(("Div", "Reciprocal"), _QUOTIENT),
    **dict.fromkeys(("Log", "Log2", "Log10"), _LOG),
    **dict.fromkeys(("Arcsin", "Arccos", "Arctanh"), _ARC),
}


def keep_away(record: Record) -> str:
    if is_learners_op(record):
        return f"Check the code of {op_label(record)} at these inputs."
    pole = POLES.get(record.op.name)
    return pole.repair if pole else "Keep the inputs away from this point."


def is_at_pole(record: Record, index: Index) -> bool:
    if record.op.name not in POLES:
        return False
    return operands_at(record, index)[critical_input(record)] in POLES[record.op.name].points


def critical_input(record: Record) -> int:
    return 1 if record.op.name == "Div" else 0


def slope_overflows(record: Record, index: Index) -> bool:
    """Whether an infinite slope is really a finite one that is too large, as at 1 / 1e-200."""
    if record.op.name not in POLES or is_at_pole(record, index):
        return False
    return record.op.name != "Pow" or operands_at(record, index)[0] > 0
