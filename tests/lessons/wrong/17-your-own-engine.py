"""Typical wrong answers to lesson 17, each with words of its diagnosis."""

# ruff: noqa: F811, F821

# %% rules: `cos(a)` gives the wrong gradient of `a`. The sign is flipped
RULES = {
    "add": lambda g, y, a, b: [g, g],
    "sub": lambda g, y, a, b: [g, -g],
    "mul": lambda g, y, a, b: [g * b, g * a],
    "div": lambda g, y, a, b: [g / b, -g * y / b],
    "sin": lambda g, y, x: [g * cos(x)],
    "cos": lambda g, y, x: [g * sin(x)],
    "exp": lambda g, y, x: [g * y],
    "log": lambda g, y, x: [g / x],
}


# %% rules: `exp(a)` gives the wrong gradient of `a`. A factor of `g` is missing
RULES = {
    "add": lambda g, y, a, b: [g, g],
    "sub": lambda g, y, a, b: [g, -g],
    "mul": lambda g, y, a, b: [g * b, g * a],
    "div": lambda g, y, a, b: [g / b, -g * y / b],
    "sin": lambda g, y, x: [g * cos(x)],
    "cos": lambda g, y, x: [-g * sin(x)],
    "exp": lambda g, y, x: [y],
    "log": lambda g, y, x: [g / x],
}


# %% rules: `.value`
RULES = {
    "add": lambda g, y, a, b: [g, g],
    "sub": lambda g, y, a, b: [g, -g],
    "mul": lambda g, y, a, b: [g * b, g * a],
    "div": lambda g, y, a, b: [g / b, -g * y / b],
    "sin": lambda g, y, x: [g * math.cos(x.value)],
    "cos": lambda g, y, x: [-g * sin(x)],
    "exp": lambda g, y, x: [g * y],
    "log": lambda g, y, x: [g / x],
}


# %% rules: a list
RULES = {
    "add": lambda g, y, a, b: [g, g],
    "sub": lambda g, y, a, b: [g, -g],
    "mul": lambda g, y, a, b: [g * b, g * a],
    "div": lambda g, y, a, b: [g / b, -g * y / b],
    "sin": lambda g, y, x: [g * cos(x)],
    "cos": lambda g, y, x: [-g * sin(x)],
    "exp": lambda g, y, x: [g * y],
    "log": lambda g, y, x: g / x,
}


# %% history: more than once
def history(y):
    return [y, *(var for x in y.inputs for var in history(x))]


# %% history: before one of its consumers
def history(y):
    found = [y]
    for var in found:
        found += [x for x in dict.fromkeys(var.inputs) if x not in found]
    return found


# %% history: recursion
def history(y):
    found = set()

    def visit(var):
        if var not in found:
            found.add(var)
            for x in var.inputs:
                visit(x)

    visit(y)
    return sorted(found, key=lambda var: -var.serial)


# %% history: wrong way round
def history(y):
    found, waiting = {y}, [y]
    while waiting:
        new = set(waiting.pop().inputs) - found
        found |= new
        waiting += new
    return sorted(found, key=lambda var: var.serial)


# %% backward: add up
def backward(y):
    gradients = {y: Var(1.0)}
    for var in history(y):
        if var.op is not None:
            terms = RULES[var.op](gradients[var], var, *var.inputs)
            for x, term in zip(var.inputs, terms, strict=True):
                gradients[x] = term
    return gradients


# %% backward: disagrees
def backward(y):
    gradients = {y: Var(1.0)}
    for var in history(y):
        if var.op is not None:
            terms = RULES[var.op](Var(1.0), var, *var.inputs)
            for x, term in zip(var.inputs, terms, strict=True):
                gradients[x] = gradients[x] + term if x in gradients else term
    return gradients


# %% grad: cuts the link
def grad(f):
    def derivative(x):
        x = Var(x.value if isinstance(x, Var) else x)
        return backward(f(x)).get(x, Var(0.0))

    return derivative


# %% grad: perturbation confusion
def grad(f):
    def derivative(x):
        x = x if isinstance(x, Var) else Var(x)
        return backward(f(x)).get(x, Var(0.0))

    return derivative


# %% grad: does not depend
def grad(f):
    def derivative(x):
        x = apply("add", x, 0.0)
        return backward(f(x))[x]

    return derivative


# %% rules: part of its history lost
RULES = {
    "add": lambda g, y, a, b: [g, g],
    "sub": lambda g, y, a, b: [g, -g],
    "mul": lambda g, y, a, b: [g * b, g * a],
    "div": lambda g, y, a, b: [g / b, -g * y / b.value],
    "sin": lambda g, y, x: [g * cos(x)],
    "cos": lambda g, y, x: [-g * sin(x)],
    "exp": lambda g, y, x: [g * y],
    "log": lambda g, y, x: [g / x],
}


# %% rules: with `y` in place of `a`
RULES = {"add": lambda g, y, a, b: [g, g], "log": lambda g, y, a: [g / y]}


# %% rules: with `a` in place of `b`
RULES = {"add": lambda g, y, a, b: [g, g], "mul": lambda g, y, a, b: [g * a, g * b]}


# %% rules: `div(a, b)` gives the wrong gradient of `b`. The sign is flipped
RULES = {"add": lambda g, y, a, b: [g, g], "div": lambda g, y, a, b: [g / b, g * y / b]}
