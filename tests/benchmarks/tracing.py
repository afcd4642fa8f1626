"""Traced gradients against hand-written NumPy and jax.jit: each call, and the first result.

Unless a table says otherwise, it is in float64. JAX's arguments and results stay on its device.
For the first result, both libraries have compiled one unrelated function, and nothing else.
"""

import gc
import statistics
import subprocess
import sys
import time
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np

import autodiff as ad
import autodiff.nn  # JAX loads its own at import too.
from tests.benchmarks import workloads
from tests.benchmarks.timing import print_table, time_in_turn
from tests.tracing import models

jax.config.update("jax_enable_x64", True)


def logistic_by_hand(params, X, y):
    z = X @ params["w"] + params["b"]
    loss = (np.logaddexp(0, z) - y * z).mean()
    dz = (1 / (1 + np.exp(-z)) - y) / len(y)
    return loss, {"w": dz @ X, "b": dz.sum()}


def mlp_by_hand(params, X, labels):
    h = np.maximum(X @ params["W1"] + params["b1"], 0)
    logits = h @ params["W2"] + params["b2"]
    shifted = logits - logits.max(axis=1, keepdims=True)
    weights = np.exp(shifted)
    totals = weights.sum(axis=1, keepdims=True)
    rows = np.arange(len(labels))
    loss = (np.log(totals[:, 0]) - shifted[rows, labels]).mean()
    dlogits = weights / totals
    dlogits[rows, labels] -= 1
    dlogits /= len(labels)
    dz = (dlogits @ params["W2"].T) * (h > 0)
    dW1, dW2 = X.T @ dz, h.T @ dlogits
    return loss, {"W1": dW1, "b1": dz.sum(axis=0), "W2": dW2, "b2": dlogits.sum(axis=0)}


def rnn_by_hand(params, xs, target):
    Wx, Wh, b = params["Wx"], params["Wh"], params["b"]
    hs = [np.zeros_like(target)]
    for x in xs:
        hs.append(np.tanh(x @ Wx + hs[-1] @ Wh + b))
    error = hs[-1] - target
    dh = error * (2 / error.size)
    dWx, dWh, db = np.zeros_like(Wx), np.zeros_like(Wh), np.zeros_like(b)
    for t in reversed(range(len(xs))):
        dz = dh * (1 - hs[t + 1] ** 2)
        dWx += xs[t].T @ dz
        dWh += hs[t].T @ dz
        db += dz.sum(axis=0)
        dh = dz @ Wh.T
    return np.mean(error**2), {"Wx": dWx, "Wh": dWh, "b": db}


def attention_by_hand(params, X, target):
    Q, K, V = X @ params["Wq"], X @ params["Wk"], X @ params["Wv"]
    scale = K.shape[1] ** 0.5
    scores = Q @ K.T / scale
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    error = weights @ V - target
    derror = error * (2 / error.size)
    dweights, dV = derror @ V.T, weights.T @ derror
    dscores = weights * (dweights - (dweights * weights).sum(axis=1, keepdims=True)) / scale
    dQ, dK = dscores @ K, dscores.T @ Q
    return np.mean(error**2), {"Wq": X.T @ dQ, "Wk": X.T @ dK, "Wv": X.T @ dV}


def logistic_in_jax(params, X, y):
    z = X @ params["w"] + params["b"]
    return (jnp.logaddexp(0, z) - y * z).mean()


def mlp_in_jax(params, X, labels):
    h = jax.nn.relu(X @ params["W1"] + params["b1"])
    log_p = jax.nn.log_softmax(h @ params["W2"] + params["b2"])
    return -log_p[jnp.arange(len(labels)), labels].mean()


def rnn_in_jax(params, xs, target):
    h = jnp.zeros_like(target)
    for x in xs:
        h = jnp.tanh(x @ params["Wx"] + h @ params["Wh"] + params["b"])
    return jnp.mean((h - target) ** 2)


def attention_in_jax(params, X, target):
    Q, K, V = X @ params["Wq"], X @ params["Wk"], X @ params["Wv"]
    weights = jax.nn.softmax(Q @ K.T / K.shape[1] ** 0.5)
    return jnp.mean((weights @ V - target) ** 2)


WORKLOADS = {
    "logistic regression": (*models.logistic(), logistic_by_hand, logistic_in_jax),
    "small MLP": (*models.mlp(), mlp_by_hand, mlp_in_jax),
    "RNN, 20 steps": (*models.rnn(), rnn_by_hand, rnn_in_jax),
    "attention block": (*models.attention(), attention_by_hand, attention_in_jax),
    "784-256-10 MLP": (*models.mlp(128, 784, 256), mlp_by_hand, mlp_in_jax),
}


