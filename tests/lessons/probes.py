"""What each exercise's answer computes, found without the graders and on inputs of our own.

A probe takes the names that an answer defined. If it gives the same for a mutant as for the
solution, the mutant is another right answer. Where an exercise has many right answers, the probe
gives the properties that its text asks for.
"""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import autodiff as ad


def random(*shape, seed=99):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def bumpy(x):
    return np.sum(np.cos(x * x[::-1]) + np.exp(x / 3))


def layer(W):
    return lambda x: np.sin(W @ x)


def replay(s):
    tape = ad.record(lambda x: np.mean(np.cos(x) / 3 - x * x, axis=1), random(2, 4))
    return s.replay(tape, tape.records[0].inputs[0], random(2, 4, seed=1))


def dual_rules(s):
    a, b = s.Dual(0.4, -1.7), s.Dual(-2.2, 0.6)
    return [vars(s.exp(a)), vars(s.divide(a, b))]


def sweep(s):
    records = [("p", [("a", 2.5), ("b", -1.0)]), ("q", [("p", 3.0), ("a", 0.5), ("p", 7.0)])]
    records += [("r", [("b", 11.0)]), ("s", [("q", -2.0), ("r", 4.0)])]
    return [[s.sweep(records, target).get(name, 0) for name in "abpqrs"] for target in "qrs"]


def with_backward(result, g):
    return result[0], result[1](g)


def trainable(s):
    labels = np.array([1.0, -1, 1, -1, 1, -1])
    scores = labels * [-0.01, -0.02, -2, -1, -80, -90]
    push = -ad.grad(s.trainable_loss)(scores, labels) * labels
    pairs = zip(scores[:, None], labels[:, None], strict=True)
    return push > 1e-4, [s.trainable_loss(x, y) > s.trainable_loss(-x, y) + 1e-9 for x, y in pairs]


def entropy(s):
    p = np.array([0.0, 0.1, 0.0, 0.9])
    finite = all(np.isfinite(record.output).all() for record in ad.record(s.entropy, p))
    return ad.value_and_grad(s.entropy)(p), finite


def network_values():
    shapes = {
        "logits": (5, 18),
        "hidden": (5, 6),
        "W2": (6, 18),
        "normed": (5, 6),
        "gain": (6,),
        "W1": (12, 6),
    }
    shapes |= {
        "centred": (5, 6),
        "spread": (6,),
        "joined": (5, 12),
        "embedded": (5, 3, 4),
        "table": (18, 4),
    }
    values = {name: random(*shape, seed=n) for n, (name, shape) in enumerate(shapes.items())}
    return SimpleNamespace(X=np.arange(15).reshape(5, 3) % 4, Y=np.arange(5), **values)


def safe_rate(s):
    A = random(5, 5) + 2
    return s.largest_safe_rate(lambda p: np.sum((A @ p) ** 2) + np.sum(p**4), random(5))


def pause(s):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.safetensors")
        s.pause(path, {"a": random(2)}, {"m": random(3)}, np.random.default_rng(5))
        params, state, generator = s.resume(path)
    return params, state, generator.random()


def simulate(s):
    def step(x):
        calls.append(x)
        return x + 0.01 * np.cos(x)

    calls = []
    result = ad.value_and_grad(s.simulate, 1)(step, random(3))
    return result, len(calls)


def on_replicas(f, *arrays):
    device = ad.ParallelDevice(5)
    return device.unpack(device.place(f(*(device.pack(list(x)) for x in arrays))))


def replica_step(s):
    def loss(w, x, y):
        return np.mean(np.cos(x @ w) * y)

    arrays = [random(3)] * 5, random(5, 2, 3), random(5, 2)
    return on_replicas(lambda w, x, y: s.replica_step(loss, w, x, y, 0.3), *arrays)


LINES = [("a", "sin", ("x",)), ("b", "sin", ("x",)), ("c", "sub", ("a", "y"))]
LINES += [("d", "sub", ("b", "y")), ("e", "sub", ("y", "b")), ("f", "cos", ("x",))]
LINES += [("g", "mul", ("d", "e")), ("h", "add", ("g", "c"))]


def rules(s):
    def terms(op):
        inputs = [s.Var(0.9), s.Var(1.7)][: 2 if op in ("add", "sub", "mul", "div") else 1]
        return [term.value for term in s.RULES[op](s.Var(0.3), s.apply(op, *inputs), *inputs)]

    return {op: terms(op) for op in ("add", "sub", "mul", "div", "sin", "cos", "exp", "log")}


def tangle(s):
    a, b = s.Var(0.6), s.Var(1.4)
    c = a * b
    return a, b, (c / (a + 2) - c * c) * b


def backward(s):
    a, b, y = tangle(s)
    return [s.backward(y)[x].value for x in (a, b)]


def grad(s):
    nested = s.grad(lambda x: x * s.grad(lambda y: x * x * y + y * y)(x))
    return nested(0.7).value, s.grad(lambda x: s.Var(2.0))(0.7).value


