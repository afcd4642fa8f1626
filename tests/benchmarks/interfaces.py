"""`Operation`, `jvp`, `vmap` and rules of your own, each beside the peers' way of doing the same.

Run as `python -m tests.benchmarks.interfaces`.
"""

from functools import partial

import autograd
import autograd.extend
import numpy as np
import torch
import torch.autograd.forward_ad as dual
from threadpoolctl import threadpool_limits

import autodiff as ad
from tests.benchmarks import workloads
from tests.benchmarks.contestants import AUTOGRAD, OURS, TORCH, Functions, with_autograd, with_torch
from tests.benchmarks.engines import check_agreement
from tests.benchmarks.timing import print_table, time_in_turn


def execute(name, *inputs):
    operation = ad.Operation(name)
    for x in inputs:
        operation.add_input(x)
    return operation.execute()[0]


def through_operation(loss, params, data):
    """The small MLP, with every op built by hand."""
    tensors, (X, y) = ad.tree_map(ad.tensor, (params, data))

    def ours():
        with ad.Tape() as tape:
            h = X
            for layer in 0, 2, 4:
                h = execute("Add", execute("MatMul", h, tensors[layer]), tensors[layer + 1])
                h = execute("Tanh", h) if layer < 4 else h
            value = execute("Mean", execute("Square", execute("Sub", h, y)))
        return tape.gradient(value, tensors)

    return ours, with_torch("", loss, params, data), with_autograd("", loss, params, data)


def through_jvp(loss, params, data):
    in_torch, torch_data = ad.tree_map(torch.tensor, (params, data))

    def by_torch():
        with dual.dual_level():
            value = loss(TORCH, [dual.make_dual(p, p) for p in in_torch], *torch_data)
            return dual.unpack_dual(value).tangent

    push = autograd.make_jvp(lambda *p: loss(AUTOGRAD, p, *data), tuple(range(len(params))))
    return (
        lambda: ad.jvp(lambda p: loss(OURS, p, *data), (params,), (params,))[1],
        by_torch,
        lambda: push(*params)(params)[1],
    )


def through_vmap(loss, params, data):
    """The gradients of an ensemble of eight models."""
    stacked = [np.stack([p * (1 - i / 16) for i in range(8)]) for p in params]
    in_torch, torch_data = ad.tree_map(torch.tensor, (stacked, data))
    members = [with_autograd("", loss, member, data) for member in zip(*stacked, strict=True)]
    return (
        partial(ad.vmap(ad.grad(lambda p: loss(OURS, p, *data))), stacked),
        partial(torch.func.vmap(torch.func.grad(lambda p: loss(TORCH, p, *torch_data))), in_torch),
        lambda: [np.stack(g) for g in zip(*[member() for member in members], strict=True)],
    )


own_tanh = ad.define_op("OwnTanh", lambda x: np.tanh(x), lambda g, y, x: g * (1 - y * y))
autograd_tanh = autograd.extend.primitive(lambda x: np.tanh(x))
autograd.extend.defvjp(autograd_tanh, lambda y, x: lambda g: g * (1 - y * y))


@ad.custom_gradient
def custom_tanh(x):
    y = np.tanh(x)
    return y, lambda g: g * (1 - y * y)


class TorchTanh(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        y = torch.tanh(x)
        context.save_for_backward(y)
        return y

    @staticmethod
    def backward(context, g):
        (y,) = context.saved_tensors
        return g * (1 - y * y)


def with_own_rule(our_tanh, loss, params, data):
    """Every engine is given tanh as a rule that its user wrote."""

    def using(tanh):
        return lambda xp, *args: loss(Functions(**vars(xp) | {"tanh": tanh}), *args)

    return (
        partial(ad.grad(partial(using(our_tanh), OURS)), params, *data),
        with_torch("", using(TorchTanh.apply), params, data),
        with_autograd("", using(autograd_tanh), params, data),
    )


MODELS = [workloads.scalar_loop, workloads.small_mlp, workloads.rnn, workloads.attention]
WAYS = {
    "Operation": (through_operation, [workloads.small_mlp]),
    "jvp": (through_jvp, MODELS),
    "vmap": (through_vmap, MODELS),
    "define_op": (partial(with_own_rule, own_tanh), [workloads.small_mlp, workloads.rnn]),
    "custom_gradient": (partial(with_own_rule, custom_tanh), [workloads.small_mlp, workloads.rnn]),
}


def main():
    torch.set_num_threads(1)
    rows = []
    for way, (prepare, models) in WAYS.items():
        for model in models:
            row = [f"`{way}`", model.__name__.replace("_", " ")]
            for scale in 1, 10:
                runs = dict(
                    zip(["ours", "PyTorch", "autograd"], prepare(*model(scale)), strict=True)
                )
                check_agreement(runs)
                with threadpool_limits(1):
                    seconds = time_in_turn(runs, rounds=5)
                ours = seconds.pop("ours")
                best = min(seconds, key=seconds.get)
                row += [f"{ours * 1e6:,.0f}", f"{seconds[best] / ours:.2f}x {best}"]
            rows.append(row)
    print_table(["Through", "Workload", "Small, µs", "Gain", "Large, µs", "Gain"], rows)


if __name__ == "__main__":
    main()