def contestants(loss, args, by_hand, in_jax):
    traced = ad.trace(ad.value_and_grad(loss), *args)
    eager = ad.value_and_grad(loss)
    jitted, on_device = jax.jit(jax.value_and_grad(in_jax)), jax.device_put(args)
    return {
        "traced": lambda: traced(*args),
        "by hand": lambda: by_hand(*args),
        "jax.jit": lambda: jax.block_until_ready(jitted(*on_device)),
        "untraced": lambda: eager(*args),
    }


def check_agreement(runs):
    expected = jax.tree.leaves(runs["by hand"]())
    for run in runs.values():
        for got, wanted in zip(jax.tree.leaves(run()), expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-12)


def print_first_result_times(name):
    loss, args, _, in_jax = WORKLOADS[name]
    on_device, other = jax.block_until_ready(jax.device_put(args)), np.ones(3)
    ad.trace(ad.grad(np.sum), other)(other)
    jax.block_until_ready(jax.jit(jax.grad(jnp.sum))(other))
    for first_result in (
        lambda: ad.trace(ad.value_and_grad(loss), *args)(*args),
        lambda: jax.block_until_ready(jax.jit(jax.value_and_grad(in_jax))(*on_device)),
    ):
        gc.collect()
        gc.freeze()  # Or a collection that walks all of JAX's modules would land on one of the two.
        start = time.perf_counter()
        first_result()
        print(time.perf_counter() - start)


def first_result_times(name, repeats=3):
    """Each sample takes a new process, so that neither library has anything cached."""
    command = [sys.executable, "-m", "tests.benchmarks.tracing", name]
    outputs = [subprocess.check_output(command, text=True) for _ in range(repeats)]
    samples = [map(float, output.split()) for output in outputs]
    return [statistics.median(times) for times in zip(*samples, strict=True)]


def functions_of(numpy, nn, cross_entropy):
    """What the engine benchmark's workloads need of a library."""
    return SimpleNamespace(
        **{name: getattr(numpy, name) for name in ("tanh", "exp", "log")},
        **{name: getattr(nn, name) for name in ("sigmoid", "relu", "softmax")},
        affine=lambda x, W, b: x @ W + b,
        quarters=lambda z: numpy.split(z, 4, axis=1),
        lookup=lambda table, i: table[i],
        cross_entropy=cross_entropy,
    )


def print_other_workloads():
    """The networks of the engine benchmark, in float32."""
    ours = functions_of(np, ad.nn, ad.nn.cross_entropy)
    theirs = functions_of(
        jnp, jax.nn, lambda x, y: -jax.nn.log_softmax(x)[jnp.arange(len(y)), y].mean()
    )
    rows, ratios = [], []
    for name in (
        "logistic_regression",
        "small_mlp",
        "rnn",
        "lstm",
        "attention",
        "wide_mlp",
        "embedding",
    ):
        loss, params, data = getattr(workloads, name)(1)
        traced = ad.trace(ad.value_and_grad(partial(loss, ours)), params, *data)
        jitted = jax.jit(jax.value_and_grad(partial(loss, theirs)))
        on_device = partial(jitted, *jax.device_put((params, *data)))
        runs = {
            "traced": partial(traced, params, *data),
            "jax.jit": lambda run=on_device: jax.block_until_ready(run()),
        }
        for got, wanted in zip(*[jax.tree.leaves(run()) for run in runs.values()], strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-5)
        times = time_in_turn(runs)
        ratios.append(times["traced"] / times["jax.jit"])
        rows.append(
            [
                name.replace("_", " "),
                *[f"{1e6 * t:,.0f}" for t in times.values()],
                f"{ratios[-1]:.2f}",
            ]
        )
    mean = ["geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"]
    print_table(["In float32, µs", "traced", "jax.jit", "traced / jax.jit"], [*rows, mean])


def main():
    all_runs = {name: contestants(*workload) for name, workload in WORKLOADS.items()}
    for runs in all_runs.values():
        check_agreement(runs)

    rows, ratios = [], []
    for name, runs in all_runs.items():
        times = time_in_turn(runs)
        ratios.append([times["traced"] / times[other] for other in ("by hand", "jax.jit")])
        microseconds = [f"{1e6 * seconds:,.0f}" for seconds in times.values()]
        rows.append([name, *microseconds, *[f"{ratio:.2f}" for ratio in ratios[-1]]])
    means = [f"{statistics.geometric_mean(each):.2f}" for each in zip(*ratios, strict=True)]
    header = ["Value and gradient, µs", *times, "traced / by hand", "traced / jax.jit"]
    print_table(header, [*rows, ["geometric mean", *[""] * len(times), *means]])

    print_other_workloads()

    rows = []
    for name in WORKLOADS:
        ours, theirs = first_result_times(name)
        rows.append([name, f"{1e3 * ours:.1f}", f"{1e3 * theirs:.0f}", f"{theirs / ours:.0f}"])
    print_table(["First result, ms", "traced", "jax.jit", "times sooner"], rows)


if __name__ == "__main__":
    print_first_result_times(sys.argv[1]) if sys.argv[1:] else main()
