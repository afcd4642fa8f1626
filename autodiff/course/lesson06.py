"""The graders of lesson 6: fan-out, and why order matters."""

from typing import Any

import numpy as np

import autodiff as ad
from autodiff.course.derivations import mark_staged
from autodiff.course.feedback import Feedback, Function, Wrong, answered, exercise
from autodiff.course.marking import draw_cases, run, show
from autodiff.course.patterns import close

Records = list[tuple[str, list[tuple[str, float]]]]

_CONSUMERS = {"a": "bc", "b": "d", "c": "y", "d": "y", "y": ""}


def _staged(x: Any, y: Any) -> Any:
    sig_x = ad.nn.sigmoid(x)
    sig_y = ad.nn.sigmoid(y)
    both = x + y
    top = x + sig_y
    bottom = sig_x + both**2
    out = top / bottom
    return out


@exercise
def add_the_shares(staged: Function) -> Feedback:
    cases = draw_cases(lambda rng: tuple(rng.uniform(-2, 2, size=2).tolist()), 3)
    dx, dy = ad.grad(_staged, (0, 1))(3.0, -4.0)
    praise = f"At (3, -4), for example, the gradient is ({dx:.4f}, {dy:.4f})."
    return mark_staged(staged, _staged, cases, ["x", "y"], praise)


@exercise
def safe_order(order: Any) -> str:
    order = list(answered(order))
    if sorted(order) != sorted(_CONSUMERS):
        raise Wrong('List each of `"a"`, `"b"`, `"c"`, `"d"` and `"y"` once.')
    for position, name in enumerate(order):
        for consumer in _CONSUMERS[name]:
            if consumer not in order[:position]:
                raise Wrong(
                    f"`{name}` goes before `{consumer}`, which uses it. So the contribution from "
                    f"`{consumer}` would arrive too late to be passed on."
                )
    if order == list("ydcba"):
        raise Wrong("That order is valid, but it is the tape reversed. Find another.")
    return "Branches that do not depend on each other may go in any order, or at the same time."


def _random_records(rng: np.random.Generator) -> tuple[Records, str]:
    names, records = ["x", "w"], []
    for number in range(1, 7):
        inputs = rng.choice(names[-3:], rng.integers(1, 4)).tolist()
        records.append((f"v{number}", [(x, float(rng.integers(-9, 10)) / 2) for x in inputs]))
        names.append(f"v{number}")
    return records, str(rng.choice(names[-3:]))


def _sum_over_paths(records: Records, target: str, name: str) -> float:
    edges = dict(records).get(target, [])
    return (target == name) + sum(local * _sum_over_paths(records, x, name) for x, local in edges)


@exercise
def sweep(answer: Function, two_paths: Records) -> str:
    def check(records: Records, target: str, advice: str = "") -> None:
        given = answered(run(answer, (records, target)))
        if not isinstance(given, dict):
            raise Wrong("Return a dict from names to gradients, which starts as `{target: 1.0}`.")
        outputs = [output for output, _ in reversed(records)]
        for name in [*outputs, *(x for _, edges in records for x, _ in edges), *given]:
            expected = _sum_over_paths(records, target, name)
            if not close(given.get(name, 0), expected):
                raise Wrong(
                    f"For the records `{records}` and the target `{target}`, the gradient of "
                    f"`{name}` is {expected:g}, and you give `{show(given.get(name))}`. {advice}"
                )

    given = answered(run(answer, (two_paths, "y")))
    if isinstance(given, dict) and given.get("far") == 1 and not given.get("square"):
        raise Wrong("The gradient got no further than one op. Take the newest record first.")
    if isinstance(given, dict) and given.get("square") == 5 and given.get("h") in (1, 20):
        raise Wrong("`h` kept only one of its two contributions. Accumulate them with `+=`.")
    check(two_paths, "y", "As a reminder: an edge adds upstream gradient times local derivative.")
    check([("y", [("a", 3.0), ("a", 3.0)])], "y", "Note that this op uses the same input twice.")
    try:
        check([("unused", [("a", 7.0)]), ("y", [("a", 2.0)])], "y")
    except KeyError:
        raise Wrong(
            "Nearly! A tape may hold a value that does not lead to the target. It has no "
            "gradient, and your sweep raises KeyError on it. Skip it, or count it as 0."
        ) from None
    check(two_paths, "far", "The sweep starts from `target`, which need not be the last record.")
    for records, target in draw_cases(_random_records, 10):
        check(records, target)
    return "That is the whole of reverse mode. Lesson 17 builds an engine around it."
