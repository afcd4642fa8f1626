"""How each engine runs a workload. A contestant gives a function that returns the gradients."""

from functools import partial
from types import SimpleNamespace

import autograd
import autograd.numpy as anp
import autograd.scipy.special
import micrograd.engine
import mygrad
import mygrad.nnet
import numpy as np
import torch
import torch.nn.functional as F

import autodiff as ad

_NOT_GRADIENTS = ("hessian", "per_example_gradients")


class Lacks(Exception):
    """An engine has no way to run a workload."""


class Functions(SimpleNamespace):
    def __getattr__(self, name):
        raise (AttributeError if name.startswith("_") else Lacks)(name)


def _affine(x, W, b):
    return x @ W + b


def _quarters(z):
    return z[:, :32], z[:, 32:64], z[:, 64:96], z[:, 96:]


def _numpy_like(module, **functions):
    shared = {name: getattr(module, name) for name in ("tanh", "exp", "log", "sin", "cos", "sqrt")}
    shared |= {"affine": _affine, "quarters": _quarters, "lookup": lambda table, i: table[i]}
    return Functions(**shared | functions)


OURS = _numpy_like(
    np,
    sigmoid=ad.nn.sigmoid,
    relu=ad.nn.relu,
    softmax=ad.nn.softmax,
    cross_entropy=ad.nn.cross_entropy,
    conv=ad.nn.conv2d,
    max_pool=lambda x: ad.nn.max_pool2d(x, 2),
    solve=np.linalg.solve,
    log_det=lambda K: np.linalg.slogdet(K)[1],
)
TORCH = _numpy_like(
    torch,
    affine=lambda x, W, b: torch.addmm(b, x, W),
    quarters=lambda z: z.chunk(4, 1),
    lookup=lambda table, i: F.embedding(i, table),
    sigmoid=torch.sigmoid,
    relu=torch.relu,
    softmax=lambda x: torch.softmax(x, -1),
    cross_entropy=F.cross_entropy,
    conv=F.conv2d,
    max_pool=lambda x: F.max_pool2d(x, 2),
    solve=torch.linalg.solve,
    log_det=torch.logdet,
)


def _autograd_softmax(x):
    e = anp.exp(x - autograd.tracer.getval(x).max(-1, keepdims=True))
    return e / anp.sum(e, -1, keepdims=True)


AUTOGRAD = _numpy_like(
    anp,
    sigmoid=autograd.scipy.special.expit,
    relu=lambda x: x * (x > 0),
    softmax=_autograd_softmax,
    cross_entropy=lambda x, y: -anp.log(_autograd_softmax(x)[np.arange(len(y)), y]).mean(),
    solve=anp.linalg.solve,
    log_det=lambda K: anp.linalg.slogdet(K)[1],
)
MYGRAD = _numpy_like(
    mygrad,
    sigmoid=mygrad.nnet.sigmoid,
    relu=mygrad.nnet.relu,
    softmax=mygrad.nnet.softmax,
    cross_entropy=mygrad.nnet.softmax_crossentropy,
    conv=partial(mygrad.nnet.conv_nd, stride=1),
    max_pool=lambda x: mygrad.nnet.max_pool(x, (2, 2), 2),
)


def _derivative(name, loss):
    f = partial(loss, OURS)
    if name == "per_example_gradients":
        return ad.vmap(ad.grad(f), (None, 0, 0))
    return ad.hessian(f) if name == "hessian" else ad.grad(f)


def through_grad(name, loss, params, data):
    return partial(_derivative(name, loss), params, *data)


def kernels_only(name, loss, params, data):
    """The same NumPy calls as a traced program, with no engine between them."""
    derive = (
        _derivative(name, loss)
        if name in _NOT_GRADIENTS
        else ad.value_and_grad(partial(loss, OURS))
    )
    program = ad.trace(derive, params, *data)
    if name in _NOT_GRADIENTS:
        return partial(program, params, *data)
    return lambda: program(params, *data)[1]


def through_tape(name, loss, params, data):
    if name in _NOT_GRADIENTS:
        raise Lacks
    params, data = ad.tree_map(ad.tensor, (params, data))

    def run():
        with ad.Tape() as tape:
            y = loss(OURS, params, *data)
        return tape.gradient(y, params)

    return run


def with_torch(name, loss, params, data):
    f = partial(loss, TORCH)
    params, data = ad.tree_map(torch.tensor, (params, data))
    if name == "hessian":
        return partial(torch.autograd.functional.hessian, f, params, vectorize=True)
    if name == "per_example_gradients":
        return partial(torch.func.vmap(torch.func.grad(f), (None, 0, 0)), params, *data)
    params = [p.requires_grad_() for p in params]
    return lambda: torch.autograd.grad(f(params, *data), params)


def with_autograd(name, loss, params, data):
    f = partial(loss, AUTOGRAD)
    if name == "hessian":
        return partial(autograd.hessian(f), params)
    # Separate arguments cost autograd less than a list does.
    derive = autograd.grad(
        lambda *args: f(args[: len(params)], *args[len(params) :]), tuple(range(len(params)))
    )
    if name == "per_example_gradients":
        rows = list(zip(*data, strict=True))
        return lambda: [np.stack(g) for g in zip(*[derive(*params, *r) for r in rows], strict=True)]
    return partial(derive, *params, *data)


def with_mygrad(name, loss, params, data):
    if name in _NOT_GRADIENTS:
        raise Lacks
    tensors = [mygrad.tensor(p) for p in params]

    def run():
        with mygrad.mem_guard_off:
            loss(MYGRAD, tensors, *data).backward()
        return [t.grad for t in tensors]

    return run


def with_micrograd(name, loss, params, data):
    """It has scalars only, so it takes the scalar workloads, with a list for an array."""
    if name not in ("scalar_loop", "spring", "element_loop"):
        raise Lacks
    numbers = [p.tolist() for p in params]
    Value = micrograd.engine.Value

    def run():
        values = [[*map(Value, p)] if type(p) is list else Value(p) for p in numbers]
        loss(None, values).backward()
        return [[v.grad for v in p] if type(p) is list else p.grad for p in values]

    return run


OUR_WAYS = {"grad": through_grad, "Tape": through_tape}
KERNELS = {"kernels only": kernels_only}
PEERS = {
    "PyTorch": with_torch,
    "autograd": with_autograd,
    "MyGrad": with_mygrad,
    "micrograd": with_micrograd,
}
