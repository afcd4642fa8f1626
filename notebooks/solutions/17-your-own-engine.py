"""Solutions to lesson 17. Each section replaces the cell of one exercise."""

# ruff: noqa: F821

# %% rules
RULES = {
    "add": lambda g, y, a, b: [g, g],
    "sub": lambda g, y, a, b: [g, -g],
    "mul": lambda g, y, a, b: [g * b, g * a],
    "div": lambda g, y, a, b: [g / b, -g * y / b],
    "sin": lambda g, y, x: [g * cos(x)],
    "cos": lambda g, y, x: [-g * sin(x)],
    "exp": lambda g, y, x: [g * y],
    "log": lambda g, y, x: [g / x],
}


check.rules(RULES, apply, Var)


# %% history
def history(y):
    found, waiting = {y}, [y]
    while waiting:
        new = set(waiting.pop().inputs) - found
        found |= new
        waiting += new
    return sorted(found, key=lambda var: var.serial, reverse=True)


check.history(history, Var)


# %% backward
def backward(y):
    gradients = {y: Var(1.0)}
    for var in history(y):
        if var.op is not None:
            terms = RULES[var.op](gradients[var], var, *var.inputs)
            for x, term in zip(var.inputs, terms, strict=True):
                gradients[x] = gradients[x] + term if x in gradients else term
    return gradients


check.backward(backward, apply, Var)


# %% grad
def grad(f):
    def derivative(x):
        x = apply("add", x, 0.0)
        return backward(f(x)).get(x, Var(0.0))

    return derivative


check.grad(grad, apply, Var)
