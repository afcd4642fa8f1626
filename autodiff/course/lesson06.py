"""Graders for lesson 6: fan-out, and why order matters."""

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, require_gradients, returned

_USERS = {"a": "bc", "b": "d", "c": "y", "d": "y", "y": ""}


@exercise
def add_the_shares(staged):
    x, y = ad.tensor(3.0, name="x"), ad.tensor(-4.0, name="y")
    with ad.Tape() as tape:
        out, gradients = staged(x, y)
    require_gradients(tape, gradients, out)
    return f"At (3, -4) the gradient is ({gradients['x']:.4f}, {gradients['y']:.4f})."


@exercise
def safe_order(order):
    order = list(order)
    if sorted(order) != sorted(_USERS):
        raise Wrong('List each of `"a"`, `"b"`, `"c"`, `"d"` and `"y"` once.')
    for position, name in enumerate(order):
        for user in _USERS[name]:
            if user not in order[:position]:
                raise Wrong(
                    f"`{name}` goes before `{user}`, which uses it. So the share from `{user}` "
                    "would arrive too late to be passed on."
                )
    if order == list("ydcba"):
        raise Wrong("That is safe, but it is the tape reversed. Find another: which can move?")
    return "Branches that do not depend on each other may go in any order, or at the same time."


@exercise
def sweep(learner_sweep, two_roads):
    given = returned(learner_sweep(two_roads, "y"))
    if not isinstance(given, dict):
        raise Wrong("Return a dict from names to gradients, which starts as `{target: 1.0}`.")
    if not given.get("square"):
        raise Wrong("No gradient reached `square`. Seed the target; take the newest record first.")
    if given.get("h") in (1, 20):
        raise Wrong("`h` kept only its last share. Add each share to what is there already.")
    _compare(given, {"y": 1, "far": 1, "square": 5, "h": 21, "x": 42}, "the two roads")

    squared = [("b", [("a", 3.0), ("a", 3.0)]), ("c", [("b", 2.0)])]
    _compare(learner_sweep(squared, "c"), {"b": 2, "a": 12}, "`b = a * a; c = 2 * b` at 3")

    dead_end = [("unused", [("a", 7.0)]), ("b", [("a", 2.0)])]
    try:
        given = learner_sweep(dead_end, "b")
    except KeyError:
        raise Wrong(
            "Nearly! A tape may hold a value that does not lead to the target. It has no "
            "gradient, and your sweep raises KeyError on it. Skip it, or count it as 0."
        ) from None
    _compare(given, {"a": 2}, "`unused = 7 * a; b = 2 * a`")
    return "That is reverse mode, whole. Lesson 17 builds an engine around it."


def _compare(given, right, program):
    for name, gradient in right.items():
        if not close(given.get(name, 0), gradient):
            raise Wrong(
                f"For {program}, `{name}` gets {given.get(name)} and should get {gradient}. "
                "Each edge adds the gradient of its output times its local derivative."
            )