PROBES = {
    "01 central-difference": lambda s: s.slope(np.cos, 0.3, 0.7),
    # The default step is the stub's, not part of the answer.
    "01 numerical-gradient": lambda s: s.numerical_gradient(bumpy, random(4), 0.05),
    "01 by-calculus": lambda s: s.partials(0.7, 6.1, -2.3),
    "02 row-means": lambda s: (s.row_means.name, s.row_means.execute()),
    "02 one-op": lambda s: s.transposed_product(ad.tensor(random(4, 2)), ad.tensor(random(4, 3))),
    "02 max-gradient": lambda s: s.gradient_of_A,
    "03 be-the-tape": lambda s: s.ops,
    "03 mend-the-leak": lambda s: ad.value_and_grad(s.share, (0, 1))(0.3, -1.9),
    "03 replay": replay,
    "04 other-seed": lambda s: s.tangents,
    "04 dual-rules": dual_rules,
    "04 forward-gradient": lambda s: s.forward_gradient(bumpy, random(5)),
    "05 copy-and-swap": lambda s: s.gradients,
    "05 route": lambda s: s.gradients,
    "05 backward-pass": lambda s: s.backward(0.3, 1.9, -0.8, 2.4),
    # The other entries of the dict are the stub's.
    "06 add-the-shares": lambda s: [(r := s.staged(2.7, -0.4))[0], r[1]["x"], r[1]["y"]],
    "06 safe-order": lambda s: "".join(s.order) in ("ycdba", "ydbca"),
    "06 sweep": sweep,
    "07 scale-rows": lambda s: s.scale_backward(random(6, 2, seed=1), random(6, 2), random(6, 1)),
    "07 embedding": lambda s: s.embed_backward(random(3, 7), random(4, 7), np.array([3, 0, 3])),
    "07 unbroadcast": lambda s: [
        s.unbroadcast(random(3, 2, 4, 5), shape) for shape in [(), (1, 5), (2, 4, 1), (3, 2, 4, 5)]
    ],
    "08 choose-a-mode": lambda s: s.modes,
    "08 jacobian": lambda s: [
        s.jacobian(layer(random(m, n)), random(n)) for m, n in [(2, 5), (5, 2), (4, 4)]
    ],
    "08 no-matrix": lambda s: s.outer_vjp(random(9), random(9, seed=1)),
    "09 softsign": lambda s: s.softsign_rule(random(8, seed=1), (x := random(8)) / (1 + abs(x)), x),
    "09 softmax": lambda s: s.softmax_rule(random(8, seed=1), ad.nn.softmax(x := random(8)), x),
    "09 kepler": lambda s: with_backward(s.kepler(1.3, 0.55), -0.7),
    "09 valve": lambda s: with_backward(s.valve(3 * random(20)), 2 * random(20, seed=1)),
    "10 entropy": entropy,
    "10 logsumexp": lambda s: [ad.value_and_grad(s.logsumexp)(k * random(7)) for k in (1, 5000)],
    "10 trainable": trainable,
    "11 head": lambda s: s.head_backward(network_values()),
    "11 batch_norm": lambda s: s.norm_backward(network_values(), random(5, 6)),
    "11 embedding": lambda s: s.embedding_backward(network_values(), random(5, 6)),
    "11 by_hand": lambda s: s.by_hand(s.initial, s.contexts[5:30], s.following[5:30]),
    "12 reverse_hvp": lambda s: s.reverse_hvp(bumpy, random(6), random(6, seed=1)),
    "12 safe_rate": safe_rate,
    "12 after_training": lambda s: ad.value_and_grad(s.loss_after_training)(0.3, bumpy, random(4)),
    "13 simulate": simulate,
    "13 pause": pause,
    "13 count_hits": lambda s: [
        s.count_hits(np.abs(3 * random(200)).astype(int).tolist(), room) for room in (1, 2, 4)
    ],
    "14 huber": lambda s: ad.value_and_grad(s.huber)(np.append(random(30), 0.7), 0.7),
    "14 dead_code": lambda s: [s.remove_dead_code(LINES, name) for name in "cfgh"],
    "14 share": lambda s: s.share_subexpressions(LINES),
    "15 combine": lambda s: s.combine(list(random(5, 3)), [3, 1, 40, 7, 7]),
    "15 replica_step": replica_step,
    "15 synced_norm": lambda s: on_replicas(s.synced_norm, 0.003 * random(5, 3, 4)),
    "16 log_probability": lambda s: s.log_probability(layer(random(6, 3)), random(3), 4),
    "16 signed_scores": lambda s: s.signed_scores(bumpy, random(5, 2)),
    "16 integrated_gradients": lambda s: s.integrated_gradients(bumpy, *random(2, 5, 2), 3),
    "17 rules": rules,
    "17 history": lambda s: [var.value for var in s.history(tangle(s)[2])],
    "17 backward": backward,
    "17 grad": grad,
    "18 write": lambda s: s.write_backward(
        random(9, seed=1), random(9), np.array([7, 2]), random(2)
    ),
    "18 heat-step": lambda s: s.heat_step_backward(random(12, seed=1), random(12), 0.7),
    "18 spring": lambda s: ad.vjp(lambda k, c: s.spring(k, c, 0.3, 9), 1.5, 0.1)[1](random(9)),
    "19 minimum": lambda s: s.minimum_derivative(lambda x, a: np.cosh(x - a**3), 8.0, 2.0),
    "19 solve": lambda s: s.solve_backward(random(6, seed=1), random(6, 6), random(6)),
    "19 euler": lambda s: s.euler_backward(
        lambda y, p: np.tanh(p @ y), list(random(6, 3)), random(3, 3), 0.4, random(3)
    ),
}


def same(a, b):
    """Whether two results of a probe agree."""
    if isinstance(a, dict):
        return isinstance(b, dict) and a.keys() == b.keys() and all(same(a[k], b[k]) for k in a)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, str):
        return a == b
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-6, atol=1e-12)
