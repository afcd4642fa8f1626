"""Other right answers to lesson 17."""

# ruff: noqa: C408, E402, F811, F821, RUF100

# %% rules: from the inputs, in tuples
RULES = {
    "add": lambda g, y, a, b: (g * 1, 1.0 * g),
    "sub": lambda g, y, a, b: (g, -1 * g),
    "mul": lambda g, y, a, b: (b * g, a * g),
    "div": lambda g, y, a, b: (1 / b * g, g * -a / (b * b)),
    "sin": lambda g, y, x: (cos(x) * g,),
    "cos": lambda g, y, x: (0 - sin(x) * g,),
    "exp": lambda g, y, x: (exp(x) * g,),
    "log": lambda g, y, x: (g * (1 / x),),
}

# %% rules: by identities
RULES = {
    "add": lambda g, y, *inputs: [g for _ in inputs],
    "sub": lambda g, y, a, b: [g, g - 2 * g],
    "mul": lambda g, y, a, b: [apply("mul", g, b), apply("mul", g, a)],
    "div": lambda g, y, a, b: [g / b, -(g / b) * (a / b)],
    "sin": lambda g, y, x: [g * sin(x + math.pi / 2)],
    "cos": lambda g, y, x: [g * sin(-x)],
    "exp": lambda g, y, x: [y * g],
    "log": lambda g, y, x: [g * exp(-y)],
}

# %% history: with a heap
import heapq


def history(y):
    order, waiting, seen = [], [(-y.serial, y)], {y}
    while waiting:
        order.append(heapq.heappop(waiting)[1])
        for x in set(order[-1].inputs) - seen:
            seen.add(x)
            heapq.heappush(waiting, (-x.serial, x))
    return order


# %% history: by the standard library, without serial numbers
import graphlib


def history(y):
    inputs, waiting = {}, [y]
    for var in waiting:
        if var not in inputs:
            inputs[var] = var.inputs
            waiting.extend(var.inputs)
    return reversed(list(graphlib.TopologicalSorter(inputs).static_order()))


# %% backward: from zeros
def backward(y):
    order = history(y)
    gradients = {var: Var(float(var is y)) for var in order}
    for var in filter(lambda var: var.inputs, order):
        for i, term in enumerate(RULES[var.op](gradients[var], var, *var.inputs)):
            gradients[var.inputs[i]] += term
    return gradients


# %% backward: it collects the terms, and then sums them
def backward(y):
    terms, gradients = {y: [Var(1.0)]}, {}
    for var in history(y):
        gradients[var] = sum(terms[var][1:], terms[var][0])
        shares = RULES[var.op](gradients[var], var, *var.inputs) if var.op else []
        for x, term in zip(var.inputs, shares, strict=True):
            terms.setdefault(x, []).append(term)
    return gradients


# %% grad: times 1
def grad(f):
    def derivative(x):
        fresh = Var(1.0) * x
        gradients = backward(f(fresh))
        return gradients[fresh] if fresh in gradients else Var(0.0)

    return derivative


# %% grad: with respect to a perturbation
def grad(f):
    def derivative(x):
        h = Var(0.0)
        return backward(f(x + h) + 0 * h)[h]

    return derivative
