"""Seeded random programs of views, copies, writes and reads."""

import numpy as np

VIEWS = ["{}.T", "{}.ravel()", "{}.reshape(-1, 1)", "{}[None]", "np.flip({})", "{}.squeeze()"]
COPIES = ["{}.copy()", "{}.flatten()", "np.sin({})", "np.roll({}, 1)", "np.tile({}, 1)", "+{}"]
ASSIGNMENTS = ["=", "=", "+=", "-=", "*="]


def random_program(seed):
    """A function of an array of shape (3, 4), which it may write to, and its source."""
    rng = np.random.default_rng(seed)
    scope = {"np": np, "v0": np.zeros((3, 4)), "total": 0.0}
    lines = []

    def choose(options):
        return options[rng.integers(len(options))]

    def variable():
        return choose([name for name, x in scope.items() if type(x) is np.ndarray and x.ndim])

    def index_of(name):
        parts = []
        for size in scope[name].shape[: rng.integers(1, 3)]:
            i, j = rng.integers(size, size=2)
            fancy = [] if "[" in "".join(parts) else [f"[{i}, {j}]", f"[{i}, {j}, {i}]"]
            parts.append(choose([f"{i}", f"{-1 - i}", f"{i}:", f":{i + 1}", "::-1", "::2", *fancy]))
        return f"{name}[{', '.join(parts)}]"

    def value_for(shape):
        for _ in range(30):  # Another part of the same shape may overlap the target.
            part = index_of(variable())
            if np.shape(eval(part, scope)) == shape:
                return choose([part, f"np.cos({part})"])
        return choose(["0.5", f"np.sin({variable()}).mean()"])

    for step in range(1, 25):
        kind, name = rng.random(), variable()
        if kind < 0.3:
            line = f"v{step} = " + choose([choose(VIEWS).format(name), index_of(name)])
        elif kind < 0.4:
            line = f"v{step} = " + choose(COPIES).format(name)
        elif kind < 0.85:
            assignment = choose(ASSIGNMENTS)
            target = name if assignment != "=" and rng.random() < 0.3 else index_of(name)
            line = f"{target} {assignment} {value_for(np.shape(eval(target, scope)))}"
        else:
            line = f"total += np.sum(np.sin({step} * {choose([name, index_of(name)])}) / {step})"
        exec(line, scope)
        lines.append(line)
    names = [name for name in scope if name.startswith("v")]
    results = [f"np.sum(np.sin({name} + {i}))" for i, name in enumerate(names)]
    body = ["total = 0.0", *lines, f"return total + {' + '.join(results)}"]
    source = "def f(v0):\n" + "".join(f"    {line}\n" for line in body)
    exec(source, scope)
    return scope["f"], source
